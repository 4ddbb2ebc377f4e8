/* ActionCable's protocol as a server speaks it, with the channel that graphql-ruby's clients expect. A client
 * subscribes to the channel under an identifier, performs an operation there, and gets its results as
 * messages.
 *
 * Threads: any. Needs no guard. */
#ifndef ROUTER_INBOUND_CABLE_H
#define ROUTER_INBOUND_CABLE_H

#include "router/inbound/socket_message.h"

enum { CABLE_MAX_IDENTIFIER_BYTES = 4096, CABLE_PING_INTERVAL_MS = 3000 };

/* As `message_read`. The `id` is the identifier, and an operation's payload has only its `raw`. */
bool cable_read(struct str text, uint32_t max_depth, struct arena *arena, struct message *message,
                struct diag *diag);

/* Each appends a frame. `id` is JSON, and so is `result`, unless it is empty. */
void cable_write_result(struct buffer *frames, struct str id, struct str result, bool has_more);
void cable_write_reply(struct buffer *frames, struct str id, bool is_confirmed);
void cable_write_ping(struct buffer *frames, uint64_t unix_time_s);
void cable_write_disconnect(struct buffer *frames, const char *reason, bool may_reconnect);

#endif
