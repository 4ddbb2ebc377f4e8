#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/core/feature.h"
#include "router/core/sharing.h"
#include "tests/unit/executor/graph.h"

static struct config *load(const char *opening, const char *text)
{
    struct buffer yaml = { 0 };
    struct diag diag;
    buffer_append(&yaml, str_from(opening));
    buffer_format(&yaml, "%s}}}", text);
    struct config *config = config_load(buffer_str(&yaml), feature_tables, NULL, &diag);
    buffer_free(&yaml);
    if (!config)
        fail_msg("%s", diag.message);
    return config;
}

static void the_strictest_rule_governs_a_selection(void **state)
{
    (void)state;
    static const struct {
        const char *rules;
        struct sharing_policy policy;
    } cases[] = {
        { "{}", { .ttl_ms = UINT64_MAX } },
        { "{Item: {ttl: 5s, scope: public}}", { .ttl_ms = 5000 } },
        { "{Query.items: {scope: public}}", { .is_public = true, .ttl_ms = UINT64_MAX } },
        { "{Query.items: {ttl: 9s}}", { .has_ttl = true, .is_private = true, .ttl_ms = 9000 } },
        { "{Query: {ttl: 9s, scope: public}, Query.items: {ttl: 20s}}", { true, true, .ttl_ms = 20000 } },
        { "{Query: {ttl: 9s, scope: public}, Item.id: {ttl: 1s}}", { true, false, true, 1000 } },
        { "{Query: {ttl: 9s, scope: public}, Item: {scope: public}, Item.id: {ttl: 1s}}",
          { true, true, .ttl_ms = 1000 } },
        { "{Query: {ttl: 9s, scope: public}, Item.rating: {ttl: 1s}}", { true, true, .ttl_ms = 9000 } },
    };
    struct arena arena = { 0 };
    struct compiled compiled = test_compile(&arena, STR("{ all: items { id } }"), NULL);
    const struct program *program = compiled.program;
    const struct asked_selection selection = selection_of_target(
        test_graph(), program, &program->targets.items[program->fetches.items[0].root_target]);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load("response_cache: {subgraph: {all: {rules: ", cases[i].rules);
        struct sharing_policy got = sharing_policy_of(&config->all, selection), wanted = cases[i].policy;
        config_free(config);
        if (got.has_ttl != wanted.has_ttl || got.is_public != wanted.is_public ||
            got.is_private != wanted.is_private || got.ttl_ms != wanted.ttl_ms)
            fail_msg("%s", cases[i].rules);
    }
    compiled_free(&compiled);
    arena_free(&arena);
}

static void ignored_headers_do_not_count(void **state)
{
    (void)state;
    struct config *config = load("{traffic_shaping: {all: {ignored_headers: ", "[X-Trace]");
    struct http_header a[] = { { STR("cookie"), STR("a") }, { STR("X-Request-Id"), STR("1") } };
    struct http_header b[] = { { STR("x-trace"), STR("2") },
                               { STR("Cookie"), STR("a") },
                               { STR("traceparent"), STR("3") },
                               { STR("x-tenant"), STR("4") } };
    const struct http_headers left = { a, 2 }, right = { b, 3 };
    assert_true(sharing_headers_equal(&config->all, left, right));
    assert_true(sharing_hash_headers(&config->all, left, 0) == sharing_hash_headers(&config->all, right, 0));
    assert_false(sharing_headers_equal(&config->all, left, (struct http_headers){ b, 4 }));
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_strictest_rule_governs_a_selection),
        cmocka_unit_test(ignored_headers_do_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
