#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/unit/net/bench.h"

/* The preface, empty settings, and "GET /" on stream 1. */
#define OPENING                                                                                              \
    NGHTTP2_CLIENT_MAGIC "\0\0\0\4\0\0\0\0\0"                                                                \
                         "\0\0\6\1\5\0\0\0\1\x82\x86\x84\1\1h"
#define SECOND_REQUEST "\0\0\6\1\5\0\0\0\3\x82\x86\x84\1\1h"
#define RESET "\0\0\4\3\0\0\0\0\1\0\0\0\x08"
#define WIDEN_WINDOWS                                                                                        \
    "\0\0\4\x08\0\0\0\0\0\x10\0\0\0"                                                                         \
    "\0\0\4\x08\0\0\0\0\1\x10\0\0\0"

enum { FRAME_HEAD_BYTES = 9, FIRST_WINDOW_BYTES = 65535 };

/* What the client has got, on any stream. */
struct outcome {
    size_t bytes;
    char start[32];
    bool is_ended, is_reset;
};

static void send_frames(struct bench *bench, struct str frames)
{
    assert_int_equal(send(bench->client, frames.ptr, frames.len, MSG_NOSIGNAL), frames.len);
    loop_run_once(bench->service.loop, 0);
}

static struct outcome read_outcome(struct bench *bench)
{
    loop_run_once(bench->service.loop, 0);
    client_reads(bench);
    struct outcome outcome = { 0 };
    size_t length;
    for (size_t at = 0; at < bench->received.len; at += FRAME_HEAD_BYTES + length) {
        const uint8_t *head = (const uint8_t *)bench->received.data + at;
        length = (size_t)(head[0] << 16 | head[1] << 8 | head[2]);
        outcome.is_reset |= head[3] == NGHTTP2_RST_STREAM;
        if (head[3] != NGHTTP2_DATA)
            continue;
        if (outcome.bytes + length < sizeof outcome.start)
            memcpy(outcome.start + outcome.bytes, head + FRAME_HEAD_BYTES, length);
        outcome.bytes += length;
        outcome.is_ended = head[4] & NGHTTP2_FLAG_END_STREAM;
    }
    return outcome;
}

static void payloads_go_out_as_they_come(void **state)
{
    struct bench *bench = *state;
    send_frames(bench, STR(OPENING));
    assert_int_equal(send_text(bench, &bench_ok, "one ", false), HTTP_FLOW_OPEN);
    assert_int_equal(send_text(bench, NULL, "two ", false), HTTP_FLOW_OPEN);
    assert_string_equal(read_outcome(bench).start, "one two ");
    assert_int_equal(send_text(bench, NULL, "three", false), HTTP_FLOW_OPEN);
    assert_false(read_outcome(bench).is_ended);

    assert_int_equal(send_text(bench, NULL, "", true), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
    struct outcome outcome = read_outcome(bench);
    assert_string_equal(outcome.start, "one two three");
    assert_true(outcome.is_ended && !outcome.is_reset);
    assert_int_equal(bench->drains + bench->aborts, 0);
}

static void a_shut_window_holds_the_handler_back(void **state)
{
    struct bench *bench = *state;
    send_frames(bench, STR(OPENING));
    assert_int_equal(send_large(bench), HTTP_FLOW_BLOCKED);
    assert_int_equal(read_outcome(bench).bytes, FIRST_WINDOW_BYTES);
    assert_int_equal(bench->drains, 0);

    send_frames(bench, STR(WIDEN_WINDOWS));
    assert_int_equal(read_outcome(bench).bytes, LARGE_BYTES);
    assert_int_equal(bench->drains, 1);
    server_exchange_release(bench->exchange);
    struct outcome outcome = read_outcome(bench);
    assert_true(outcome.is_reset && !outcome.is_ended);
}

static void a_reset_aborts_once(void **state)
{
    struct bench *bench = *state;
    send_frames(bench, STR(OPENING));
    assert_int_equal(send_large(bench), HTTP_FLOW_BLOCKED);
    send_frames(bench, STR(RESET));
    assert_int_equal(bench->aborts, 1);
    shutdown(bench->client, SHUT_RDWR);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->closes, 1);
    assert_int_equal(bench->aborts, 1);
    assert_int_equal(send_text(bench, NULL, "late", true), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
}

static void a_reset_in_the_same_read_reaches_no_handler(void **state)
{
    struct bench *bench = *state;
    send_frames(bench, STR(OPENING RESET));
    assert_int_equal(read_outcome(bench).bytes, 0);
    assert_int_equal(bench->requests + bench->closes, 0);
}

static void an_exchange_outlives_its_connection(void **state)
{
    struct bench *bench = *state;
    send_frames(bench, STR(OPENING));
    shutdown(bench->client, SHUT_RDWR);
    loop_run_once(bench->service.loop, 0);
    assert_int_equal(bench->aborts, 1);
    assert_true(str_equal(bench->exchange->path, STR("/")));
    assert_int_equal(send_text(bench, &bench_ok, "late", true), HTTP_FLOW_ENDED);
    server_exchange_release(bench->exchange);
}

static void a_spent_budget_costs_new_streams_and_not_the_connection(void **state)
{
    struct bench *bench = *state;
    assert_true(buffer_reserve(&bench->received, 2 * LARGE_BYTES));
    send_frames(bench, STR(OPENING WIDEN_WINDOWS));
    assert_int_equal(send_large(bench), HTTP_FLOW_BLOCKED);
    memory_release_spares();
    memory_set_budget(memory_in_use());
    send_frames(bench, STR(SECOND_REQUEST));
    struct outcome outcome = read_outcome(bench);
    memory_set_budget(SIZE_MAX);

    assert_int_equal(outcome.bytes, LARGE_BYTES);
    assert_true(outcome.is_reset);
    assert_int_equal(bench->requests, 1);
    assert_int_equal(bench->aborts + bench->closes, 0);
    server_exchange_release(bench->exchange);
}

#ifdef MEMORY_FAULT_INJECTION
/* Returns whether there was an `nth` allocation. */
static bool check_fault(struct bench *bench, size_t nth)
{
    memory_fail_at(nth);
    send_frames(bench, STR(OPENING));
    if (bench->requests > 0) {
        bench->exchange->had_effects = true;
        send_text(bench, &bench_ok, "whole", true);
        server_exchange_release(bench->exchange);
    }
    loop_run_once(bench->service.loop, 0);
    bool has_failed = !memory_fault_pending();
    memory_fail_at(0);

    struct outcome outcome = read_outcome(bench);
    char byte;
    bool is_closed = recv(bench->client, &byte, 1, 0) == 0 || bench->closes > 0;
    if (!has_failed)
        assert_string_equal(outcome.start, "whole");
    else if (!is_closed && !outcome.is_reset)
        assert_string_equal(outcome.start, bench->requests > 0 ? "500" : "503");
    return has_failed;
}

static void each_failed_allocation_ends_the_request_and_leaks_nothing(void **state)
{
    size_t nth = 1;
    for (bool has_more = true; has_more; nth++) {
        assert_int_equal(open_bench(state), 0);
        has_more = check_fault(*state, nth);
        assert_int_equal(close_bench(state), 0);
    }
    assert_true(nth > 10);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(payloads_go_out_as_they_come),
        BENCH_TEST(a_shut_window_holds_the_handler_back),
        BENCH_TEST(a_reset_aborts_once),
        BENCH_TEST(a_reset_in_the_same_read_reaches_no_handler),
        BENCH_TEST(an_exchange_outlives_its_connection),
        BENCH_TEST(a_spent_budget_costs_new_streams_and_not_the_connection),
#ifdef MEMORY_FAULT_INJECTION
        cmocka_unit_test(each_failed_allocation_ends_the_request_and_leaks_nothing),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
