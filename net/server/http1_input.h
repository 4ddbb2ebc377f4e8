/* Reads HTTP/1.x requests and hands them to the service. Private to net/server/. */
#ifndef NET_SERVER_HTTP1_INPUT_H
#define NET_SERVER_HTTP1_INPUT_H

#include "net/server/http1_connection.h"

/* Goes as far as the input allows, but handles at most one request. For the states IDLE, HEAD and BODY. May
 * free the connection. */
void http1_read_request(struct http1_connection *connection);

/* For the state LINGERING. May free the connection. */
void http1_discard_input(struct http1_connection *connection);

#endif
