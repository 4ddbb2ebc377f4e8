/* Turns HTTP/2 frames into requests, which look as they would over HTTP/1.1. Private to net/server/. */
#ifndef NET_SERVER_HTTP2_INPUT_H
#define NET_SERVER_HTTP2_INPUT_H

#include "net/server/http2_connection.h"

void http2_set_input_callbacks(nghttp2_session_callbacks *callbacks);

/* Sends two GOAWAYs, a round trip apart, so that no request on its way is lost (RFC 9113, 6.8). */
void http2_begin_leaving(struct http2_connection *connection);
/* Queues the last GOAWAY, once. The streams that are open run to their end. */
void http2_accept_no_more(struct http2_connection *connection);

#endif
