/* Which subscriptions are the same, and how events flow to those that share. One loop plays both the worker
 * and the upstream thread, and the test plays the subgraph. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "router/config/config.h"
#include "router/features/subscriptions/event_group.h"
#include "tests/unit/router/host.h"

#define SUPERGRAPH(graphs, type)                                                                             \
    SUPERGRAPH_OF(graphs ABSENT_GRAPH("B", "b"),                                                             \
                  "type Query @join__type(graph: B) { n: Int }"                                              \
                  "type Subscription @join__type(graph: B) { n(by: Int): " type " }")
#define USUAL SUPERGRAPH("", "Int")
#define SHARING "subscription: { deduplication: { all: { enabled: true } } }\n"
#define QUERY "subscription { n }"

enum { MAX_TURNS = 100000, MAX_UNRECEIPTED = 16, PAUSE_AT_EVENTS = 32, MAX_BACKLOG_EVENTS = 4096 };

static struct upstream_thread events;
static struct upstream *upstream; /* the newest */
static int open_upstreams;
static struct subscription_spec *made;

static void resume(struct upstream *resumed)
{
    assert_false(resumed->is_paused);
}

static void destroy(struct upstream *destroyed)
{
    open_upstreams--;
    memory_free(destroyed, sizeof *destroyed);
}

/* In place of the router's. */
struct upstream *websocket_upstream_start(struct upstream_thread *thread,
                                          const struct subscription_spec *spec)
{
    (void)thread;
    (void)spec;
    open_upstreams++;
    upstream = memory_alloc(sizeof *upstream);
    *upstream = (struct upstream){ .resume = resume, .destroy = destroy };
    return upstream;
}

static bool keep_spec(struct request *request, struct payload *payload)
{
    struct program_memo memo = { 0 };
    struct subscription_spec spec;
    assert_int_equal(payload->kind, PAYLOAD_EVENT);
    assert_int_equal(spec_make(request, &memo, request->arena, &spec), SPEC_MADE);
    made = spec_copy(&spec);
    program_memo_clear(&memo);
    buffer_free(&payload->json);
    return true;
}

static void ignore_end(struct request *request)
{
    (void)request;
}

/* Each has a generation of its own. `tenant` is the value of a header of the client's. */
static struct subscription_spec *spec_of(const char *supergraph, const char *config, const char *query,
                                         const char *tenant)
{
    static const struct request_adapter adapter = { keep_spec, ignore_end };
    struct request_host host;
    host_start(&host, events.loop, supergraph, config);

    struct arena arena = { 0 };
    struct http_header header = { STR("x-tenant"), str_from(tenant) };
    struct request request = { &adapter, &arena, .params.query = str_from(query), .headers = { &header, 1 },
                               .can_subscribe = true };
    made = NULL;
    request_run(&request, &host, host_chains(&host)->recheck);
    assert_non_null(made);
    arena_free(&arena);
    worker_state_release(host.worker_state);
    return made;
}

static void identity_follows_what_is_asked_and_written(void **state)
{
    (void)state;
    static const char config[] = SHARING "headers: { all: { request: [propagate: { named: x-tenant }] } }";
    static const struct {
        const char *supergraph, *query, *tenant;
        bool has_same_upstream, has_same_group;
    } rows[] = {
        { USUAL, QUERY, "1", true, true },
        { USUAL, "subscription { ...F } fragment F on Subscription { n }", "1", true, true },
        { SUPERGRAPH("A @join__graph(name: \"a\", url: \"unix:///nonexistent/a.sock\")", "Int"), QUERY, "1",
          true, true },
        { SUPERGRAPH("", "Int!"), QUERY, "1", true, false },
        { SUPERGRAPH("", "Float"), QUERY, "1", true, false },
        { USUAL, "subscription { n(by: 2) }", "1", false, false },
        { USUAL, QUERY, "2", false, false },
    };
    struct subscription_spec *first = spec_of(USUAL, config, QUERY, "1");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct subscription_spec *spec = spec_of(rows[i].supergraph, config, rows[i].query, rows[i].tenant);
        if (digest_equal(&spec->upstream_key, &first->upstream_key) != rows[i].has_same_upstream ||
            digest_equal(&spec->group_key, &first->group_key) != rows[i].has_same_group)
            fail_msg("row %zu", i);
        spec_release(spec);
    }
    spec_release(first);
}

struct worker {
    struct group_link link;
    bool is_stalled; /* it sends no receipts */
    struct list kept;
    unsigned received;
    bool has_ended, is_gone;
};

#define RUN_UNTIL(condition)                                                                                 \
    for (int turns = 0; !(condition); loop_run_once(events.loop, 0))                                         \
    assert_true(turns++ < MAX_TURNS)

static void on_delivery(struct loop_message *message)
{
    struct delivery *delivery = CONTAINER_OF(message, struct delivery, message);
    struct worker *worker = CONTAINER_OF(delivery->link, struct worker, link);
    char expected[32];
    (void)snprintf(expected, sizeof expected, "{\"data\":{\"n\":%u}}", worker->received++);
    assert_string_equal(delivery->event->bytes.ptr, expected);
    if (worker->is_stalled)
        list_push_back(&worker->kept, &delivery->in_queue);
    else
        group_link_post_receipt(delivery);
}

static void on_end(struct loop_message *message)
{
    CONTAINER_OF(message, struct worker, link.end)->has_ended = true;
}

static void on_gone(struct loop_message *message)
{
    CONTAINER_OF(message, struct worker, link.gone)->is_gone = true;
}

static void join(struct worker *worker, const char *supergraph, const char *config, bool is_stalled)
{
    *worker = (struct worker){ { &events, spec_of(supergraph, config, QUERY, ""), events.loop, on_delivery,
                                 .end.deliver = on_end, .gone.deliver = on_gone },
                               .is_stalled = is_stalled };
    list_init(&worker->kept);
    group_link_post_join(&worker->link);
    RUN_UNTIL(worker->link.group);
}

static void catch_up(struct worker *worker)
{
    worker->is_stalled = false;
    for (struct list_link *link; (link = list_first(&worker->kept));) {
        list_remove(link);
        group_link_post_receipt(CONTAINER_OF(link, struct delivery, in_queue));
    }
}

static void leave(struct worker *worker)
{
    group_link_post_leave(&worker->link);
    RUN_UNTIL(worker->is_gone);
    blob_release(worker->link.ending.text);
}

static void emit(unsigned number)
{
    char event[32];
    (void)snprintf(event, sizeof event, "{\"data\":{\"n\":%u}}", number);
    upstream_emit(upstream, str_from(event));
    loop_run_once(events.loop, 0);
}

static void an_upstream_is_shared_only_if_the_config_says_so(void **state)
{
    (void)state;
    struct worker workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        join(&workers[i], USUAL, i < 2 ? "" : SHARING, false);
    assert_int_equal(open_upstreams, 3);
    leave(&workers[2]);
    emit(0);
    RUN_UNTIL(workers[3].received == 1);
    assert_int_equal(workers[0].received + workers[1].received + workers[2].received, 0);
    leave(&workers[0]);
    leave(&workers[1]);
    leave(&workers[3]);
}

static void a_stalled_worker_pauses_the_upstream_and_loses_nothing(void **state)
{
    (void)state;
    struct worker worker;
    join(&worker, USUAL, "", true);
    unsigned sent = 0;
    while (!upstream->is_paused && sent < MAX_BACKLOG_EVENTS)
        emit(sent++);
    assert_int_equal(sent, MAX_UNRECEIPTED + PAUSE_AT_EVENTS);
    assert_int_equal(worker.received, MAX_UNRECEIPTED);
    catch_up(&worker);
    RUN_UNTIL(!upstream->is_paused);
    upstream_complete(upstream);
    RUN_UNTIL(worker.has_ended);
    assert_int_equal(worker.received, sent);
    assert_int_equal(worker.link.ending.kind, ENDING_COMPLETE);
    leave(&worker);
}

static void a_slow_group_ends_after_its_backlog_and_holds_back_no_other(void **state)
{
    (void)state;
    struct worker slow, fast;
    join(&slow, USUAL, SHARING, true);
    join(&fast, SUPERGRAPH("", "Int!"), SHARING, false);
    assert_int_equal(open_upstreams, 1);
    for (unsigned sent = 0; sent <= MAX_UNRECEIPTED + MAX_BACKLOG_EVENTS; sent++) {
        emit(sent);
        assert_false(upstream->is_paused);
        RUN_UNTIL(fast.received > sent);
    }
    catch_up(&slow);
    RUN_UNTIL(slow.has_ended);
    assert_int_equal(slow.received, MAX_UNRECEIPTED + MAX_BACKLOG_EVENTS);
    assert_non_null(strstr(slow.link.ending.text->bytes.ptr, "SUBSCRIPTION_QUEUE_FULL"));
    assert_false(fast.has_ended);
    leave(&slow);
    leave(&fast);
}

static int set_up(void **state)
{
    (void)state;
    events = (struct upstream_thread){ .loop = loop_create() };
    events.host.loop = events.loop;
    list_init(&events.host.requests);
    list_init(&events.worker_states);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    RUN_UNTIL(open_upstreams == 0);
    loop_destroy(events.loop);
    memory_release_spares();
    assert_int_equal(memory_in_use(), 0);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(identity_follows_what_is_asked_and_written),
        TEST(an_upstream_is_shared_only_if_the_config_says_so),
        TEST(a_stalled_worker_pauses_the_upstream_and_loses_nothing),
        TEST(a_slow_group_ends_after_its_backlog_and_holds_back_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
