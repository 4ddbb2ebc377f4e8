/* The life of an inbound HTTP/2 stream, and what its handler hears of it. Private to net/server/. */
#ifndef NET_SERVER_HTTP2_STREAM_H
#define NET_SERVER_HTTP2_STREAM_H

#include "net/server/http2_connection.h"

/* NULL if memory ran out. */
struct http2_stream *http2_stream_open(struct http2_connection *connection, int32_t id);

/* These two may free the stream. */
void http2_stream_note_closed(struct http2_stream *stream);
void http2_stream_release(struct http2_stream *stream);

/* Resets an open stream, and drops what it has received and not sent. */
void http2_stream_cancel(struct http2_stream *stream, uint32_t error_code);

void http2_stream_arm(struct http2_stream *stream, uint32_t timeout_ms);
void http2_stream_disarm(struct http2_stream *stream);

/* Has `http2_tell_handlers` report the stream's state. */
void http2_stream_announce(struct http2_stream *stream);
void http2_tell_handlers(struct http2_connection *connection);

/* Aborts the exchanges. Those that their handlers keep no longer refer to the connection. */
void http2_drop_streams(struct http2_connection *connection);

#endif
