/* Turns responses into HTTP/2 frames. Private to net/server/. */
#ifndef NET_SERVER_HTTP2_OUTPUT_H
#define NET_SERVER_HTTP2_OUTPUT_H

#include "net/server/http2_connection.h"

extern const struct server_protocol http2_protocol;

void http2_set_output_callbacks(nghttp2_session_callbacks *callbacks);

/* Answers a stream that has had no response. What the client still sends on it is dropped. */
void http2_refuse(struct http2_stream *stream, struct http_refusal refusal);
void http2_invite_body(struct http2_stream *stream);

/* For the timer of a stream whose response has begun. */
void http2_note_stall(struct http2_stream *stream);

#endif
