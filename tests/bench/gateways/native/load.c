/* Load on POST /graphql at 127.0.0.1. Reads a request template on standard input, sends
 * until the time or the count runs out, waits for the answers in flight and prints a JSON summary.
 *
 * With a RATE of 0, each connection sends as soon as it has its answer. Otherwise requests are due that many
 * times a second, and a latency counts from then, even if no connection was free. HEADERS is whole lines.
 *
 * Usage: load PORT CONNECTIONS SECONDS MAX_REQUESTS FIRST_NUMBER SAMPLE_DIRECTORY RATE HEADERS */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/bench/gateways/native/http.h"
#include "tests/bench/gateways/native/net.h"
#include "tests/bench/gateways/native/samples.h"
#include "tests/bench/gateways/native/template.h"

enum { MAX_EVENTS = 256, SILENCE_LIMIT_MS = 60000 };

struct client {
    int fd;
    bool waiting;
    int64_t started;
    struct bytes body, request, input;
    size_t sent;
};

static int port;
static struct bytes template;
static bool one_answer;
static const char *headers;
static int64_t first_due, interval, deadline;
static size_t max_requests, first_number;

static size_t started, finished, failed, response_bytes;
static int64_t *latencies;

static void send_rest(struct client *client)
{
    if (net_write(client->fd, client->request.data, client->request.length, &client->sent) == NET_CLOSED)
        die("the gateway closed a connection");
}

static int64_t next_due(void)
{
    return first_due + (int64_t)started * interval;
}

static bool has_more(void)
{
    return started < max_requests && (interval ? next_due() : now_ns()) < deadline;
}

static void start_request(struct client *client)
{
    static const char path[] = "/graphql";
    client->waiting = has_more() && (!interval || next_due() <= now_ns());
    if (!client->waiting)
        return;
    int64_t due = next_due();
    template_expand(&template, first_number + started++, &client->body);
    http_write_post(&client->request, port, path, sizeof path - 1, headers, client->body.data,
                    client->body.length);
    client->sent = 0;
    client->started = interval ? due : now_ns();
    send_rest(client);
}

static void handle(struct client *client, uint32_t events)
{
    struct http_message response;
    if (!client->waiting)
        return;
    send_rest(client);
    bool open = net_drain(client->fd, &client->input, events);
    if (http_parse(&client->input, &response)) {
        latencies[finished++] = now_ns() - client->started;
        response_bytes += response.body_length;
        if (!samples_judge(&client->body, &response, one_answer)) {
            failed++;
            deadline = 0;
        }
        bytes_drop_front(&client->input, response.wire_length);
        start_request(client);
    }
    if (!open && client->waiting) {
        errno = ECONNRESET;
        die("the gateway closed a connection");
    }
}

static void run(size_t connections, double seconds)
{
    int epoll_fd = epoll_create1(0);
    struct client *clients = allocate(connections * sizeof *clients);
    for (size_t i = 0; i < connections; i++) {
        clients[i].fd = net_connect(port);
        net_watch(epoll_fd, clients[i].fd, &clients[i]);
    }
    first_due = now_ns();
    deadline = first_due + (int64_t)(seconds * 1e9);

    while (finished < started || has_more()) {
        for (size_t i = 0; i < connections && started - finished < connections && has_more(); i++)
            if (!clients[i].waiting)
                start_request(&clients[i]);
        bool awaits_due = interval && has_more() && started - finished < connections;
        int64_t wait_ns = awaits_due           ? MAX(next_due() - now_ns(), 0)
                          : finished < started ? SILENCE_LIMIT_MS * INT64_C(1000000)
                                               : 0;
        struct timespec wait = { wait_ns / 1000000000, wait_ns % 1000000000 };
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_pwait2(epoll_fd, events, MAX_EVENTS, &wait, NULL);
        if ((count == 0 && !awaits_due && finished < started) ||
            (deadline && (now_ns() - deadline) / 1000000 > 2 * SILENCE_LIMIT_MS)) {
            errno = ETIMEDOUT;
            die("the gateway stopped answering");
        }
        for (int i = 0; i < count; i++)
            handle(events[i].data.ptr, events[i].events);
    }
}

static int compare_latencies(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static double percentile_ms(size_t percent)
{
    size_t rank = finished * percent / 100;
    return (double)latencies[rank] / 1e6;
}

int main(int argc, char **argv)
{
    if (argc != 9) {
        fputs(
            "usage: load PORT CONNECTIONS SECONDS MAX_REQUESTS FIRST_NUMBER SAMPLE_DIRECTORY RATE HEADERS\n",
            stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    port = (int)strtol(argv[1], NULL, 10);
    max_requests = strtoul(argv[4], NULL, 10);
    first_number = strtoul(argv[5], NULL, 10);
    double rate = strtod(argv[7], NULL);
    interval = rate > 0 ? (int64_t)(1e9 / rate) : 0;
    headers = argv[8];
    latencies = allocate((max_requests + 1) * sizeof *latencies);
    while (net_read(STDIN_FILENO, &template) == NET_DONE)
        continue;
    one_answer = !template_has_optional_parts(&template);

    int64_t begin = now_ns();
    run(strtoul(argv[2], NULL, 10), strtod(argv[3], NULL));
    double seconds = (double)(now_ns() - begin) / 1e9;

    qsort(latencies, finished, sizeof *latencies, compare_latencies);
    printf("{\"requests\":%zu,\"failed\":%zu,\"seconds\":%.6f,\"responseBytes\":%zu,"
           "\"p50Ms\":%.4f,\"p99Ms\":%.4f,\"samples\":%zu}\n",
           finished, failed, seconds, response_bytes, percentile_ms(50), percentile_ms(99),
           samples_save(argv[6]));
    return 0;
}
