/* Serves HTTP/1.0 and HTTP/1.1 on accepted sockets. A connection has one request under way at a time, so
 * pipelined ones are answered in order.
 *
 * Threads: that of the service's loop. */
#ifndef NET_SERVER_HTTP1_H
#define NET_SERVER_HTTP1_H

#include "net/server/service.h"

/* These three take over `fd`, a non-blocking stream socket. */
void http1_serve(struct http_service *service, int fd);
/* Answers 503, and keeps the socket until the client has had time to read that. */
void http1_shed(struct http_service *service, int fd);
/* The same, but the socket is closed on return, and `on_closed` is not called. */
void http1_shed_at_once(struct http_service *service, int fd);

/* Closes the connections that have no request under way, and each of the others after its response. */
void http1_stop(struct http_service *service);
/* Closes all connections, and aborts their exchanges. */
void http1_abort(struct http_service *service);

#endif
