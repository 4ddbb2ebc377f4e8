/* Frames and writes HTTP/1.x responses. Private to net/server/. */
#ifndef NET_SERVER_HTTP1_OUTPUT_H
#define NET_SERVER_HTTP1_OUTPUT_H

#include "net/server/http1_connection.h"

extern const struct server_protocol http1_protocol;

/* Writes what is waiting, and moves on if that was all. May free the connection, if it returns ENDED. */
enum http_flow http1_flush(struct http1_connection *connection);

#endif
