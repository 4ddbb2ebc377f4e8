/* Serves HTTP on accepted sockets: HTTP/1.x and HTTP/2, in clear text or over TLS.
 *
 * Threads: that of the service's loop. */
#ifndef NET_SERVER_SERVER_H
#define NET_SERVER_SERVER_H

#include "net/server/service.h"

struct ssl_ctx_st;

/* These two take over `fd`, a non-blocking stream socket. `tls` is NULL for clear text, and need not
 * outlive the call. */
void server_serve(struct http_service *service, int fd, struct ssl_ctx_st *tls);
/* Answers 503 and closes it, without a call of `on_closed`. */
void server_shed_at_once(struct http_service *service, int fd);

/* Closes the connections that have no request under way, and each of the others after its responses. */
void server_dismiss(struct http_service *service);
/* The same, and for good. */
void server_stop(struct http_service *service);
/* Closes all connections, and aborts their exchanges. */
void server_abort(struct http_service *service);

#endif
