#include "net/server/http1.h"

#include <sys/socket.h>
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

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    struct http1_connection *connection = CONTAINER_OF(watcher, struct http1_connection, watcher);
    connection->may_read |= (events & LOOP_READABLE) != 0;
    connection->peer_closed |= (events & LOOP_PEER_CLOSED) != 0;
    /* A lingering socket reads as broken once the client has shut its side too, but must still be emptied. */
    if (events & LOOP_BROKEN && connection->state != HTTP1_LINGERING)
        abort_connection(connection);
    else if (events & LOOP_WRITABLE && connection->state == HTTP1_WRITING)
        write_more(connection);
    else
        read_if_ready(connection);
}

/* A plain close would leave the kernel holding the unsent bytes, for a client that is not taking them. */
static void reset_on_close(int fd)
{
    const struct linger at_once = { .l_onoff = 1 };
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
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
        reset_on_close(connection->watcher.fd);
        abort_connection(connection);
        break;
    case HTTP1_IDLE:
    case HTTP1_HANDLING:
    case HTTP1_LINGERING:
        abort_connection(connection);
        break;
    }
}

static void refuse_and_close(struct http_service *service, int fd, enum http_refusal_kind kind)
{
    http1_write_refusal(service, fd, (struct http_refusal){ .kind = kind });
    char request[4096];
    (void)recv(fd, request, sizeof request, 0);
    close(fd);
}

/* Returns NULL, with the client refused, on failure. */
static struct http1_connection *open_connection(struct http_service *service, int fd)
{
    struct http1_connection *connection = memory_alloc(sizeof *connection);
    if (connection && loop_watch(service->loop, &connection->watcher, fd, LOOP_READABLE)) {
        connection->service = service;
        connection->watcher.on_ready = on_ready;
        connection->timer.on_expiry = on_timeout;
        connection->more_input.run = on_more_input;
        list_push_back(&service->connections, &connection->link);
        return connection;
    }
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

static bool has_input(const struct http1_connection *connection)
{
    char byte;
    return connection->input.len > 0 || recv(connection->watcher.fd, &byte, 1, MSG_PEEK) > 0;
}

/* May free the connection. */
static void stop_connection(struct http1_connection *connection)
{
    enum { LAST_REQUEST_MS = 500 };
    switch (connection->state) {
    case HTTP1_IDLE:
    case HTTP1_HEAD:
        /* A request that is on its way is still served, if it does not dawdle. */
        if (has_input(connection))
            http1_enter(connection, HTTP1_HEAD, LAST_REQUEST_MS);
        else
            http1_close(connection);
        break;
    case HTTP1_LINGERING:
        http1_linger(connection);
        break;
    case HTTP1_BODY:
    case HTTP1_HANDLING:
    case HTTP1_WRITING:
        break;
    }
}

void http1_stop(struct http_service *service)
{
    service->is_stopping = true;
    struct list_link *next;
    for (struct list_link *link = list_first(&service->connections); link; link = next) {
        next = list_next(&service->connections, link);
        stop_connection(CONTAINER_OF(link, struct http1_connection, link));
    }
}

void http1_abort(struct http_service *service)
{
    for (struct list_link *link; (link = list_first(&service->connections));)
        abort_connection(CONTAINER_OF(link, struct http1_connection, link));
}
