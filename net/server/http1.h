/* Serves HTTP/1.0 and HTTP/1.1, and passes on a client that starts with the preface of HTTP/2. A connection
 * has one request under way at a time, so pipelined ones are answered in order.
 *
 * Threads: that of the service's loop. */
#ifndef NET_SERVER_HTTP1_H
#define NET_SERVER_HTTP1_H

#include "net/server/service.h"

struct channel;

/* These three take over `fd`, a non-blocking stream socket. */
void http1_serve(struct http_service *service, int fd);
/* Answers 503, and keeps the socket until the client has had time to read that. */
void http1_shed(struct http_service *service, int fd);
/* The same, but the socket is closed on return, and `on_closed` is not called. */
void http1_shed_at_once(struct http_service *service, int fd);

/* Takes over the socket of `from`, unless memory runs out; either way the caller then closes `from`. If there
 * is a `refusal`, it is all that the client gets. */
void http1_take_over(struct channel *from, const struct http_refusal *refusal);

#endif
