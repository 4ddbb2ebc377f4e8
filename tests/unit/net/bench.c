#include "tests/unit/net/bench.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/server/server.h"

const struct http_response bench_ok = { .status = 200, .content_type = STR_INIT("text/plain") };

static void on_abort(struct server_exchange *exchange)
{
    ((struct bench *)exchange->context)->aborts++;
}

static void on_drained(struct server_exchange *exchange)
{
    ((struct bench *)exchange->context)->drains++;
}

static void on_request(struct http_service *service, struct server_exchange *exchange)
{
    struct bench *bench = CONTAINER_OF(service, struct bench, service);
    exchange->context = bench;
    exchange->on_abort = on_abort;
    exchange->on_drained = on_drained;
    bench->exchange = exchange;
    bench->requests++;
}

static void on_closed(struct http_service *service)
{
    CONTAINER_OF(service, struct bench, service)->closes++;
}

static void describe_refusal(const struct http_service *service, struct http_refusal refusal,
                             char body[HTTP_MAX_REFUSAL_BYTES])
{
    (void)service;
    (void)snprintf(body, HTTP_MAX_REFUSAL_BYTES, "%d", http_refusal_status(refusal));
}

void client_sends(struct bench *bench, const char *bytes)
{
    assert_int_equal(write(bench->client, bytes, strlen(bytes)), strlen(bytes));
    loop_run_once(bench->service.loop, 0);
}

void client_reads(struct bench *bench)
{
    char bytes[65536];
    for (ssize_t count; (count = read(bench->client, bytes, sizeof bytes)) > 0;) {
        buffer_append(&bench->received, (struct str){ bytes, (size_t)count });
        loop_run_once(bench->service.loop, 0);
    }
    assert_true(buffer_terminate(&bench->received));
}

void assert_received_ends_with(struct bench *bench, const char *expected)
{
    client_reads(bench);
    size_t length = strlen(expected);
    assert_string_equal(
        bench->received.data + (bench->received.len > length ? bench->received.len - length : 0), expected);
}

enum http_flow send_text(struct bench *bench, const struct http_response *response, const char *text,
                         bool is_last)
{
    struct buffer payload = { 0 };
    buffer_append(&payload, str_from(text));
    return server_exchange_send(bench->exchange, response, &payload, is_last);
}

enum http_flow send_large(struct bench *bench)
{
    struct buffer payload = { 0 };
    assert_true(buffer_reserve(&payload, LARGE_BYTES));
    payload.len = LARGE_BYTES;
    memset(payload.data, 'x', LARGE_BYTES);
    return server_exchange_send(bench->exchange, &bench_ok, &payload, false);
}

int open_bench(void **state)
{
    static struct bench bench;
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        return -1;
    bench = (struct bench){
        .service = { .loop = loop_create(),
                     .limits = { { 1024, 10 },
                                 1024,
                                 NEVER_MS,
                                 NEVER_MS,
                                 NEVER_MS,
                                 NEVER_MS,
                                 NEVER_MS,
                                 10,
                                 .max_header_list_bytes = 1024 },
                     .on_request = on_request,
                     .on_closed = on_closed,
                     .describe_refusal = describe_refusal },
        .client = fds[1],
    };
    list_init(&bench.service.connections);
    server_serve(&bench.service, fds[0], NULL);
    *state = &bench;
    return 0;
}

int close_bench(void **state)
{
    struct bench *bench = *state;
    server_abort(&bench->service);
    loop_destroy(bench->service.loop);
    close(bench->client);
    buffer_free(&bench->received);
    memory_release_spares();
    return bench->closes == 1 && memory_in_use() == 0 ? 0 : -1;
}
