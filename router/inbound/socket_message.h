/* The messages of GraphQL's two WebSocket protocols, as a server reads and writes them. */
#ifndef ROUTER_INBOUND_SOCKET_MESSAGE_H
#define ROUTER_INBOUND_SOCKET_MESSAGE_H

#include "base/buffer.h"
#include "base/json.h"
#include "net/http/headers.h"

enum socket_protocol {
    SOCKET_CURRENT, /* graphql-transport-ws, of the graphql-ws library */
    SOCKET_LEGACY,  /* graphql-ws, of the subscriptions-transport-ws library */
    SOCKET_CABLE,   /* ActionCable, whose messages are in cable.h */
};

enum message_type {
    MESSAGE_INIT,
    MESSAGE_SUBSCRIBE,
    MESSAGE_STOP,
    MESSAGE_PING,
    MESSAGE_PONG,
    MESSAGE_TERMINATE,
    MESSAGE_JOIN, /* an ActionCable channel */
};

enum { MESSAGE_MAX_ID_BYTES = 256, MESSAGE_MAX_INIT_BYTES = 64 * 1024 };

struct message {
    enum message_type type;
    const struct json_value *id;      /* of a subscribe or a stop: a string, or in the legacy one a number */
    const struct json_value *payload; /* an object; NULL if there is none, but never for a subscribe */
    struct str channel;               /* of a join */
};

/* The message lives in the arena, and borrows from `text`. On failure, returns false with `diag` filled. */
bool message_read(enum socket_protocol protocol, struct str text, uint32_t max_depth, struct arena *arena,
                  struct message *message, struct diag *diag);

/* Equal for two IDs that are the same. */
static inline struct str message_id_key(const struct json_value *id)
{
    return id->kind == JSON_KIND_STRING ? id->text : id->raw;
}

/* Each appends a frame. `id` and `payload` are JSON, and are left out if they are empty. */
void message_write(struct buffer *frames, struct str type, struct str id, struct str payload);
void message_write_result(struct buffer *frames, enum socket_protocol protocol, struct str id,
                          struct str json);
/* `json` is a response that has errors. */
void message_write_errors(struct buffer *frames, enum socket_protocol protocol, struct str id,
                          struct str json);

/* What all operations on a WebSocket have in common: the upgrade's path and headers, and the payload of
 * connection_init. It is one immutable block of the exact size, since thousands of them are kept for hours.
 */
struct greeting {
    size_t size;
    struct str path;
    struct http_headers headers; /* without Upgrade and Sec-WebSocket-*  */
    struct str init;             /* a JSON object, or empty */
};

/* Copies everything. Unless its value is empty, `token` replaces the headers of its name. NULL if memory ran
 * out. */
struct greeting *greeting_make(struct str path, struct http_headers headers, struct http_header token,
                               struct str init);
void greeting_free(struct greeting *greeting); /* Accepts NULL. */

/* Finds the member "Authorization", in any letter case; `token` is empty if there is none. False if it could
 * not be the value of a header, or if there are two that differ. `init` may be NULL. */
bool greeting_find_token(const struct json_value *init, struct str *token);

#endif
