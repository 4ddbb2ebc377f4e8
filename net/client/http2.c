#include "net/client/transport.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>

#include "net/http/http2_memory.h"

enum {
    STREAM_WINDOW = 8 << 20,
    CONNECTION_WINDOW = 64 << 20,
    EXTRA_FIELDS = 5,
    MAX_KEPT_TRAILERS = 16, /* each moves the body */
    FIRST_ANSWER_BYTES = 1024 - 2 * BUFFER_PADDING,
    READ_BYTES = 32 * 1024,
    WRITE_BYTES = 64 * 1024,
    READS_PER_TURN = 64,
    WRITES_PER_TURN = 16,
    /* All calls share a connection, so one to a vanished host must not outlast them by much. */
    UNACKNOWLEDGED_TIMEOUT_MS = 20000,
    /* After this much silence, a connection must answer a ping before it takes a call that cannot be
       repeated. */
    TRUSTED_SILENCE_MS = 1000,
    MAX_REQUEST_HEAD_BYTES = 64 << 20,
    MAX_CONTINUATIONS = 8 + ANSWER_MAX_HEAD_BYTES / (16 * 1024),
};

enum connection_state {
    CONNECTION_GREETING, /* waits for the server's settings -> SERVING */
    CONNECTION_SERVING,  /*                                 -> CHECKING, DRAINING */
    CONNECTION_CHECKING, /* idle, and waits for a ping's answer -> SERVING */
    CONNECTION_DRAINING, /* takes no more calls, and closes after its last */
};

struct connection {
    struct http_connection base;
    nghttp2_session *session;
    enum connection_state state;
    struct list streams;
    uint32_t stream_count;
    bool has_settings, has_carried, has_answered, is_pinged;
    bool is_going_away, has_taken_any; /* as the server says */
    uint64_t heard_ms, pinged_ms;
};

static_assert(sizeof(struct connection) <= HTTP_CONNECTION_BYTES, "it must fit its block");

struct stream {
    struct connection *connection;
    struct http_call *call; /* NULL once it is settled or aborted */
    int32_t id;
    uint64_t sent;
    bool is_interim; /* the head being read is a 1xx */
    uint8_t trailer_count;
    struct list_link link;
};

static void settle(struct stream *stream)
{
    transport_settle(stream->connection->base.transport->loop, stream->call);
    stream->call = NULL;
}

static void free_stream(struct stream *stream)
{
    list_remove(&stream->link);
    stream->connection->stream_count--;
    transport_wake(stream->connection->base.transport);
    memory_give_block(stream, sizeof *stream);
}

static void reset(struct stream *stream)
{
    (void)nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id,
                                    NGHTTP2_CANCEL);
}

/* The failure is already recorded. */
static int give_up(struct stream *stream)
{
    settle(stream);
    reset(stream);
    return 0;
}

/* NULL unless somebody still wants its answer. */
static struct stream *live_stream(nghttp2_session *session, int32_t id)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    return stream && stream->call ? stream : NULL;
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
                         nghttp2_data_source *source, void *context)
{
    (void)source, (void)context;
    struct stream *stream = live_stream(session, id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const struct http_request *request = &stream->call->request;
    uint64_t left = http_request_length(request) - stream->sent;
    size_t count = left < room ? left : room;
    if (!request->source)
        memcpy(out, str_bytes(request->body) + stream->sent, count);
    else if (!request->source->read(request->source, stream->sent, (char *)out, count))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->sent += count;
    if (count == left)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)count;
}

static int before_frame_send(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS)
        stream->call->was_sent = true;
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_length, const uint8_t *value_bytes, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)flags, (void)context;
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream)
        return 0;
    struct http_call *call = stream->call;
    struct str name = { (const char *)name_bytes, name_length };
    struct str value = { (const char *)value_bytes, value_length };
    if (call->head_length > 0) {
        if (!stream->connection->base.transport->origin->options.keeps_trailers ||
            stream->trailer_count == MAX_KEPT_TRAILERS)
            return 0;
        stream->trailer_count++;
        return http_answer_add_trailer(call, name, value) ? 0 : give_up(stream);
    }
    if (str_equal(name, STR(":status"))) {
        (void)buffer_reserve(&call->input, FIRST_ANSWER_BYTES); /* a failure shows below */
        stream->is_interim = str_starts_with(value, STR("1"));
        return http_answer_add_status(call, value) ? 0 : give_up(stream);
    }
    return http_answer_add_field(call, name, value) ? 0 : give_up(stream);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t length,
                   void *context)
{
    (void)flags;
    const struct connection *connection = context;
    struct stream *stream = live_stream(session, id);
    if (stream && !http_answer_add_to_body(stream->call, (struct str){ (const char *)data, length },
                                           connection->base.transport->origin->options.max_answer_bytes))
        return give_up(stream);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct connection *connection = context;
    connection->has_settings |= frame->hd.type == NGHTTP2_SETTINGS;
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        connection->is_going_away = true;
        connection->has_taken_any |= frame->goaway.last_stream_id > 0;
    }
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->call->head_length == 0 && !stream->is_interim && !http_answer_end_head(stream->call))
        return give_up(stream);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        connection->has_answered = connection->has_taken_any = true;
        if (!nghttp2_session_get_stream_local_close(session, stream->id))
            reset(stream);
        settle(stream);
    }
    return 0;
}

/* nghttp2 also calls a stream refused that is above a GOAWAY's last id, or that had not left by then. */
static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct connection *connection = context;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return 0;
    struct http_call *call = stream->call;
    if (call && code == NGHTTP2_REFUSED_STREAM && call->input.len == 0) {
        connection->state = CONNECTION_DRAINING;
        transport_refuse(call, connection->has_taken_any);
    } else if (call) {
        call->is_cut_short = call->input.len > 0;
        http_answer_fail(call, HTTP_FAILURE_BROKEN, "the HTTP/2 stream was reset: %s",
                         nghttp2_http2_strerror(code));
    }
    if (call)
        settle(stream);
    (void)nghttp2_session_set_stream_user_data(session, id, NULL);
    free_stream(stream);
    return 0;
}

/* Queues the connection's preface. False if memory ran out. */
static bool start_session(struct connection *connection)
{
    static const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, ANSWER_MAX_HEAD_BYTES },
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_before_frame_send_callback(callbacks, before_frame_send);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_option_set_max_send_header_block_length(options, MAX_REQUEST_HEAD_BYTES);
        nghttp2_option_set_max_continuations(options, MAX_CONTINUATIONS);
        if (nghttp2_session_client_new3(&session, callbacks, connection, options, &http2_memory) == 0)
            connection->session = session;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return connection->session &&
           nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) == 0;
}

static uint32_t max_streams(const struct connection *connection)
{
    return nghttp2_session_get_remote_settings(connection->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

/* nghttp2 copies fields, and puts their names in lower case. */
static nghttp2_nv field(struct str name, struct str value)
{
    return (nghttp2_nv){ (uint8_t *)name.ptr, (uint8_t *)str_bytes(value), name.len, value.len,
                         NGHTTP2_NV_FLAG_NONE };
}

static size_t list_fields(const struct stream *stream, struct str content_length, nghttp2_nv *fields)
{
    const struct transport *transport = stream->connection->base.transport;
    const struct url *url = &transport->origin->url;
    const struct http_header *host = http_headers_find(stream->call->request.headers, STR("host"));
    size_t count = 0;
    fields[count++] = field(STR(":method"), transport->origin->options.sends_get ? STR("GET") : STR("POST"));
    fields[count++] = field(STR(":scheme"), url->scheme == URL_HTTPS ? STR("https") : STR("http"));
    fields[count++] = field(STR(":authority"), host ? host->value : url->authority);
    fields[count++] = field(STR(":path"), url->target);
    fields[count++] = field(STR("content-length"), content_length);
    struct http_header header;
    for (uint32_t at = 0; transport_next_header(transport, stream->call, &at, &header);) {
        if (!str_equal_ignoring_case(header.name, STR("host")))
            fields[count++] = field(header.name, header.value);
    }
    return count;
}

static bool submit(struct stream *stream)
{
    const struct http_request *request = &stream->call->request;
    size_t most =
        stream->connection->base.transport->origin->headers.count + request->headers.count + EXTRA_FIELDS;
    size_t size = most * sizeof(nghttp2_nv);
    nghttp2_nv *fields = memory_take_block(&size);
    if (!fields)
        return false;
    char digits[BUFFER_DECIMAL_BYTES];
    const nghttp2_data_provider body = { .read_callback = read_body };
    stream->id = nghttp2_submit_request(
        stream->connection->session, NULL, fields,
        list_fields(stream, buffer_decimal(digits, http_request_length(request)), fields), &body, stream);
    memory_give_block(fields, size);
    return stream->id > 0;
}

/* The calls that waited for it have not left. */
static void fail_greeting(const struct connection *connection, const char *problem)
{
    const struct client_stream *socket = &connection->base.stream;
    enum http_failure failure = socket->has_tls_failed ? HTTP_FAILURE_TLS : HTTP_FAILURE_UNREACHABLE;
    if (connection->is_going_away) {
        problem = "the server is going away";
    } else if (connection->heard_ms > 0 && !connection->has_settings) {
        failure = HTTP_FAILURE_MALFORMED;
        problem = "the server does not speak HTTP/2";
    } else if (socket->error && !socket->has_tls_failed) {
        problem = NULL;
    }
    transport_fail_handshake(connection->base.transport, failure, problem, socket->error);
}

/* Settles what is left as failed. */
static void destroy(struct connection *connection, const char *problem)
{
    nghttp2_session_del(connection->session);
    for (struct list_link *link; (link = list_first(&connection->streams));) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->call && stream->call->was_sent)
            transport_fail_midway(stream->call, connection->has_answered, problem);
        else if (stream->call)
            transport_refuse(stream->call, connection->has_answered);
        if (stream->call)
            settle(stream);
        free_stream(stream);
    }
    transport_disconnect(&connection->base);
}

/* These return what ends the connection, or NULL. */
static const char *write_frames(struct connection *connection)
{
    struct client_stream *socket = &connection->base.stream;
    struct buffer *output = &socket->output;
    unsigned writes = 0;
    for (bool has_more = true; has_more;) {
        if (writes++ == WRITES_PER_TURN) { /* lets others have their turn */
            client_stream_flush(socket);
            break;
        }
        while (output->len < WRITE_BYTES) {
            const uint8_t *data;
            ssize_t count = nghttp2_session_mem_send(connection->session, &data);
            if (count < 0)
                return nghttp2_strerror((int)count);
            if (!(has_more = count > 0))
                break;
            memory_begin_overdraft();
            buffer_append(output, (struct str){ (const char *)data, (size_t)count });
            memory_end_overdraft();
            if (output->failed)
                return "the router is out of memory";
        }
        if (output->len == 0 && !(socket->tls && tls_unsent(socket->tls) > 0))
            break;
        ssize_t sent = client_stream_send(socket, &(struct iovec){ output->data, output->len }, 1);
        if (sent < 0)
            return client_stream_problem(socket);
        if ((size_t)sent < output->len) {
            buffer_drop_front(output, (size_t)sent);
            break;
        }
        buffer_free(output);
    }
    return NULL;
}

static const char *read_frames(struct connection *connection)
{
    struct client_stream *socket = &connection->base.stream;
    for (unsigned i = 0; i < READS_PER_TURN && socket->may_read; i++) {
        char bytes[READ_BYTES];
        ssize_t count = client_stream_receive(socket, bytes, sizeof bytes);
        if (count < 0)
            return client_stream_problem(socket);
        if (count > 0) {
            connection->heard_ms = loop_now_ms(socket->loop);
            connection->is_pinged = false;
        }
        count = nghttp2_session_mem_recv(connection->session, (uint8_t *)bytes, (size_t)count);
        if (count < 0)
            return nghttp2_strerror((int)count);
    }
    if (socket->may_read) /* lets others have their turn */
        client_stream_flush(socket);
    return NULL;
}

void http2_client_close(struct http_connection *base)
{
    struct connection *connection = CONTAINER_OF(base, struct connection, base);
    if (nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR) == 0)
        (void)write_frames(connection);
    destroy(connection, "the router closed it");
}

static void ping(struct connection *connection)
{
    connection->is_pinged = true;
    connection->pinged_ms = loop_now_ms(connection->base.stream.loop);
    (void)nghttp2_submit_ping(connection->session, NGHTTP2_FLAG_NONE, NULL);
    client_stream_flush(&connection->base.stream);
}

static void watch_silence(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, base.timer);
    const struct http_options *options = &connection->base.transport->origin->options;
    struct loop *loop = connection->base.stream.loop;
    uint64_t now_ms = loop_now_ms(loop);
    if (!connection->is_pinged && now_ms >= connection->heard_ms + options->ping_interval_ms)
        ping(connection);
    uint64_t due_ms = connection->is_pinged ? connection->pinged_ms + options->ping_timeout_ms
                                            : connection->heard_ms + options->ping_interval_ms;
    if (now_ms >= due_ms)
        destroy(connection, "the server did not answer a ping");
    else
        loop_arm_timer(loop, timer,
                       due_ms - now_ms < options->ping_interval_ms ? due_ms - now_ms
                                                                   : options->ping_interval_ms);
}

static void begin_serving(struct connection *connection)
{
    struct http_connection *base = &connection->base;
    struct transport *transport = base->transport;
    connection->state = CONNECTION_SERVING;
    transport_end_handshake(base);
    list_push_front(&transport->connections, &base->link);
    pool_set_multiplexed(&transport->pool);
    (void)pool_note_answer(&transport->pool, &base->pooled, base->stream.watcher.fd);
    if (transport->pool.reuse != HTTP_REUSE_NEVER)
        transport->calls_per_connection = max_streams(connection);
    base->timer.on_expiry = watch_silence;
    if (transport->origin->options.ping_interval_ms > 0)
        loop_arm_timer(transport->loop, &base->timer, transport->origin->options.ping_interval_ms);
    /* At once, so that it has its calls however soon it ages or its idle time ends. */
    transport->serve.run(&transport->serve);
}

static void on_ready(struct client_stream *socket)
{
    struct connection *connection = CONTAINER_OF(socket, struct connection, base.stream);
    nghttp2_session *session = connection->session;
    const char *problem = read_frames(connection);
    bool is_waiting = connection->state == CONNECTION_GREETING || connection->state == CONNECTION_CHECKING;
    if (!problem && is_waiting && connection->has_settings && !connection->is_pinged &&
        nghttp2_session_check_request_allowed(session) && max_streams(connection) > 0)
        begin_serving(connection);
    if (!problem && (problem = write_frames(connection))) {
        /* The server's last answers, and its word on what it has not taken, may still be there. */
        socket->may_read = true;
        (void)read_frames(connection);
    }
    if (!problem && !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        problem = "the HTTP/2 session is over";

    if (problem && connection->state == CONNECTION_GREETING)
        fail_greeting(connection, problem);
    if (problem)
        destroy(connection, problem);
    else if (connection->stream_count == 0 && connection->state == CONNECTION_DRAINING)
        http2_client_close(&connection->base);
    else if (connection->stream_count == 0 && connection->state == CONNECTION_SERVING)
        pool_set_idle(&connection->base.transport->pool, &connection->base.pooled);
}

void http2_client_adopt(struct http_connection *base)
{
    struct connection *connection = CONTAINER_OF(base, struct connection, base);
    base->is_http2 = true;
    base->stream.on_ready = on_ready;
    list_init(&connection->streams);
    socket_set_option(base->stream.watcher.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, UNACKNOWLEDGED_TIMEOUT_MS);
    if (start_session(connection)) {
        on_ready(&base->stream);
    } else {
        transport_fail_handshake(base->transport, HTTP_FAILURE_OUT_OF_MEMORY, NULL, ENOMEM);
        destroy(connection, "the router is out of memory");
    }
}

static void drain(struct connection *connection)
{
    connection->state = CONNECTION_DRAINING;
    client_stream_flush(&connection->base.stream);
}

static struct connection *find_room(struct transport *transport, const struct http_call *call)
{
    uint64_t now_ms = loop_now_ms(transport->loop);
    const struct list *list = &transport->connections;
    for (struct list_link *link = list_first(list); link; link = list_next(list, link)) {
        struct connection *connection = CONTAINER_OF(link, struct connection, base.link);
        if (!connection->base.is_http2 || connection->state != CONNECTION_SERVING)
            continue;
        if ((connection->has_carried && now_ms >= connection->base.pooled.too_old_ms) ||
            !nghttp2_session_check_request_allowed(connection->session))
            drain(connection);
        else if (connection->stream_count < max_streams(connection) &&
                 !(call->needs_new_connection && connection->has_answered))
            return connection;
    }
    return NULL;
}

bool http2_client_send(struct transport *transport, struct http_call *call)
{
    struct connection *connection = find_room(transport, call);
    if (!connection)
        return false;
    struct client_stream *socket = &connection->base.stream;
    pool_set_busy(&transport->pool, &connection->base.pooled);
    if (!call->request.is_repeatable && connection->stream_count == 0 &&
        loop_now_ms(transport->loop) >= connection->heard_ms + TRUSTED_SILENCE_MS) {
        connection->state = CONNECTION_CHECKING;
        transport_begin_handshake(&connection->base);
        ping(connection);
        return false;
    }

    size_t size = sizeof(struct stream);
    struct stream *stream = call->carrier = memory_take_block(&size);
    if (stream)
        *stream = (struct stream){ .connection = connection, .call = call };
    if (stream && submit(stream)) {
        list_push_back(&connection->streams, &stream->link);
        connection->stream_count++;
        connection->has_carried = call->is_on_http2 = true;
    } else {
        memory_give_block(stream, size);
        http_answer_fail_out_of_memory(call);
        transport_settle(transport->loop, call);
    }
    if (pool_is_last_request(&transport->pool))
        connection->state = CONNECTION_DRAINING;
    socket->may_read |= !call->request.is_repeatable; /* in case the server has closed within this turn */
    client_stream_flush(socket);                      /* so that a turn's requests go out together */
    return true;
}

void http2_client_abort(struct http_call *call)
{
    struct stream *stream = call->carrier;
    stream->call = NULL;
    reset(stream);
    client_stream_flush(&stream->connection->base.stream);
}
