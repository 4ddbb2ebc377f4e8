#include "net/server/http2.h"

#include <stdlib.h>

enum { FRAME_HEAD_BYTES = 9, OWN_FIELDS = 4, MAX_QUEUED_BYTES = 16 * 1024 };
/* A burst of events is no sign of a slow client. In HTTP/1 the socket's buffer takes it, but a window may be
 * much smaller; so a stream may hold the first amount, or more while its connection holds under the second.
 */
enum { MAX_QUEUED_EVENT_BYTES = 256 * 1024, MAX_BURST_BYTES = 2 << 20 };

static uint32_t write_timeout_ms(const struct http2_stream *stream)
{
    return stream->exchange.is_endless ? channel_stream_timeout_ms(&stream->connection->channel)
                                       : http2_limits(stream->connection)->write_timeout_ms;
}

static size_t unsent(const struct http2_stream *stream)
{
    return stream->payload.len - stream->sent;
}

static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *unused, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *connection)
{
    (void)session;
    (void)id;
    (void)unused;
    (void)connection;
    struct http2_stream *stream = source->ptr;
    size_t length = unsent(stream) < room ? unsent(stream) : room;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (stream->state == HTTP2_STREAM_ANSWERED && length == unsent(stream))
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    else if (length == 0)
        return NGHTTP2_ERR_DEFERRED;
    return (ssize_t)length;
}

static void note_progress(struct http2_stream *stream, size_t length)
{
    struct http2_connection *connection = stream->connection;
    connection->data_sent_ms = loop_now_ms(connection->channel.service->loop);
    stream->sent += length;
    if (unsent(stream) > 0) {
        http2_stream_arm(stream, write_timeout_ms(stream));
        return;
    }
    http2_stream_disarm(stream);
    buffer_free(&stream->payload);
    stream->sent = 0;
    if (stream->is_blocked && stream->state == HTTP2_STREAM_HANDLING)
        http2_stream_announce(stream);
    stream->is_blocked = false;
}

/* nghttp2 calls it right after `measure_data`, so the payload has not changed. */
static int copy_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head, size_t length,
                     nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)frame;
    struct buffer *output = &((struct http2_connection *)context)->output;
    struct http2_stream *stream = source->ptr;
    buffer_append(output, (struct str){ (const char *)head, FRAME_HEAD_BYTES });
    buffer_append(output, (struct str){ str_bytes(buffer_str(&stream->payload)) + stream->sent, length });
    note_progress(stream, length);
    if (output->failed)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return output->len >= HTTP2_WRITE_BYTES ? NGHTTP2_ERR_PAUSE : 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_connection *connection = context;
    bool ends_stream = (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS) &&
                       frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct http2_stream *stream =
        ends_stream ? nghttp2_session_get_stream_user_data(session, frame->hd.stream_id) : NULL;
    /* A response that came before the end of its request is followed by a reset (RFC 9113, 8.1). But
     * curl 7.88 drops a response that arrives together with one, so the client first gets time to stop by
     * itself. */
    if (stream && nghttp2_session_get_stream_remote_close(session, stream->id) == 0)
        http2_stream_arm(stream, connection->state == HTTP2_OPEN ? CHANNEL_LINGER_MS : CHANNEL_GRACE_MS);
    /* The answer shows that the client has seen the GOAWAY. Queued together, the PING would overtake it. */
    if (frame->hd.type == NGHTTP2_GOAWAY && connection->state == HTTP2_LEAVING)
        http2_check(connection, nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL));
    return 0;
}

static int on_frame_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int error, void *context)
{
    (void)error;
    (void)context;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        http2_stream_cancel(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

/* nghttp2 copies both, and puts the name in lower case. */
static nghttp2_nv field(struct str name, struct str value)
{
    return (nghttp2_nv){ (uint8_t *)name.ptr, (uint8_t *)str_bytes(value), name.len, value.len,
                         NGHTTP2_NV_FLAG_NONE };
}

static bool is_head(const struct http2_stream *stream)
{
    return str_equal(stream->exchange.method, STR("HEAD"));
}

/* False if memory ran out. `length` is left out of a response in several payloads. */
static bool submit_head(struct http2_stream *stream, const struct http_response *response,
                        const size_t *length)
{
    struct http2_connection *connection = stream->connection;
    nghttp2_nv own[OWN_FIELDS + HTTP_MAX_ADDED_HEADERS];
    nghttp2_nv *fields = own;
    if (response->headers.count > 0)
        fields = arena_alloc(&stream->exchange.arena, sizeof own + response->headers.count * sizeof *own);
    if (!fields)
        return false;

    char status[BUFFER_DECIMAL_BYTES];
    char digits[BUFFER_DECIMAL_BYTES];
    size_t count = 0;
    fields[count++] = field(STR(":status"), buffer_decimal(status, (uint64_t)response->status));
    if (response->content_type.len > 0)
        fields[count++] = field(STR("content-type"), response->content_type);
    fields[count++] = field(STR("date"), channel_date(&connection->channel));
    if (length && response->status != 204)
        fields[count++] = field(STR("content-length"), buffer_decimal(digits, *length));
    for (uint32_t i = 0; i < response->headers.count; i++)
        fields[count++] = field(response->headers.items[i].name, response->headers.items[i].value);
    struct http_header added[HTTP_MAX_ADDED_HEADERS];
    uint32_t added_count = http_service_headers(connection->channel.service, &stream->exchange, added);
    for (uint32_t i = 0; i < added_count; i++)
        fields[count++] = field(added[i].name, added[i].value);

    const nghttp2_data_provider provider = { .source.ptr = stream, .read_callback = measure_data };
    return nghttp2_submit_response(connection->session, stream->id, fields, count, &provider) == 0;
}

/* Takes over the payload if it returns true. False if memory ran out. */
static bool queue_payload(struct http2_stream *stream, struct buffer *payload)
{
    if (is_head(stream))
        return true;
    if (unsent(stream) == 0) {
        buffer_free(&stream->payload);
        stream->payload = *payload;
        *payload = (struct buffer){ 0 };
        return true;
    }
    if (stream->sent > unsent(stream)) {
        buffer_drop_front(&stream->payload, stream->sent);
        stream->sent = 0;
    }
    buffer_append(&stream->payload, buffer_str(payload));
    return !stream->payload.failed;
}

/* Frees the payload. False if memory ran out; `response` has then not been sent. */
static bool queue(struct http2_stream *stream, const struct http_response *response, struct buffer *payload,
                  bool is_last)
{
    struct http2_connection *connection = stream->connection;
    bool is_queued = !payload->failed &&
                     (!response || submit_head(stream, response, is_last ? &payload->len : NULL)) &&
                     queue_payload(stream, payload);
    buffer_free(payload);
    if (!is_queued)
        return false;

    if (is_last)
        stream->state = HTTP2_STREAM_ANSWERED;
    if ((is_last || unsent(stream) > 0) && !timer_is_armed(&stream->timer))
        http2_stream_arm(stream, write_timeout_ms(stream));
    http2_check(connection, response ? 0 : nghttp2_session_resume_data(connection->session, stream->id));
    return true;
}

/* Answers a stream that has had no response. What the client still sends on it is dropped. */
static void send_refusal(struct http2_stream *stream, struct http_refusal refusal)
{
    struct http_service *service = stream->connection->channel.service;
    http2_stream_disarm(stream);
    if (!stream->is_handled)
        buffer_free(&stream->body);

    char body[HTTP_MAX_REFUSAL_BYTES];
    http_service_refuse(service, refusal, &stream->exchange, body);
    struct buffer payload = { 0 };
    memory_begin_overdraft();
    buffer_append(&payload, str_from(body));
    memory_end_overdraft();
    const struct http_response response = { .status = http_refusal_status(refusal),
                                            .content_type = STR(HTTP_REFUSAL_CONTENT_TYPE) };
    if (queue(stream, &response, &payload, true))
        return;
    /* The handler, if there is one, hears of it from the result of its own call. */
    stream->state = HTTP2_STREAM_ANSWERED;
    http2_stream_cancel(stream,
                        stream->exchange.had_effects ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_REFUSED_STREAM);
}

/* Whether it is only waiting its turn behind other streams, or for the socket, which has a timer of its own.
 */
static bool is_in_line(const struct http2_stream *stream)
{
    const struct http2_connection *connection = stream->connection;
    uint64_t quiet_ms = loop_now_ms(connection->channel.service->loop) - connection->data_sent_ms;
    return nghttp2_session_get_stream_remote_window_size(connection->session, stream->id) > 0 &&
           (nghttp2_session_get_remote_window_size(connection->session) > 0 ||
            quiet_ms < write_timeout_ms(stream));
}

/* For the timer of a stream whose response has begun. */
static void note_stall(struct http2_stream *stream)
{
    struct http2_connection *connection = stream->connection;
    if (nghttp2_session_get_stream_local_close(connection->session, stream->id) == 1)
        http2_stream_cancel(stream, NGHTTP2_NO_ERROR);
    else if (is_in_line(stream) || timer_is_armed(&connection->write_timer))
        http2_stream_arm(stream, write_timeout_ms(stream));
    else
        http2_stream_cancel(stream, NGHTTP2_CANCEL);
}

static bool is_full(const struct http2_stream *stream)
{
    if (!stream->exchange.is_endless)
        return unsent(stream) > MAX_QUEUED_BYTES;
    if (unsent(stream) <= MAX_QUEUED_EVENT_BYTES)
        return false;
    const struct list *streams = &stream->connection->streams;
    size_t total = 0;
    for (struct list_link *link = list_first(streams); link; link = list_next(streams, link))
        total += unsent(CONTAINER_OF(link, struct http2_stream, link));
    return total > MAX_BURST_BYTES;
}

static enum http_flow send_payload(struct server_exchange *exchange, const struct http_response *response,
                                   struct buffer *payload, bool is_last)
{
    struct http2_stream *stream = CONTAINER_OF(exchange, struct http2_stream, exchange);
    if (stream->state != HTTP2_STREAM_HANDLING) {
        buffer_free(payload);
        return HTTP_FLOW_ENDED;
    }
    if (queue(stream, response, payload, is_last)) {
        if (response && exchange->is_endless)
            channel_expect_acknowledgements(&stream->connection->channel);
        stream->is_blocked = !is_last && is_full(stream);
        return is_last ? HTTP_FLOW_ENDED : stream->is_blocked ? HTTP_FLOW_BLOCKED : HTTP_FLOW_OPEN;
    }
    if (response) {
        send_refusal(stream, server_exchange_refusal(exchange));
    } else {
        stream->state = HTTP2_STREAM_ANSWERED;
        http2_stream_cancel(stream, NGHTTP2_INTERNAL_ERROR);
    }
    return HTTP_FLOW_ENDED;
}

static const struct server_protocol http2_protocol = { send_payload, http2_stream_release, http2_stream_read,
                                                       "2" };

enum {
    FIELD_OVERHEAD_BYTES = 32, /* RFC 9113, 6.5.2 */
    USUAL_FIELD_COUNT = 16,
    /* One byte can stand for a field of 4 KiB, which nghttp2 checks each time. So a head is read to its end,
     * to be refused politely, only up to this multiple of the limit. */
    MAX_OVERSIZE = 16,
};

static void refuse(struct http2_stream *stream, enum http_refusal_kind kind)
{
    send_refusal(stream, (struct http_refusal){ .kind = kind });
}

static void on_timeout(struct timer *timer)
{
    struct http2_stream *stream = CONTAINER_OF(timer, struct http2_stream, timer);
    struct http2_connection *connection = stream->connection;
    switch (stream->state) {
    case HTTP2_STREAM_HEAD:
        /* No other frame can come before the end of a head, so the connection is of no more use. */
        refuse(stream, HTTP_REFUSAL_HEAD_TIMEOUT);
        http2_accept_no_more(connection);
        break;
    case HTTP2_STREAM_BODY:
        refuse(stream, HTTP_REFUSAL_BODY_TIMEOUT);
        break;
    case HTTP2_STREAM_HANDLING:
    case HTTP2_STREAM_ANSWERED:
        note_stall(stream);
        break;
    case HTTP2_STREAM_COMPLETE:
    case HTTP2_STREAM_CANCELLED:
        break;
    }
}

static int on_head_begun(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_connection *connection = context;
    int32_t id = frame->hd.stream_id;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (connection->channel.service->sends_clients_away)
        http2_begin_leaving(connection);
    struct http2_stream *stream =
        connection->stream_count < connection->max_streams ? http2_stream_open(connection, id) : NULL;
    if (!stream) {
        http2_check(connection,
                    nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM));
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    stream->exchange.protocol = &http2_protocol;
    stream->timer.on_expiry = on_timeout;
    buffer_reserve(&stream->fields, USUAL_FIELD_COUNT * sizeof(struct http_header));
    http2_stream_arm(stream, http2_limits(connection)->head_timeout_ms);
    return nghttp2_session_set_stream_user_data(session, id, stream);
}

static void add_field(struct http2_stream *stream, struct str name, struct str value)
{
    const struct http_header header = { name, value };
    buffer_append(&stream->fields, (struct str){ (const char *)&header, sizeof header });
}

/* nghttp2 has checked that they come first, and once each. */
static void note_pseudo_field(struct http2_stream *stream, struct str name, struct str value)
{
    struct server_exchange *exchange = &stream->exchange;
    if (str_equal(name, STR(":method"))) {
        exchange->method = value;
    } else if (str_equal(name, STR(":path"))) {
        exchange->path = str_cut(&value, '?');
        exchange->query = value;
    } else if (str_equal(name, STR(":authority"))) {
        stream->authority = value;
        add_field(stream, STR("host"), value);
    }
}

static void note_field(struct http2_stream *stream, struct str name, struct str value)
{
    struct server_exchange *exchange = &stream->exchange;
    if (str_equal(name, STR("host")) && stream->authority.ptr) {
        if (!str_equal_ignoring_case(value, stream->authority))
            stream->fault = HTTP_BAD_HOST;
        return;
    }
    if (str_equal(name, STR("content-type")) && !exchange->content_type.ptr) {
        exchange->content_type = value;
    } else if (str_equal(name, STR("content-encoding")) && !exchange->content_encoding.ptr) {
        exchange->content_encoding = value;
    } else if (str_equal(name, STR("content-length"))) {
        stream->content_length = strtoull(value.ptr, NULL, 10); /* nghttp2 has checked it */
    } else if (str_equal(name, STR("expect"))) {
        stream->expects_continue = http_word_is(value, STR("100-continue"));
        if (!stream->expects_continue && value.len > 0)
            stream->fault = HTTP_UNSUPPORTED_EXPECTATION;
    }
    add_field(stream, name, value);
}

/* Clients split a cookie header so that it compresses, and HTTP/1.1 allows only one (RFC 9113, 8.2.3). */
static void note_cookie(struct http2_stream *stream, struct str crumb)
{
    if (stream->cookie.len > 0 && crumb.len > 0)
        buffer_append(&stream->cookie, STR("; "));
    buffer_append(&stream->cookie, crumb);
}

static void copy_field(struct http2_stream *stream, struct str name, struct str value)
{
    char *copy = arena_alloc(&stream->exchange.arena, name.len + value.len + 1);
    if (!copy)
        return;
    name.ptr = memcpy(copy, name.ptr, name.len);
    value.ptr = memcpy(copy + name.len, value.ptr, value.len + 1); /* with nghttp2's NUL */
    if (name.ptr[0] == ':')
        note_pseudo_field(stream, name, value);
    else
        note_field(stream, name, value);
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                    size_t name_length, const uint8_t *value_bytes, size_t value_length, uint8_t flags,
                    void *context)
{
    (void)flags;
    size_t max_bytes = ((struct http2_connection *)context)->max_header_bytes;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->header_bytes += name_length + value_length + FIELD_OVERHEAD_BYTES;
    if (stream->header_bytes > max_bytes * MAX_OVERSIZE) {
        http2_stream_cancel(stream, NGHTTP2_ENHANCE_YOUR_CALM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    /* Trailers are dropped. */
    if (stream->state != HTTP2_STREAM_HEAD || stream->header_bytes > max_bytes)
        return 0;

    struct str name = { (const char *)name_bytes, name_length };
    struct str value = { (const char *)value_bytes, value_length };
    if (str_equal(name, STR("cookie")))
        note_cookie(stream, value);
    else
        copy_field(stream, name, value);
    return 0;
}

void http2_send_continue(struct http2_stream *stream)
{
    const nghttp2_nv status = field(STR(":status"), STR("100"));
    stream->expects_continue = false;
    http2_check(stream->connection, nghttp2_submit_headers(stream->connection->session, NGHTTP2_FLAG_NONE,
                                                           stream->id, NULL, &status, 1, NULL));
}

/* The handler hears only after the whole read, so a reset in the same read costs no work. */
static void complete(struct http2_stream *stream)
{
    stream->state = HTTP2_STREAM_COMPLETE;
    http2_stream_disarm(stream);
    http2_stream_announce(stream);
}

static void end_head(struct http2_stream *stream, bool has_body)
{
    const struct http_server_limits *limits = http2_limits(stream->connection);
    if (stream->cookie.len > 0)
        add_field(stream, STR("cookie"), buffer_str(&stream->cookie));
    stream->exchange.headers = (struct http_headers){ (struct http_header *)(void *)stream->fields.data,
                                                      stream->fields.len / sizeof(struct http_header) };
    stream->state = HTTP2_STREAM_BODY;
    if (stream->header_bytes > stream->connection->max_header_bytes) {
        refuse(stream, HTTP_REFUSAL_HEADER_LIST_TOO_LARGE);
    } else if (stream->exchange.arena.failed) {
        refuse(stream, HTTP_REFUSAL_OUT_OF_MEMORY);
    } else if (stream->fault != HTTP_DONE) {
        send_refusal(stream, (struct http_refusal){ HTTP_REFUSAL_MALFORMED, stream->fault });
    } else if (has_body && channel_streams_body(&stream->connection->channel, &stream->exchange)) {
        stream->exchange.has_unread_body = true;
        complete(stream);
    } else if (stream->content_length > limits->max_body_bytes) {
        refuse(stream, HTTP_REFUSAL_BODY_TOO_LARGE);
    } else if (has_body) {
        http2_stream_arm(stream, limits->body_timeout_ms);
        if (stream->expects_continue)
            http2_send_continue(stream);
    }
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                   void *context)
{
    (void)flags;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream || stream->state != HTTP2_STREAM_BODY) {
        if (stream && stream->exchange.has_unread_body)
            http2_stream_keep_data(stream, (struct str){ (const char *)bytes, length }, false);
        return 0;
    }
    if (stream->body.len + length > http2_limits(context)->max_body_bytes) {
        refuse(stream, HTTP_REFUSAL_BODY_TOO_LARGE);
        return 0;
    }
    buffer_append(&stream->body, (struct str){ (const char *)bytes, length });
    if (stream->body.failed)
        refuse(stream, server_exchange_refusal(&stream->exchange).kind);
    return 0;
}

static void note_request_frame(struct http2_stream *stream, bool ends_stream)
{
    if (stream->state == HTTP2_STREAM_HEAD)
        end_head(stream, !ends_stream);
    if (ends_stream && stream->state == HTTP2_STREAM_BODY)
        complete(stream);
    else if (ends_stream && stream->exchange.has_unread_body)
        http2_stream_keep_data(stream, STR(""), true);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2_connection *connection = context;
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
        if (stream)
            note_request_frame(stream, frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    } else if (frame->hd.type == NGHTTP2_SETTINGS && connection->state == HTTP2_PREFACE) {
        connection->state = HTTP2_OPEN;
        loop_cancel_timer(connection->channel.service->loop, &connection->channel.timer);
    } else if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK &&
               connection->state == HTTP2_LEAVING) {
        http2_accept_no_more(connection);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error_code, void *context)
{
    (void)error_code;
    (void)context;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        http2_stream_note_closed(stream);
    return 0;
}

void http2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begun);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, copy_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
}

void http2_begin_leaving(struct http2_connection *connection)
{
    if (connection->state != HTTP2_PREFACE && connection->state != HTTP2_OPEN)
        return;
    connection->state = HTTP2_LEAVING;
    loop_arm_timer(connection->channel.service->loop, &connection->leave_timer, CHANNEL_GRACE_MS);
    http2_check(connection, nghttp2_submit_shutdown_notice(connection->session));
}

void http2_accept_no_more(struct http2_connection *connection)
{
    nghttp2_session *session = connection->session;
    if (connection->state == HTTP2_DRAINING)
        return;
    connection->state = HTTP2_DRAINING;
    http2_check(connection, nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                                                  nghttp2_session_get_last_proc_stream_id(session),
                                                  NGHTTP2_NO_ERROR, NULL, 0));
}
