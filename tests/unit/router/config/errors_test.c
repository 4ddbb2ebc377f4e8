#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "tests/unit/router/config/loading.h"

#define RULE(rule) "headers:\n  all:\n    request:\n      - " rule

static void names_the_place_and_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *expected;
    } cases[] = {
        { "supergrahp: {}", "1:1: Unknown key \"supergrahp\". Did you mean \"supergraph\"?" },
        { "supergraph:\n  introspektion:",
          "2:3: Unknown key \"introspektion\" in supergraph. Did you mean \"introspection\"?" },
        { "traffic_shaping: {subgraphs: {a: {http2: enable}}}",
          "1:35: Unknown key \"http2\" in traffic_shaping.subgraphs.a. Did you mean "
          "\"experimental_http2\"?" },
        { "headers: {every: []}", "The keys here are: all, subgraphs, connector." },
        { "introspection: true",
          "1:1: Unknown key \"introspection\". It belongs at supergraph.introspection." },
        { "supergraph.listen: a:1",
          "1:1: Unknown key \"supergraph.listen\". Write each part as a key of its own" },
        { "supergraph: {x-note: 1}", "1:14: Unknown key \"x-note\"" },
        { "\"\\e[2J\": 1", "1:1: Unknown key \"\\u001b[2J\"" },
        { "# \xc3\xa9\xf0\x9f\x99\x82\r\nx-\xc3\xa9: \xe2\x82\xac\r\nlimits: {nope: 1}",
          "3:10: Unknown key \"nope\"" },
        { "limits: {}\ncsrf: {}\nlimits: {}", "3:1: Duplicate key \"limits\"; the first is on line 1." },
        { "x-a:  {a: 1, 'a': 2}", "1:14: Duplicate key \"a\"" },
        { "limits:\n\tmax_errors: 1", "2:1: Invalid YAML: a tab cannot indent." },
        { "limits: {max_errors: 1\ncsrf: {}", "2:5: Invalid YAML: did not find expected ',' or '}' (while "
                                              "parsing a flow mapping that starts on line 1)." },
        { "limits: {}\n# caf\xe9 au lait", "2:7: The file is not UTF-8 text" },
        { "limits: {}\n---\ncsrf: {}", "3:1: A second YAML document" },
        { "supergraph:\n  path:\xc2\xa0/a\n  workers: 1", "Line 2 has a no-break space" },
        { "supergraph:\n\xc2\xa0 workers: 1", "Line 2 has a no-break space" },
        { "limits: *nowhere", "1:9: No anchor named \"nowhere\"" },
        { "x-a: &a [*a]", "1:10: No anchor named \"a\"" },
        { "limits: {<<: 1}", "1:14: \"<<\" takes a mapping" },
        { "limits: !include other.yaml", "1:9: The YAML tag \"!include\" is not supported." },
        { "supergraph:\n  listen: {{ .Values.listen }}", "2:12: A key must be a name." },
        { "supergraph: {path: \"/a\\0b\"}", "1:20: A value cannot hold a NUL" },
        { "- a", "1:1: The config must be a mapping of \"key: value\" lines, but is a list." },
        { "supergraph: true", "1:13: supergraph must be a mapping" },
        { "supergraph: {introspection: yes}",
          "1:29: supergraph.introspection must be true or false, but is \"yes\"." },
        { "supergraph: {workers: [1]}", "1:23: supergraph.workers must be a whole number, but is a list." },
        { "supergraph: {workers: -1}", "must be a whole number, but is \"-1\"." },
        { "supergraph: {workers: 1025}", "must be at most 1024" },
        { "limits: {max_errors: 0}", "must be at least 1" },
        { "limits: {max_errors: 4294967297}", "must be at most 2147483647" },
        { "limits: {max_memory: 99999999999999999999GB}", "must be at most 9223372036854775807 bytes" },
        { "traffic_shaping: {all: {timeout: 30}}",
          "1:34: traffic_shaping.all.timeout must be a duration with a unit" },
        { "traffic_shaping: {all: {connection_reuse: often}}",
          "must be one of auto|always|never, but is \"often\"." },
        { "supergraph: {listen: 4000}", "1:22: supergraph.listen must be HOST:PORT" },
        { "supergraph: {listen: 'a:65536'}", "supergraph.listen must be HOST:PORT" },
        { "supergraph: {path: graphql}", "must be a path such as /graphql" },
        { "supergraph: {path: '/*/api'}", "/graphql/{*rest}" },
        { "health_check: {path: '/*'}", "without wildcards" },
        { "override_subgraph_url: {a: 'localhost:4001'}", "1:28: override_subgraph_url.a" },
        { "tls: {subgraph: {all: {certificate_authorities: ca.pem}}}",
          "To read a file, write ${file.PATH}." },
        { "tls: {subgraph: {all: {client_authentication: {key: k}}}}",
          "needs \"certificate_chain\" beside it." },
        { "csrf: {required_headers: x-a}", "must be a list" },
        { "csrf: {required_headers: [a, [b]]}", "1:30: csrf.required_headers[1] must be a string" },
        { "csrf: {required_headers: [a, 'b c']}", "1:30: \"b c\" is not a header name." },
        { "include_subgraph_errors: {all: {allow_extensions_keys: [], deny_extensions_keys: []}}",
          "not both" },
        { "include_subgraph_errors: {all: {redact: true}}", "Did you mean \"redact_message\"?" },
        { "headers: {all: {request: {operations: {propagate: {named: a}}}}}", "must be a list of rules" },
        { RULE("propagate:\n        named: a"), "4:9: headers.all.request[0] must hold just one of" },
        { RULE("propogate: {named: a}"), "Did you mean \"propagate\"?" },
        { RULE("propagate: {name: a}"),
          "4:21: Unknown key \"name\" in headers.all.request[0].propagate. Did you mean \"named\"?" },
        { RULE("remove: {named: a, matching: b}"), "takes either \"named\" or \"matching\"" },
        { RULE("propagate: {matching: a, rename: b}"), "go with \"named\"" },
        { RULE("propagate: {matching: '('}"),
          "4:31: \"(\" is not a regular expression: missing closing parenthesis." },
        { RULE("insert: {name: a}"), "takes \"name\" and \"value\"" },
        { RULE("insert: {name: 'a: b', value: c}"), "is not a header name" },
        { RULE("insert: {name: a, value: \"b\\r\\nc: d\"}"),
          "4:34: A header's value cannot hold a line break" },
        { "headers: {all: {response: [insert: {name: a, path: .operationName}]}}", "Unknown key \"path\"" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_config_error(cases[i].yaml, cases[i].expected);
}

static void refuses_keys_that_could_guard_access(void **state)
{
    (void)state;
    static const char *const configs[] = {
        "rhai: {main: main.rhai}",
        "plugins: {acme.guard: }",
        "authentication: {connector: {sources: {a: {aws_sig_v4: {default_chain: {region: a}}}}}}",
        "rhai: {main: '${env.NEVER_SET_ANYWHERE:-main.rhai}'}",
        "rhai: {}",
        "tls: {connector: {sources: {a: {certificate_authorities: c}}}}",
    };
    for (size_t i = 0; i < COUNT_OF(configs); i++)
        expect_config_error(configs[i], "is not supported, and ignoring it would be unsafe");
}

static void warns_once_of_what_has_no_effect(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *warning;
    } cases[] = {
        { "authorization: {require_authentication: false, directives: {enabled: false}}", NULL },
        { "supergraph: {redact_query_validation_errors: '${env.NEVER_SET_ANYWHERE:-false}'}\nplugins: "
          "{}\nrhai:",
          NULL },
        { "homepage: {enabled: false}\ndemand_control: {enabled: false, mode: enforce}", NULL },
        { "response_cache: {enabled: true}", NULL },
        { "response_cache: {debug: true}", "response_cache.debug is not supported" },
        { "authorization:\n  require_authentication:\n", "require_authentication has no value" },
        { "apq: {subgraph: {all: {enabled: false}}}", NULL },
        { "apq: {subgraph: {all: {enabled: false}, subgraphs: {a: {enabled: true}}}}",
          "apq.subgraph is not" },
        { "homepage: {enabled: true}", "homepage.enabled does not serve Apollo's landing page" },
        { "homepage: false", "homepage.enabled" },
        { "homepage: {graph_ref: shop@current}", "homepage.graph_ref is not supported and is ignored" },
        { "telemetry: {apollo: {key: '${env.NEVER_SET_ANYWHERE}'}}",
          "telemetry.apollo.key is not supported" },
        { "traffic_shaping: {all: &r {experimental_http2_keep_alive_timeout: 1s}, subgraphs: {a: *r}}",
          NULL },
        { "headers: {all: {request: {operations: [propagate: {named: Connection}]}}}",
          "only the router itself sets the header \"connection\"" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load_config_or_fail(cases[i].yaml);
        if (config->warnings.count != (cases[i].warning ? 1 : 0))
            fail_msg("%s\ngave %u warnings", cases[i].yaml, config->warnings.count);
        if (cases[i].warning && !strstr(config->warnings.items[0].message.ptr, cases[i].warning))
            fail_msg("%s\ngave %s", cases[i].yaml, config->warnings.items[0].message.ptr);
        config_free(config);
    }
}

static void expect_error_and_free(struct buffer *yaml, const char *expected)
{
    assert_true(buffer_terminate(yaml));
    expect_config_error(yaml->data, expected);
    buffer_free(yaml);
}

static void bounds_what_a_small_file_can_cost(void **state)
{
    (void)state;
    struct buffer yaml = { 0 };
    buffer_append(&yaml, STR("x-0: &a0 [a, a]\n"));
    for (int i = 1; i < 100; i++)
        buffer_format(&yaml, "x-%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    expect_error_and_free(&yaml, "With its aliases written out");

    buffer_append(&yaml, STR("x-deep: "));
    for (int i = 0; i < 100000; i++)
        buffer_append_char(&yaml, '[');
    expect_error_and_free(&yaml, "nested deeper than 64 levels");

    buffer_format(&yaml, "x-long: &long '%0100000d'\nprogressive_override: {enabled_labels: [", 0);
    for (int i = 0; i < 1000; i++)
        buffer_append(&yaml, STR("*long,"));
    buffer_append(&yaml, STR("]}"));
    expect_error_and_free(&yaml, "the config is too large");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_the_place_and_the_cause),
        cmocka_unit_test(refuses_keys_that_could_guard_access),
        cmocka_unit_test(warns_once_of_what_has_no_effect),
        cmocka_unit_test(bounds_what_a_small_file_can_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
