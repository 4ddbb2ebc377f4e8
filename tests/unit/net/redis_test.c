/* The client against a socket that the test itself answers, for what a real server cannot be made to do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/log.h"
#include "net/loop.h"
#include "net/redis/client.h"

#define PING "*1\r\n$4\r\nPING\r\n"
#define GET "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"

static const struct str get[] = { STR_INIT("GET"), STR_INIT("k") };

static struct {
    int listener, peer;
    struct loop *loop;
    struct redis_server *server;
    struct redis_client *client;
    struct buffer heard; /* each reply, followed by "|" */
    bool releases_at_reply;
} bench;

static void on_reply(struct redis_call *call, const struct redis_reply *reply)
{
    (void)call;
    buffer_format(&bench.heard, "%c%.*s|", "?-_+:*"[reply->kind], STR_ARG(reply->text));
    if (bench.releases_at_reply) {
        redis_client_release(bench.client);
        bench.client = NULL;
    }
}

/* The state may name a scheme. */
static int set_up(void **state)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    bench.listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(bench.listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(bench.listener, 4), 0);
    assert_int_equal(getsockname(bench.listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }),
                     0);
    char url[64];
    (void)snprintf(url, sizeof url, "%s://127.0.0.1:%u", *state ? (const char *)*state : "redis",
                   ntohs(address.sin_port));
    struct diag diag;
    bench.server = redis_server_create(&(struct redis_options){ .url = str_from(url), .timeout_ms = 60000 },
                                       NULL, &diag);
    bench.loop = loop_create();
    bench.client = redis_client_create(bench.server, bench.loop, NULL);
    bench.peer = -1;
    bench.releases_at_reply = false;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    redis_client_release(bench.client);
    redis_server_release(bench.server);
    loop_destroy(bench.loop);
    buffer_free(&bench.heard);
    close(bench.peer);
    close(bench.listener);
    return 0;
}

static void expect_bytes(struct str expected)
{
    while (expected.len > 0) {
        char bytes[65536];
        ssize_t count = read(bench.peer, bytes, expected.len < sizeof bytes ? expected.len : sizeof bytes);
        assert_int_not_equal(count, 0);
        if (count < 0) {
            loop_run_once(bench.loop, 1);
            continue;
        }
        assert_memory_equal(bytes, expected.ptr, (size_t)count);
        expected = (struct str){ expected.ptr + count, expected.len - (size_t)count };
    }
}

/* A byte at a time. */
static void say(const char *text)
{
    for (; *text; text++) {
        assert_int_equal(write(bench.peer, text, 1), 1);
        loop_run_once(bench.loop, 0);
    }
}

static void take_connection(void)
{
    close(bench.peer);
    while ((bench.peer = accept4(bench.listener, NULL, NULL, SOCK_NONBLOCK)) < 0)
        loop_run_once(bench.loop, 1);
    expect_bytes(STR(PING));
    say("+PONG\r\n");
}

static void expect_heard(const char *expected)
{
    while (bench.heard.len < strlen(expected))
        loop_run_once(bench.loop, -1);
    assert_true(buffer_terminate(&bench.heard));
    assert_string_equal(bench.heard.data, expected);
}

static void replies_find_their_calls_past_cancelled_ones(void **state)
{
    (void)state;
    struct redis_call calls[5];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = (struct redis_call){ .done = on_reply };
        assert_true(redis_send(bench.client, get, 2, &calls[i]));
    }
    redis_cancel(&calls[1]);
    take_connection();
    expect_bytes(STR(GET GET GET GET GET));
    say("$4\r\na\r\nb\r\n+unheard\r\n$-1\r\n-ERR no\r\n");
    shutdown(bench.peer, SHUT_WR);
    expect_heard("+a\r\nb|_|-ERR no|?|");
    assert_false(redis_send(bench.client, get, 2, NULL));
}

static void the_queue_is_bounded_in_commands_and_in_bytes(void **state)
{
    (void)state;
    static char value[REDIS_MAX_UNSENT_BYTES / 2];
    const struct str set[] = { STR("SET"), STR("k"), { value, sizeof value } };
    assert_true(redis_send(bench.client, set, 3, NULL));
    assert_false(redis_send(bench.client, set, 3, NULL));
    for (size_t i = 1; i < REDIS_MAX_WAITING_COMMANDS; i++)
        assert_true(redis_send(bench.client, get, 2, NULL));
    assert_false(redis_send(bench.client, get, 2, NULL));

    take_connection();
    expect_bytes(STR("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4194304\r\n"));
    expect_bytes(set[2]);
    expect_bytes(STR("\r\n" GET));
    say("+OK\r\n");
    while (!redis_send(bench.client, get, 2, NULL))
        loop_run_once(bench.loop, -1);
}

static void it_reconnects_to_find_the_new_primary(void **state)
{
    (void)state;
    static const char *const errors[] = {
        "-READONLY replica\r\n",
        ("-ERR Error running script (call to f_1): @user_script:1: @user_script: 1: -READONLY You can't "
         "write against a read only replica.\r\n"),
        "-MASTERDOWN Link with MASTER is down\r\n",
        "-NOAUTH Authentication required.\r\n",
    };
    struct redis_call call = { .done = on_reply };
    assert_true(redis_send(bench.client, get, 2, &call));
    take_connection();
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        expect_bytes(STR(GET));
        say(errors[i]);
        while (bench.heard.len == 0)
            loop_run_once(bench.loop, -1);
        bench.heard.len = 0;
        assert_false(redis_send(bench.client, get, 2, NULL));
        take_connection();
        while (!redis_send(bench.client, get, 2, &call))
            loop_run_once(bench.loop, -1);
    }
    expect_bytes(STR(GET));
    bench.releases_at_reply = true;
    say("+v\r\n");
    expect_heard("+v|");
}

static void a_long_turn_is_not_held_against_the_server(void **state)
{
    (void)state;
    enum { TIMEOUT_MS = 50 };
    redis_client_connect(bench.client);
    take_connection();
    bench.server->options.timeout_ms = TIMEOUT_MS;
    struct redis_call call = { .done = on_reply };
    assert_true(redis_send(bench.client, get, 2, &call));
    usleep(TIMEOUT_MS * 1000);

    uint64_t start_ms = clock_monotonic_ms();
    expect_heard("?|");
    assert_true(clock_monotonic_ms() - start_ms >= TIMEOUT_MS);
}

static void arrays_are_read_item_by_item(void **state)
{
    (void)state;
    struct str input = STR("*4\r\n*2\r\n:7\r\n*0\r\n$-1\r\n*-1\r\n$1\r\na\r\n+next\r\n");
    struct redis_reply array;
    assert_int_equal(redis_parse_reply(&input, &array), REDIS_PARSE_DONE);
    assert_true(str_equal(input, STR("+next\r\n")));
    struct redis_reply inner = redis_next_item(&array);
    assert_int_equal(redis_next_item(&inner).integer, 7);
    assert_int_equal(redis_next_item(&inner).kind, REDIS_ARRAY);
    assert_int_equal(redis_next_item(&inner).kind, REDIS_NO_ANSWER);
    assert_int_equal(redis_next_item(&array).kind, REDIS_NIL);
    assert_int_equal(redis_next_item(&array).kind, REDIS_NIL);
    assert_true(str_equal(redis_next_item(&array).text, STR("a")));

    struct buffer endless = { 0 };
    while (endless.len <= REDIS_MAX_VALUE_BYTES + 2 * REDIS_MAX_LINE_BYTES)
        buffer_append(&endless, STR("*8000000\r\n"));
    input = buffer_str(&endless);
    assert_int_equal(redis_parse_reply(&input, &array), REDIS_PARSE_INVALID);
    buffer_free(&endless);
}

static void a_cluster_cannot_lead_a_command_astray(void **state)
{
    (void)state;
    unsigned port = bench.server->seeds[0]->url.port;
    struct redis_call call = { .done = on_reply };
    assert_true(redis_send(bench.client, get, 2, &call));
    take_connection();
    expect_bytes(STR("*2\r\n$7\r\nCLUSTER\r\n$5\r\nSLOTS\r\n"));
    /* A nil host is the node's own, and slots past the last are passed over. */
    char text[200];
    (void)snprintf(
        text, sizeof text,
        "*2\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$-1\r\n:%u\r\n*3\r\n:9\r\n:99999\r\n*2\r\n$-1\r\n:%u\r\n", port,
        port);
    say(text);

    expect_bytes(STR(GET));
    (void)snprintf(text, sizeof text, "-ASK 7629 :%u\r\n", port);
    for (int i = 0; i < 5; i++) {
        say(text);
        expect_bytes(STR("*1\r\n$6\r\nASKING\r\n" GET));
        say("+OK\r\n");
    }
    assert_int_equal(bench.heard.len, 0);
    say(text);
    (void)snprintf(text, sizeof text, "-ASK 7629 :%u|", port);
    expect_heard(text);

    static const char *const addresses[] = { "?:1", "a@127.0.0.1:1", "127.0.0.1:0", "127.0.0.1:65536",
                                             "127.0.0.1" };
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        bench.heard.len = 0;
        bench.releases_at_reply = i + 1 == COUNT_OF(addresses);
        assert_true(redis_send(bench.client, get, 2, &call));
        expect_bytes(STR(GET));
        (void)snprintf(text, sizeof text, "-ASK 7629 %s\r\n", addresses[i]);
        say(text);
        (void)snprintf(text, sizeof text, "-ASK 7629 %s|", addresses[i]);
        expect_heard(text);
    }
}

static void urls_give_the_port_and_the_greeting(void **state)
{
    (void)state;
    static const struct {
        const char *url;
        uint16_t port;
        const char *greeting, *password;
    } cases[] = {
        { "redis://127.0.0.1/0", 6379, PING, "" },
        { "REDIS://[::1]", 6379, PING, "" },
        { "redis://127.0.0.1:80/12", 80, "*2\r\n$6\r\nSELECT\r\n$2\r\n12\r\n" PING, "" },
        { "redis://:a%3Ab@[::1]:7000", 7000, "*2\r\n$4\r\nAUTH\r\n$3\r\na:b\r\n" PING, "" },
        { "rediss://u:p@localhost", 6379, "*3\r\n$4\r\nAUTH\r\n$1\r\nu\r\n$1\r\np\r\n" PING, "" },
        { "redis://a%3Ab@localhost:7000", 7000, "*2\r\n$4\r\nAUTH\r\n$3\r\na:b\r\n" PING, "" },
        { "redis://u:@localhost", 6379, "*3\r\n$4\r\nAUTH\r\n$1\r\nu\r\n$0\r\n\r\n" PING, "" },
        { "redis-sentinel://p@localhost/2?sentinelServiceName=m", 26379,
          "*2\r\n$4\r\nAUTH\r\n$1\r\np\r\n*2\r\n$6\r\nSELECT\r\n$1\r\n2\r\n" PING, "" },
        { "redis-cluster://localhost?node=[::1]:7000", 6379, PING, "" },
        { "redis://u@localhost", 6379, "*3\r\n$4\r\nAUTH\r\n$1\r\nu\r\n$1\r\np\r\n" PING, "p" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct diag diag;
        const struct redis_options options = { .url = str_from(cases[i].url),
                                               .password = str_from(cases[i].password) };
        struct redis_server *server = redis_server_create(&options, NULL, &diag);
        if (!server || server->seeds[0]->url.port != cases[i].port ||
            !str_equal(server->greeting.commands, str_from(cases[i].greeting)))
            fail_msg("%s", cases[i].url);
        redis_server_release(server);
    }
}

int main(void)
{
    log_set_level(LOG_LEVEL_OFF);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(replies_find_their_calls_past_cancelled_ones, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_queue_is_bounded_in_commands_and_in_bytes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(it_reconnects_to_find_the_new_primary, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_long_turn_is_not_held_against_the_server, set_up, tear_down),
        cmocka_unit_test_prestate_setup_teardown(a_cluster_cannot_lead_a_command_astray, set_up, tear_down,
                                                 "redis-cluster"),
        cmocka_unit_test(arrays_are_read_item_by_item),
        cmocka_unit_test(urls_give_the_port_and_the_greeting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
