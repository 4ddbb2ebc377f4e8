#include "net/server/websocket.h"

#include "net/server/http1_connection.h"

enum {
    READ_BYTES = 16 * 1024,
    MAX_READS_PER_TURN = 4,
    /* Past this, input waits: a client that asks and does not read could have answers queued without end. */
    MAX_BACKLOG_BYTES = 256 * 1024,
    CLOSE_POLICY_VIOLATION = 1008,
};

enum state {
    OPEN,    /*                           -> CLOSING, BROKEN */
    CLOSING, /* the close frame is queued -> BROKEN */
    BROKEN,  /* the task frees it */
};

struct server_websocket {
    struct channel channel; /* its timer runs while the socket is full */
    enum state state;
    bool owes_drained;
    const struct websocket_handler *handler; /* NULL once it has heard of the close */
    void *context;
    struct timer read_timer; /* while a message is incomplete */
    struct websocket_reader reader;
    struct buffer held_input; /* read, but not yet looked at */
    struct buffer output;
    size_t sent;
};

static struct loop *loop_of(const struct server_websocket *socket)
{
    return socket->channel.service->loop;
}

static void break_off(struct server_websocket *socket)
{
    socket->state = BROKEN;
    channel_wake(&socket->channel);
}

static size_t backlog(const struct server_websocket *socket)
{
    return socket->output.len - socket->sent + channel_unsent(&socket->channel);
}

static void stop_reading(struct server_websocket *socket)
{
    const struct websocket_handler *handler = socket->handler;
    socket->handler = NULL;
    if (handler)
        handler->on_closed(socket->context);
    loop_cancel_timer(loop_of(socket), &socket->read_timer);
    websocket_reader_free(&socket->reader);
    buffer_free(&socket->held_input);
}

static void destroy(struct server_websocket *socket)
{
    socket->state = BROKEN;
    stop_reading(socket);
    buffer_free(&socket->output);
    channel_close(&socket->channel, false);
}

static void flush(struct server_websocket *socket)
{
    struct buffer *output = &socket->output;
    struct str rest = { str_bytes(buffer_str(output)) + socket->sent, output->len - socket->sent };
    ssize_t count = output->failed ? -1 : channel_send_text(&socket->channel, rest);
    if (count < 0) {
        break_off(socket);
        return;
    }
    socket->sent += (size_t)count;
    if (socket->sent > output->len / 2) {
        buffer_drop_front(output, socket->sent);
        socket->sent = 0;
    }
    if (output->len == 0)
        buffer_free(output);

    if (backlog(socket) == 0) {
        loop_cancel_timer(loop_of(socket), &socket->channel.timer);
        return;
    }
    socket->owes_drained = true;
    if (count > 0 || !timer_is_armed(&socket->channel.timer))
        channel_arm(&socket->channel, channel_stream_timeout_ms(&socket->channel));
    if (!channel_watch_writes(&socket->channel))
        break_off(socket);
}

struct pacer_client *server_websocket_client(struct server_websocket *socket)
{
    return &socket->channel.client;
}

bool server_websocket_is_behind(const struct server_websocket *socket)
{
    return socket->state != OPEN || timer_is_armed(&socket->channel.timer);
}

static void queue(struct server_websocket *socket, struct buffer *frames)
{
    if (socket->output.len == 0) {
        socket->output = *frames;
        *frames = (struct buffer){ 0 };
    } else {
        buffer_append(&socket->output, buffer_str(frames));
        buffer_free(frames);
    }
    if (socket->output.failed || !timer_is_armed(&socket->channel.timer))
        flush(socket);
}

void server_websocket_close(struct server_websocket *socket, uint16_t code, struct str reason)
{
    if (socket->state != OPEN)
        return;
    socket->state = CLOSING;
    struct buffer frame = { 0 };
    memory_begin_overdraft();
    websocket_write_close(&frame, WEBSOCKET_SERVER, code, reason);
    queue(socket, &frame);
    memory_end_overdraft();
    channel_wake(&socket->channel);
}

bool server_websocket_send(struct server_websocket *socket, struct buffer *frames)
{
    if (frames->failed)
        server_websocket_close(socket, WEBSOCKET_CLOSE_TRY_AGAIN, STR("Out of memory for a message"));
    if (socket->state == OPEN)
        queue(socket, frames);
    buffer_free(frames);
    return !server_websocket_is_behind(socket);
}

static void handle(struct server_websocket *socket, enum websocket_event event,
                   struct websocket_message message)
{
    struct buffer pong = { 0 };
    switch (event) {
    case WEBSOCKET_TEXT:
    case WEBSOCKET_BINARY:
        loop_cancel_timer(loop_of(socket), &socket->read_timer);
        socket->handler->on_message(socket->context, message.bytes);
        break;
    case WEBSOCKET_PING:
        websocket_write(&pong, WEBSOCKET_SERVER, WEBSOCKET_OP_PONG, message.bytes);
        server_websocket_send(socket, &pong);
        break;
    case WEBSOCKET_CLOSE:
    case WEBSOCKET_FAULT:
        server_websocket_close(socket, message.code, message.bytes);
        break;
    case WEBSOCKET_PONG:
    case WEBSOCKET_NEEDS_INPUT:
        break;
    }
}

static bool takes_input(const struct server_websocket *socket)
{
    return socket->state == OPEN && backlog(socket) <= MAX_BACKLOG_BYTES;
}

/* Returns what it has not looked at. */
static struct str feed(struct server_websocket *socket, struct str input)
{
    socket->reader.max_message_bytes = socket->channel.service->limits.max_body_bytes;
    enum websocket_event event;
    do {
        struct websocket_message message = { 0 };
        event = websocket_read(&socket->reader, &input, &message);
        handle(socket, event, message);
    } while (event != WEBSOCKET_NEEDS_INPUT &&
             (takes_input(socket) || (socket->state == OPEN && input.len == 0)));
    return input;
}

static bool has_input(const struct server_websocket *socket)
{
    return socket->held_input.len > 0 || socket->channel.may_read;
}

static void read_once(struct server_websocket *socket)
{
    struct buffer *held = &socket->held_input;
    if (held->len > 0) {
        buffer_drop_front(held, held->len - feed(socket, buffer_str(held)).len);
        if (held->len == 0)
            buffer_free(held);
        return;
    }
    char bytes[READ_BYTES];
    ssize_t count = channel_receive(&socket->channel, bytes, sizeof bytes);
    if (count > 0)
        buffer_append(held, feed(socket, (struct str){ bytes, (size_t)count }));
    if (count < 0 || held->failed)
        break_off(socket);
}

static void read_messages(struct server_websocket *socket)
{
    for (int reads = 0; reads < MAX_READS_PER_TURN && has_input(socket) && takes_input(socket); reads++)
        read_once(socket);
    if (socket->state != OPEN)
        return;
    if (!takes_input(socket) && socket->channel.peer_closed)
        break_off(socket);
    else if (takes_input(socket) && has_input(socket))
        channel_wake(&socket->channel);

    if (!socket->reader.message_opcode || !takes_input(socket))
        loop_cancel_timer(loop_of(socket), &socket->read_timer);
    else if (!timer_is_armed(&socket->read_timer))
        loop_arm_timer(loop_of(socket), &socket->read_timer, socket->channel.service->limits.body_timeout_ms);
}

/* Input comes before `on_drained`, or a steady stream of events would keep a client from ending it. */
static void run(struct loop_task *task)
{
    struct server_websocket *socket = CONTAINER_OF(task, struct server_websocket, channel.task);
    if (socket->state != BROKEN && backlog(socket) > 0)
        flush(socket);
    read_messages(socket);
    if (socket->owes_drained && !server_websocket_is_behind(socket)) {
        socket->owes_drained = false;
        socket->handler->on_drained(socket->context);
    }

    if (socket->state != OPEN)
        stop_reading(socket);
    if (socket->state == CLOSING && backlog(socket) == 0)
        channel_linger(&socket->channel);
    else if (socket->state == BROKEN)
        destroy(socket);
}

static void on_write_timeout(struct timer *timer)
{
    struct server_websocket *socket = CONTAINER_OF(timer, struct server_websocket, channel.timer);
    channel_reset_on_close(&socket->channel);
    destroy(socket);
}

static void on_read_timeout(struct timer *timer)
{
    server_websocket_close(CONTAINER_OF(timer, struct server_websocket, read_timer), CLOSE_POLICY_VIOLATION,
                           STR("A message did not arrive in time"));
}

static void stop(struct channel *channel)
{
    struct server_websocket *socket = CONTAINER_OF(channel, struct server_websocket, channel);
    if (timer_is_armed(&socket->channel.timer))
        channel_arm(&socket->channel, CHANNEL_GRACE_MS);
    if (socket->state == OPEN)
        socket->handler->on_stop(socket->context);
}

static void abort_socket(struct channel *channel)
{
    struct server_websocket *socket = CONTAINER_OF(channel, struct server_websocket, channel);
    if (socket->state == OPEN)
        socket->handler->on_abort(socket->context);
    destroy(socket);
}

static const struct channel_owner owner = {
    sizeof(struct server_websocket), channel_wake_when_ready, run, on_write_timeout, stop, abort_socket
};

bool server_websocket_is_possible(const struct server_exchange *exchange)
{
    if (exchange->protocol != &http1_protocol)
        return false;
    const struct http1_exchange *own = CONTAINER_OF(exchange, struct http1_exchange, exchange);
    return own->connection && !own->is_http_1_0 && !channel_is_stopping(&own->connection->channel);
}

struct server_websocket *server_websocket_accept(struct server_exchange *exchange, struct str key,
                                                 struct str subprotocol,
                                                 const struct websocket_handler *handler, void *context)
{
    struct http1_connection *from = CONTAINER_OF(exchange, struct http1_exchange, exchange)->connection;
    struct buffer head = { 0 };
    char accept[WEBSOCKET_ACCEPT_SIZE];
    buffer_format(&head,
                  "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Accept: %s%s%.*s\r\n\r\n",
                  websocket_make_accept(key, accept).ptr,
                  subprotocol.len > 0 ? "\r\nSec-WebSocket-Protocol: " : "", STR_ARG(subprotocol));
    struct server_websocket *socket = head.failed ? NULL : channel_take_over(&owner, &from->channel);
    if (!socket) {
        buffer_free(&head);
        return NULL;
    }
    socket->handler = handler;
    socket->context = context;
    socket->read_timer.on_expiry = on_read_timeout;
    socket->held_input = from->input;
    buffer_drop_front(&socket->held_input, from->consumed);
    from->input = (struct buffer){ 0 };
    server_exchange_release(exchange);

    channel_expect_acknowledgements(&socket->channel);
    queue(socket, &head);
    channel_wake(&socket->channel);
    return socket;
}
