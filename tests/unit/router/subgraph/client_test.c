#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/diag.h"
#include "router/config/config.h"
#include "router/core/feature.h"
#include "router/subgraph/subgraphs.h"
#include "schema/schema.h"

static const char *const configs[] = {
    "",
    "traffic_shaping: {all: {max_connections: 1}}",
    "traffic_shaping: {all: {compression: zstd, retry: {max_attempts: 2, backoff: 1ms}}}",
    "traffic_shaping: {all: {experimental_http2: http2only}}",
    "traffic_shaping: {all: {http_client: curl}}",
    "traffic_shaping: {all: {circuit_breaker: {failures: 1}}}",
};

/* By default the socket does not exist, so that each fetch ends soon and in the same way. */
static struct subgraphs *create(const char *yaml, const struct subgraphs *previous)
{
    const struct subgraph subgraph = { STR("accounts"), STR("unix:///nonexistent/accounts.sock"), 0, 0 };
    const struct subgraph *list[] = { &subgraph };
    const struct schema schema = { .subgraphs = { list, 1, 1 } };
    struct diag diag;
    struct config *config = config_load(str_from(yaml), feature_tables, NULL, &diag);
    assert_non_null(config);
    struct subgraphs *subgraphs = subgraphs_create(&schema, config, previous, &diag);
    assert_non_null(subgraphs);
    config_free(config);
    return subgraphs;
}

static void generations_share_an_endpoint_until_its_settings_change(void **state)
{
    (void)state;
    struct subgraphs *first = create("traffic_shaping: {all: {max_connections: 2}}", NULL);
    struct subgraphs *second = create("traffic_shaping: {all: {max_connections: 2, timeout: 1s}}", first);
    struct subgraphs *third = create("traffic_shaping: {all: {max_connections: 3}}", second);
    assert_ptr_equal(first->items[0].endpoint, second->items[0].endpoint);
    assert_ptr_not_equal(second->items[0].endpoint, third->items[0].endpoint);
    assert_int_equal(second->items[0].timeout_ms, 1000);
    subgraphs_destroy(first);
    subgraphs_destroy(second);
    subgraphs_destroy(third);
}

struct party {
    struct subgraphs *client;
    struct subgraph_call calls[3];
    unsigned done_count;
};

struct member {
    struct party *party;
    unsigned index;
};

/* The first fetch to end cancels the others, and destroys the client. */
static void leave_at_once(void *context, const struct fetch_result *result)
{
    const struct member *member = context;
    struct party *party = member->party;
    assert_string_equal(result->code, "SUBREQUEST_HTTP_ERROR");
    party->done_count++;
    for (unsigned i = 0; i < COUNT_OF(party->calls); i++) {
        if (i != member->index)
            subgraph_call_cancel(&party->calls[i]);
    }
    subgraphs_destroy(party->client);
}

static void run_party(struct subgraphs *subgraphs, struct loop *loop)
{
    struct party party = { .client = subgraphs_connect(subgraphs, loop, NULL) };
    struct member members[COUNT_OF(party.calls)];
    for (unsigned i = 0; party.client && i < COUNT_OF(members); i++) {
        members[i] = (struct member){ &party, i };
        party.calls[i] = (struct subgraph_call){ .done = leave_at_once, .context = &members[i] };
        subgraph_call_start(&party.calls[i], party.client->items,
                            &(struct outgoing){ .body = STR("{}"), .deadline_ms = UINT64_MAX });
    }
    assert_int_equal(party.done_count, 0);
    while (party.client && party.done_count == 0)
        loop_run_once(loop, -1);
    loop_run_once(loop, 0);
    assert_int_equal(party.done_count, party.client != NULL);
}

static void a_callback_may_end_everything_even_when_memory_fails(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        struct subgraphs *subgraphs = create(configs[i], NULL);
        struct loop *loop = loop_create();
        run_party(subgraphs, loop);
#ifdef MEMORY_FAULT_INJECTION
        bool is_past_the_last = false;
        for (size_t nth = 1; !is_past_the_last; nth++) {
            memory_fail_at(nth);
            run_party(subgraphs, loop);
            is_past_the_last = memory_fault_pending();
            memory_fail_at(0);
        }
#endif
        loop_destroy(loop);
        subgraphs_destroy(subgraphs);
        memory_release_spares();
        assert_int_equal(memory_in_use(), 0);
    }
}

static void note_fate(void *context, const struct fetch_result *result)
{
    *(char *)context = result->is_unsent ? 'u' : 'r';
}

/* Two mutations whose time has run out by the loop's next turn; each is 'u'nsent, or may be 'r'unning. */
static void expect_fates(const char *yaml, int listener, const char *expected)
{
    struct subgraphs *subgraphs = create(yaml, NULL);
    struct loop *loop = loop_create();
    struct subgraphs *client = subgraphs_connect(subgraphs, loop, NULL);
    char fates[3] = "";
    struct subgraph_call calls[2];
    for (size_t i = 0; i < 2; i++) {
        calls[i] = (struct subgraph_call){ .done = note_fate, .context = &fates[i] };
        subgraph_call_start(&calls[i], client->items,
                            &(struct outgoing){ .body = STR("{}"), .is_mutation = true });
        assert_null(calls[i].refusal);
    }
    int served = accept(listener, NULL, NULL);
    assert_int_equal(read(served, &(char){ 0 }, 1), listener < 0 ? -1 : 1);
    while (strlen(fates) < 2)
        loop_run_once(loop, -1);
    assert_string_equal(fates, expected);
    subgraphs_destroy(client);
    loop_destroy(loop);
    subgraphs_destroy(subgraphs);
    close(served);
}

static void a_failure_tells_whether_a_mutation_has_left(void **state)
{
    (void)state;
    char folder[] = "/tmp/client_test.XXXXXX";
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", mkdtemp(folder));
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 4), 0);
    expect_fates("", -1, "uu");
    for (int cap = 1; cap >= 0; cap--) {
        char yaml[256];
        (void)snprintf(yaml, sizeof yaml, "override_subgraph_url: {accounts: 'unix://%s'}\n%s",
                       address.sun_path, cap ? "traffic_shaping: {all: {max_connections: 1}}" : "");
        expect_fates(yaml, listener, cap ? "ru" : "rr");
    }
    close(listener);
    unlink(address.sun_path);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generations_share_an_endpoint_until_its_settings_change),
        cmocka_unit_test(a_callback_may_end_everything_even_when_memory_fails),
        cmocka_unit_test(a_failure_tells_whether_a_mutation_has_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
