/* The event loop of the specialised gateways: one receive and one send for each message.
 *
 * Usage: limit WORKLOAD PORT SUBGRAPH_PORT [ARGUMENT...] */
#include "tests/bench/gateways/limit/gateway.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/loop.h"
#include "tests/bench/gateways/native/http.h"
#include "tests/bench/gateways/native/net.h"

enum { MAX_EVENTS = 256, HEAD_ROOM = 256, FIXED_TEXT_BYTES = 4096 };

/* A connection to a client or to the subgraphs. */
struct peer {
    int fd;
    bool is_client;
    struct bytes input; /* a client's, as are the next two */
    struct pacer_ticket ticket;
    uint32_t events;
    struct bytes unsent;
    size_t sent;
    struct job *job; /* of the fetch that it carries */
    int number;
    struct peer *next_idle, *next_gathered;
};

static const struct workload *workload;
static int epoll_fd, subgraph_port;
static struct pacer pacer;
static struct pacer_client clients; /* they plan nothing, so none falls behind */
static struct bytes message;
static struct job *free_jobs;
static struct peer *idle_peers;
static struct peer *gathered, **last_gathered = &gathered; /* their sends, as in `loop_gather_send` */

static struct peer *watch(int fd, bool is_client)
{
    struct peer *peer = allocate(sizeof *peer);
    *peer = (struct peer){ .fd = fd, .is_client = is_client };
    net_watch(epoll_fd, fd, peer);
    return peer;
}

char *gateway_begin(const struct job *job, size_t size)
{
    bytes_reserve(&message, HEAD_ROOM + FIXED_TEXT_BYTES + job->tag.len + job->answer_bytes + size);
    return message.data + HEAD_ROOM;
}

static char *prepend(char *start, struct str text)
{
    return memcpy(start - text.len, text.ptr, text.len);
}

/* Puts the end of a head in front of the body, and returns where it starts. */
static char *prepend_framing(const char *end)
{
    char digits[BUFFER_DECIMAL_BYTES];
    char *body = message.data + HEAD_ROOM;
    char *start = prepend(prepend(body, STR("\r\n\r\n")), buffer_decimal(digits, (uint64_t)(end - body)));
    return prepend(start, STR("\r\ncontent-type: application/json\r\ncontent-length: "));
}

static void send_message(struct peer *peer, const char *start, const char *end)
{
    size_t length = (size_t)(end - start);
    size_t sent = 0;
    peer->unsent.length = peer->sent = 0;
    if (length <= LOOP_MAX_GATHERED_BYTES) {
        bytes_append(&peer->unsent, start, length);
        peer->next_gathered = NULL;
        *last_gathered = peer;
        last_gathered = &peer->next_gathered;
    } else if (net_write(peer->fd, start, length, &sent) == NET_BLOCKED) {
        bytes_append(&peer->unsent, start + sent, length - sent);
    }
}

static void send_gathered(void)
{
    for (; gathered; gathered = gathered->next_gathered)
        (void)net_write(gathered->fd, gathered->unsent.data, gathered->unsent.length, &gathered->sent);
    last_gathered = &gathered;
}

void gateway_fetch(struct job *job, int number, struct str subgraph, char *end)
{
    struct peer *peer = idle_peers ? idle_peers : watch(net_connect(subgraph_port), false);
    idle_peers = peer->next_idle;
    peer->job = job;
    peer->number = number;
    job->answers[number].length = 0;
    job->open_fetches++;

    end = PUT_VALUE(end, "\"tag\":", job->tag);
    end = PUT(end, "}}");
    char *start = prepend(prepend_framing(end), STR(" HTTP/1.1\r\nhost: 127.0.0.1"));
    send_message(peer, prepend(prepend(start, subgraph), STR("POST /")), end);
}

void gateway_respond(struct job *job, char *end)
{
    send_message(job->client, prepend(prepend_framing(end), STR("HTTP/1.1 200 OK")), end);
    job->next_free = free_jobs;
    free_jobs = job;
}

/* True when `input` is one whole message, whose body is then fit for the scanners. */
static bool take_message(struct bytes *input, struct http_message *parsed)
{
    bytes_reserve(input, BUFFER_PADDING);
    if (!http_parse(input, parsed))
        return false;
    parsed->body[parsed->body_length] = '\0';
    return true;
}

static struct job *take_job(struct peer *client)
{
    struct job *job = free_jobs ? free_jobs : allocate(sizeof *job);
    free_jobs = job->next_free;
    if (!job->state)
        job->state = allocate(workload->state_size);
    job->client = client;
    job->answer_bytes = 0;
    job->tag = (struct str){ 0 };
    return job;
}

static void read_request(struct pacer_ticket *ticket)
{
    struct peer *client = CONTAINER_OF(ticket, struct peer, ticket);
    struct http_message request;
    if (!net_drain(client->fd, &client->input, client->events)) {
        /* The load generator only leaves between requests. */
        close(client->fd);
        free(client->input.data);
        free(client->unsent.data);
        free(client);
        return;
    }
    if (!take_message(&client->input, &request))
        return;
    client->input.length = 0;
    struct job *job = take_job(client);
    const char *at = scan_string(EXPECT(request.body, "{\"query\":"));
    if (*at == '}') { /* the probe for readiness */
        gateway_respond(job, PUT(gateway_begin(job, 0), "{\"data\":{\"__typename\":\"Query\"}}"));
        return;
    }
    EXPECT(READ(at, ",\"variables\":{\"tag\":", scan_string, &job->tag), "}}");
    workload->start(job);
}

static void read_answer(struct peer *peer, uint32_t events)
{
    struct job *job = peer->job;
    struct http_message answer;
    if (!job)
        return;
    if (!net_drain(peer->fd, &job->answers[peer->number], events))
        die("a subgraph closed its connection");
    if (!take_message(&job->answers[peer->number], &answer))
        return;
    int number = peer->number;
    peer->job = NULL;
    peer->next_idle = idle_peers;
    idle_peers = peer;

    job->answer_bytes += answer.body_length;
    EXPECT(answer.head, "HTTP/1.1 200");
    const char *end = EXPECT(workload->read(job, number, EXPECT(answer.body, "{\"data\":")), "}");
    checked(end == answer.body + answer.body_length ? end : NULL);
    if (--job->open_fetches == 0)
        workload->proceed(job, number);
}

static void handle(struct peer *peer, uint32_t events)
{
    (void)net_write(peer->fd, peer->unsent.data, peer->unsent.length, &peer->sent);
    if (!peer->is_client) {
        read_answer(peer, events);
        return;
    }
    peer->events = events;
    peer->ticket.start = read_request;
    peer->ticket.client = &clients;
    pacer_offer(&pacer, &peer->ticket);
}

int main(int argc, char **argv)
{
    const struct workload *const workloads[] = { &blocks_workload, &heavy_workload, &small_workload,
                                                 &wide_workload };
    for (size_t i = 0; argc >= 4 && i < COUNT_OF(workloads); i++)
        if (strcmp(argv[1], workloads[i]->name) == 0)
            workload = workloads[i];
    if (!workload) {
        (void)fputs("usage: limit blocks|heavy|small|wide PORT SUBGRAPH_PORT [ARGUMENT...]\n", stderr);
        return 2;
    }
    if (workload->configure)
        workload->configure(argv + 4);
    subgraph_port = (int)strtol(argv[3], NULL, 10);
    int listener = net_listen((int)strtol(argv[2], NULL, 10));
    epoll_fd = epoll_create1(0);
    net_watch(epoll_fd, listener, NULL);
    pacer_init(&pacer);

    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(epoll_fd, events, MAX_EVENTS, pacer_sleep_ms(&pacer));

        pacer_begin_turn(&pacer, (uint64_t)now_ns() / 1000);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                handle(events[i].data.ptr, events[i].events);
            else
                for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
                    watch(fd, true);
        }
        send_gathered();
        pacer_end_turn(&pacer, count == 0);
        send_gathered();
    }
}
