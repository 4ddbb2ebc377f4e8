#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Runs pools against simulated servers, on a simulated clock. */
#include "net/client/pool.h"

enum { MAX_CLIENTS = 128, MAX_CONNECTIONS = 4 * MAX_CLIENTS, MAX_POOLS = 4, DURATION_MS = 20000 };

struct scenario {
    const char *name;
    enum http_reuse reuse;
    unsigned clients[MAX_POOLS]; /* of each pool */
    bool is_one_process;         /* the pools are its workers', not separate routers' */
    unsigned workers;            /* of the server; 0 if it attends to every connection */
    unsigned handler_ms;
    unsigned slow_every; /* one request in so many takes 60 times as long */
    unsigned burst_ms;   /* clients only start at multiples of this */
    unsigned stall_every_ms;
    bool accepts_slowly;  /* one connection for each round of requests, as Node.js does */
    bool last_pool_hangs; /* the server never answers it */
};

struct connection {
    struct pooled pooled;
    struct pool *pool; /* NULL if this is unused */
    struct client *client;
    uint64_t number, due_ms;
    bool is_accepted, is_last;
};

struct client {
    struct pool *pool;
    bool is_waiting;
    uint64_t started_ms;
};

static struct world {
    const struct scenario *scenario;
    struct loop loop; /* never run: the test moves its clock */
    struct pool pools[MAX_POOLS];
    struct client clients[MAX_CLIENTS];
    struct connection connections[MAX_CONNECTIONS];
    unsigned client_count, accepted;
    uint64_t opened, handled, answered, slowest_ms;
} world;

static void close_connection(struct pooled *pooled)
{
    struct connection *connection = CONTAINER_OF(pooled, struct connection, pooled);
    pool_remove(connection->pool, pooled);
    world.accepted -= connection->is_accepted;
    *connection = (struct connection){ 0 };
}

static void handle(struct connection *connection)
{
    const struct scenario *scenario = world.scenario;
    bool is_slow = scenario->slow_every && ++world.handled % scenario->slow_every == 0;
    connection->due_ms = world.loop.now_ms + (uint64_t)scenario->handler_ms * (is_slow ? 60 : 1);
    if (scenario->last_pool_hangs && connection->pool == &world.pools[MAX_POOLS - 1])
        connection->due_ms = UINT64_MAX;
}

static void start_request(struct client *client)
{
    struct pooled *idle = pool_take(client->pool, true);
    struct connection *connection = idle ? CONTAINER_OF(idle, struct connection, pooled) : world.connections;
    if (idle) {
        handle(connection);
    } else {
        while (connection->pool)
            connection++;
        *connection = (struct connection){ .pool = client->pool, .number = ++world.opened };
        pool_add(client->pool, &connection->pooled);
    }
    connection->client = client;
    connection->is_last = pool_is_last_request(client->pool);
    client->is_waiting = true;
    client->started_ms = world.loop.now_ms;
}

static void answer(struct connection *connection)
{
    world.answered++;
    connection->client->is_waiting = false;
    connection->client = NULL;
    if (pool_note_answer(connection->pool, &connection->pooled, -1) && !connection->is_last)
        pool_set_idle(connection->pool, &connection->pooled);
    else
        close_connection(&connection->pooled);
}

static struct connection *oldest_unaccepted(void)
{
    struct connection *oldest = NULL;
    for (struct connection *each = world.connections; each < world.connections + MAX_CONNECTIONS; each++) {
        if (each->pool && !each->is_accepted && (!oldest || each->number < oldest->number))
            oldest = each;
    }
    return oldest;
}

static void step(void)
{
    const struct scenario *scenario = world.scenario;
    bool is_stalled = scenario->stall_every_ms && world.loop.now_ms % scenario->stall_every_ms < 80;
    timer_wheel_advance(&world.loop.wheel, ++world.loop.now_ms);
    for (struct connection *each = world.connections; each < world.connections + MAX_CONNECTIONS; each++) {
        if (!is_stalled && each->client && each->is_accepted && each->due_ms <= world.loop.now_ms)
            answer(each);
    }
    for (struct client *client = world.clients; client < world.clients + world.client_count; client++) {
        if (client->is_waiting && world.loop.now_ms + 1 - client->started_ms > world.slowest_ms)
            world.slowest_ms = world.loop.now_ms + 1 - client->started_ms;
        if (!client->is_waiting && (!scenario->burst_ms || world.loop.now_ms % scenario->burst_ms == 0))
            start_request(client);
    }
    if (scenario->accepts_slowly && world.loop.now_ms % scenario->handler_ms != 0)
        return;
    for (struct connection *next;
         (!scenario->workers || world.accepted < scenario->workers) && (next = oldest_unaccepted());) {
        next->is_accepted = true;
        world.accepted++;
        handle(next);
        if (scenario->accepts_slowly)
            break;
    }
}

static void simulate(const struct scenario *scenario)
{
    const struct http_options options = { .reuse = scenario->reuse, .idle_timeout_ms = 15000 };
    world = (struct world){ .scenario = scenario };
    for (unsigned i = 0; i < MAX_POOLS; i++) {
        /* What is learnt is kept by address, so another process is another address. */
        struct address address =
            address_of_path((struct str){ "/abcd", scenario->is_one_process ? 1 : i + 1 });
        assert_true(pool_init(&world.pools[i], &world.loop, &address, &options, close_connection));
        for (unsigned k = 0; k < scenario->clients[i]; k++)
            world.clients[world.client_count++].pool = &world.pools[i];
    }
    while (world.loop.now_ms < DURATION_MS)
        step();
    for (unsigned i = 0; i < MAX_POOLS; i++)
        pool_free(&world.pools[i]);
}

static void nobody_starves_at_a_prefork_server(void **state)
{
    (void)state;
    static const struct {
        struct scenario scenario;
        unsigned slowest_ms, least_per_second;
    } cases[] = {
        { { "one router", .clients = { 32 }, .workers = 5, .handler_ms = 5 }, 70, 990 },
        { { "four workers", .clients = { 8, 8, 8, 8 }, true, .workers = 5, .handler_ms = 5 }, 70, 990 },
        { { "two routers", .clients = { 16, 16 }, .workers = 5, .handler_ms = 5 }, 100, 990 },
        { { "one router just fills it", .clients = { 5, 27 }, .workers = 5, .handler_ms = 5 }, 160, 990 },
        { { "one client too many", .clients = { 6 }, .workers = 5, .handler_ms = 5 }, 40, 990 },
        { { "bursts through two routers", .clients = { 13, 19 }, .workers = 5, .handler_ms = 5,
            .burst_ms = 1000 },
          160,
          30 },
        { { "bursts at many workers", .clients = { 64, 64 }, .workers = 24, .handler_ms = 5,
            .burst_ms = 1000 },
          250,
          120 },
        { { "bursts at many workers, one router", .clients = { 128 }, .workers = 24, .handler_ms = 5,
            .burst_ms = 1000 },
          100,
          120 },
        { { "a single worker", .clients = { 4 }, .workers = 1, .handler_ms = 5 }, 50, 195 },
        { { "many workers", .clients = { 100 }, .workers = 32, .handler_ms = 5 }, 50, 6300 },
        { { "a slow handler", .clients = { 32 }, .workers = 5, .handler_ms = 50 }, 800, 99 },
        { { "bursts", .clients = { 32 }, .workers = 5, .handler_ms = 5, .burst_ms = 1000 }, 80, 30 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        simulate(&cases[i].scenario);
        unsigned per_second = (unsigned)(world.answered * 1000 / DURATION_MS);
        if (world.slowest_ms > cases[i].slowest_ms || per_second < cases[i].least_per_second)
            fail_msg("%s: slowest %u ms, %u a second", cases[i].scenario.name, (unsigned)world.slowest_ms,
                     per_second);
    }
}

static void plain_reuse_would_starve_them(void **state)
{
    (void)state;
    simulate(&(struct scenario){ "always", HTTP_REUSE_ALWAYS, { 32 }, .workers = 5, .handler_ms = 5 });
    assert_int_equal(world.slowest_ms, DURATION_MS);
    simulate(&(struct scenario){ "never", HTTP_REUSE_NEVER, { 32 }, .workers = 5, .handler_ms = 5 });
    assert_int_equal(world.opened, world.answered + 32);
}

static void a_concurrent_server_is_rarely_reconnected_to(void **state)
{
    (void)state;
    static const struct {
        struct scenario scenario;
        unsigned most_per_second;
    } cases[] = {
        { { "one client", .clients = { 1 }, .handler_ms = 1 }, 10 },
        { { "seven clients", .clients = { 7 }, .handler_ms = 1 }, 70 },
        { { "fifty clients", .clients = { 50 }, .handler_ms = 1 }, 10 },
        { { "four workers", .clients = { 8, 8, 8, 8 }, true, .handler_ms = 1 }, 21 },
        { { "a slow handler", .clients = { 100 }, .handler_ms = 200 }, 5 },
        { { "one worker's request hangs", .clients = { 8, 8, 8, 1 }, true, .handler_ms = 1,
            .last_pool_hangs = true },
          150 },
        { { "slow to accept", .clients = { 64, 64 }, true, .handler_ms = 20, .accepts_slowly = true }, 7 },
        { { "stalls", .clients = { 50 }, .handler_ms = 1, .stall_every_ms = 333 }, 10 },
        { { "some slow requests", .clients = { 32 }, .handler_ms = 1, .slow_every = 20 }, 40 },
        { { "some very slow requests", .clients = { 32 }, .handler_ms = 5, .slow_every = 20 }, 120 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        simulate(&cases[i].scenario);
        unsigned per_second = (unsigned)(world.opened * 1000 / DURATION_MS);
        if (per_second > cases[i].most_per_second)
            fail_msg("%s: %u connections a second", cases[i].scenario.name, per_second);
    }
}

static void closes_that_tie_up_ports_are_rationed(void **state)
{
    (void)state;
    struct address address = address_of_path(STR("/a"));
    struct server_capacity *capacity = server_capacity_acquire(&address);
    unsigned allowed = 0;
    for (uint64_t now_ms = 0; now_ms < 60000; now_ms++)
        allowed += server_capacity_spend_port(capacity, now_ms);
    assert_int_equal(allowed, 6000);
    server_capacity_release(capacity);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_starves_at_a_prefork_server),
        cmocka_unit_test(plain_reuse_would_starve_them),
        cmocka_unit_test(a_concurrent_server_is_rarely_reconnected_to),
        cmocka_unit_test(closes_that_tie_up_ports_are_rationed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
