/* Subscribes over a WebSocket, in one of the dialects of dialects.h. */
#include "net/websocket/protocol.h"
#include "router/features/subscriptions/dialects.h"

/* Without a heartbeat in the config, a quiet socket is still tried now and then with a ping frame, which
 * every server must answer and no application sees. */
enum { USUAL_PING_INTERVAL_MS = 15000, MAX_SILENT_INTERVALS = 3 };

struct websocket_upstream {
    struct connection connection;
    struct upstream_thread *thread;
    struct dialogue dialogue;
    struct websocket_reader reader;
    char accept[WEBSOCKET_ACCEPT_SIZE];
    struct buffer second_head; /* of a handshake with ActionCable's other origin, while that may be needed */
    uint64_t subgraph_bit;     /* in the thread's `other_schemes` */
    bool has_other_scheme;     /* in its first handshake */
    bool is_upgraded, is_running;
    uint8_t silent_intervals;
};

static void send_frame(struct websocket_upstream *socket, enum websocket_opcode opcode,
                       const struct str *parts, size_t count)
{
    websocket_write_parts(&socket->connection.stream.output, WEBSOCKET_CLIENT, opcode, parts, count);
    client_stream_flush(&socket->connection.stream);
}

static void send_text(struct dialogue *dialogue, const struct str *parts, size_t count)
{
    send_frame(CONTAINER_OF(dialogue, struct websocket_upstream, dialogue), WEBSOCKET_OP_TEXT, parts, count);
}

static uint32_t interval_ms(const struct connection *connection)
{
    return connection->heartbeat_ms > 0 ? connection->heartbeat_ms : USUAL_PING_INTERVAL_MS;
}

static void finish_handshake(struct websocket_upstream *socket)
{
    char room[WEBSOCKET_KEY_SIZE];
    struct str key = websocket_make_key(room);
    websocket_make_accept(key, socket->accept);
    buffer_format(&socket->connection.stream.output,
                  "connection: Upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n"
                  "sec-websocket-key: %.*s\r\nsec-websocket-protocol: %s\r\n\r\n",
                  STR_ARG(key), dialogue_subprotocol(socket->dialogue.protocol));
}

static void try_other_origin(struct websocket_upstream *socket)
{
    struct client_stream *stream = &socket->connection.stream;
    struct client_stream closed = *stream;
    client_stream_free(stream);
    *stream = (struct client_stream){ .on_input = closed.on_input,
                                      .on_lost = closed.on_lost,
                                      .output = socket->second_head };
    socket->second_head = (struct buffer){ 0 };
    socket->thread->other_schemes &= ~socket->subgraph_bit;
    socket->thread->other_schemes |= socket->has_other_scheme ? 0 : socket->subgraph_bit;
    finish_handshake(socket);
    client_stream_open(stream, closed.origin, closed.loop);
    loop_arm_timer(closed.loop, &socket->connection.timer, socket->connection.timeout_ms);
}

static void on_timer(struct timer *timer)
{
    struct websocket_upstream *socket = CONTAINER_OF(timer, struct websocket_upstream, connection.timer);
    struct connection *connection = &socket->connection;
    if (connection->stream.state == CLIENT_STREAM_CLOSED && socket->second_head.len > 0 &&
        !connection->upstream.is_over) {
        try_other_origin(socket);
        return;
    }
    if (!socket->is_running) {
        connection_lose(connection, "%s within %u ms",
                        socket->is_upgraded ? dialogue_describe_wait(&socket->dialogue)
                                            : "the WebSocket did not open",
                        connection->timeout_ms);
        return;
    }
    if (connection->stream.is_paused)
        socket->silent_intervals = 0;
    if (socket->silent_intervals++ == MAX_SILENT_INTERVALS) {
        connection_lose(connection, "the server has stopped answering pings");
        return;
    }
    bool has_pinged = connection->heartbeat_ms > 0 && dialogue_ping(&socket->dialogue);
    if (!has_pinged || socket->silent_intervals > 1)
        send_frame(socket, WEBSOCKET_OP_PING, &STR(""), 1);
    loop_arm_timer(connection->stream.loop, timer, interval_ms(connection));
}

static bool upgrade(struct websocket_upstream *socket, struct str *input)
{
    struct connection *connection = &socket->connection;
    struct answer_head head;
    if (!connection_read_head(connection, input, &head))
        return false;
    if (head.response.status == 404 && socket->second_head.len > 0) {
        client_stream_close(&connection->stream, NULL);
        loop_arm_timer(socket->thread->loop, &connection->timer, 0);
        return false;
    }
    buffer_free(&socket->second_head);
    struct http_headers headers = head.response.head.headers;
    const struct http_header *accept = http_headers_find(headers, STR("sec-websocket-accept"));
    const struct http_header *chosen = http_headers_find(headers, STR("sec-websocket-protocol"));
    const char *wanted = dialogue_subprotocol(socket->dialogue.protocol);
    if (head.response.status != 101)
        connection_lose(connection, "the server answered a WebSocket handshake with status %d",
                        head.response.status);
    else if (!websocket_is_upgrade(headers) || !accept || !str_equal(accept->value, str_from(socket->accept)))
        connection_lose(connection, "the server's WebSocket handshake is not valid");
    else if (chosen && !str_equal(chosen->value, str_from(wanted)))
        connection_lose(connection, "the server does not speak %s", wanted);
    else
        socket->is_upgraded = true;
    if (socket->is_upgraded)
        dialogue_begin(&socket->dialogue);
    return socket->is_upgraded;
}

static void handle(struct websocket_upstream *socket, enum websocket_event event,
                   const struct websocket_message *message)
{
    struct connection *connection = &socket->connection;
    switch (event) {
    case WEBSOCKET_NEEDS_INPUT:
    case WEBSOCKET_PONG:
        break;
    case WEBSOCKET_TEXT:
    case WEBSOCKET_BINARY:
        dialogue_read(&socket->dialogue, message->bytes);
        connection->upstream.is_open |= socket->dialogue.state == DIALOGUE_SUBSCRIBED;
        break;
    case WEBSOCKET_PING:
        send_frame(socket, WEBSOCKET_OP_PONG, &message->bytes, 1);
        break;
    case WEBSOCKET_CLOSE:
        connection_lose(connection, "the server closed the WebSocket with code %u%s%.*s", message->code,
                        message->bytes.len > 0 ? ": " : "", STR_ARG(message->bytes));
        break;
    case WEBSOCKET_FAULT:
        if (message->code == WEBSOCKET_CLOSE_TOO_LARGE)
            connection_lose_to_size(connection);
        else
            connection_lose(connection, "its WebSocket cannot be read (%.*s)", STR_ARG(message->bytes));
        break;
    }
}

static void on_input(struct client_stream *stream, struct str *input)
{
    struct websocket_upstream *socket = CONTAINER_OF(stream, struct websocket_upstream, connection.stream);
    struct connection *connection = &socket->connection;
    socket->silent_intervals = 0;
    if (!connection_takes_input(connection) || (!socket->is_upgraded && !upgrade(socket, input)))
        return;
    enum websocket_event event;
    do {
        struct websocket_message message;
        event = websocket_read(&socket->reader, input, &message);
        handle(socket, event, &message);
    } while (event != WEBSOCKET_NEEDS_INPUT &&
             (connection_takes_input(connection) || (input->len == 0 && !connection->upstream.is_over)));

    if (!socket->is_running && socket->dialogue.state == DIALOGUE_SUBSCRIBED) {
        socket->is_running = true;
        loop_arm_timer(stream->loop, &connection->timer, interval_ms(connection));
    }
}

static void destroy(struct upstream *upstream)
{
    struct websocket_upstream *socket =
        CONTAINER_OF(upstream, struct websocket_upstream, connection.upstream);
    if (socket->is_upgraded) {
        dialogue_leave(&socket->dialogue);
        websocket_write_close(&socket->connection.stream.output, WEBSOCKET_CLIENT, WEBSOCKET_CLOSE_NORMAL,
                              STR(""));
    }
    connection_close(&socket->connection, socket->is_upgraded ? &socket->thread->lingering : NULL);
    buffer_free(&socket->second_head);
    dialogue_free(&socket->dialogue);
    websocket_reader_free(&socket->reader);
    memory_free(socket, sizeof *socket);
}

/* Rails lets in a socket whose origin is its own scheme and host, and answers any other with 404. Which
 * scheme it takes for its own depends on `assume_ssl`, on forwarded headers and on proxies, so both are
 * prepared. */
static void write_origins(struct websocket_upstream *socket, const struct subscription_spec *spec)
{
    const struct url *url = &spec_endpoint(spec)->origin->url;
    const struct http_header *given = http_headers_find(spec->headers[spec->subgraph], STR("host"));
    struct str host = given ? given->value : url->authority;
    socket->subgraph_bit = UINT64_C(1) << spec->subgraph % 64;
    socket->has_other_scheme = (socket->thread->other_schemes & socket->subgraph_bit) != 0;
    bool is_secure = (url->scheme == URL_HTTPS) != socket->has_other_scheme;
    struct buffer *head = &socket->connection.stream.output;
    buffer_append(&socket->second_head, buffer_str(head));
    buffer_format(head, "origin: %s://%.*s\r\n", is_secure ? "https" : "http", STR_ARG(host));
    buffer_format(&socket->second_head, "origin: %s://%.*s\r\n", is_secure ? "http" : "https", STR_ARG(host));
    head->failed |= socket->second_head.failed;
}

struct upstream *websocket_upstream_start(struct upstream_thread *thread,
                                          const struct subscription_spec *spec)
{
    struct websocket_upstream *socket = memory_alloc(sizeof *socket);
    if (!socket)
        return NULL;
    struct connection *connection = &socket->connection;
    *connection = (struct connection){ .upstream.destroy = destroy,
                                       .stream.on_input = on_input,
                                       .timer.on_expiry = on_timer,
                                       .code = CODE_WEBSOCKET_ERROR };
    socket->dialogue = (struct dialogue){ .protocol = spec->passthrough->protocol,
                                          .upstream = &connection->upstream,
                                          .send = send_text };
    socket->thread = thread;
    connection_open(connection, thread->loop, spec, "GET");
    if (socket->dialogue.protocol == CONFIG_STREAM_ACTIONCABLE &&
        !http_headers_find(spec->headers[spec->subgraph], STR("origin")))
        write_origins(socket, spec);
    finish_handshake(socket);
    socket->reader.role = WEBSOCKET_CLIENT;
    socket->reader.max_message_bytes = connection->max_message_bytes;
    if (dialogue_prepare(&socket->dialogue, spec) && !connection->stream.output.failed)
        return &connection->upstream;
    destroy(&connection->upstream);
    return NULL;
}
