/* Serves HTTP/2 on a connection that has chosen it. Private to net/server/.
 *
 * nghttp2's callbacks and the handler's calls only note what has happened. The connection's task then tells
 * the handlers and writes the frames, so neither side is re-entered, and a turn's responses leave together.
 */
#ifndef NET_SERVER_HTTP2_H
#define NET_SERVER_HTTP2_H

#include <nghttp2/nghttp2.h>

#include "net/server/channel.h"

/* The part of the client's preface that reads as an HTTP/1.x head. */
#define HTTP2_PREFACE_HEAD "PRI * HTTP/2.0\r\n\r\n"

/* Takes over the socket of `from`, unless memory runs out; either way the caller then closes `from`. `input`
 * is what has been read already. */
void http2_take_over(struct channel *from, struct str input);

enum http2_state {
    HTTP2_PREFACE,  /* the client has sent no SETTINGS yet               -> OPEN */
    HTTP2_OPEN,     /*                                                   -> LEAVING, DRAINING */
    HTTP2_LEAVING,  /* warned by a GOAWAY; streams on their way may open -> DRAINING */
    HTTP2_DRAINING, /* the last GOAWAY is queued */
};

struct http2_connection {
    struct channel channel; /* its timer runs while no stream is open */
    nghttp2_session *session;
    enum http2_state state;
    bool has_failed;          /* the task closes it */
    bool input_has_ended;     /* the client has shut its side */
    struct timer write_timer; /* while the socket is full */
    struct timer leave_timer;

    uint32_t max_streams; /* as announced, like the next; the service's limits may have changed since */
    size_t max_header_bytes;
    uint32_t stream_count; /* with those that the client has reset, but whose work goes on */
    uint32_t open_count;
    struct list streams;
    struct list news; /* streams of which the handler has yet to hear */

    struct buffer output;
    uint64_t data_sent_ms; /* when any stream last made progress */
};

enum http2_stream_state {
    HTTP2_STREAM_HEAD,     /*                             -> BODY, COMPLETE, ANSWERED, CANCELLED */
    HTTP2_STREAM_BODY,     /*                             -> COMPLETE, ANSWERED, CANCELLED */
    HTTP2_STREAM_COMPLETE, /* the handler has yet to hear -> HANDLING, CANCELLED */
    HTTP2_STREAM_HANDLING, /*                             -> ANSWERED, CANCELLED */
    HTTP2_STREAM_ANSWERED, /* the last payload is queued */
    HTTP2_STREAM_CANCELLED,
};

/* It lives in its exchange's arena, until neither nghttp2 nor the handler has it. */
struct http2_stream {
    struct server_exchange exchange;
    struct http2_connection *connection; /* NULL once that has gone */
    int32_t id;
    enum http2_stream_state state;
    bool is_open;    /* nghttp2 has it */
    bool is_handled; /* the handler has it */
    bool is_blocked; /* the handler waits for `on_drained` */
    struct list_link link, news_link;
    struct timer timer;

    struct buffer fields; /* of struct http_header */
    struct buffer cookie;
    struct str authority;
    size_t header_bytes;
    uint64_t content_length;
    bool expects_continue;
    enum http_result fault; /* HTTP_DONE if there is none */
    struct buffer body;
    size_t body_taken;   /* by the handler, if it reads the body itself */
    bool has_whole_body; /* likewise */

    struct buffer payload;
    size_t sent;
};

enum { HTTP2_WRITE_BYTES = 96 * 1024, HTTP2_STREAM_WINDOW_BYTES = 1024 * 1024 };

/* For the result of a call to nghttp2. */
static inline void http2_check(struct http2_connection *connection, int result)
{
    connection->has_failed |= nghttp2_is_fatal(result) != 0;
    channel_wake(&connection->channel);
}

static inline const struct http_server_limits *http2_limits(const struct http2_connection *connection)
{
    return &connection->channel.service->limits;
}

/* The life of an inbound HTTP/2 stream, and what its handler hears of it. */

/* NULL if memory ran out. */
struct http2_stream *http2_stream_open(struct http2_connection *connection, int32_t id);

/* These two may free the stream. */
void http2_stream_note_closed(struct http2_stream *stream);
void http2_stream_release(struct server_exchange *exchange);

/* Resets an open stream, and drops what it has received and not sent. */
void http2_stream_cancel(struct http2_stream *stream, uint32_t error_code);

/* For a stream whose handler reads the body itself. The first takes what has arrived. */
void http2_stream_keep_data(struct http2_stream *stream, struct str data, bool is_last);
enum http_body_progress http2_stream_read(struct server_exchange *exchange, struct buffer *to);

static inline void http2_stream_arm(struct http2_stream *stream, uint32_t timeout_ms)
{
    loop_arm_timer(stream->connection->channel.service->loop, &stream->timer, timeout_ms);
}

static inline void http2_stream_disarm(struct http2_stream *stream)
{
    loop_cancel_timer(stream->connection->channel.service->loop, &stream->timer);
}

/* The handler is to hear of the stream's state. */
static inline void http2_stream_announce(struct http2_stream *stream)
{
    if (!list_is_linked(&stream->news_link))
        list_push_back(&stream->connection->news, &stream->news_link);
}

/* Turns HTTP/2 frames into requests, which look as they would over HTTP/1.1, and responses into frames. */

void http2_set_callbacks(nghttp2_session_callbacks *callbacks);

/* Answers "Expect: 100-continue". */
void http2_send_continue(struct http2_stream *stream);

/* Sends two GOAWAYs, a round trip apart, so that no request on its way is lost (RFC 9113, 6.8). */
void http2_begin_leaving(struct http2_connection *connection);
/* Queues the last GOAWAY, once. The streams that are open run to their end. */
void http2_accept_no_more(struct http2_connection *connection);

#endif
