/* Every connection starts here: it shakes hands if it has TLS, and then its HTTP/1.x requests are read,
 * unless it chooses HTTP/2. It has one request under way at a time, so pipelined ones are answered in order.
 */
#include "net/server/server.h"

#include <unistd.h>

#include "base/log.h"
#include "net/server/http1_connection.h"
#include "net/server/http2.h"

enum {
    HEAD_READ_BYTES = 16 * 1024 - BUFFER_PADDING,
    MIN_READ_BYTES = 1024,
    MAX_READS_PER_TURN = 8,
    PROBE_DELAY_MS = 50, /* so that most answers to a half-closed client leave in one piece */
};

enum step {
    STEP_DONE,
    STEP_NEEDS_INPUT,
    STEP_STOP, /* the connection has been refused or freed */
};

static enum step refuse(struct http1_connection *connection, enum http_refusal_kind kind)
{
    http1_refuse(connection, (struct http_refusal){ .kind = kind });
    return STEP_STOP;
}

static enum step refuse_malformed(struct http1_connection *connection, enum http_result fault)
{
    http1_refuse(connection, (struct http_refusal){ HTTP_REFUSAL_MALFORMED, fault });
    return STEP_STOP;
}

static void consume(struct http1_connection *connection, size_t count)
{
    connection->consumed += count;
    if (connection->consumed == connection->input.len)
        http1_free_input(connection);
}

static enum step read_more(struct http1_connection *connection)
{
    struct buffer *input = &connection->input;
    size_t room = connection->state == HTTP1_BODY ? CHANNEL_BODY_READ_BYTES : HEAD_READ_BYTES;
    if (connection->consumed > 0) {
        buffer_drop_front(input, connection->consumed);
        connection->consumed = 0;
    }
    /* It may be a health check. */
    bool is_first = input->len == 0 && connection->state != HTTP1_BODY;
    if (is_first)
        memory_begin_overdraft();
    bool has_room = buffer_reserve(input, input->len > 0 ? MIN_READ_BYTES : room);
    if (is_first)
        memory_end_overdraft();
    if (!has_room)
        return refuse(connection, HTTP_REFUSAL_OUT_OF_MEMORY);

    ssize_t count =
        channel_receive(&connection->channel, input->data + input->len, input->capacity - input->len);
    if (count < 0) {
        http1_close(connection);
        return STEP_STOP;
    }
    input->len += (size_t)count;
    return STEP_DONE;
}

/* Copies the head into the exchange, which may outlive the connection. Returns NULL if memory ran out. */
static struct http1_exchange *make_exchange(struct http1_connection *connection,
                                            struct http_request_head *head, enum http_result *result)
{
    const struct http_head_scanner *scanner = &connection->scanner;
    size_t headers_size = scanner->header_count * sizeof(struct http_header);
    struct arena arena = { 0 };
    size_t size = sizeof(struct http1_exchange) + headers_size + scanner->length;
    /* A new client may never send the body of its POST. */
    bool may_stall = !connection->is_past_start && http1_unread(connection).ptr[0] == 'P';
    memory_begin_overdraft();
    struct http1_exchange *exchange = may_stall ? arena_start_small(&arena, size) : arena_alloc(&arena, size);
    memory_end_overdraft();
    if (!exchange)
        return NULL;

    struct http_header *headers = (struct http_header *)(exchange + 1);
    char *bytes = memcpy(headers + scanner->header_count, http1_unread(connection).ptr, scanner->length);
    *result = http_parse_request((struct str){ bytes, scanner->length }, headers, head);
    *exchange = (struct http1_exchange){
        .exchange = {
            .protocol = &http1_protocol,
            .arena = arena,
            .client = &connection->channel.client,
            .peer = connection->channel.peer,
            .method = head->method,
            .path = head->path,
            .query = head->query,
            .headers = head->head.headers,
            .content_type = head->head.content_type,
            .content_encoding = head->head.content_encoding,
        },
        .connection = connection,
        .framing = head->head.framing,
        .content_length = head->head.content_length,
        .is_http_1_0 = head->head.minor_version == 0,
        .is_head = str_equal(head->method, STR("HEAD")),
    };
    return exchange;
}

static enum step send_continue(struct http1_connection *connection)
{
    if (http1_send_continue(connection))
        return STEP_DONE;
    http1_close(connection);
    return STEP_STOP;
}

/* Only at the start: a proxy in front would not know that the protocol had changed. */
static enum step refuse_or_switch(struct http1_connection *connection, enum http_result fault)
{
    if (connection->is_past_start || connection->channel.service->limits.max_streams == 0 ||
        !str_starts_with(http1_unread(connection), STR(HTTP2_PREFACE_HEAD)))
        return refuse_malformed(connection, fault);
    http2_take_over(&connection->channel, http1_unread(connection));
    http1_close(connection);
    return STEP_STOP;
}

static enum step read_head(struct http1_connection *connection)
{
    const struct http_server_limits *limits = &connection->channel.service->limits;
    enum http_result result = http_scan_head(&connection->scanner, http1_unread(connection), limits->head);
    if (result == HTTP_INCOMPLETE)
        return STEP_NEEDS_INPUT;
    if (result != HTTP_DONE)
        return refuse_malformed(connection, result);

    struct http_request_head head;
    connection->exchange = make_exchange(connection, &head, &result);
    if (!connection->exchange)
        return refuse(connection, HTTP_REFUSAL_OUT_OF_MEMORY);
    connection->state = HTTP1_BODY;
    if (result != HTTP_DONE)
        return refuse_or_switch(connection, result);
    struct http1_exchange *exchange = connection->exchange;
    if (channel_streams_body(&connection->channel, &exchange->exchange)) {
        exchange->exchange.has_unread_body = true;
        exchange->expects_continue = head.expects_continue;
        head.expects_continue = false;
    } else if (head.head.content_length > limits->max_body_bytes) {
        return refuse(connection, HTTP_REFUSAL_BODY_TOO_LARGE);
    }

    connection->ending = head.head.keep_alive ? HTTP1_KEEP_ALIVE : HTTP1_CLOSE_AS_ASKED;
    consume(connection, connection->scanner.length);
    connection->scanner = (struct http_head_scanner){ 0 };
    return head.expects_continue && connection->input.len == 0 ? send_continue(connection) : STEP_DONE;
}

/* The body grows with what arrives, not with what was announced. */
static enum step read_body(struct http1_connection *connection)
{
    struct http1_exchange *exchange = connection->exchange;
    struct buffer *body = &exchange->body;
    struct str input = http1_unread(connection);
    size_t taken = input.len;
    enum http_result result = HTTP_INCOMPLETE;
    if (exchange->framing == HTTP_FRAMING_LENGTH) {
        if (taken >= exchange->content_length - body->len) {
            taken = exchange->content_length - body->len;
            result = HTTP_DONE;
        }
        buffer_append(body, (struct str){ input.ptr, taken });
    } else if (input.len > 0 && buffer_reserve(body, input.len)) {
        result = http_chunked_decode(&exchange->chunked, &input, body->data, &body->len);
        taken -= input.len;
    }

    if (body->failed)
        return refuse(connection, server_exchange_refusal(&exchange->exchange).kind);
    if (body->len > connection->channel.service->limits.max_body_bytes)
        return refuse(connection, HTTP_REFUSAL_BODY_TOO_LARGE);
    if (result != HTTP_DONE && result != HTTP_INCOMPLETE)
        return refuse_malformed(connection, result);
    consume(connection, taken);
    return result == HTTP_DONE ? STEP_DONE : STEP_NEEDS_INPUT;
}

/* Some clients follow a body with a blank line, which does not start another request. */
static bool request_has_begun(struct http1_connection *connection)
{
    while (str_starts_with(http1_unread(connection), STR("\r\n"))) {
        connection->consumed += 2;
        connection->is_past_start = true;
    }
    consume(connection, 0);
    return connection->input.len > 0;
}

/* A time-out starts only when its part has to be waited for, which it rarely has. */
static enum step parse_input(struct http1_connection *connection)
{
    const struct http_server_limits *limits = &connection->channel.service->limits;
    enum http1_state before = connection->state;
    if (before == HTTP1_IDLE && !request_has_begun(connection))
        return STEP_NEEDS_INPUT;

    enum step step = before == HTTP1_BODY ? STEP_DONE : read_head(connection);
    if (step == STEP_NEEDS_INPUT && before == HTTP1_IDLE)
        http1_enter(connection, HTTP1_HEAD, limits->head_timeout_ms);
    if (step != STEP_DONE || connection->exchange->exchange.has_unread_body)
        return step;

    step = read_body(connection);
    if (step == STEP_NEEDS_INPUT && before != HTTP1_BODY)
        http1_enter(connection, HTTP1_BODY, limits->body_timeout_ms);
    return step;
}

/* May free the connection. */
static void hand_over(struct http1_connection *connection)
{
    struct http1_exchange *exchange = connection->exchange;
    if (exchange->body.len > 0)
        buffer_terminate(&exchange->body);
    exchange->exchange.body = buffer_str(&exchange->body);
    connection->state = HTTP1_HANDLING;
    connection->is_past_start = true;
    if (connection->channel.peer_closed)
        channel_arm(&connection->channel, PROBE_DELAY_MS);
    else
        loop_cancel_timer(connection->channel.service->loop, &connection->channel.timer);
    connection->channel.service->on_request(connection->channel.service, &exchange->exchange);
}

static void await_the_rest(struct http1_connection *connection)
{
    buffer_shrink(&connection->input);
    if (memory_is_overdrawn())
        refuse(connection, HTTP_REFUSAL_OUT_OF_MEMORY);
}

static void offer_body(struct http1_exchange *exchange)
{
    if (exchange && exchange->exchange.has_unread_body && exchange->exchange.on_readable)
        exchange->exchange.on_readable(&exchange->exchange);
}

/* Goes as far as the input allows, but handles at most one request. May free the connection. */
static void read_request(struct http1_connection *connection)
{
    /* Input waits in the socket while a request is under way, which holds back a client that pipelines. */
    if (connection->state > HTTP1_BODY) {
        offer_body(connection->exchange);
        return;
    }
    enum step step = connection->input.len > 0 ? parse_input(connection) : STEP_NEEDS_INPUT;
    for (int reads = 0; step == STEP_NEEDS_INPUT && connection->channel.may_read; reads++) {
        if (reads == MAX_READS_PER_TURN) {
            channel_wake(&connection->channel);
            return;
        }
        step = read_more(connection);
        if (step == STEP_DONE)
            step = parse_input(connection);
    }
    if (step == STEP_DONE)
        hand_over(connection);
    else if (step == STEP_NEEDS_INPUT && connection->state != HTTP1_IDLE)
        await_the_rest(connection);
}

/* The exchange that the handler holds, if there is one. */
static struct server_exchange *handled(const struct http1_connection *connection)
{
    return connection->exchange && connection->state != HTTP1_BODY ? &connection->exchange->exchange : NULL;
}

static void abort_connection(struct channel *channel)
{
    struct http1_connection *connection = CONTAINER_OF(channel, struct http1_connection, channel);
    struct server_exchange *exchange = handled(connection);
    http1_close(connection);
    if (exchange && exchange->on_abort)
        exchange->on_abort(exchange);
}

static void write_more(struct http1_connection *connection)
{
    struct server_exchange *exchange = handled(connection);
    enum http_flow flow = http1_flush(connection);
    if (!exchange || flow == HTTP_FLOW_BLOCKED)
        return;
    void (*report)(struct server_exchange *) =
        flow == HTTP_FLOW_OPEN ? exchange->on_drained : exchange->on_abort;
    if (report)
        report(exchange);
}

static void on_task(struct loop_task *task)
{
    struct http1_connection *connection = CONTAINER_OF(task, struct http1_connection, channel.task);
    if (connection->state == HTTP1_ANSWERED)
        http1_flush(connection);
    else
        read_request(connection);
}

static void on_next_request(struct pacer_ticket *ticket)
{
    read_request(CONTAINER_OF(ticket, struct http1_connection, next_request));
}

static void note_half_close(struct http1_connection *connection)
{
    channel_arm(&connection->channel, PROBE_DELAY_MS);
    offer_body(connection->exchange);
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    struct http1_connection *connection = CONTAINER_OF(watcher, struct http1_connection, channel.watcher);
    struct channel *channel = &connection->channel;
    bool ends_input = events & LOOP_PEER_CLOSED && !channel->peer_closed;
    channel_note_events(channel, events);
    if (events & LOOP_BROKEN || (ends_input && connection->is_streaming && connection->exchange))
        abort_connection(channel);
    else if (ends_input && connection->state == HTTP1_HANDLING)
        note_half_close(connection);
    else if (events & LOOP_WRITABLE && connection->state == HTTP1_WRITING)
        write_more(connection);
    /* Other clients are read at once, so that a health check never waits behind operations. */
    else if (connection->state == HTTP1_IDLE && channel->may_read && channel->client.has_operated)
        pacer_offer(loop_pacer(channel->service->loop), &connection->next_request);
    else
        read_request(connection);
}

static void on_timeout(struct timer *timer)
{
    struct http1_connection *connection = CONTAINER_OF(timer, struct http1_connection, channel.timer);
    switch (connection->state) {
    case HTTP1_HEAD:
        refuse(connection, HTTP_REFUSAL_HEAD_TIMEOUT);
        break;
    case HTTP1_BODY:
        refuse(connection, HTTP_REFUSAL_BODY_TIMEOUT);
        break;
    case HTTP1_HANDLING:
        http1_probe(connection);
        break;
    case HTTP1_WRITING:
        channel_reset_on_close(&connection->channel);
        abort_connection(&connection->channel);
        break;
    case HTTP1_HANDSHAKE:
    case HTTP1_IDLE:
        if (pacer_is_waiting(&connection->next_request))
            http1_enter(connection, HTTP1_IDLE, CHANNEL_GRACE_MS);
        else
            abort_connection(&connection->channel);
        break;
    default:
        break;
    }
}

static bool has_input(const struct http1_connection *connection)
{
    char byte;
    return connection->input.len > 0 || (connection->channel.tls && connection->channel.may_read) ||
           recv(connection->channel.watcher.fd, &byte, 1, MSG_PEEK) > 0;
}

static void stop_connection(struct channel *channel)
{
    struct http1_connection *connection = CONTAINER_OF(channel, struct http1_connection, channel);
    switch (connection->state) {
    case HTTP1_IDLE:
    case HTTP1_HEAD:
        /* A request that is on its way is still served, if it does not dawdle. */
        if (has_input(connection))
            http1_enter(connection, HTTP1_HEAD, CHANNEL_GRACE_MS);
        else
            http1_close(connection);
        break;
    case HTTP1_HANDSHAKE:
    case HTTP1_WRITING:
        if (connection->state == HTTP1_HANDSHAKE || connection->is_endless)
            channel_arm(channel, CHANNEL_GRACE_MS);
        break;
    default:
        break;
    }
}

static const struct channel_owner owner = {
    sizeof(struct http1_connection), on_ready, on_task, on_timeout, stop_connection, abort_connection
};

static void shake_hands(struct loop_task *task)
{
    struct http1_connection *connection = CONTAINER_OF(task, struct http1_connection, channel.task);
    struct channel *channel = &connection->channel;
    enum tls_progress progress = tls_shake_hands(channel->tls, channel->peer_closed, &channel->may_read);
    const char *problem = tls_problem(channel->tls, &(int){ 0 });
    if (problem)
        log_limited(LOG_LEVEL_INFO, "A client's TLS handshake failed", LOG_TEXT("reason", problem));
    if (progress == TLS_FAILED) {
        channel_linger(channel); /* so that the client can read the alert */
    } else if (progress == TLS_PLAIN_HTTP) {
        tls_free(channel->tls);
        channel->tls = NULL;
        refuse(connection, HTTP_REFUSAL_TLS_EXPECTED);
    } else if (channel_unsent(channel) > 0 && !channel_watch_writes(channel)) {
        http1_close(connection);
    } else if (progress == TLS_WAITING) {
        if (channel->may_read)
            channel_wake(channel);
    } else if (tls_chose_http2(channel->tls)) {
        http2_take_over(channel, STR(""));
        http1_close(connection);
    } else {
        channel->watcher.on_ready = on_ready;
        task->run = on_task;
        http1_enter(connection, HTTP1_IDLE,
                    channel_idle_wait_ms(channel, channel->service->limits.head_timeout_ms));
        channel_wake(channel);
    }
}

static void refuse_and_close(struct http_service *service, int fd, enum http_refusal_kind kind)
{
    http1_write_refusal(&(struct channel){ .watcher.fd = fd, .service = service },
                        (struct http_refusal){ .kind = kind }, NULL, 0);
    char request[4096];
    (void)recv(fd, request, sizeof request, 0);
    close(fd);
}

/* Returns NULL, with the client refused, on failure. */
static struct http1_connection *open_connection(struct http_service *service, int fd, struct ssl_ctx_st *tls)
{
    memory_begin_overdraft();
    struct tls_session *session = tls ? tls_start(tls, fd, service->limits.max_streams > 0) : NULL;
    struct http1_connection *connection = session || !tls ? channel_open(&owner, service, fd) : NULL;
    memory_end_overdraft();
    if (connection) {
        connection->channel.tls = session;
        connection->next_request =
            (struct pacer_ticket){ on_next_request, .client = &connection->channel.client };
        return connection;
    }
    tls_free(session);
    if (service->on_closed)
        service->on_closed(service);
    if (tls) {
        log_limited(LOG_LEVEL_WARN, "A connection was shed: the memory budget is spent");
        close(fd);
    } else {
        refuse_and_close(service, fd, HTTP_REFUSAL_OUT_OF_MEMORY);
    }
    return NULL;
}

void server_serve(struct http_service *service, int fd, struct ssl_ctx_st *tls)
{
    struct http1_connection *connection = open_connection(service, fd, tls);
    if (!connection)
        return;
    struct channel *channel = &connection->channel;
    if (tls) {
        channel->watcher.on_ready = channel_wake_when_ready;
        channel->task.run = shake_hands;
        http1_enter(connection, HTTP1_HANDSHAKE,
                    channel_idle_wait_ms(channel, service->limits.handshake_timeout_ms));
    } else {
        /* A client that is being shed is told so even if it says nothing. */
        http1_enter(connection, service->is_shedding ? HTTP1_HEAD : HTTP1_IDLE,
                    channel_idle_wait_ms(channel, service->limits.head_timeout_ms));
    }
}

void server_shed_at_once(struct http_service *service, int fd)
{
    refuse_and_close(service, fd, HTTP_REFUSAL_TOO_MANY_CONNECTIONS);
}

void server_dismiss(struct http_service *service)
{
    struct list_link *next;
    for (struct list_link *link = list_first(&service->connections); link; link = next) {
        next = list_next(&service->connections, link);
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        channel->is_dismissed = true;
        if (channel->is_lingering)
            channel_arm(channel, CHANNEL_GRACE_MS);
        else
            channel->owner->stop(channel);
    }
}

void server_stop(struct http_service *service)
{
    service->is_stopping = true;
    server_dismiss(service);
}

void server_abort(struct http_service *service)
{
    for (struct list_link *link; (link = list_first(&service->connections));) {
        struct channel *channel = CONTAINER_OF(link, struct channel, link);
        channel->owner->abort(channel);
    }
}
