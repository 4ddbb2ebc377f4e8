/* A server on one end of a socket pair, for tests that play both the client and the handler. */
#ifndef TESTS_UNIT_NET_BENCH_H
#define TESTS_UNIT_NET_BENCH_H

#include "net/loop.h"
#include "net/server/service.h"

enum { NEVER_MS = 1000 * 1000 * 1000, LARGE_BYTES = 4 << 20 };

/* One connection, whose handler leaves each exchange to the test. */
struct bench {
    struct http_service service;
    int client;
    struct server_exchange *exchange;
    unsigned requests, aborts, drains, closes;
    struct buffer received;
};

extern const struct http_response bench_ok;

/* CMocka's set-up and tear-down. The second fails if memory has leaked. */
int open_bench(void **state);
int close_bench(void **state);
#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, open_bench, close_bench)

void client_sends(struct bench *bench, const char *bytes);
void client_reads(struct bench *bench);
void assert_received_ends_with(struct bench *bench, const char *expected);

enum http_flow send_text(struct bench *bench, const struct http_response *response, const char *text,
                         bool is_last);
/* A first payload of LARGE_BYTES. */
enum http_flow send_large(struct bench *bench);

#endif
