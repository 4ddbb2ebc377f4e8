/* What planning costs, in counted steps and bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "planner/plan.h"

#define MIB ((size_t)1 << 20)

/* Each of `n`, `l` and `f` is in two of the three subgraphs, so that no one subgraph can serve a chain. */
static const char supergraph[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"
    " @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION) { query: Query mutation: Mutation }"
    " directive @link(url: String, for: link__Purpose) repeatable on SCHEMA"
    " directive @join__graph(name: String!, url: String!) on ENUM_VALUE"
    " directive @join__type(graph: join__Graph!, key: join__FieldSet) repeatable on OBJECT | INTERFACE"
    " directive @join__implements(graph: join__Graph!, interface: String!) repeatable on OBJECT"
    " directive @join__field(graph: join__Graph, requires: join__FieldSet, external: Boolean)"
    "   repeatable on FIELD_DEFINITION"
    " scalar join__FieldSet enum link__Purpose { SECURITY EXECUTION }"
    " enum join__Graph { A @join__graph(name: \"a\", url: \"http://127.0.0.1:1/a\")"
    "   B @join__graph(name: \"b\", url: \"http://127.0.0.1:1/b\")"
    "   C @join__graph(name: \"c\", url: \"http://127.0.0.1:1/c\") }"
    " type Query @join__type(graph: A) { t: T }"
    " type Mutation @join__type(graph: A) { m: T }"
    " type T @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\")"
    "   @join__type(graph: C, key: \"id\") {"
    "   id: ID!"
    "   a: T @join__field(graph: A) b: T @join__field(graph: A)"
    "   x(s: String): Int @join__field(graph: A) y: Int @join__field(graph: B)"
    "   w: Int @join__field(graph: A) @join__field(graph: B, external: true)"
    "   r(n: Int): Int @join__field(graph: B, requires: \"w\")"
    "   n0: T @join__field(graph: A) @join__field(graph: B)"
    "   n1: T @join__field(graph: B) @join__field(graph: C)"
    "   n2: T @join__field(graph: C) @join__field(graph: A)"
    "   l0: [T] @join__field(graph: A) @join__field(graph: B)"
    "   l1: [T] @join__field(graph: B) @join__field(graph: C)"
    "   l2: [T] @join__field(graph: C) @join__field(graph: A)"
    "   f0: Int @join__field(graph: A) @join__field(graph: B)"
    "   f1: Int @join__field(graph: B) @join__field(graph: C)"
    "   f2: Int @join__field(graph: C) @join__field(graph: A) }";

static struct schema *schema;

/* `opening`, then `item` and `closing` `count` times each with `middle` between them, and then `end`. In
 * `item`,
 * `#` is its number, `+` the next, and `%` the remainder by three. In `middle`, `#` is `count`. */
struct pattern {
    const char *name, *opening, *item, *middle, *closing, *end;
};

static void append_numbered(struct buffer *out, const char *text, uint32_t number)
{
    for (; *text; text++) {
        if (strchr("#+%", *text))
            buffer_append_decimal(out, *text == '%' ? number % 3 : number + (*text == '+'));
        else
            buffer_append_char(out, *text);
    }
}

static struct operation *prepare(const struct pattern *pattern, uint32_t count)
{
    static const struct operation_options checks = { .parse = { 150000, 500 },
                                                     .max_steps = GUARD_UNLIMITED,
                                                     .allows_introspection = true };
    struct arena arena = { 0 };
    struct buffer text = buffer_in(&arena);
    append_numbered(&text, pattern->opening, 0);
    for (uint32_t i = 0; i < count; i++)
        append_numbered(&text, pattern->item, i);
    append_numbered(&text, pattern->middle, count);
    for (uint32_t i = 0; i < count; i++)
        append_numbered(&text, pattern->closing, 0);
    append_numbered(&text, pattern->end, 0);

    struct request_errors errors = { .arena = &arena };
    struct operation *operation =
        operation_prepare(schema, buffer_str(&text), (struct str){ 0 }, &checks, &errors);
    if (!operation)
        fail_msg("%s: %.*s", pattern->name, STR_ARG(errors.first->message));
    arena_free(&arena);
    return operation;
}

enum verdict { PLANNED, TOO_COMPLEX, OUT_OF_MEMORY };

static enum verdict plan(const struct operation *operation, int64_t max_steps, size_t max_bytes)
{
    struct plan_options options = { .max_steps = max_steps };
    struct plan_request request = { .operation = operation, .options = &options, .allows_defer = true };
    struct diag diag;
    memory_release_spares();
    memory_set_budget(memory_in_use() + max_bytes);
    struct program *program = plan_compile(&request, &diag);
    memory_set_budget(SIZE_MAX);
    program_release(program);
    if (program)
        return PLANNED;
    if (diag.kind == DIAG_OUT_OF_MEMORY)
        return OUT_OF_MEMORY;
    assert_non_null(strstr(diag.message, "too complex to plan"));
    return TOO_COMPLEX;
}

#define TWICE(name, item)                                                                                    \
    {                                                                                                        \
        name, "{ t { ...F0 } }", " fragment F# on T { " item " }", " fragment F# on T { x }", "", ""         \
    }

static void what_is_too_large_is_refused_in_little_memory(void **state)
{
    (void)state;
    static const struct {
        struct pattern pattern;
        uint32_t count;
        size_t max_bytes;
    } cases[] = {
        { TWICE("objects", "a { ...F+ } b { ...F+ }"), 20, 2 * MIB },
        { TWICE("just too many", "a { ...F+ } b { ...F+ }"), 15, 2 * MIB },
        { TWICE("aliases", "p: a { ...F+ } q: a { ...F+ }"), 60, 2 * MIB },
        { TWICE("merged fields", "a { ...F+ } a { y } b { ...F+ } b { x }"), 20, 2 * MIB },
        { TWICE("shared fields", "f0 n% { ...F+ } l% { ...F+ }"), 20, 2 * MIB },
        { TWICE("deferred objects", "a { ...F+ @defer } b { ...F+ @defer }"), 20, 2 * MIB },
        { TWICE("deferred in place", "...F+ @defer ...F+ @defer"), 25, 12 * MIB },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct operation *operation = prepare(&cases[i].pattern, cases[i].count);
        enum verdict verdict = plan(operation, PLAN_DEFAULT_MAX_STEPS, cases[i].max_bytes);
        operation_free(operation);
        if (verdict != TOO_COMPLEX)
            fail_msg("%s: verdict %d", cases[i].pattern.name, verdict);
    }
}

/* A step of introspection writes many bytes, so here the memory runs out first. */
static void the_budget_of_steps_bounds_the_memory(void **state)
{
    (void)state;
    static const struct pattern pattern = {
        "introspection",
        "{",
        " a#: __schema { ...S }",
        "}",
        "",
        " fragment S on __Schema { types { ...T } again: types { ...T } }"
        " fragment T on __Type { name fields { name args { name } type { name } } }"
    };
    struct operation *operation = prepare(&pattern, 1000);
    assert_int_equal(plan(operation, 3000000, 36 * MIB), TOO_COMPLEX);
    operation_free(operation);
}

static void what_only_looks_too_large_is_planned(void **state)
{
    (void)state;
    static const struct {
        struct pattern pattern;
        uint32_t count;
    } cases[] = {
        { TWICE("just few enough", "a { ...F+ } b { ...F+ }"), 12 },
        { TWICE("merged", "a { ...F+ } a { ...F+ } f0 f1 f2 p: f0 q: f1 r: f2 u: f0 v: f1 w: f2"), 200 },
        { TWICE("skipped", "a { ...F+ } b @skip(if: true) { ...F+ } f0 f1 f2 p: f0 q: f1 r: f2"), 200 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct operation *operation = prepare(&cases[i].pattern, cases[i].count);
        enum verdict verdict = plan(operation, PLAN_DEFAULT_MAX_STEPS, 64 * MIB);
        operation_free(operation);
        if (verdict != PLANNED)
            fail_msg("%s: verdict %d", cases[i].pattern.name, verdict);
    }
}

/* To within a tenth. */
static int64_t least_steps(const struct operation *operation)
{
    int64_t low = 0;
    int64_t high = 1 << 20;
    while (high - low > high / 10) {
        int64_t middle = (low + high) / 2;
        *(plan(operation, middle, 64 * MIB) == PLANNED ? &high : &low) = middle;
    }
    return high;
}

static void eight_times_the_operation_takes_at_most_eleven_times_the_steps(void **state)
{
    (void)state;
    enum { FEW = 50, MANY = 8 * FEW, BYTES_PER_ITEM = 24 * 1024 };
    static const struct pattern patterns[] = {
        { "shared objects", "{ t {", " f0 f1 f2 n% {", "f0", "}", "} }" },
        { "shared objects, bare", "{ t {", " n% {", "f0 f1 f2", "}", "} }" },
        { "shared lists", "{ t {", " f0 f1 f2 l% {", "f0", "}", "} }" },
        { "shared lists, with unshared leaves", "{ t {", " x y l% {", "f0", "}", "} }" },
        { "a hop at each level", "{ t {", " y r a {", "x", "}", "} }" },
        { "aliased objects", "{ t {", " a#: n% { f0 f1 y }", "", "", "} }" },
        { "requirements in a mutation", "mutation { m {", " a#: r(n: #)", "", "", "} }" },
        { "mutations", "mutation {", " a#: m { y }", "", "", "}" },
        { "deferring mutations", "mutation {", " a#: m { x ... @defer { y } }", "", "", "}" },
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct operation *few = prepare(&patterns[i], FEW);
        struct operation *many = prepare(&patterns[i], MANY);
        int64_t steps = least_steps(few);
        enum verdict verdict = plan(many, 11 * steps, (size_t)MANY * BYTES_PER_ITEM);
        operation_free(few);
        operation_free(many);
        if (verdict != PLANNED)
            fail_msg("%s: verdict %d, after %lld steps for the small one", patterns[i].name, verdict,
                     (long long)steps);
    }
}

int main(void)
{
    struct diag diag;
    schema = schema_load(str_from(supergraph), &diag);
    if (!schema)
        fail_msg("%s", diag.message);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_too_large_is_refused_in_little_memory),
        cmocka_unit_test(the_budget_of_steps_bounds_the_memory),
        cmocka_unit_test(what_only_looks_too_large_is_planned),
        cmocka_unit_test(eight_times_the_operation_takes_at_most_eleven_times_the_steps),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    schema_free(schema);
    return failures;
}
