#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/config/config.h"
#include "router/features/auth/settings.h"
#include "router/features/limits/settings.h"
#include "router/features/subscriptions/settings.h"
#include "tests/unit/router/config/loading.h"

#define TRACING(keys) "telemetry: {exporters: {tracing: {" keys "}}}"
#define PRESENT(key) "The present key is " key "."

static void refuses_keys_from_before_version_2(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *expected;
    } cases[] = {
        { "server: {listen: 'a:1'}",
          "1:10: server.listen is from before Apollo Router 2. " PRESENT("supergraph.listen") },
        { "server: {landing_page: false}", PRESENT("homepage.enabled") },
        { "server: {cors: {origins: []}}", PRESENT("cors") },
        { "health-check:", PRESENT("health_check") },
        { "preview_operation_limits: {max_depth: 1}", PRESENT("limits.router") },
        { "headers: {all: [propagate: {named: a}]}", PRESENT("headers.all.request.operations") },
        { "headers: {subgraphs: {a: []}}", PRESENT("headers.subgraphs.a.request.operations") },
        { "authorization: {preview_directives: {reject_unauthorized: true}}",
          PRESENT("authorization.directives") },
        { TRACING("otlp: {timeout: 1s}"),
          PRESENT("telemetry.exporters.tracing.otlp.batch_processor.max_export_timeout") },
        { "experimental_query_planner_mode: new", "is gone" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_config_error(cases[i].yaml, cases[i].expected);
}

static void a_key_in_both_places_loosens_nothing(void **state)
{
    (void)state;
    struct config *config = load_config_or_fail(
        "limits: {max_depth: 1, max_height: 2, introspection_max_depth: true,\n"
        "         router: {max_depth: 3, max_height: ~, introspection_max_depth: false}}\n"
        "subscription: {enable_deduplication: false, deduplication: {ignored_headers: [a],\n"
        "               all: {enabled: true, ignored_headers: []}}}\n"
        "authentication: {router: {jwt: {jwks: [{url: 'file:///a', issuer: a, issuers: [b]},\n"
        "                                       {url: 'file:///b', issuer: [c, d]}]}}}");
    assert_int_equal(limit_settings(config)->max_depth.value, 3);
    assert_int_equal(limit_settings(config)->max_height.value, 2);
    assert_false(config->limits.introspection_max_depth);
    assert_non_null(strstr(config->warnings.items[0].message.ptr, "limits.max_depth is ignored"));
    assert_false(subscription_settings_for(&config->all)->sharing.enabled);
    assert_int_equal(subscription_settings_for(&config->all)->sharing.ignored_headers.count, 1);
    VEC_EACH (key_set, auth_settings(config)->jwt.key_sets)
        assert_int_equal(key_set.issuers.count, 2);
    config_free(config);
}

static void loads_what_apollo_router_starts_with(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *warning;
    } cases[] = {
        { "limits: {router: {http_max_request_bytes: 2TB}}", "is lowered to 1GiB" },
        { "traffic_shaping: {all: {timeout: 1year}}", "is lowered to 2147483647ms" },
        { "plugins: {experimental.record: {enabled: true}}", "requests are not recorded" },
        { "limits: {connector: {all: {http_max_response_size: 1MB}}}", "connectors are not implemented" },
        { "experimental_mock_subgraphs: {a: {query: {}}}", "the real subgraphs are asked" },
        { "cors: {policies: [origins: ['localhost:3000']]}", "matches no request" },
        { "supergraph: {listen: router.sock}", NULL },
        /* Apollo Router refuses these, but 0.1.0 loaded them. */
        { "persisted_queries: {experimental_prewarm_query_plan_cache: '${env.UNSET}'}", "always compiled" },
        { "traffic_shaping: {subgraphs: {a: {experimental_retry: {ttl: 1s}}}}", "the present key is retry" },
        { TRACING("jaeger: {enabled: true}"), "only exported by OTLP" },
        { "telemetry: {exporters: {metrics: {common: {attributes: {router: {}}}}}}", "the present key is" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load_config_or_fail(cases[i].yaml);
        if (config->warnings.count != (cases[i].warning ? 1 : 0) ||
            (cases[i].warning && !strstr(config->warnings.items[0].message.ptr, cases[i].warning)))
            fail_msg("%s\ngave %u warnings, and should say: %s", cases[i].yaml, config->warnings.count,
                     cases[i].warning ? cases[i].warning : "nothing");
        config_free(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_keys_from_before_version_2),
        cmocka_unit_test(a_key_in_both_places_loosens_nothing),
        cmocka_unit_test(loads_what_apollo_router_starts_with),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
