#include "net/client/transport.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    MIN_READ_BYTES = 1024,
    MAX_GUESS_BYTES = 256 * 1024 - 2 * BUFFER_PADDING, /* reserved on the strength of earlier answers */
    MAX_ANNOUNCED_BYTES = 2 * 1024 * 1024,             /* reserved on the strength of a Content-Length */
    MAX_WASTED_BYTES = 64 * 1024,
    MAX_JOINED_BYTES = 2048, /* of a request that is sent in one piece */
    MAX_FRAMING_BYTES = 64,
    GUESS_DECAY = 64,
    READS_PER_TURN = 16,
    SOURCE_PIECE_BYTES = 64 * 1024 - 2 * BUFFER_PADDING,
    SOURCE_PIECES_PER_TURN = 4,
    CLOSING_TIMEOUT_MS = 200,
    REQUEST_TIMEOUT_STATUS = 408,
};

enum connection_state {
    CONNECTION_SENDING,   /* connecting, too          -> RECEIVING */
    CONNECTION_RECEIVING, /*                          -> IDLE, CLOSING */
    CONNECTION_IDLE,      /*                          -> SENDING */
    CONNECTION_CLOSING,   /* lets the server close first, which leaves this side's port free */
};

struct connection {
    struct http_connection base; /* its stream's output has the request's own headers, until all is sent */
    struct http_call *call;
    enum connection_state state;
    bool is_reused, is_last_request;
    struct http1_reader reader;
    uint64_t sent; /* of a source, what has gone into the output */
};

static_assert(sizeof(struct connection) <= HTTP_CONNECTION_BYTES, "it must fit its block");

/* The failure is already recorded. */
static void give_up(struct connection *connection)
{
    transport_settle(connection->base.transport->loop, connection->call);
    transport_disconnect(&connection->base);
}

static void lose(struct connection *connection)
{
    struct http_call *call = connection->call;
    struct client_stream *stream = &connection->base.stream;
    const char *problem = client_stream_problem(stream);
    if (!connection->is_reused && !call->was_sent && !stream->has_tls_failed)
        transport_fail_to_connect(connection->base.transport, call,
                                  stream->error ? stream->error : ECONNRESET);
    else
        transport_fail_midway(call, connection->is_reused && connection->reader.interim_count == 0, problem);
    give_up(connection);
}

/* For a request that has headers of its own. False if memory ran out. */
static bool write_head(struct connection *connection)
{
    const struct transport *transport = connection->base.transport;
    const struct http_call *call = connection->call;
    struct buffer *head = &connection->base.stream.output;
    buffer_reserve(head, transport->origin->plain_head.len + 64);
    buffer_append(head, transport->origin->request_line);
    struct http_header header;
    for (uint32_t at = 0; transport_next_header(transport, call, &at, &header);) {
        buffer_append(head, header.name);
        buffer_append(head, STR(": "));
        buffer_append(head, header.value);
        buffer_append(head, STR("\r\n"));
    }
    if (call->request.source) {
        buffer_reserve(head, SOURCE_PIECE_BYTES); /* so that no lack of memory can cut the body short */
        buffer_format(head, "%scontent-length: %" PRIu64 "\r\n\r\n",
                      connection->is_last_request ? "connection: close\r\n" : "",
                      call->request.source->length);
    }
    return !head->failed;
}

/* As `send_request`. The head and then each piece of the body pass through the stream's output. */
__attribute__((noinline)) static bool send_from_source(struct connection *connection)
{
    struct client_stream *stream = &connection->base.stream;
    struct body_source *source = connection->call->request.source;
    struct buffer *output = &stream->output;
    for (unsigned i = 0; i < SOURCE_PIECES_PER_TURN; i++) {
        ssize_t count = client_stream_send(stream, &(struct iovec){ output->data, output->len }, 1);
        if (count <= 0)
            return count == 0;
        connection->call->was_sent = true;
        buffer_drop_front(output, (size_t)count);
        if (output->len > 0)
            return true;
        if (connection->sent == source->length) {
            connection->state = CONNECTION_RECEIVING;
            buffer_free(output);
            return true;
        }
        output->len = MIN(source->length - connection->sent, SOURCE_PIECE_BYTES);
        if (!source->read(source, connection->sent, output->data, output->len)) {
            stream->error = errno;
            stream->may_read = false;
            return false;
        }
        connection->sent += output->len;
    }
    client_stream_flush(stream); /* lets others have their turn */
    return true;
}

static char *put(char *to, struct str text)
{
    return mempcpy(to, str_bytes(text), text.len);
}

/* False if the connection is broken. The state tells whether all was sent. */
static bool send_request(struct connection *connection)
{
    if (connection->call->request.source)
        return send_from_source(connection);
    struct client_stream *stream = &connection->base.stream;
    struct str head = stream->output.data ? buffer_str(&stream->output) : stream->origin->plain_head;
    struct str body = connection->call->request.body;
    bool is_small = head.len + body.len <= MAX_JOINED_BYTES;
    char joined[MAX_JOINED_BYTES + MAX_FRAMING_BYTES], digits[BUFFER_DECIMAL_BYTES];
    char *end = is_small ? put(joined, head) : joined;
    if (connection->is_last_request)
        end = put(end, STR("connection: close\r\n"));
    end = put(end, STR("content-length: "));
    end = put(end, buffer_decimal(digits, body.len));
    end = put(end, STR("\r\n\r\n"));
    end = is_small ? put(end, body) : end;

    struct iovec parts[] = { { (char *)head.ptr, head.len },
                             { joined, (size_t)(end - joined) },
                             { (char *)body.ptr, body.len } };
    struct iovec *first = is_small ? &parts[1] : parts, *last = is_small ? &parts[1] : &parts[2];
    size_t total = parts[1].iov_len + (is_small ? 0 : head.len + body.len), skipped = connection->sent;
    for (; skipped >= first->iov_len; first++)
        skipped -= first->iov_len;
    *first = (struct iovec){ (char *)first->iov_base + skipped, first->iov_len - skipped };
    ssize_t count = client_stream_send(stream, first, (size_t)(last - first) + 1);
    if (count <= 0)
        return count == 0;

    connection->call->was_sent = true;
    connection->sent += (size_t)count;
    if (connection->sent == total) {
        connection->state = CONNECTION_RECEIVING;
        if (stream->output.data)
            buffer_free(&stream->output);
    }
    return true;
}

/* A mutation goes at once, since its connection has only just been found open. */
static bool sends_later(struct connection *connection)
{
    struct client_stream *stream = &connection->base.stream;
    const struct http_request *request = &connection->call->request;
    return connection->is_reused && request->is_repeatable &&
           loop_gather_send(stream->loop, &stream->task, request->body.len);
}

static void stop_waiting_for_close(struct timer *timer)
{
    transport_disconnect(CONTAINER_OF(timer, struct http_connection, timer));
}

static void keep_or_close(struct connection *connection)
{
    struct http_connection *base = &connection->base;
    struct transport *transport = base->transport;
    bool may_keep = pool_note_answer(&transport->pool, &base->pooled, base->stream.watcher.fd);
    bool is_clean =
        connection->state == CONNECTION_RECEIVING && !base->stream.may_read && !base->stream.peer_closed;
    connection->call = NULL;
    if (is_clean && !connection->reader.keep_alive) {
        connection->state = CONNECTION_CLOSING;
        pool_remove(&transport->pool, &base->pooled);
        list_push_back(&transport->connections, &base->link);
        base->timer.on_expiry = stop_waiting_for_close;
        loop_arm_timer(transport->loop, &base->timer, CLOSING_TIMEOUT_MS);
    } else if (is_clean && may_keep && !connection->is_last_request) {
        connection->state = CONNECTION_IDLE;
        pool_set_idle(&transport->pool, &base->pooled);
        transport_wake(transport);
    } else {
        transport_disconnect(base);
    }
}

static void complete(struct connection *connection, struct answer_head *head)
{
    struct transport *transport = connection->base.transport;
    struct http_call *call = connection->call;
    /* Some servers announce that they have timed a connection out, and that may cross a request. */
    if (connection->reader.status == REQUEST_TIMEOUT_STATUS && connection->is_reused &&
        !connection->reader.keep_alive && call->request.is_repeatable) {
        http_answer_fail(call, HTTP_FAILURE_STALE, "the server timed the connection out");
        give_up(connection);
        return;
    }

    size_t decayed = transport->guess_bytes - transport->guess_bytes / GUESS_DECAY;
    /* A larger answer has to move once its length is known, so the less of it is read first the better. */
    size_t size = call->input.len <= MAX_GUESS_BYTES ? call->input.len : 0;
    transport->guess_bytes = size > decayed ? size : decayed;
    keep_or_close(connection);
    transport->deliver(call, head);
}

/* One byte more than is expected, so that the last read comes up short and shows that nothing follows. */
static bool make_room(struct connection *connection)
{
    struct buffer *input = &connection->call->input;
    size_t wanted = connection->reader.end > input->len ? connection->reader.end - input->len : 0;
    size_t guess_bytes = connection->base.transport->guess_bytes;
    if (!input->data)
        wanted = guess_bytes > MIN_READ_BYTES ? guess_bytes : MIN_READ_BYTES;
    else if (wanted == 0)
        wanted = MIN_READ_BYTES;
    else if (wanted > MAX_ANNOUNCED_BYTES)
        wanted = input->capacity - input->len > MIN_READ_BYTES ? MIN_READ_BYTES : MAX_ANNOUNCED_BYTES;
    return buffer_reserve(input, wanted + 1);
}

/* Returns whether there may be more to read now. If not, the connection may be gone. */
static bool receive_once(struct connection *connection)
{
    struct http_call *call = connection->call;
    struct client_stream *stream = &connection->base.stream;
    struct buffer *input = &call->input;
    struct answer_head head;
    head.is_parsed = false;
    if (!make_room(connection)) {
        http_answer_fail_out_of_memory(call);
        give_up(connection);
        return false;
    }
    ssize_t count = client_stream_receive(stream, input->data + input->len, input->capacity - input->len);
    if (count < 0 && stream->error == 0 && !stream->has_tls_failed &&
        connection->reader.framing == HTTP_FRAMING_UNTIL_CLOSE)
        complete(connection, &head);
    else if (count < 0)
        lose(connection);
    if (count <= 0)
        return count == 0 && stream->may_read;

    input->len += (size_t)count;
    /* The room that a wrong guess reserved would stay charged to the budget until the client has its
     * response. */
    if (input->len == (size_t)count && input->capacity > MAX_WASTED_BYTES)
        buffer_shrink(input);
    size_t max_bytes = stream->origin->options.max_answer_bytes;
    enum http1_progress progress = http1_reader_advance(&connection->reader, call, max_bytes, &head);
    if (progress == HTTP1_INCOMPLETE)
        return stream->may_read;
    if (progress == HTTP1_COMPLETE)
        complete(connection, &head);
    else
        give_up(connection);
    return false;
}

/* Whether an idle connection has nothing to read, not even its end. What TLS sends by itself does not count.
 */
static bool is_quiet(struct client_stream *stream)
{
    return !stream->peer_closed && client_stream_receive(stream, &(char){ 0 }, 1) == 0 && !stream->may_read;
}

static void on_ready(struct client_stream *stream)
{
    struct connection *connection = CONTAINER_OF(stream, struct connection, base.stream);
    /* A server that refuses a long request may answer before it resets the connection. */
    if (connection->state == CONNECTION_SENDING && !send_request(connection) &&
        (!connection->call->was_sent || !stream->may_read)) {
        lose(connection);
        return;
    }
    if (!stream->may_read) {
        if (stream->tls && connection->state == CONNECTION_RECEIVING)
            (void)client_stream_send(stream, NULL, 0); /* its last records may still wait */
        return;
    }
    if (!connection->call) {
        if (!is_quiet(stream))
            transport_disconnect(&connection->base);
        return;
    }
    for (unsigned i = 0; i < READS_PER_TURN; i++) {
        if (!receive_once(connection))
            return;
    }
    client_stream_flush(stream); /* lets others have their turn */
}

static void carry(struct connection *connection, struct http_call *call)
{
    call->carrier = connection;
    connection->call = call;
    connection->state = CONNECTION_SENDING;
    connection->is_last_request = pool_is_last_request(&connection->base.transport->pool);
    connection->reader = (struct http1_reader){ 0 };
    connection->sent = 0;
    bool is_plain = call->request.headers.count == 0 && call->request.coding == CODING_IDENTITY;
    if (!is_plain && !write_head(connection)) {
        http_answer_fail_out_of_memory(call);
        give_up(connection);
    } else if (!sends_later(connection) && !send_request(connection)) {
        lose(connection);
    }
}

bool http1_client_send(struct transport *transport, struct http_call *call)
{
    struct pool *pool = &transport->pool;
    bool is_repeatable = call->request.is_repeatable;
    while (!call->needs_new_connection && !list_is_empty(&pool->idle)) {
        struct pooled *pooled = pool_take(pool, is_repeatable);
        call->needs_new_connection = !pooled;
        if (!pooled)
            break;
        struct connection *connection = CONTAINER_OF(pooled, struct connection, base.pooled);
        if (!connection->base.is_http2 && (is_repeatable || is_quiet(&connection->base.stream))) {
            connection->is_reused = true;
            carry(connection, call);
            return true;
        }
        pool->close(pooled);
    }
    return false;
}

void http1_client_adopt(struct http_connection *base)
{
    struct connection *connection = CONTAINER_OF(base, struct connection, base);
    struct http_call *call = transport_first_waiting(base->transport);
    base->stream.on_ready = on_ready;
    client_stream_flush(&base->stream); /* for what has come with the handshake */
    if (call) {
        transport_dequeue(base->transport, call);
        carry(connection, call);
    } else if (pool_note_answer(&base->transport->pool, &base->pooled, base->stream.watcher.fd)) {
        connection->state = CONNECTION_IDLE;
        pool_set_idle(&base->transport->pool, &base->pooled);
    } else {
        transport_disconnect(base);
    }
}

void http1_client_abort(struct transport *transport, struct http_call *call)
{
    (void)transport;
    transport_disconnect(call->carrier);
}

static void send_call(struct transport *transport, struct http_call *call)
{
    if (http1_client_send(transport, call))
        return;
    struct http_connection *connection = transport_connect(transport);
    if (connection) {
        connection->stream.on_ready = on_ready;
        carry(CONTAINER_OF(connection, struct connection, base), call);
    } else {
        transport_fail_to_connect(transport, call, errno);
        transport_settle(transport->loop, call);
    }
}

static void close_pooled(struct pooled *pooled)
{
    transport_disconnect(CONTAINER_OF(pooled, struct http_connection, pooled));
}

const struct transport_methods http1_methods = {
    sizeof(struct transport), NULL, transport_close_all, send_call, http1_client_abort, close_pooled,
};
