/* A client's WebSocket, from its opening to its close: who the client is, and what its messages ask. */
#include "router/inbound/websocket.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/log.h"
#include "router/inbound/cable.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"

static const struct str subprotocols[] = {
    [SOCKET_CURRENT] = STR_INIT("graphql-transport-ws"),
    [SOCKET_LEGACY] = STR_INIT("graphql-ws"),
    [SOCKET_CABLE] = STR_INIT("actioncable-v1-json"),
};

/* Those of graphql-transport-ws. The other protocols have none, and get the same. */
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
    struct requester requester;
    struct arena arena; /* holds it */
    struct socket_connection *connection;
};

/* Clients repeat a subscribe that is slow to be confirmed, and perform their operation at each confirmation.
 */
struct cable_channel {
    struct list_link link;
    size_t size;
    struct str id, key; /* as JSON, and as `message_id_key` has it */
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

/* ActionCable's client reads no close code, and comes back unless it is told not to. */
static void connection_close(struct socket_connection *connection, uint16_t code, struct str reason)
{
    if (connection->protocol == SOCKET_CABLE) {
        bool is_final =
            code == CLOSE_BAD_REQUEST || (code == CLOSE_FORBIDDEN && connection->state != SOCKET_EXPIRED);
        struct buffer frame = { 0 };
        memory_begin_overdraft();
        cable_write_disconnect(&frame,
                               code == CLOSE_BAD_REQUEST ? "invalid_request"
                               : code == CLOSE_FORBIDDEN ? "unauthorized"
                                                         : "server_restart",
                               !is_final);
        memory_end_overdraft();
        server_websocket_send(connection->socket, &frame);
    }
    server_websocket_close(connection->socket, code, reason);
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
    connection_close(connection, code, str_from(reason));
}

void connection_refuse_for_memory(struct socket_connection *connection)
{
    connection_refuse(connection, WEBSOCKET_CLOSE_TRY_AGAIN,
                      "The router is out of memory (limits.max_memory). Try again later.");
}

static struct cable_channel *find_channel(const struct socket_connection *connection,
                                          const struct json_value *id)
{
    const struct list *channels = &connection->channels;
    for (struct list_link *link = list_first(channels); link; link = list_next(channels, link)) {
        struct cable_channel *channel = CONTAINER_OF(link, struct cable_channel, link);
        if (str_equal(channel->key, message_id_key(id)))
            return channel;
    }
    return NULL;
}

static void drop_channel(struct socket_connection *connection, struct cable_channel *channel)
{
    list_remove(&channel->link);
    connection->channel_count--;
    memory_free(channel, channel->size);
}

static void reply_to_join(struct socket_connection *connection, struct str id, bool is_confirmed)
{
    struct buffer frame = { 0 };
    cable_write_reply(&frame, id, is_confirmed);
    server_websocket_send(connection->socket, &frame);
}

static void join(struct socket_connection *connection, const struct message *message)
{
    const struct config *config = connection_config(connection);
    if (connection->state == SOCKET_LEAVING || find_channel(connection, message->id))
        return;
    if (!config_strings_contain(config->streams.cable_channels, message->channel) ||
        connection->channel_count >= config->streams.max_operations) {
        log_limited(LOG_LEVEL_INFO, "A subscription to an ActionCable channel was rejected",
                    LOG_STR("channel", message->channel),
                    LOG_INT("open_channels", connection->channel_count));
        reply_to_join(connection, message->id->raw, false);
        return;
    }
    size_t size = sizeof(struct cable_channel) + message->id->raw.len + message->id->text.len;
    struct cable_channel *channel = memory_alloc(size);
    if (!channel) {
        connection_refuse_for_memory(connection);
        return;
    }
    char *room = (char *)(channel + 1);
    *channel = (struct cable_channel){ .size = size, .id = str_put(&room, message->id->raw) };
    channel->key = str_put(&room, message->id->text);
    list_push_back(&connection->channels, &channel->link);
    connection->channel_count++;
    if (connection->state != SOCKET_IDENTIFYING)
        reply_to_join(connection, channel->id, true);
}

void connection_settle(struct socket_connection *connection)
{
    if (!connection->socket) {
        if (connection->operation_count > 0)
            return;
        for (struct list_link *link; (link = list_first(&connection->channels));)
            drop_channel(connection, CONTAINER_OF(link, struct cable_channel, link));
        greeting_free(connection->greeting);
        memory_free(connection, sizeof *connection);
    } else if (list_is_empty(&connection->operations) && connection->state == SOCKET_LEAVING) {
        connection_close(connection, WEBSOCKET_CLOSE_GOING_AWAY,
                         STR("The router is ending this connection. Reconnect."));
    } else if (list_is_empty(&connection->operations) && connection->state == SOCKET_EXPIRED) {
        /* Only a new connection can bring a new token. */
        connection_close(connection, CLOSE_FORBIDDEN,
                         STR("The token is no longer valid. Reconnect with a new one."));
    }
}

static void await_heartbeat(struct socket_connection *connection)
{
    uint32_t interval_ms = connection_config(connection)->streams.heartbeat_ms;
    /* ActionCable's client gives up after twice its own interval. */
    loop_arm_timer(connection->host->loop, &connection->timer,
                   connection->protocol == SOCKET_CABLE ? MIN(interval_ms, CABLE_PING_INTERVAL_MS)
                                                        : interval_ms);
}

static void send_heartbeat(struct socket_connection *connection)
{
    if (connection->protocol != SOCKET_CABLE) {
        connection_send(connection, connection->protocol == SOCKET_LEGACY ? STR("ka") : STR("ping"), STR(""));
        return;
    }
    struct buffer frame = { 0 };
    memory_begin_overdraft();
    cable_write_ping(&frame, clock_read_ns(CLOCK_REALTIME) / NS_PER_SECOND);
    memory_end_overdraft();
    server_websocket_send(connection->socket, &frame);
}

static void acknowledge(struct socket_connection *connection)
{
    connection->state = SOCKET_READY;
    connection_send(connection, connection->protocol == SOCKET_CABLE ? STR("welcome") : STR("connection_ack"),
                    STR(""));
    const struct list *channels = &connection->channels;
    for (struct list_link *link = list_first(channels); link; link = list_next(channels, link))
        reply_to_join(connection, CONTAINER_OF(link, struct cable_channel, link)->id, true);
    /* A legacy client starts to watch for heartbeats with the first. */
    if (connection->protocol == SOCKET_LEGACY)
        send_heartbeat(connection);
    await_heartbeat(connection);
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
    else if (payload->outcome == OUTCOME_OVERLOADED || payload->outcome == OUTCOME_RATE_LIMITED)
        connection_refuse(connection, WEBSOCKET_CLOSE_TRY_AGAIN, "%.*s", STR_ARG(payload->reason));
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
                     .requester = &probe->requester,
                     .headers = connection->greeting->headers,
                     .connection_init = connection->greeting->init,
                     .deadline_ms = deadline_ms },
        .requester = { &connection->greeting->headers, &connection->peer, STR("GET"),
                       .arena = &probe->arena },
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
        send_heartbeat(connection);
    await_heartbeat(connection);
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

static void begin_identifying(struct socket_connection *connection, struct str token,
                              const struct json_value *init)
{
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
    begin_identifying(connection, token, init);
}

static void subscribe(struct socket_connection *connection, const struct message *message)
{
    if (connection->state == SOCKET_LEAVING || refuse_if_unwelcome(connection))
        return;
    if (connection->protocol == SOCKET_CABLE) {
        /* As in Rails, a channel may have several operations, and one for an unknown channel gets no reply.
         */
        if (find_channel(connection, message->id))
            socket_operation_add(connection, message);
        return;
    }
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
    for (struct socket_operation *operation; (operation = socket_operation_find(connection, id));)
        socket_operation_drop(operation);
    struct cable_channel *channel = find_channel(connection, id);
    if (channel)
        drop_channel(connection, channel);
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
    case MESSAGE_JOIN:
        join(connection, message);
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
    uint32_t max_depth = connection_config(connection)->limits.json_max_depth;
    if (connection->protocol == SOCKET_CABLE
            ? cable_read(text, max_depth, &arena, &message, &diag)
            : message_read(connection->protocol, text, max_depth, &arena, &message, &diag))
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

/* ActionCable has no connection_init, so applications put a token in the URL. Appends it as the value of an
 * Authorization header, if it can be one. */
static void find_token_in_query(struct str query, struct str name, struct buffer *value)
{
    while (name.len > 0 && query.len > 0) {
        struct str token = str_cut(&query, '&');
        if (!str_equal(str_cut(&token, '='), name) || token.len == 0)
            continue;
        buffer_append(value, STR("Bearer "));
        while (token.len > 0)
            buffer_append_char(value, percent_take(&token));
        if (!http_is_field_value(buffer_str(value)))
            value->len = 0;
        return;
    }
}

void websocket_open(struct server_exchange *exchange, struct request_host *host)
{
    struct socket_connection *connection = memory_alloc(sizeof *connection);
    if (!connection) {
        reply_shed(exchange);
        return;
    }
    const struct config *config = host->worker_state->generation->config;
    enum socket_protocol protocol = SOCKET_CURRENT;
    while (protocol < SOCKET_CABLE && !offers(exchange->headers, protocol))
        protocol++;
    struct str subprotocol = offers(exchange->headers, protocol) ? subprotocols[protocol] : STR("");
    /* Some of ActionCable's clients name none, and Rails serves them. */
    if (subprotocol.len == 0 && !path_equal(exchange->path, config->streams.cable_path))
        protocol = SOCKET_CURRENT;
    struct buffer token = { 0 };
    if (protocol == SOCKET_CABLE)
        find_token_in_query(exchange->query, config->streams.cable_token_parameter, &token);
    *connection = (struct socket_connection){
        .host = host,
        .greeting = greeting_make(exchange->path, exchange->headers, (struct http_header){ .value = STR("") },
                                  STR("")),
        .peer = exchange->peer,
        .protocol = protocol,
        .timer.on_expiry = on_timer,
    };
    list_init(&connection->operations);
    list_init(&connection->held_back);
    list_init(&connection->channels);

    struct str key = http_headers_value(exchange->headers, STR("sec-websocket-key"));
    if (connection->greeting && !token.failed)
        connection->socket = server_websocket_accept(exchange, key, subprotocol, &handler, connection);
    if (!connection->socket) {
        connection_settle(connection);
        reply_shed(exchange);
    } else if (protocol == SOCKET_CABLE) {
        begin_identifying(connection, buffer_str(&token), NULL);
    } else if (subprotocol.len == 0) {
        /* A browser shows its page a close code, but nothing of a refused upgrade. */
        connection_refuse(
            connection, CLOSE_SUBPROTOCOL_NOT_ACCEPTABLE,
            "Subprotocol not acceptable: ask for graphql-transport-ws, graphql-ws or actioncable-v1-json");
    } else {
        loop_arm_timer(host->loop, &connection->timer, config->streams.init_timeout_ms);
    }
    buffer_free(&token);
}
