#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/json.h"
#include "router/features/headers/headers.h"
#include "tests/unit/router/config/loading.h"

/* Headers are written "name: value|name: value". */
static struct http_headers parse_headers(struct arena *arena, const char *text)
{
    struct http_headers headers = { arena_alloc(arena, 32 * sizeof(struct http_header)), 0 };
    for (struct str rest = str_from(text); rest.len > 0;) {
        struct str line = str_cut(&rest, '|');
        struct str name = str_cut(&line, ':');
        headers.items[headers.count++] = (struct http_header){ name, str_trim(line) };
    }
    return headers;
}

static void expect_headers(const char *name, struct http_headers headers, const char *expected)
{
    struct buffer actual = { 0 };
    VEC_EACH (header, headers)
        buffer_format(&actual, "%s%.*s: %.*s", header_index ? "|" : "", STR_ARG(header.name),
                      STR_ARG(header.value));
    assert_true(buffer_terminate(&actual));
    if (strcmp(actual.data, expected) != 0)
        fail_msg("%s\nexpected: %s\n     got: %s", name, expected, actual.data);
    buffer_free(&actual);
}

#define REQUEST(rules) "headers: {all: {request: [" rules "]}}"
#define RESPONSE(rules) "headers: {all: {response: [" rules "]}}"
#define ALL "propagate: {matching: .*}"
#define FORTY_AS "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static const struct {
    const char *yaml, *given, *expected;
} request_cases[] = {
    { "", "authorization: a|cookie: b", "" },
    { REQUEST("propagate: {named: X-A}"), "x-b: 0|X-a: 1|x-A: 2|x_a: 3", "x-a: 1|x-a: 2" },
    { REQUEST("propagate: {named: a, rename: B}"), "a: 1|b: 2", "b: 1" },
    { REQUEST("propagate: {named: a, default: d}"), "", "a: d" },
    { REQUEST("propagate: {named: a, default: d}"), "a:", "a: " },
    { REQUEST("propagate: {named: a}, propagate: {named: b, rename: a, default: d}"), "a: 1|b: 2", "a: 1" },
    { REQUEST("propagate: {named: a}, propagate: {named: b, rename: a, default: d}"), "b: 2", "a: 2" },
    { REQUEST("propagate: {named: x_a}, propagate: {named: proxy}"), "x_a: 1|Proxy: p", "x_a: 1|proxy: p" },
    { REQUEST("propagate: {matching: ^X-}"), "x-a: 1|ax-b: 2|X-A: 3", "x-a: 1|x-a: 3" },
    { REQUEST(ALL ", " ALL ", propagate: {named: a}"), "a: 1", "a: 1" },
    { REQUEST(ALL),
      "Host: h|Content-Length: 1|Transfer-Encoding: c|TE: t|Upgrade: u|Expect: e|Accept: j|a: 1", "a: 1" },
    { REQUEST(ALL), "Proxy: p|x_user: u|Proxy-Authorization: s|a: 1", "a: 1" },
    { REQUEST("propagate: {named: b}, " ALL), "Connection: close, A|connection: b|a: 1|b: 2|c: 3", "c: 3" },
    { REQUEST("propagate: {named: upgrade}, insert: {name: content_length, value: 0}"), "upgrade: u", "" },
    { REQUEST("propagate: {named: accept, rename: x-accept}"), "Accept: j", "x-accept: j" },
    { REQUEST("insert: {name: Host, value: v}"), "Host: h", "host: v" },
    { REQUEST(ALL ", remove: {named: A}"), "a: 1|b: 2|a: 3", "b: 2" },
    { REQUEST("remove: {named: a}, " ALL), "a: 1", "a: 1" },
    { REQUEST(ALL ", remove: {named: a}, " ALL), "a: 1|b: 2", "b: 2" },
    { REQUEST(ALL ", remove: {matching: ^a}, propagate: {named: a, default: d}"), "a: 1", "" },
    { REQUEST(ALL ", remove: {named: x-a}, propagate: {named: x_a}"), "x-a: 1|x_a: 2", "" },
    { REQUEST(ALL ", insert: {name: a, path: .extensions.absent}, " ALL), "a: 1", "" },
    { REQUEST(ALL ", remove: {named: a}, insert: {name: a, value: v}"), "a: 1", "a: v" },
    { REQUEST(ALL ", insert: {name: a, from_context: custom}"), "a: 1", "" },
    { REQUEST("insert: {name: a, path: '$..id', default: d}"), "", "a: d" },
    { REQUEST("propagate: {named: x_a}, remove: {named: x-a}"), "x_a: 1", "" },
    { REQUEST("propagate: {named: x_a}, remove: {matching: ^x-}"), "x_a: 1", "" },
    { REQUEST(ALL ", remove: {matching: ^x_}"), "x-a: 1|y-a: 2", "y-a: 2" },
    { REQUEST(ALL ", propagate: {named: x_a}, insert: {name: x-a, value: v}"), "x-a: 1", "x-a: v" },
    { REQUEST("propagate: {named: x_a}, insert: {name: x-a, value: v}"), "x_a: 1", "x-a: v" },
    { REQUEST("insert: {name: x-a, value: v}, propagate: {named: x_a}, " ALL), "x-a: 1|x_a: 2", "x-a: v" },
    { REQUEST("insert: {name: a, value: \" v\\n\"}"), "", "a: v" },
    { REQUEST("insert: {name: a, path: .operationName}"), "", "a: Me" },
    { REQUEST("insert: {name: a, path: .variables.text}"), "", "a: hi" },
    { REQUEST("insert: {name: a, path: '$.variables.list[1]'}"), "", "a: {\"b\":2}" },
    { REQUEST("insert: {name: a, path: '.variables.list[2]', default: d}"), "", "a: d" },
    { REQUEST("insert: {name: a, path: .variables.forged, default: d}"), "", "a: d" },
    { REQUEST(ALL ", insert: {name: a, path: .extensions.absent}"), "a: 1", "" },
    /* A pattern that gives up neither passes a header on nor spares it. */
    { REQUEST("propagate: {matching: '^(a|aa)+$|-b$'}"), FORTY_AS "-b: 1|c-b: 2", "c-b: 2" },
    { REQUEST(ALL ", remove: {matching: '^(a|aa)+$'}"), FORTY_AS "-b: 1|c-b: 2", "c-b: 2" },
    { "headers: {subgraphs: {a: {request: [remove: {named: b}]}}, all: {request: [" ALL "]}}", "a: 1|b: 2",
      "a: 1" },
    { "headers: {subgraphs: {other: {request: [" ALL "]}}}", "a: 1", "" },
};

static void builds_request_headers(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(request_cases); i++) {
        struct config *config = load_config_or_fail(request_cases[i].yaml);
        struct arena arena = { 0 };
        struct diag diag;
        struct request source = {
            .headers = parse_headers(&arena, request_cases[i].given),
            .params.operation_name = STR("Me"),
            .params.variables = json_parse(
                &arena, STR("{\"text\":\"hi\",\"list\":[1,{\"b\": 2}],\"forged\":\"a\\r\\nb: c\"}"), 8,
                &diag),
        };
        struct http_headers out;
        assert_true(request_headers_build(header_settings(config_subgraph(config, STR("a")))->request,
                                          &(struct scope){ &source, .arena = &arena }, &out));
        expect_headers(request_cases[i].yaml, out, request_cases[i].expected);
        arena_free(&arena);
        config_free(config);
    }
}

#define CACHE(value) "cache-control: " value

static const struct {
    const char *yaml, *first, *second, *expected; /* an answer of NULL is a fetch that failed */
} response_cases[] = {
    { "", "set-cookie: a=1", "a: 1", "" },
    { RESPONSE(ALL), "Set-Cookie: a=1, b|set-cookie: c=2", "set-cookie: d=3|set-cookie: c=2",
      "set-cookie: a=1, b|set-cookie: c=2|set-cookie: d=3" },
    { RESPONSE(ALL), "a: 1|b: 1", "a: 2|a: 3", "b: 1|a: 2|a: 3" },
    { RESPONSE(ALL), "Vary: Origin, Cookie", "vary: cookie,Accept", "vary: Origin, Cookie, Accept" },
    { RESPONSE(ALL), "Date: d|ETag: e|Content-Type: t|Connection: a|a: 1|x_b: 2", "", "" },
    { RESPONSE(ALL ", remove: {named: server}, insert: {name: a, value: v}"), "server: s|a: 1", NULL,
      "a: v" },
    { RESPONSE(ALL), CACHE("public, max-age=60"), CACHE("Max-Age=\"30\", public"),
      CACHE("public, max-age=30") },
    { RESPONSE(ALL), CACHE("public, max-age=10"), CACHE("private, max-age=60"),
      CACHE("private, max-age=10") },
    { RESPONSE(ALL), CACHE("public, max-age=10"), CACHE("max-age=60"), CACHE("max-age=10") },
    { RESPONSE(ALL), CACHE("max-age=10"), CACHE("max-age=60|") CACHE("no-store"), CACHE("no-store") },
    { RESPONSE(ALL), CACHE("max-age=10"), CACHE("no-cache=\"a, b\""), CACHE("no-cache, max-age=10") },
    { RESPONSE(ALL), CACHE("s-maxage=600, max-age=5"), CACHE("max-age=60"), CACHE("max-age=5, s-maxage=60") },
    { RESPONSE(ALL), CACHE("max-age=9, immutable, stale-if-error=9"), CACHE("max-age=9, must-revalidate"),
      CACHE("max-age=9, must-revalidate") },
    { RESPONSE(ALL), CACHE("max-age=99999999999999999999"), CACHE("max-age=60"), CACHE("max-age=60") },
    { RESPONSE(ALL), CACHE("max-age=soon"), CACHE("max-age=60"), CACHE("max-age=0") },
    { RESPONSE(ALL), CACHE("max-age=60"), "", CACHE("no-store") },
    { RESPONSE(ALL), "", CACHE("max-age=60"), CACHE("no-store") },
    { RESPONSE("propagate: {named: cache-control, default: max-age=5}"), CACHE("max-age=60"), "",
      CACHE("max-age=5") },
    { RESPONSE("insert: {name: cache-control, value: max-age=5}"), "", NULL, CACHE("no-store") },
};

static void add_answer(struct response_headers *response, const struct config *config, const char *answer,
                       struct arena *arena)
{
    /* The answer's own memory is gone by the time that the response is written. */
    struct arena transient = { 0 };
    struct buffer copy = buffer_in(&transient);
    buffer_append(&copy, str_from(answer ? answer : ""));
    assert_true(buffer_terminate(&copy));
    struct http_headers headers = parse_headers(&transient, copy.data);
    assert_true(response_headers_add(response,
                                     &(struct answer_headers){ answer ? &headers : NULL,
                                                               .settings = header_settings(&config->all),
                                                               .request = &(struct request){ 0 },
                                                               .answers_before = response->answer_count },
                                     arena));
    arena_free(&transient);
}

static void merges_response_headers(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(response_cases); i++) {
        struct config *config = load_config_or_fail(response_cases[i].yaml);
        struct arena arena = { 0 };
        struct response_headers response = { 0 };
        add_answer(&response, config, response_cases[i].first, &arena);
        add_answer(&response, config, response_cases[i].second, &arena);
        struct http_headers out;
        assert_true(response_headers_finish(&response, true, &arena, &out));
        expect_headers(response_cases[i].first, out, response_cases[i].expected);
        arena_free(&arena);
        config_free(config);
    }
}

static void bounds_the_response_headers(void **state)
{
    (void)state;
    log_set_level(LOG_LEVEL_OFF);
    struct config *config = load_config_or_fail(RESPONSE(ALL));
    struct arena arena = { 0 };
    struct response_headers response = { 0 };
    for (int i = 0; i < 300; i++) {
        struct buffer answer = buffer_in(&arena);
        buffer_format(&answer, "set-cookie: a%d=1", i);
        assert_true(buffer_terminate(&answer));
        add_answer(&response, config, answer.data, &arena);
    }
    struct http_headers out;
    assert_true(response_headers_finish(&response, true, &arena, &out));
    assert_int_equal(out.count, 256);
    arena_free(&arena);
    config_free(config);
}

static void allocates_nothing_without_rules(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    struct request source = { .headers = { &(struct http_header){ STR("a"), STR("1") }, 1 } };
    static const struct header_settings settings;
    struct response_headers response = { 0 };
    struct http_headers out;
    assert_true(
        request_headers_build((struct header_rules){ 0 }, &(struct scope){ &source, .arena = &arena }, &out));
    assert_true(response_headers_add(
        &response, &(struct answer_headers){ .headers = &source.headers, .settings = &settings }, &arena));
    assert_true(response_headers_finish(&response, true, &arena, &out));
    assert_int_equal(arena.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_request_headers),
        cmocka_unit_test(merges_response_headers),
        cmocka_unit_test(bounds_the_response_headers),
        cmocka_unit_test(allocates_nothing_without_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
