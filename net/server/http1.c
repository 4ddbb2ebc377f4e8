#include "net/server/http1.h"

#include <unistd.h>

#include "net/server/http1_input.h"
#include "net/server/http1_output.h"

/* The exchange that the handler holds, if there is one. */
static struct server_exchange *handled(const struct http1_connection *connection)
{
    return connection->exchange && connection->state != HTTP1_BODY ? &connection->exchange->exchange : NULL;
}

static void abort_connection(struct http1_connection *connection)
{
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

/* Input waits in the socket while a request is under way, which holds back a client that pipelines. */
static void read_if_ready(struct http1_connection *connection)
{
    switch (connection->state) {
    case HTTP1_IDLE:
    case HTTP1_HEAD:
    case HTTP1_BODY:
        http1_read_request(connection);
        break;
    case HTTP1_LINGERING:
        http1_discard_input(connection);
        break;
    case HTTP1_HANDLING:
    case HTTP1_WRITING:
        break;
    }
}

static void on_more_input(struct loop_task *task)
{
    read_if_ready(CONTAINER_OF(task, struct http1_connection, more_input));
}

static void on_next_request(struct pacer_ticket *ticket)
{
    read_if_ready(CONTAINER_OF(ticket, struct http1_connection, next_request));
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    struct http1_connection *connection = CONTAINER_OF(watcher, struct http1_connection, channel.watcher);
    bool leaves_stream = events & LOOP_PEER_CLOSED && !connection->channel.peer_closed &&
                         connection->is_streaming && connection->exchange;
    channel_note_events(&connection->channel, events);
    /* A lingering socket reads as broken once the client has shut its side too, but must still be emptied. */
    if (leaves_stream || (events & LOOP_BROKEN && connection->state != HTTP1_LINGERING))
        abort_connection(connection);
    else if (events & LOOP_WRITABLE && connection->state == HTTP1_WRITING)
        write_more(connection);
    else if (connection->state == HTTP1_IDLE && connection->channel.may_read)
        loop_pace(connection->channel.service->loop, &connection->next_request);
    else
        read_if_ready(connection);
}

static void on_timeout(struct timer *timer)
{
    struct http1_connection *connection = CONTAINER_OF(timer, struct http1_connection, timer);
    switch (connection->state) {
    case HTTP1_HEAD:
        http1_refuse(connection, (struct http_refusal){ .kind = HTTP_REFUSAL_HEAD_TIMEOUT });
        break;
    case HTTP1_BODY:
        http1_refuse(connection, (struct http_refusal){ .kind = HTTP_REFUSAL_BODY_TIMEOUT });
        break;
    case HTTP1_WRITING:
        channel_reset_on_close(&connection->channel);
        abort_connection(connection);
        break;
    case HTTP1_IDLE:
        if (pacer_is_waiting(&connection->next_request))
            http1_enter(connection, HTTP1_IDLE, CHANNEL_GRACE_MS);
        else
            abort_connection(connection);
        break;
    case HTTP1_HANDLING:
    case HTTP1_LINGERING:
        abort_connection(connection);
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
    case HTTP1_LINGERING:
        http1_linger(connection);
        break;
    case HTTP1_WRITING:
        if (connection->is_endless)
            http1_enter(connection, HTTP1_WRITING, CHANNEL_GRACE_MS);
        break;
    case HTTP1_BODY:
    case HTTP1_HANDLING:
        break;
    }
}

static void abort_channel(struct channel *channel)
{
    abort_connection(CONTAINER_OF(channel, struct http1_connection, channel));
}

static const struct channel_owner owner = { on_ready, stop_connection, abort_channel };

static struct http1_connection *make_connection(void)
{
    struct http1_connection *connection = memory_alloc(sizeof *connection);
    if (connection) {
        connection->timer.on_expiry = on_timeout;
        connection->more_input.run = on_more_input;
        connection->next_request.start = on_next_request;
    }
    return connection;
}

static void refuse_and_close(struct http_service *service, int fd, enum http_refusal_kind kind)
{
    http1_write_refusal(&(struct channel){ .watcher.fd = fd, .service = service },
                        (struct http_refusal){ .kind = kind });
    char request[4096];
    (void)recv(fd, request, sizeof request, 0);
    close(fd);
}

/* Returns NULL, with the client refused, on failure. */
static struct http1_connection *open_connection(struct http_service *service, int fd)
{
    struct http1_connection *connection = make_connection();
    if (connection && channel_open(&connection->channel, &owner, service, fd))
        return connection;
    memory_free(connection, sizeof *connection);
    if (service->on_closed)
        service->on_closed(service);
    refuse_and_close(service, fd, HTTP_REFUSAL_OUT_OF_MEMORY);
    return NULL;
}

void http1_serve(struct http_service *service, int fd)
{
    struct http1_connection *connection = open_connection(service, fd);
    if (connection)
        http1_enter(connection, HTTP1_IDLE, service->limits.head_timeout_ms);
}

void http1_shed(struct http_service *service, int fd)
{
    struct http1_connection *connection = open_connection(service, fd);
    if (connection)
        http1_refuse(connection, (struct http_refusal){ .kind = HTTP_REFUSAL_TOO_MANY_CONNECTIONS });
}

void http1_shed_at_once(struct http_service *service, int fd)
{
    refuse_and_close(service, fd, HTTP_REFUSAL_TOO_MANY_CONNECTIONS);
}

void http1_take_over(struct channel *from, const struct http_refusal *refusal)
{
    struct http_service *service = from->service;
    struct http1_connection *connection = make_connection();
    if (!connection || !channel_take_over(&connection->channel, &owner, from)) {
        memory_free(connection, sizeof *connection);
        http1_write_refusal(from, http_refusal_for_memory(false));
    } else if (refusal) {
        http1_refuse(connection, *refusal);
    } else {
        http1_enter(connection, HTTP1_IDLE,
                    channel_is_stopping(&connection->channel) ? CHANNEL_GRACE_MS
                                                              : service->limits.head_timeout_ms);
        loop_defer(service->loop, &connection->more_input);
    }
}
