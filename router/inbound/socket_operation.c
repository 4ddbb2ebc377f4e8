/* The adapter for one operation on a WebSocket. */
#include "router/inbound/cable.h"
#include "router/inbound/params.h"
#include "router/inbound/websocket.h"

struct socket_operation {
    struct request request;
    struct response response;
    struct arena arena; /* holds it */
    struct socket_connection *connection;
    struct str id, key;    /* as JSON, and as `message_id_key` has it */
    struct list_link link; /* while the client is to hear of it */
    struct list_link held_link;
};

static void start_operation(struct socket_operation *operation)
{
    struct request_host *host = operation->connection->host;
    request_run(&operation->request, host, host_chains(host)->request);
}

/* An event with nothing but a subgraph's errors is the last, and the only one that has `has_errors`. */
static bool is_failure(const struct payload *payload)
{
    return payload->kind == PAYLOAD_FAILURE || (payload->kind == PAYLOAD_EVENT && payload->has_errors);
}

static void write_errors(const struct socket_operation *operation, struct str json, struct buffer *frames)
{
    if (operation->connection->protocol == SOCKET_CABLE)
        cable_write_result(frames, operation->id, json, false);
    else
        message_write_errors(frames, operation->connection->protocol, operation->id, json);
}

static void write_frames(const struct socket_operation *operation, const struct payload *payload,
                         struct buffer *frames)
{
    enum socket_protocol spoken = operation->connection->protocol;
    struct str json = payload_json(payload);
    if (payload->json.failed && payload->is_last) {
        memory_begin_overdraft();
        write_errors(operation, STR(STREAM_OUT_OF_MEMORY_JSON), frames);
        memory_end_overdraft();
    } else if (payload->json.failed) {
        frames->failed = true;
    } else if (is_failure(payload) || payload->outcome != OUTCOME_EXECUTED) {
        write_errors(operation, json, frames);
    } else if (spoken == SOCKET_CABLE) {
        if (json.len > 0 || payload->is_last)
            cable_write_result(frames, operation->id, json, !payload->is_last);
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
        connection_identify(connection, loop_now_ms(connection->host->loop));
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
                     .requester = &operation->response.requester,
                     .turn.client = server_websocket_client(connection->socket),
                     .headers = greeting->headers,
                     .connection_init = greeting->init,
                     .can_subscribe = true },
        .response = { &over_socket, &operation->arena, NULL, STR("GET"), greeting->path,
                      .request_headers = greeting->headers,
                      .requester = { &greeting->headers, &connection->peer, STR("GET"),
                                     .arena = &operation->arena },
                      .on_drained = on_part_sent, .on_abort = abandon_request },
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

void socket_operation_add(struct socket_connection *connection, const struct message *message)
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

struct socket_operation *socket_operation_find(const struct socket_connection *connection,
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

void socket_operation_drop(struct socket_operation *operation)
{
    list_remove(&operation->link);
    list_remove(&operation->held_link);
    response_abort(&operation->response);
}

void socket_operations_drop(struct socket_connection *connection)
{
    for (struct list_link *link; (link = list_first(&connection->operations));)
        socket_operation_drop(CONTAINER_OF(link, struct socket_operation, link));
}

void socket_operations_start_waiting(struct socket_connection *connection)
{
    struct list waiting;
    list_move(&waiting, &connection->held_back);
    for (struct list_link *link; (link = list_first(&waiting));) {
        list_remove(link);
        start_operation(CONTAINER_OF(link, struct socket_operation, held_link));
    }
}

void socket_operations_on_drained(void *context)
{
    struct socket_connection *connection = context;
    for (struct list_link *link; connection->state != SOCKET_IDENTIFYING &&
                                 !server_websocket_is_behind(connection->socket) &&
                                 (link = list_first(&connection->held_back));) {
        list_remove(link);
        request_drained(&CONTAINER_OF(link, struct socket_operation, held_link)->request);
    }
}

/* Before the socket is cut, so no step can be waited for: a client would send a mutation again that it has no
 * answer to. */
void socket_operations_on_abort(void *context)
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
        write_errors(operation, json, &frames);
        server_websocket_send(connection->socket, &frames);
    }
}
