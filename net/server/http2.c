#include "net/server/http2.h"

#include <sys/param.h>

#include "net/http/http2_memory.h"

enum {
    /* Most bodies are read whole in any case, so small windows would only slow them down. */
    CONNECTION_WINDOW_BYTES = 4 * HTTP2_STREAM_WINDOW_BYTES,
    FRAME_BYTES = 16 * 1024,
    READ_BYTES = 32 * 1024,
    MAX_READS_PER_TURN = 8,
    MAX_WRITES_PER_TURN = 16,
    SPARE_CONTINUATIONS = 8,
    MAX_RESPONSE_HEAD_BYTES = 1024 * 1024,
};

/* Makes the session, and queues the server's settings. False if memory ran out. */
static bool start_session(struct http2_connection *connection, const struct http_server_limits *limits)
{
    connection->max_streams = limits->max_streams;
    connection->max_header_bytes = limits->max_header_list_bytes;
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        http2_set_callbacks(callbacks);
        nghttp2_option_set_no_closed_streams(options, 1);
        nghttp2_option_set_max_send_header_block_length(options, MAX_RESPONSE_HEAD_BYTES);
        nghttp2_option_set_max_continuations(options, SPARE_CONTINUATIONS +
                                                          connection->max_header_bytes / FRAME_BYTES);
        if (nghttp2_session_server_new3(&session, callbacks, connection, options, &http2_memory) == 0)
            connection->session = session;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, connection->max_streams },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)connection->max_header_bytes },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_STREAM_WINDOW_BYTES },
    };
    return connection->session &&
           nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW_BYTES) == 0;
}

struct http2_stream *http2_stream_open(struct http2_connection *connection, int32_t id)
{
    struct arena arena = { 0 };
    struct http2_stream *stream = arena_alloc(&arena, sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (struct http2_stream){
        .exchange = { .arena = arena,
                      .client = &connection->channel.client,
                      .peer = connection->channel.peer },
        .connection = connection,
        .id = id,
        .is_open = true,
        .fields = buffer_in(&stream->exchange.arena),
        .cookie = buffer_in(&stream->exchange.arena),
    };
    list_push_back(&connection->streams, &stream->link);
    connection->stream_count++;
    connection->open_count++;
    loop_cancel_timer(connection->channel.service->loop, &connection->channel.timer);
    return stream;
}

static void detach(struct http2_stream *stream)
{
    if (!stream->connection)
        return;
    list_remove(&stream->link);
    list_remove(&stream->news_link);
    stream->connection->stream_count--;
    stream->connection = NULL;
}

static void free_if_unused(struct http2_stream *stream)
{
    if (stream->is_open || stream->is_handled)
        return;
    detach(stream);
    buffer_free(&stream->body);
    arena_free(&stream->exchange.arena);
}

static void stop_sending(struct http2_stream *stream)
{
    if (stream->state == HTTP2_STREAM_HANDLING && stream->is_handled)
        http2_stream_announce(stream);
    else if (stream->state != HTTP2_STREAM_CANCELLED)
        list_remove(&stream->news_link);
    stream->state = HTTP2_STREAM_CANCELLED;
    http2_stream_disarm(stream);
    buffer_free(&stream->payload);
    stream->sent = 0;
}

void http2_stream_note_closed(struct http2_stream *stream)
{
    stop_sending(stream);
    stream->is_open = false;
    stream->connection->open_count--;
    free_if_unused(stream);
}

void http2_stream_cancel(struct http2_stream *stream, uint32_t error_code)
{
    if (stream->state == HTTP2_STREAM_CANCELLED)
        return;
    stop_sending(stream);
    if (!stream->is_handled)
        buffer_free(&stream->body);
    http2_check(stream->connection, nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE,
                                                              stream->id, error_code));
}

/* nghttp2 renews no window of size 0, so the client can only use up what it has been granted. The
 * connection's window is renewed all the same, and other streams go on. */
static void set_window(struct http2_stream *stream, int32_t bytes)
{
    http2_check(stream->connection, nghttp2_session_set_local_window_size(
                                        stream->connection->session, NGHTTP2_FLAG_NONE, stream->id, bytes));
}

void http2_stream_keep_data(struct http2_stream *stream, struct str data, bool is_last)
{
    if (stream->state != HTTP2_STREAM_COMPLETE && stream->state != HTTP2_STREAM_HANDLING)
        return;
    buffer_append(&stream->body, data);
    stream->has_whole_body = is_last;
    if (stream->body.len > CHANNEL_BODY_READ_BYTES)
        set_window(stream, 0);
    http2_stream_announce(stream);
}

enum http_body_progress http2_stream_read(struct server_exchange *exchange, struct buffer *to)
{
    struct http2_stream *stream = CONTAINER_OF(exchange, struct http2_stream, exchange);
    struct buffer *body = &stream->body;
    to->failed |= body->failed;
    if (stream->state != HTTP2_STREAM_HANDLING || to->failed)
        return HTTP_BODY_BROKEN;
    if (stream->expects_continue)
        http2_send_continue(stream);

    size_t count = MIN(body->len - stream->body_taken, CHANNEL_BODY_READ_BYTES / 2);
    buffer_append(to, (struct str){ str_bytes(buffer_str(body)) + stream->body_taken, count });
    stream->body_taken += count;
    if (stream->body_taken < body->len) {
        http2_stream_announce(stream);
        channel_wake(&stream->connection->channel);
        return HTTP_BODY_GOES_ON;
    }
    if (body->len > CHANNEL_BODY_READ_BYTES)
        set_window(stream, HTTP2_STREAM_WINDOW_BYTES);
    buffer_free(body);
    stream->body_taken = 0;
    if (!stream->has_whole_body)
        return HTTP_BODY_GOES_ON;
    exchange->has_unread_body = false;
    list_remove(&stream->news_link);
    return HTTP_BODY_ENDED;
}

void http2_stream_release(struct server_exchange *exchange)
{
    struct http2_stream *stream = CONTAINER_OF(exchange, struct http2_stream, exchange);
    stream->is_handled = false;
    list_remove(&stream->news_link);
    buffer_free(&stream->body);
    /* A client may read no response until it has sent all. */
    if (exchange->has_unread_body && stream->is_open)
        set_window(stream, HTTP2_STREAM_WINDOW_BYTES);
    if (stream->state == HTTP2_STREAM_HANDLING)
        http2_stream_cancel(stream, NGHTTP2_INTERNAL_ERROR);
    free_if_unused(stream);
}

static void hand_over(struct http2_stream *stream)
{
    struct http_service *service = stream->connection->channel.service;
    if (stream->body.len > 0 && !stream->exchange.has_unread_body) {
        buffer_terminate(&stream->body);
        stream->exchange.body = buffer_str(&stream->body);
    }
    stream->state = HTTP2_STREAM_HANDLING;
    stream->is_handled = true;
    service->on_request(service, &stream->exchange);
}

/* May free the stream. */
static void tell_handler(struct http2_stream *stream)
{
    struct server_exchange *exchange = &stream->exchange;
    void (*report)(struct server_exchange *) = NULL;
    if (stream->state == HTTP2_STREAM_COMPLETE)
        hand_over(stream);
    else if (stream->state == HTTP2_STREAM_HANDLING)
        report = exchange->has_unread_body ? exchange->on_readable : exchange->on_drained;
    else if (stream->state == HTTP2_STREAM_CANCELLED)
        report = exchange->on_abort;
    if (report)
        report(exchange);
}

static void tell_handlers(struct http2_connection *connection)
{
    for (struct list_link *link; (link = list_first(&connection->news));) {
        list_remove(link);
        tell_handler(CONTAINER_OF(link, struct http2_stream, news_link));
    }
}

/* Aborts the exchanges. Those that their handlers keep no longer refer to the connection. */
static void drop_streams(struct http2_connection *connection)
{
    struct list_link *next;
    for (struct list_link *link = list_first(&connection->streams); link; link = next) {
        next = list_next(&connection->streams, link);
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        if (stream->is_open)
            http2_stream_note_closed(stream);
    }
    tell_handlers(connection);
    for (struct list_link *link; (link = list_first(&connection->streams));)
        detach(CONTAINER_OF(link, struct http2_stream, link));
}

static struct loop *loop_of(const struct http2_connection *connection)
{
    return connection->channel.service->loop;
}

static void let_go(struct http2_connection *connection)
{
    drop_streams(connection);
    nghttp2_session_del(connection->session);
    connection->session = NULL;
    buffer_free(&connection->output);
    loop_cancel_timer(loop_of(connection), &connection->write_timer);
    loop_cancel_timer(loop_of(connection), &connection->leave_timer);
}

static void close_connection(struct http2_connection *connection)
{
    let_go(connection);
    channel_close(&connection->channel, false);
}

static void feed(struct http2_connection *connection, struct str input)
{
    if (nghttp2_session_mem_recv(connection->session, (const uint8_t *)input.ptr, input.len) < 0)
        connection->has_failed = true;
}

/* Whole requests are still answered. If the client has gone altogether, the GOAWAY draws a reset. */
static void note_end_of_input(struct http2_connection *connection)
{
    connection->input_has_ended = true;
    struct list *streams = &connection->streams;
    for (struct list_link *link = list_first(streams); link; link = list_next(streams, link)) {
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        if (stream->state == HTTP2_STREAM_HEAD || stream->state == HTTP2_STREAM_BODY ||
            (stream->state < HTTP2_STREAM_ANSWERED && stream->exchange.has_unread_body &&
             !stream->has_whole_body) ||
            (stream->state == HTTP2_STREAM_HANDLING && stream->exchange.is_endless))
            http2_stream_cancel(stream, NGHTTP2_CANCEL);
    }
    http2_accept_no_more(connection);
}

/* A client that does not read is not read from, or it could have frames queued without end. */
static bool should_read(const struct http2_connection *connection)
{
    return connection->channel.may_read && !connection->input_has_ended && !connection->has_failed &&
           !timer_is_armed(&connection->write_timer);
}

static void read_requests(struct http2_connection *connection)
{
    for (int reads = 0; reads < MAX_READS_PER_TURN && should_read(connection); reads++) {
        char bytes[READ_BYTES];
        ssize_t count = channel_receive(&connection->channel, bytes, sizeof bytes);
        if (count < 0)
            note_end_of_input(connection);
        else
            feed(connection, (struct str){ bytes, (size_t)count });
    }
    if (!connection->has_failed)
        tell_handlers(connection);
}

static bool gather_frames(struct http2_connection *connection)
{
    struct buffer *output = &connection->output;
    ssize_t count = 1;
    memory_begin_overdraft();
    while (count > 0 && output->len < HTTP2_WRITE_BYTES) {
        const uint8_t *bytes;
        count = nghttp2_session_mem_send(connection->session, &bytes);
        if (count > 0)
            buffer_append(output, (struct str){ (const char *)bytes, (size_t)count });
    }
    memory_end_overdraft();
    return count >= 0 && !output->failed;
}

static bool has_output(const struct http2_connection *connection)
{
    return connection->output.len > 0 || channel_unsent(&connection->channel) > 0;
}

static uint32_t write_timeout_ms(const struct http2_connection *connection)
{
    const struct list *streams = &connection->streams;
    for (struct list_link *link = list_first(streams); link && channel_is_stopping(&connection->channel);
         link = list_next(streams, link)) {
        if (CONTAINER_OF(link, struct http2_stream, link)->exchange.is_endless)
            return CHANNEL_GRACE_MS;
    }
    return http2_limits(connection)->write_timeout_ms;
}

/* False if the connection is broken. */
static bool write_frames(struct http2_connection *connection)
{
    struct timer *timer = &connection->write_timer;
    for (int writes = 0; writes < MAX_WRITES_PER_TURN; writes++) {
        if (!gather_frames(connection))
            return false;
        if (!has_output(connection))
            break;
        ssize_t count = channel_send_text(&connection->channel, buffer_str(&connection->output));
        if (count < 0)
            return false;
        buffer_drop_front(&connection->output, (size_t)count);
        if (has_output(connection)) {
            if (count > 0 || !timer_is_armed(timer))
                loop_arm_timer(loop_of(connection), timer, write_timeout_ms(connection));
            return channel_watch_writes(&connection->channel);
        }
        loop_cancel_timer(loop_of(connection), timer);
    }
    buffer_free(&connection->output);
    return true;
}

/* Decides what the connection waits for next. */
static void settle(struct http2_connection *connection)
{
    nghttp2_session *session = connection->session;
    bool is_full = has_output(connection);
    bool wants_write = nghttp2_session_want_write(session);
    if (!is_full && !wants_write && !nghttp2_session_want_read(session)) {
        let_go(connection);
        channel_linger(&connection->channel);
        return;
    }
    if (connection->open_count == 0 && !timer_is_armed(&connection->channel.timer))
        channel_arm(&connection->channel, http2_limits(connection)->idle_timeout_ms);
    if ((wants_write && !is_full) || should_read(connection) || !list_is_empty(&connection->news))
        channel_wake(&connection->channel);
    else
        loop_cancel_task(&connection->channel.task);
}

static void run(struct loop_task *task)
{
    struct http2_connection *connection = CONTAINER_OF(task, struct http2_connection, channel.task);
    read_requests(connection);
    if (connection->has_failed || !write_frames(connection) || connection->has_failed)
        close_connection(connection);
    else
        settle(connection);
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    struct http2_connection *connection = CONTAINER_OF(watcher, struct http2_connection, channel.watcher);
    channel_note_events(&connection->channel, events);
    connection->has_failed |= (events & LOOP_BROKEN) != 0;
    read_requests(connection);
    channel_wake(&connection->channel);
}

static void on_idle(struct timer *timer)
{
    struct http2_connection *connection = CONTAINER_OF(timer, struct http2_connection, channel.timer);
    if (connection->state == HTTP2_PREFACE)
        close_connection(connection);
    else
        http2_accept_no_more(connection);
}

static void on_write_timeout(struct timer *timer)
{
    struct http2_connection *connection = CONTAINER_OF(timer, struct http2_connection, write_timer);
    channel_reset_on_close(&connection->channel);
    close_connection(connection);
}

static void on_leave_timeout(struct timer *timer)
{
    http2_accept_no_more(CONTAINER_OF(timer, struct http2_connection, leave_timer));
}

static void stop(struct channel *channel)
{
    struct http2_connection *connection = CONTAINER_OF(channel, struct http2_connection, channel);
    struct list *streams = &connection->streams;
    for (struct list_link *link = list_first(streams); link; link = list_next(streams, link)) {
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        if (!stream->exchange.is_endless)
            continue;
        if (timer_is_armed(&stream->timer))
            http2_stream_arm(stream, CHANNEL_GRACE_MS);
        if (timer_is_armed(&connection->write_timer))
            loop_arm_timer(loop_of(connection), &connection->write_timer, CHANNEL_GRACE_MS);
    }
    http2_begin_leaving(connection);
}

static void abort_connection(struct channel *channel)
{
    close_connection(CONTAINER_OF(channel, struct http2_connection, channel));
}

static const struct channel_owner owner = {
    sizeof(struct http2_connection), on_ready, run, on_idle, stop, abort_connection
};

void http2_take_over(struct channel *from, struct str input)
{
    struct http_service *service = from->service;
    /* A reload may have switched HTTP/2 off during the handshake. */
    struct http2_connection *connection =
        service->limits.max_streams > 0 ? channel_take_over(&owner, from) : NULL;
    if (!connection)
        return;
    list_init(&connection->streams);
    list_init(&connection->news);
    connection->write_timer.on_expiry = on_write_timeout;
    connection->leave_timer.on_expiry = on_leave_timeout;
    /* A session lasts, so it must not be what takes the overdraft. */
    if (!start_session(connection, &service->limits) || memory_is_overdrawn()) {
        close_connection(connection);
        return;
    }
    channel_arm(&connection->channel, service->limits.head_timeout_ms);
    if (channel_is_stopping(&connection->channel))
        stop(&connection->channel);
    feed(connection, input);
    channel_wake(&connection->channel);
}
