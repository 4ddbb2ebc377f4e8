#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/loop.h"
#include "net/server/exchange.h"
#include "net/server/http1.h"
#include "net/server/server.h"

enum { NEVER_MS = 1000 * 1000 * 1000, LARGE_BYTES = 4 << 20 };

/* One connection, whose handler leaves each exchange to the test. */
struct bench {
    struct http_service service;
    int client;
    struct server_exchange *exchange;
    unsigned requests, aborts, drains, closes;
    struct buffer received;
};

static const struct http_response ok = { .status = 200, .content_type = STR_INIT("text/plain") };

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

static void client_sends(struct bench *bench, const char *bytes)
{
    assert_int_equal(write(bench->client, bytes, strlen(bytes)), strlen(bytes));
    loop_run_once(bench->service.loop, 0);
}

static void client_reads(struct bench *bench)
{
    char bytes[65536];
    for (ssize_t count; (count = read(bench->client, bytes, sizeof bytes)) > 0;) {
        buffer_append(&bench->received, (struct str){ bytes, (size_t)count });
        loop_run_once(bench->service.loop, 0);
    }
    assert_true(buffer_terminate(&bench->received));
}

static void assert_received_ends_with(struct bench *bench, const char *expected)
{
    client_reads(bench);
    size_t length = strlen(expected);
    assert_string_equal(
        bench->received.data + (bench->received.len > length ? bench->received.len - length : 0), expected);
}

static enum http_flow send_text(struct bench *bench, const struct http_response *response, const char *text,
                                bool is_last)
{
    struct buffer payload = { 0 };
    buffer_append(&payload, str_from(text));
    return server_exchange_send(bench->exchange, response, &payload, is_last);
}

static enum http_flow send_large(struct bench *bench)
{
    struct buffer payload = { 0 };
    assert_true(buffer_reserve(&payload, LARGE_BYTES));
    payload.len = LARGE_BYTES;
    memset(payload.data, 'x', LARGE_BYTES);
    return server_exchange_send(bench->exchange, &ok, &payload, false);
}

#define GET "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

static void payloads_become_chunks(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, GET GET);
    assert_int_equal(send_text(bench, &ok, "seventeen letters", false), HTTP_FLOW_OPEN);
    assert_int_equal(send_text(bench, NULL, "", false), HTTP_FLOW_OPEN);
    assert_received_ends_with(bench, "transfer-encoding: chunked\r\n\r\n11\r\nseventeen letters\r\n");
    assert_int_equal(bench->requests, 1);

    assert_int_equal(send_text(bench, NULL, "z", true), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "letters\r\n1\r\nz\r\n0\r\n\r\n");
    assert_int_equal(bench->requests, 2);
    server_exchange_release(bench->exchange);
}

static void a_stream_to_http_1_0_ends_with_the_connection(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    send_text(bench, &ok, "a", false);
    send_text(bench, NULL, "b", true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "GMT\r\nconnection: close\r\n\r\nab");
    assert_int_equal(read(bench->client, &(char){ 0 }, 1), 0);
}

static void a_full_socket_holds_the_handler_back(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, GET);
    assert_int_equal(send_large(bench), HTTP_FLOW_BLOCKED);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->drains, 0);
    client_reads(bench);
    assert_int_equal(bench->drains, 1);

    send_text(bench, NULL, "", true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "xx\r\n0\r\n\r\n");
    const char *content = strstr(bench->received.data, "\r\n\r\n400000\r\n");
    assert_non_null(content);
    assert_int_equal(strspn(content + strlen("\r\n\r\n400000\r\n"), "x"), LARGE_BYTES);
}

static void a_client_that_stops_reading_is_cut_off(void **state)
{
    struct bench *bench = *state;
    bench->service.limits.write_timeout_ms = 1;
    client_sends(bench, GET);
    assert_int_equal(send_large(bench), HTTP_FLOW_BLOCKED);
    while (bench->closes == 0)
        loop_run_once(bench->service.loop, -1);
    assert_int_equal(bench->aborts, 1);
    server_exchange_release(bench->exchange);
}

static void an_exchange_outlives_its_client(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, "POST /p HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}");
    shutdown(bench->client, SHUT_WR);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->aborts, 0);
    shutdown(bench->client, SHUT_RDWR);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->aborts, 1);

    assert_true(str_equal(bench->exchange->path, STR("/p")) && str_equal(bench->exchange->body, STR("{}")));
    assert_int_equal(send_text(bench, &ok, "late", false), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
}

static void a_failed_payload_invites_a_retry_only_without_effects(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, GET);
    bench->exchange->had_effects = true;
    server_exchange_send(bench->exchange, &ok, &(struct buffer){ .failed = true }, true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "connection: close\r\n\r\n500");
}

static void an_idle_connection_holds_no_buffer(void **state)
{
    struct bench *bench = *state;
    memory_release_spares();
    size_t before = memory_in_use();
    client_sends(bench, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}\r\n");
    send_text(bench, &ok, "answer", true);
    server_exchange_release(bench->exchange);
    loop_run_once(bench->service.loop, 0);
    memory_release_spares();
    assert_int_equal(memory_in_use(), before);
    assert_int_equal(bench->closes, 0);
}

static void stopping_still_serves_a_request_that_has_arrived(void **state)
{
    struct bench *bench = *state;
    assert_int_equal(write(bench->client, GET, strlen(GET)), strlen(GET));
    server_stop(&bench->service);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->requests, 1);
    send_text(bench, &ok, "last", true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "connection: close\r\n\r\nlast");
}

static int open_bench(void **state)
{
    static struct bench bench;
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        return -1;
    bench = (struct bench){
        .service = { .loop = loop_create(),
                     .limits = { { 1024, 10 }, 1024, NEVER_MS, NEVER_MS, NEVER_MS, NEVER_MS },
                     .on_request = on_request,
                     .on_closed = on_closed,
                     .describe_refusal = describe_refusal },
        .client = fds[1],
    };
    http_service_init(&bench.service);
    http1_serve(&bench.service, fds[0]);
    *state = &bench;
    return 0;
}

static int close_bench(void **state)
{
    struct bench *bench = *state;
    server_abort(&bench->service);
    loop_destroy(bench->service.loop);
    close(bench->client);
    buffer_free(&bench->received);
    memory_release_spares();
    return bench->closes == 1 && memory_in_use() == 0 ? 0 : -1;
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, open_bench, close_bench)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(payloads_become_chunks),
        BENCH_TEST(a_stream_to_http_1_0_ends_with_the_connection),
        BENCH_TEST(a_full_socket_holds_the_handler_back),
        BENCH_TEST(a_client_that_stops_reading_is_cut_off),
        BENCH_TEST(an_exchange_outlives_its_client),
        BENCH_TEST(a_failed_payload_invites_a_retry_only_without_effects),
        BENCH_TEST(an_idle_connection_holds_no_buffer),
        BENCH_TEST(stopping_still_serves_a_request_that_has_arrived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
