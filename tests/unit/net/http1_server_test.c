#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/socket.h>
#include <unistd.h>

#include "net/server/server.h"
#include "tests/unit/net/bench.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

static void payloads_become_chunks(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, GET GET);
    assert_int_equal(send_text(bench, &bench_ok, "seventeen letters", false), HTTP_FLOW_OPEN);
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
    send_text(bench, &bench_ok, "a", false);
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
    assert_int_equal(send_text(bench, &bench_ok, "late", false), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
}

static void a_failed_payload_invites_a_retry_only_without_effects(void **state)
{
    struct bench *bench = *state;
    client_sends(bench, GET);
    bench->exchange->had_effects = true;
    server_exchange_send(bench->exchange, &bench_ok, &(struct buffer){ .failed = true }, true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "connection: close\r\n\r\n500");
}

static void an_idle_connection_holds_no_buffer(void **state)
{
    struct bench *bench = *state;
    memory_release_spares();
    size_t before = memory_in_use();
    client_sends(bench, "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}\r\n");
    send_text(bench, &bench_ok, "answer", true);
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
    send_text(bench, &bench_ok, "last", true);
    server_exchange_release(bench->exchange);
    assert_received_ends_with(bench, "connection: close\r\n\r\nlast");
}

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
