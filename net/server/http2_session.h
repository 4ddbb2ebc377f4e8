/* Sets up nghttp2 for an inbound connection, with its memory charged to the budget. Private to net/server/.
 */
#ifndef NET_SERVER_HTTP2_SESSION_H
#define NET_SERVER_HTTP2_SESSION_H

#include "net/server/http2_connection.h"

/* Makes `connection->session`, and queues the server's settings. False if memory ran out; the session must
 * be deleted all the same. */
bool http2_start_session(struct http2_connection *connection, const struct http_server_limits *limits);

#endif
