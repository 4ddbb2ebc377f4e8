/* One worker's HTTP client for one origin, over whichever transport the origin calls for.
 *
 * It finds the addresses, spreads calls over them, and tries the next when one cannot be reached. What an
 * HTTP/2 server turns away unprocessed is sent again on another connection, and so is a repeatable request
 * that meets a stale one. No other is ever sent twice.
 * It sets no deadline: abort what takes too long.
 *
 * Threads: that of its loop. */
#ifndef NET_CLIENT_CLIENT_H
#define NET_CLIENT_CLIENT_H

#include "net/client/http_call.h"

struct http_client;
struct http_origin;

/* NULL if memory ran out. */
struct http_client *http_client_create(const struct http_origin *origin, struct loop *loop);
/* It then takes one more `http_client_destroy` to end it. */
struct http_client *http_client_retain(struct http_client *client);
/* Each of its calls must be done or aborted. Accepts NULL. */
void http_client_destroy(struct http_client *client);

/* Calls the call's `done` once, from the loop and never from within a function of this header. The
 * callback may reuse or free the call, and destroy the client. */
void http_client_send(struct http_client *client, struct http_call *call);

/* `done` will not be called. Accepts a call that is done, or zeroed. */
void http_client_abort(struct http_call *call);

#endif
