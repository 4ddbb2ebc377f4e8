/* Stands in for the subgraphs at almost no cost: asks the origin once for each distinct request
 * (tags aside) and answers from memory afterwards. Any GET returns the counters as JSON. It also
 * stands in for a collector of spans, at /v1/traces.
 *
 * Usage: replay PORT ORIGIN_PORT DELAY_MS */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/gateways/native/http.h"
#include "tests/bench/gateways/native/memo.h"
#include "tests/bench/gateways/native/net.h"
#include "tests/bench/gateways/native/template.h"

enum { MAX_EVENTS = 256, NS_PER_MS = 1000000 };

struct connection {
    int fd; /* -1 once closed while delayed */
    struct bytes input;
    const struct bytes *response; /* being sent or delayed; NULL between requests */
    size_t sent;
    bool delayed;
    bool last_request; /* the client sent Connection: close */
    int64_t due;
    struct connection *next_delayed;
    struct bytes own_response;
};

static struct {
    size_t requests, misses, request_bytes, response_bytes, representations, with_tenant, span_bytes;
} counters;

static int origin_port;
static int64_t delay_ns;

/* The delay is fixed, so arrival order is due order. */
static struct connection *first_delayed, **last_delayed = &first_delayed;

/* Blocks the whole server, which is harmless as long as misses stay in the warm-up. */
static void ask_origin(struct memo_entry *entry)
{
    static struct bytes exchange;
    struct http_message response;
    size_t sent = 0;
    int fd = net_connect(origin_port);

    http_write_post(&exchange, origin_port, entry->path.data, entry->path.length, "", entry->body.data,
                    entry->body.length);
    if (net_write(fd, exchange.data, exchange.length, &sent) != NET_DONE)
        die("writing to the origin");
    exchange.length = 0;
    while (!http_parse(&exchange, &response))
        if (net_read(fd, &exchange) != NET_DONE)
            die("reading from the origin");
    close(fd);

    const char *representations = http_header(&response, "x-representations");
    entry->representations = representations ? strtoul(representations, NULL, 10) : 0;
    entry->response_body_length = response.body_length;
    http_write_ok(&entry->response, response.body, response.body_length);
}

static const struct bytes *answer_subgraph_request(struct http_message *request)
{
    size_t path_length;
    const char *path = http_second_word(request, &path_length);
    template_set_tags(request->body, request->body_length, 0);
    struct memo_entry *entry = memo_get(path, path_length, request->body, request->body_length);
    if (entry->response.length == 0) {
        counters.misses++;
        ask_origin(entry);
    }
    counters.requests++;
    counters.with_tenant += http_header(request, "x-tenant") != NULL;
    counters.request_bytes += request->body_length;
    counters.response_bytes += entry->response_body_length;
    counters.representations += entry->representations;
    return &entry->response;
}

static const struct bytes *answer_with_counters(struct bytes *response)
{
    char body[256];
    int length = snprintf(body, sizeof body,
                          "{\"requests\":%zu,\"misses\":%zu,\"requestBytes\":%zu,\"responseBytes\":%zu,"
                          "\"representations\":%zu,\"withTenant\":%zu,\"spanBytes\":%zu}",
                          counters.requests, counters.misses, counters.request_bytes, counters.response_bytes,
                          counters.representations, counters.with_tenant, counters.span_bytes);
    http_write_ok(response, body, (size_t)length);
    return response;
}

static void delay(struct connection *connection)
{
    connection->delayed = true;
    connection->due = now_ns() + delay_ns;
    connection->next_delayed = NULL;
    *last_delayed = connection;
    last_delayed = &connection->next_delayed;
}

static bool take_request(struct connection *connection)
{
    struct http_message request;
    if (!http_parse(&connection->input, &request))
        return false;
    if (request.head[0] == 'G') {
        connection->response = answer_with_counters(&connection->own_response);
    } else if (strncmp(request.head, "POST /v1/traces ", strlen("POST /v1/traces ")) == 0) {
        counters.span_bytes += request.body_length;
        http_write_ok(&connection->own_response, "", 0);
        connection->response = &connection->own_response;
    } else {
        connection->response = answer_subgraph_request(&request);
        if (delay_ns > 0)
            delay(connection);
    }
    const char *wish = http_header(&request, "connection");
    connection->last_request = wish && strncasecmp(wish, "close", 5) == 0;
    connection->sent = 0;
    bytes_drop_front(&connection->input, request.wire_length);
    return true;
}

/* Answers buffered requests until one has to wait; false when the connection is over. */
static bool serve(struct connection *connection)
{
    while ((connection->response || take_request(connection)) && !connection->delayed) {
        const struct bytes *response = connection->response;
        enum net_status status =
            net_write(connection->fd, response->data, response->length, &connection->sent);
        if (status != NET_DONE)
            return status == NET_BLOCKED;
        connection->response = NULL;
        if (connection->last_request)
            return false;
    }
    return true;
}

static void release(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = -1;
    if (connection->delayed)
        return; /* serve_due frees it */
    free(connection->input.data);
    free(connection->own_response.data);
    free(connection);
}

/* Returns the milliseconds until the next delayed response is due, or -1. */
static int serve_due(void)
{
    while (first_delayed) {
        struct connection *connection = first_delayed;
        int64_t wait = connection->due - now_ns();
        if (wait > 0)
            return (int)((wait + NS_PER_MS - 1) / NS_PER_MS);
        if (!(first_delayed = connection->next_delayed))
            last_delayed = &first_delayed;
        connection->delayed = false;
        if (connection->fd < 0 || !serve(connection))
            release(connection);
    }
    return -1;
}

static void accept_all(int epoll_fd, int listener)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        struct connection *connection = allocate(sizeof *connection);
        connection->fd = fd;
        net_watch(epoll_fd, fd, connection);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: replay PORT ORIGIN_PORT DELAY_MS\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    origin_port = (int)strtol(argv[2], NULL, 10);
    delay_ns = (int64_t)(strtod(argv[3], NULL) * NS_PER_MS);

    int listener = net_listen((int)strtol(argv[1], NULL, 10));
    int epoll_fd = epoll_create1(0);
    net_watch(epoll_fd, listener, NULL);

    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(epoll_fd, events, MAX_EVENTS, serve_due());
        for (int i = 0; i < count; i++) {
            struct connection *connection = events[i].data.ptr;
            if (!connection)
                accept_all(epoll_fd, listener);
            else if (!net_drain(connection->fd, &connection->input, events[i].events) || !serve(connection))
                release(connection);
        }
    }
}
