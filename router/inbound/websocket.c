/* A client's WebSocket, from its opening to its close: who the client is, and what its messages ask. */
#include "router/inbound/websocket.h"

#include <stdio.h>

#include "base/log.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"

static const struct str subprotocols[] = {
    [SOCKET_CURRENT] = STR_INIT("graphql-transport-ws"),
    [SOCKET_LEGACY] = STR_INIT("graphql-ws"),
};

/* Those of graphql-transport-ws. The legacy protocol has none, and gets the same. */
enum {
    CLOSE_BAD_REQUEST = 4400,
    CLOSE_UNAUTHORIZED = 4401,
    CLOSE_FORBIDDEN = 4403,
    CLOSE_SUBPROTOCOL_NOT_ACCEPTABLE = 4406,
    CLOSE_INIT_TIMEOUT = 4408,
    CLOSE_SUBSCRIBER_EXISTS = 4409,
    CLOSE_TOO_MANY_INITS = 4429,
};

/* Asks the steps that identify a caller what they make of the greeting. */
struct probe {
    struct request request;
    struct asker asker;
    struct arena arena; /* holds it */
    struct socket_connection *connection;
};

/* A message that belongs to no operation. `payload` is JSON, or empty. */
static void connection_send(struct socket_connection *connection, struct str type, struct str payload)
{
    struct buffer frame = { 0 };
    memory_begin_overdraft();
    message_write(&frame, type, STR(""), payload);
    memory_end_overdraft();
    server_websocket_send(connection->socket, &frame);
}

/* Closes for a fault, of which a legacy client is also told in a message. */
__attribute__((format(printf, 3, 4))) static void connection_refuse(struct socket_connection *connection,
                                                                    uint16_t code, const char *format, ...)
{
    char reason[2 * WEBSOCKET_MAX_CONTROL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    log_limited(LOG_LEVEL_DEBUG, "A WebSocket was closed", LOG_INT("code", code), LOG_TEXT("reason", reason));

    if (connection->protocol == SOCKET_LEGACY) {
        struct buffer error = { 0 };
        buffer_append(&error, STR("{\"message\":"));
        json_write_string(&error, str_from(reason));
        buffer_append_char(&error, '}');
        if (!error.failed)
            connection_send(connection, STR("connection_error"), buffer_str(&error));
        buffer_free(&error);
    }
    server_websocket_close(connection->socket, code, str_from(reason));
}

void connection_refuse_for_memory(struct socket_connection *connection)
{
    connection_refuse(connection, WEBSOCKET_CLOSE_TRY_AGAIN,
                      "The router is out of memory (limits.max_memory). Try again later.");
}

void connection_settle(struct socket_connection *connection)
{
    if (!connection->socket) {
        if (connection->operation_count > 0)
            return;
        greeting_free(connection->greeting);
        memory_free(connection, sizeof *connection);
    } else if (list_is_empty(&connection->operations) && connection->state == SOCKET_LEAVING) {
        server_websocket_close(connection->socket, WEBSOCKET_CLOSE_GOING_AWAY,
                               STR("The router is ending this connection. Reconnect."));
    } else if (list_is_empty(&connection->operations) && connection->state == SOCKET_EXPIRED) {
        /* Only a new connection can bring a new token. */
        server_websocket_close(connection->socket, CLOSE_FORBIDDEN,
                               STR("The token is no longer valid. Reconnect with a new one."));
    }
}

static void acknowledge(struct socket_connection *connection)
{
    connection->state = SOCKET_READY;
    connection_send(connection, STR("connection_ack"), STR(""));
    /* A legacy client starts to watch for heartbeats with the first. */
    if (connection->protocol == SOCKET_LEGACY)
        connection_send(connection, STR("ka"), STR(""));
    loop_arm_timer(connection->host->loop, &connection->timer,
                   connection_config(connection)->streams.heartbeat_ms);
    socket_operations_start_waiting(connection);
}

static bool take_verdict(struct request *request, struct payload *payload)
{
    struct socket_connection *connection = CONTAINER_OF(request, struct probe, request)->connection;
    bool has_failed = payload->json.failed;
    buffer_free(&payload->json);
    if (connection->state == SOCKET_READY && payload->outcome == OUTCOME_UNAUTHENTICATED)
        connection->state = SOCKET_EXPIRED;
    else if (connection->state != SOCKET_IDENTIFYING)
        return true;
    else if (has_failed)
        connection_refuse_for_memory(connection);
    else if (payload->outcome != OUTCOME_EXECUTED)
        connection_refuse(connection, CLOSE_FORBIDDEN, "%.*s", STR_ARG(payload->reason));
    else
        acknowledge(connection);
    return true;
}

static void end_probe(struct request *request)
{
    struct probe *probe = CONTAINER_OF(request, struct probe, request);
    struct socket_connection *connection = probe->connection;
    connection->probe = NULL;
    arena_free(&probe->arena);
    connection_settle(connection);
}

bool connection_identify(struct socket_connection *connection, uint64_t deadline_ms)
{
    static const struct request_adapter adapter = { take_verdict, end_probe };
    struct arena arena = { 0 };
    struct probe *probe = arena_alloc(&arena, sizeof *probe);
    if (!probe)
        return false;
    *probe = (struct probe){
        .request = { .adapter = &adapter,
                     .arena = &probe->arena,
                     .asker = &probe->asker,
                     .headers = connection->greeting->headers,
                     .connection_init = connection->greeting->init,
                     .deadline_ms = deadline_ms },
        .asker = { &connection->greeting->headers, &connection->peer, STR("GET"), &probe->arena },
        .arena = arena,
        .connection = connection,
    };
    connection->probe = &probe->request;
    request_run(&probe->request, connection->host, host_chains(connection->host)->identify);
    return true;
}

static void drop_all(struct socket_connection *connection)
{
    if (connection->probe)
        request_abandon(connection->probe);
    socket_operations_drop(connection);
}

/* Returns true if a reload has taken away what let it in, and it has closed. */
static bool refuse_if_unwelcome(struct socket_connection *connection)
{
    const struct config *config = connection_config(connection);
    bool is_welcome = config->streams.serves_websocket;
    for (step_chain step = host_chains(connection->host)->socket; *step; step++)
        is_welcome &=
            !(*step)->socket.admits || (*step)->socket.admits(config, connection->greeting->headers);
    if (!is_welcome)
        connection_refuse(connection, CLOSE_FORBIDDEN,
                          "The router's settings no longer allow this connection.");
    return !is_welcome;
}

static void on_timer(struct timer *timer)
{
    struct socket_connection *connection = CONTAINER_OF(timer, struct socket_connection, timer);
    if (connection->state == SOCKET_AWAITS_INIT) {
        connection_refuse(connection, CLOSE_INIT_TIMEOUT, "Connection initialisation timeout");
        return;
    }
    if (refuse_if_unwelcome(connection))
        return;
    if (!server_websocket_is_behind(connection->socket))
        connection_send(connection, connection->protocol == SOCKET_LEGACY ? STR("ka") : STR("ping"), STR(""));
    loop_arm_timer(connection->host->loop, timer, connection_config(connection)->streams.heartbeat_ms);
}

/* NULL if memory ran out. */
static struct greeting *greet(const struct socket_connection *connection, struct str token,
                              const struct json_value *init)
{
    const struct greeting *upgrade = connection->greeting;
    struct buffer value = { 0 };
    struct str name = STR("");
    for (step_chain step = host_chains(connection->host)->socket; *step && name.len == 0; step++)
        if ((*step)->socket.present_token)
            name =
                (*step)->socket.present_token(connection_config(connection), upgrade->headers, token, &value);
    struct http_header header = { name, buffer_str(&value) };
    struct greeting *greeting =
        value.failed ? NULL
                     : greeting_make(upgrade->path, upgrade->headers, header, init ? init->raw : STR(""));
    buffer_free(&value);
    return greeting;
}

static void initialise(struct socket_connection *connection, const struct json_value *init)
{
    if (connection->state != SOCKET_AWAITS_INIT) {
        connection_refuse(connection, CLOSE_TOO_MANY_INITS, "Too many initialisation requests");
        return;
    }
    struct str token;
    if (!greeting_find_token(init, &token)) {
        connection_refuse(
            connection, CLOSE_BAD_REQUEST,
            "The \"Authorization\" of connection_init must be one string that fits in a header.");
        return;
    }
    struct greeting *greeting = greet(connection, token, init);
    if (!greeting) {
        connection_refuse_for_memory(connection);
        return;
    }
    greeting_free(connection->greeting);
    connection->greeting = greeting;
    connection->state = SOCKET_IDENTIFYING;
    loop_cancel_timer(connection->host->loop, &connection->timer);
    if (!connection_identify(connection, 0))
        connection_refuse_for_memory(connection);
}

static void subscribe(struct socket_connection *connection, const struct message *message)
{
    if (connection->state == SOCKET_LEAVING || refuse_if_unwelcome(connection))
        return;
    struct socket_operation *running = socket_operation_find(connection, message->id);
    if (connection->state == SOCKET_AWAITS_INIT) {
        connection_refuse(connection, CLOSE_UNAUTHORIZED, "Unauthorized");
    } else if (running && connection->protocol == SOCKET_CURRENT) {
        connection_refuse(connection, CLOSE_SUBSCRIBER_EXISTS, "Subscriber for %.*s already exists",
                          STR_ARG(message->id->text));
    } else {
        if (running)
            socket_operation_drop(running);
        socket_operation_add(connection, message);
    }
}

static void stop(struct socket_connection *connection, const struct json_value *id)
{
    /* It may have ended while the message was on its way. */
    struct socket_operation *operation = socket_operation_find(connection, id);
    if (operation)
        socket_operation_drop(operation);
    connection_settle(connection);
}

static void obey(struct socket_connection *connection, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_INIT:
        initialise(connection, message->payload);
        break;
    case MESSAGE_SUBSCRIBE:
        subscribe(connection, message);
        break;
    case MESSAGE_STOP:
        stop(connection, message->id);
        break;
    case MESSAGE_PING:
        connection_send(connection, STR("pong"), message->payload ? message->payload->raw : STR(""));
        break;
    case MESSAGE_PONG:
        break;
    case MESSAGE_TERMINATE:
        server_websocket_close(connection->socket, WEBSOCKET_CLOSE_NORMAL, STR(""));
        break;
    }
}

static void on_message(void *context, struct str text)
{
    struct socket_connection *connection = context;
    struct arena arena = { 0 };
    struct message message;
    struct diag diag;
    if (message_read(connection->protocol, text, connection_config(connection)->limits.json_max_depth, &arena,
                     &message, &diag))
        obey(connection, &message);
    else if (diag.kind == DIAG_OUT_OF_MEMORY)
        connection_refuse_for_memory(connection);
    else
        connection_refuse(connection, CLOSE_BAD_REQUEST, "Invalid message%s: %s",
                          diag.kind == DIAG_LIMIT ? " (limits.json_max_depth)" : "", diag.message);
    arena_free(&arena);
}

static void on_stop(void *context)
{
    struct socket_connection *connection = context;
    if (connection->state == SOCKET_IDENTIFYING)
        drop_all(connection);
    connection->state = SOCKET_LEAVING;
    connection_settle(connection);
}

static void on_closed(void *context)
{
    struct socket_connection *connection = context;
    loop_cancel_timer(connection->host->loop, &connection->timer);
    drop_all(connection);
    connection->socket = NULL;
    connection_settle(connection);
}

static const struct websocket_handler handler = { on_message, socket_operations_on_drained, on_stop,
                                                  socket_operations_on_abort, on_closed };

static bool offers(struct http_headers headers, enum socket_protocol protocol)
{
    struct http_items offered = { headers, .name = STR("sec-websocket-protocol") };
    for (struct str item; http_items_next(&offered, &item);)
        if (str_equal(item, subprotocols[protocol]))
            return true;
    return false;
}

void websocket_open(struct server_exchange *exchange, struct request_host *host)
{
    struct socket_connection *connection = memory_alloc(sizeof *connection);
    if (!connection) {
        reply_shed(exchange);
        return;
    }
    bool is_current = offers(exchange->headers, SOCKET_CURRENT);
    bool is_legacy = !is_current && offers(exchange->headers, SOCKET_LEGACY);
    *connection = (struct socket_connection){
        .host = host,
        .greeting = greeting_make(exchange->path, exchange->headers, (struct http_header){ .value = STR("") },
                                  STR("")),
        .peer = exchange->peer,
        .protocol = is_legacy ? SOCKET_LEGACY : SOCKET_CURRENT,
        .timer.on_expiry = on_timer,
    };
    list_init(&connection->operations);
    list_init(&connection->held_back);

    struct str subprotocol = is_current || is_legacy ? subprotocols[connection->protocol] : STR("");
    struct str key = http_headers_value(exchange->headers, STR("sec-websocket-key"));
    if (connection->greeting)
        connection->socket = server_websocket_accept(exchange, key, subprotocol, &handler, connection);
    if (!connection->socket) {
        connection_settle(connection);
        reply_shed(exchange);
        return;
    }
    /* A browser shows its page a close code, but nothing of a refused upgrade. */
    if (subprotocol.len == 0)
        connection_refuse(connection, CLOSE_SUBPROTOCOL_NOT_ACCEPTABLE,
                          "Subprotocol not acceptable: ask for graphql-transport-ws or graphql-ws");
    else
        loop_arm_timer(host->loop, &connection->timer,
                       connection_config(connection)->streams.init_timeout_ms);
}
