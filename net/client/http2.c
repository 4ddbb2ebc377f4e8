#include "net/client/transport.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>

enum {
    STREAM_WINDOW = 8 << 20,
    CONNECTION_WINDOW = 64 << 20,
    EXTRA_FIELDS = 5,
    READ_BYTES = 32 * 1024,
    WRITE_BYTES = 64 * 1024,
    READS_PER_TURN = 64,
    /* All calls share a connection, so one to a vanished host must not outlast them by much. */
    UNACKNOWLEDGED_TIMEOUT_MS = 20000,
};

struct connection {
    struct http_connection base;
    nghttp2_session *session;
    struct list streams;
    uint32_t stream_count;
    bool is_connected, has_answered;
};

struct stream {
    struct connection *connection;
    struct http_call *call; /* NULL once it is settled or aborted */
    int32_t id;
    size_t sent;
    bool is_interim; /* the head being read is a 1xx */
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
    struct str body = stream->call->request.body;
    size_t count = body.len - stream->sent < room ? body.len - stream->sent : room;
    memcpy(out, str_bytes(body) + stream->sent, count);
    stream->sent += count;
    if (stream->sent == body.len)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)count;
}

static int before_frame_send(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (stream)
        stream->call->was_sent = true;
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                     size_t name_length, const uint8_t *value_bytes, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)flags, (void)context;
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream || stream->call->head_length > 0)
        return 0;
    struct http_call *call = stream->call;
    struct str name = { (const char *)name_bytes, name_length };
    struct str value = { (const char *)value_bytes, value_length };
    if (str_equal(name, STR(":status"))) {
        stream->is_interim = str_starts_with(value, STR("1"));
        return http_answer_add_status(call, value) ? 0 : give_up(stream);
    }
    bool is_added = http_answer_add_to_head(call, name) && http_answer_add_to_head(call, STR(": ")) &&
                    http_answer_add_to_head(call, value) && http_answer_add_to_head(call, STR("\r\n"));
    return is_added ? 0 : give_up(stream);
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
    struct stream *stream = live_stream(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (stream->call->head_length == 0 && !stream->is_interim && !http_answer_end_head(stream->call))
        return give_up(stream);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        connection->has_answered = true;
        if (!nghttp2_session_get_stream_local_close(session, stream->id))
            reset(stream);
        settle(stream);
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)context;
    struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return 0;
    if (stream->call) {
        http_answer_fail(stream->call,
                         code == NGHTTP2_REFUSED_STREAM ? HTTP_FAILURE_STALE : HTTP_FAILURE_BROKEN,
                         "the HTTP/2 stream was reset: %s", nghttp2_http2_strerror(code));
        settle(stream);
    }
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
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_before_frame_send_callback(callbacks, before_frame_send);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session *session = NULL;
    if (nghttp2_session_client_new(&session, callbacks, connection) == 0)
        connection->session = session;
    nghttp2_session_callbacks_del(callbacks);
    return connection->session &&
           nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) == 0;
}

static bool has_room(const struct connection *connection)
{
    return nghttp2_session_check_request_allowed(connection->session) &&
           connection->stream_count < nghttp2_session_get_remote_settings(
                                          connection->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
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
    fields[count++] = field(STR(":method"), STR("POST"));
    fields[count++] = field(STR(":scheme"), STR("http"));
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
        list_fields(stream, buffer_decimal(digits, request->body.len), fields), &body, stream);
    memory_give_block(fields, size);
    return stream->id > 0;
}

/* Settles what is left as failed. */
static void destroy(struct connection *connection, const char *problem)
{
    int error = connection->base.stream.error;
    nghttp2_session_del(connection->session);
    for (struct list_link *link; (link = list_first(&connection->streams));) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->call) {
            if (connection->is_connected)
                transport_fail_midway(stream->call, connection->has_answered, problem);
            else
                transport_fail_to_connect(connection->base.transport, stream->call,
                                          error ? error : ECONNRESET);
            settle(stream);
        }
        free_stream(stream);
    }
    transport_disconnect(&connection->base);
}

static void close_pooled(struct pooled *pooled)
{
    destroy(CONTAINER_OF(pooled, struct connection, base.pooled), "it was not needed");
}

/* These return what ends the connection, or NULL. */
static const char *write_frames(struct connection *connection)
{
    struct client_stream *socket = &connection->base.stream;
    struct buffer *output = &socket->output;
    for (;;) {
        /* Until the preface has left, no request may count as sent. */
        for (ssize_t count = 1; count > 0 && output->len < (connection->is_connected ? WRITE_BYTES : 1);) {
            const uint8_t *data;
            count = nghttp2_session_mem_send(connection->session, &data);
            if (count < 0)
                return nghttp2_strerror((int)count);
            buffer_append(output, (struct str){ (const char *)data, (size_t)count });
        }
        if (output->failed || output->len == 0)
            break;
        ssize_t sent = client_stream_send(socket, &(struct iovec){ output->data, output->len }, 1);
        if (sent <= 0)
            return sent < 0 ? client_stream_problem(socket) : NULL;
        connection->is_connected = true;
        buffer_drop_front(output, (size_t)sent);
    }
    const char *problem = output->failed ? "the router is out of memory" : NULL;
    buffer_free(output);
    return problem;
}

static const char *read_frames(struct connection *connection)
{
    struct client_stream *socket = &connection->base.stream;
    for (unsigned i = 0; i < READS_PER_TURN && socket->may_read; i++) {
        char bytes[READ_BYTES];
        ssize_t count = client_stream_receive(socket, bytes, sizeof bytes);
        if (count < 0)
            return client_stream_problem(socket);
        count = nghttp2_session_mem_recv(connection->session, (uint8_t *)bytes, (size_t)count);
        if (count < 0)
            return nghttp2_strerror((int)count);
    }
    if (socket->may_read) /* lets others have their turn */
        client_stream_flush(socket);
    return NULL;
}

static void rest_if_unused(struct connection *connection)
{
    struct pool *pool = &connection->base.transport->pool;
    if (connection->base.pooled.state == POOLED_IDLE)
        return;
    bool may_keep = connection->has_answered &&
                    pool_note_answer(pool, &connection->base.pooled, connection->base.stream.watcher.fd);
    if (connection->stream_count > 0)
        return;
    if (may_keep)
        pool_set_idle(pool, &connection->base.pooled);
    else
        close_pooled(&connection->base.pooled);
}

static void on_ready(struct client_stream *socket)
{
    struct connection *connection = CONTAINER_OF(socket, struct connection, base.stream);
    nghttp2_session *session = connection->session;
    const char *problem = read_frames(connection);
    if (problem || (problem = write_frames(connection)))
        destroy(connection, problem);
    else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        destroy(connection, "the HTTP/2 session is over");
    else
        rest_if_unused(connection);
}

static struct connection *open_connection(struct transport *transport, struct http_call *call)
{
    struct connection *connection = (struct connection *)transport_connect(transport, call);
    if (!connection)
        return NULL;
    connection->base.stream.on_ready = on_ready;
    list_init(&connection->streams);
    list_push_front(&transport->connections, &connection->base.link);
    socket_set_option(connection->base.stream.watcher.fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
                      UNACKNOWLEDGED_TIMEOUT_MS);
    if (start_session(connection))
        return connection;
    close_pooled(&connection->base.pooled);
    http_answer_fail_out_of_memory(call);
    transport_settle(transport->loop, call);
    return NULL;
}

static struct connection *take_connection(struct transport *transport, struct http_call *call)
{
    struct pool *pool = &transport->pool;
    struct list *list = &transport->connections;
    for (struct list_link *link = list_first(list); link; link = list_next(list, link)) {
        struct connection *connection = CONTAINER_OF(link, struct connection, base.link);
        if (!pool_is_last_request(pool) && connection->base.pooled.state != POOLED_IDLE &&
            has_room(connection) && (!connection->has_answered || !call->needs_new_connection))
            return connection;
    }
    bool is_repeatable = call->request.is_repeatable;
    for (struct pooled *pooled; !call->needs_new_connection && (pooled = pool_take(pool, is_repeatable));) {
        struct connection *connection = CONTAINER_OF(pooled, struct connection, base.pooled);
        connection->base.stream.may_read |= !is_repeatable;
        if (has_room(connection))
            return connection;
        close_pooled(pooled);
    }
    return open_connection(transport, call);
}

static void send_call(struct transport *transport, struct http_call *call)
{
    struct connection *connection = take_connection(transport, call);
    if (!connection)
        return;
    size_t size = sizeof(struct stream);
    struct stream *stream = call->carrier = memory_take_block(&size);
    if (stream)
        *stream = (struct stream){ .connection = connection, .call = call };
    if (stream && submit(stream)) {
        list_push_back(&connection->streams, &stream->link);
        connection->stream_count++;
    } else {
        memory_give_block(stream, size);
        http_answer_fail_out_of_memory(call);
        transport_settle(transport->loop, call);
    }
    client_stream_flush(&connection->base.stream); /* so that a turn's requests go out together */
}

static void abort_call(struct transport *transport, struct http_call *call)
{
    (void)transport;
    struct stream *stream = call->carrier;
    stream->call = NULL;
    reset(stream);
    client_stream_flush(&stream->connection->base.stream);
}

static bool init(struct transport *transport)
{
    pool_set_multiplexed(&transport->pool);
    return true;
}

const struct transport_methods http2_methods = {
    sizeof(struct transport), init, transport_close_all, send_call, abort_call, close_pooled,
};
