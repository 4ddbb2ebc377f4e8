/* The client's side of TLS, for net/client/stream.h. It trusts and presents what libcurl is told to for the
 * same origin. */
#ifndef NET_CLIENT_STREAM_TLS_H
#define NET_CLIENT_STREAM_TLS_H

#include "net/client/origin.h"

struct ssl_st;

/* Borrows `fd`. NULL if memory ran out. The first call for an origin may read the system's authorities. */
struct ssl_st *stream_tls_start(struct http_origin *origin, int fd);
void stream_tls_free(struct ssl_st *ssl); /* Accepts NULL. */

/* After a call that gave `result`, which is no success: NULL if it only has to wait for the socket, and
 * otherwise the cause. */
const char *stream_tls_failure(struct ssl_st *ssl, int result);

#endif
