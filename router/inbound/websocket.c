/* GraphQL over a WebSocket, from its opening to its close: the adapter between its messages and requests. */
#include "router/inbound/http.h"

#include <stdio.h>

#include "base/log.h"
#include "net/server/websocket.h"
#include "router/inbound/params.h"
#include "router/inbound/reply.h"
#include "router/inbound/socket_message.h"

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

enum socket_state {
    SOCKET_AWAITS_INIT, /*                                             -> IDENTIFYING */
    SOCKET_IDENTIFYING, /* not acknowledged; operations wait to start  -> READY, LEAVING */
    SOCKET_READY,       /*                                             -> EXPIRED, LEAVING */
    SOCKET_EXPIRED,     /* its token no longer counts; ends when idle  -> LEAVING */
    SOCKET_LEAVING,     /* leaves new operations unanswered; ends when idle */
};

/* It lasts until the socket has closed and its last operation has ended. */
struct socket_connection {
    struct server_websocket *socket; /* NULL once it has closed */
    struct request_host *host;
    struct greeting *greeting;
    enum socket_protocol protocol;
    enum socket_state state;
    uint32_t operation_count; /* with mutations that the client has stopped, but whose work goes on */
    struct list operations;   /* without those */
    struct list held_back;    /* not started while it is identifying; after that, behind */
    struct timer timer;       /* for connection_init, and then for heartbeats */
    struct request *probe;    /* while one runs */
};

/* Asks the steps that identify a caller what they make of the greeting. */
struct probe {
    struct request request;
    struct arena arena; /* holds it */
    struct socket_connection *connection;
};

struct socket_operation {
    struct request request;
    struct response response;
    struct arena arena; /* holds it */
    struct socket_connection *connection;
    struct str id, key;    /* as JSON, and as `message_id_key` has it */
    struct list_link link; /* while the client is to hear of it */
    struct list_link held_link;
};

/* The current one, which a reload may replace between any two calls from the loop. */
static const struct config *connection_config(const struct socket_connection *connection)
{
    return connection->host->worker_state->generation->config;
}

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

static void connection_refuse_for_memory(struct socket_connection *connection)
{
    connection_refuse(connection, WEBSOCKET_CLOSE_TRY_AGAIN,
                      "The router is out of memory (limits.max_memory). Try again later.");
}

/* Call it when the state has changed or an operation has ended. Frees the connection if it is over, which it
 * never is while it has its socket. */
static void connection_settle(struct socket_connection *connection)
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

static void start_operation(struct socket_operation *operation)
{
    struct request_host *host = operation->connection->host;
    request_run(&operation->request, host, host_chains(host)->request);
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
    struct list waiting;
    list_move(&waiting, &connection->held_back);
    for (struct list_link *link; (link = list_first(&waiting));) {
        list_remove(link);
        start_operation(CONTAINER_OF(link, struct socket_operation, held_link));
    }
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

/* `deadline_ms` is 0 for that of any request. False if memory ran out. */
static bool identify(struct socket_connection *connection, uint64_t deadline_ms)
{
    static const struct request_adapter adapter = { take_verdict, end_probe };
    struct arena arena = { 0 };
    struct probe *probe = arena_alloc(&arena, sizeof *probe);
    if (!probe)
        return false;
    *probe = (struct probe){
        .request = { .adapter = &adapter,
                     .arena = &probe->arena,
                     .headers = connection->greeting->headers,
                     .connection_init = connection->greeting->init,
                     .deadline_ms = deadline_ms },
        .arena = arena,
        .connection = connection,
    };
    connection->probe = &probe->request;
    request_run(&probe->request, connection->host, host_chains(connection->host)->identify);
    return true;
}

/* An event with nothing but a subgraph's errors is the last, and the only one that has `has_errors`. */
static bool is_failure(const struct payload *payload)
{
    return payload->kind == PAYLOAD_FAILURE || (payload->kind == PAYLOAD_EVENT && payload->has_errors);
}

static void write_frames(const struct socket_operation *operation, const struct payload *payload,
                         struct buffer *frames)
{
    enum socket_protocol spoken = operation->connection->protocol;
    struct str json = payload_json(payload);
    if (payload->json.failed && payload->is_last) {
        memory_begin_overdraft();
        message_write_errors(frames, spoken, operation->id, STR(STREAM_OUT_OF_MEMORY_JSON));
        memory_end_overdraft();
    } else if (payload->json.failed) {
        frames->failed = true;
    } else if (is_failure(payload) || payload->outcome != OUTCOME_EXECUTED) {
        message_write_errors(frames, spoken, operation->id, json);
    } else {
        if (json.len > 0)
            message_write_result(frames, spoken, operation->id, json);
        if (payload->is_last)
            message_write(frames, STR("complete"), operation->id, STR(""));
    }
}

static void watch_for_expiry(struct socket_connection *connection, const struct payload *payload)
{
    if (payload->outcome == OUTCOME_UNAUTHENTICATED)
        connection->state = SOCKET_EXPIRED;
    else if (is_failure(payload) && !payload->is_first && !connection->probe)
        identify(connection, loop_now_ms(connection->host->loop));
}

/* Clients take an error as final, but send again, on their next socket, what a close has left unanswered. */
static bool is_left_to_next_socket(const struct socket_operation *operation, const struct payload *payload)
{
    const struct request *request = &operation->request;
    const struct socket_connection *connection = operation->connection;
    return (connection->state == SOCKET_LEAVING || connection->host->is_stopping) && !request->has_mutated &&
           (payload->kind == PAYLOAD_FAILURE || payload->outcome == OUTCOME_OVERLOADED);
}

/* True if the client is behind, and the operation is to go on when it has caught up. */
static bool wait_if_behind(struct socket_operation *operation)
{
    struct socket_connection *connection = operation->connection;
    bool is_behind = list_is_linked(&operation->link) && server_websocket_is_behind(connection->socket);
    if (is_behind && !list_is_linked(&operation->held_link))
        list_push_back(&connection->held_back, &operation->held_link);
    return is_behind;
}

static bool send_payload(struct request *request, struct payload *payload)
{
    struct socket_operation *operation = CONTAINER_OF(request, struct socket_operation, request);
    struct socket_connection *connection = operation->connection;
    if (!list_is_linked(&operation->link)) {
        buffer_free(&payload->json);
        return true;
    }
    if (connection->state == SOCKET_READY)
        watch_for_expiry(connection, payload);

    struct response *response = &operation->response;
    if (!is_left_to_next_socket(operation, payload))
        write_frames(operation, payload, &response->unsent);
    buffer_free(&payload->json);
    response->is_endless |= !payload->is_last;
    struct http_response head = { .status = 200 };
    return response_send(response, payload->is_first ? &head : NULL, payload->is_last) != HTTP_FLOW_BLOCKED &&
           (payload->is_last || !wait_if_behind(operation));
}

/* The socket keeps what it is given while the client is behind, so a last part never waits. */
static enum http_flow send_part(struct response *response, struct response_part *part)
{
    struct socket_operation *operation = CONTAINER_OF(response, struct socket_operation, response);
    if (list_is_linked(&operation->link))
        server_websocket_send(operation->connection->socket, &part->bytes);
    buffer_free(&part->bytes);
    return part->is_last || !list_is_linked(&operation->link) ? HTTP_FLOW_ENDED : HTTP_FLOW_OPEN;
}

static void on_part_sent(struct response *response)
{
    struct socket_operation *operation = CONTAINER_OF(response, struct socket_operation, response);
    if (!wait_if_behind(operation))
        request_drained(&operation->request);
}

static void end_request(struct request *request)
{
    list_remove(&CONTAINER_OF(request, struct socket_operation, request)->held_link);
    response_release(request->response);
}

static void abandon_request(struct response *response)
{
    struct request *request = &CONTAINER_OF(response, struct socket_operation, response)->request;
    if (request->host)
        request_abandon(request);
    else
        response_release(response);
}

static void free_operation(struct response *response)
{
    struct socket_operation *operation = CONTAINER_OF(response, struct socket_operation, response);
    struct socket_connection *connection = operation->connection;
    list_remove(&operation->link);
    arena_free(&operation->arena);
    connection->operation_count--;
    connection_settle(connection);
}

/* Copies what it needs of the message, and sets `body` to its padded payload. NULL if memory ran out. */
static struct socket_operation *make_operation(struct socket_connection *connection,
                                               const struct message *message, struct str *body)
{
    static const struct request_adapter adapter = { send_payload, end_request };
    static const struct response_protocol over_socket = { send_part, free_operation };
    struct str key = message_id_key(message->id);
    struct arena arena = { 0 };
    struct socket_operation *operation =
        arena_start_small(&arena, sizeof *operation + message->id->raw.len + key.len +
                                      message->payload->raw.len + BUFFER_PADDING);
    if (!operation)
        return NULL;

    const struct greeting *greeting = connection->greeting;
    *operation = (struct socket_operation){
        .request = { .adapter = &adapter,
                     .arena = &operation->arena,
                     .response = &operation->response,
                     .turn.client = server_websocket_client(connection->socket),
                     .headers = greeting->headers,
                     .connection_init = greeting->init,
                     .can_subscribe = true },
        .response = { &over_socket, &operation->arena, NULL, STR("GET"), greeting->path,
                      .request_headers = greeting->headers, .on_drained = on_part_sent,
                      .on_abort = abandon_request },
        .arena = arena,
        .connection = connection,
    };
    char *room = (char *)(operation + 1);
    operation->id = str_put(&room, message->id->raw);
    operation->key = str_put(&room, key);
    *body = str_put(&room, message->payload->raw);
    memset(room, 0, BUFFER_PADDING);
    list_push_back(&connection->operations, &operation->link);
    connection->operation_count++;
    return operation;
}

/* Returns false with `errors` filled. */
static bool may_start(const struct socket_connection *connection, struct request_errors *errors)
{
    uint32_t limit = connection_config(connection)->streams.max_operations;
    if (connection->operation_count <= limit)
        return true;
    request_errors_add(errors, "REQUEST_CONCURRENCY_LIMITED", DIAG_NO_OFFSET,
                       "This connection already has %u operations under way "
                       "(server.streams.websocket.max_operations).",
                       limit);
    return false;
}

static void add_operation(struct socket_connection *connection, const struct message *message)
{
    struct str body;
    struct socket_operation *operation = make_operation(connection, message, &body);
    if (!operation) {
        connection_refuse_for_memory(connection);
        return;
    }
    if (!response_begin(&operation->response, connection->host->worker_state))
        return;
    struct request *request = &operation->request;
    struct request_errors errors = { .arena = request->arena };
    if (!may_start(connection, &errors) ||
        !params_from_json(body, connection_config(connection)->limits.json_max_depth, &request->params,
                          &errors)) {
        request_refuse(request, OUTCOME_MALFORMED, &errors);
        end_request(request);
    } else if (connection->state == SOCKET_IDENTIFYING) {
        list_push_back(&connection->held_back, &operation->held_link);
    } else {
        start_operation(operation);
    }
}

/* NULL if none of that ID is under way. */
static struct socket_operation *find_operation(const struct socket_connection *connection,
                                               const struct json_value *id)
{
    const struct list *operations = &connection->operations;
    for (struct list_link *link = list_first(operations); link; link = list_next(operations, link)) {
        struct socket_operation *operation = CONTAINER_OF(link, struct socket_operation, link);
        if (str_equal(operation->key, message_id_key(id)))
            return operation;
    }
    return NULL;
}

/* The client hears no more of it, and its ID is free. */
static void drop_operation(struct socket_operation *operation)
{
    list_remove(&operation->link);
    list_remove(&operation->held_link);
    response_abort(&operation->response);
}

static void drop_all(struct socket_connection *connection)
{
    if (connection->probe)
        request_abandon(connection->probe);
    for (struct list_link *link; (link = list_first(&connection->operations));)
        drop_operation(CONTAINER_OF(link, struct socket_operation, link));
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
    if (!identify(connection, 0))
        connection_refuse_for_memory(connection);
}

static void subscribe(struct socket_connection *connection, const struct message *message)
{
    if (connection->state == SOCKET_LEAVING || refuse_if_unwelcome(connection))
        return;
    struct socket_operation *running = find_operation(connection, message->id);
    if (connection->state == SOCKET_AWAITS_INIT) {
        connection_refuse(connection, CLOSE_UNAUTHORIZED, "Unauthorized");
    } else if (running && connection->protocol == SOCKET_CURRENT) {
        connection_refuse(connection, CLOSE_SUBSCRIBER_EXISTS, "Subscriber for %.*s already exists",
                          STR_ARG(message->id->text));
    } else {
        if (running)
            drop_operation(running);
        add_operation(connection, message);
    }
}

static void stop(struct socket_connection *connection, const struct json_value *id)
{
    /* It may have ended while the message was on its way. */
    struct socket_operation *operation = find_operation(connection, id);
    if (operation)
        drop_operation(operation);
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

/* Lets those that were held back go on, in turn, until the client is behind again. */
static void on_drained(void *context)
{
    struct socket_connection *connection = context;
    for (struct list_link *link; connection->state != SOCKET_IDENTIFYING &&
                                 !server_websocket_is_behind(connection->socket) &&
                                 (link = list_first(&connection->held_back));) {
        list_remove(link);
        request_drained(&CONTAINER_OF(link, struct socket_operation, held_link)->request);
    }
}

static void on_stop(void *context)
{
    struct socket_connection *connection = context;
    if (connection->state == SOCKET_IDENTIFYING)
        drop_all(connection);
    connection->state = SOCKET_LEAVING;
    connection_settle(connection);
}

/* Before the socket is cut, so no step can be waited for: a client would send a mutation again that it has no
 * answer to. */
static void on_abort(void *context)
{
    const struct socket_connection *connection = context;
    const struct str json = STR(
        ERROR_RESPONSE("CONNECTION_CLOSING", "The router stopped during this mutation, which may have run."));
    const struct list *operations = &connection->operations;
    for (struct list_link *link = list_first(operations); link; link = list_next(operations, link)) {
        const struct socket_operation *operation = CONTAINER_OF(link, struct socket_operation, link);
        struct buffer frames = { 0 };
        if (!operation->request.has_mutated)
            continue;
        message_write_errors(&frames, connection->protocol, operation->id, json);
        server_websocket_send(connection->socket, &frames);
    }
}

static void on_closed(void *context)
{
    struct socket_connection *connection = context;
    loop_cancel_timer(connection->host->loop, &connection->timer);
    drop_all(connection);
    connection->socket = NULL;
    connection_settle(connection);
}

static const struct websocket_handler handler = { on_message, on_drained, on_stop, on_abort, on_closed };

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
