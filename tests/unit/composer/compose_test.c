#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/composer/sources.h"

#define NEXT "\n---\n"
#define QUERY "FED2 type Query { t: T } "
#define ENTITY(fields) "type T @key(fields: \"id\") { id: ID " fields " } "
#define OWNER(fields) QUERY ENTITY(fields) NEXT "FED2 "
#define SHARED(a, b) "FED2 type Query @shareable { " a " } " NEXT "FED2 type Query @shareable { " b " } "
#define INTERFACE                                                                                            \
    "FED2 type Query { i: I } interface I @key(fields: \"id\") { id: ID } "                                  \
    "type T implements I @key(fields: \"id\") { id: ID } "
#define LINK(url, rest) "extend schema @link(url: \"https://specs.apollo.dev/" url "\"" rest ") "
#define AUDIT(version)                                                                                       \
    "FED2 extend schema @link(url: \"https://example.com/audit/" version "\", import: [\"@audit\"]) "

/* The first error has the code, says that, and points at the ^ among other places. */
static const struct refusal {
    const char *code, *sources, *says;
} refusals[] = {
    { "INVALID_GRAPHQL", "directive @external(^) on FIELD_DEFINITION", "graphql-perl's to_doc" },
    { "INVALID_GRAPHQL", "type Query { a: ^Usr } type User { a: Int }", "Did you mean \"User\"?" },
    { "INVALID_GRAPHQL", "type Query { a: Int ^a: Int }", "defined twice" },
    { "INVALID_GRAPHQL", "type Query { a: Int ^@shareable }", "federation version: '2.3'" },
    { "INVALID_GRAPHQL", LINK("federation/v2.3", "") "type Query { a: Int ^@shareable }",
      "@federation__shareable" },
    { "INVALID_GRAPHQL", LINK("federation/v2.3", "") "type Query { a: Int ^@cost(weight: 1) }",
      "v2.9 or later" },
    { "INVALID_GRAPHQL", "type Query { a(i: I): Int } input I ^@oneOf { a: Int }", "directive @oneOf on" },
    { "INVALID_GRAPHQL", "type Query { a(^e: E = C): Int } enum E { A }", "C is not a value of type E" },
    { "INVALID_GRAPHQL", "type Query { a(i: I): Int } input I { ^i: I! }", "circle" },
    { "INVALID_GRAPHQL", "type Query implements I { ^a: Int } interface I { a: Int! }", "does not fit Int!" },
    { "INVALID_GRAPHQL", SHARED("a(^x: Int @deprecated): Int", "a(x: Int!): Int"), "cannot be deprecated" },
    { "INVALID_LINK_IDENTIFIER", "extend schema ^@link(url: \"https://example.com/a\")", "a version" },
    { "UNKNOWN_FEDERATION_LINK_VERSION", LINK("federation/v2.99", ""), "v2.0 to v2.14" },
    { "INVALID_LINK_DIRECTIVE_USAGE", LINK("federation/v2.0", ", import: [^\"@policy\"]"), "v2.6 or later" },
    { "UNSUPPORTED_FEATURE", "FED2 " LINK("connect/v0.2", ", import: [\"@connect\"]"), "Apollo Connectors" },
    { "DIRECTIVE_DEFINITION_INVALID", "FED2 directive @^key(field: String) on OBJECT",
      "no argument \"field\"" },
    { "TYPE_DEFINITION_INVALID", "FED2 input ^federation__FieldSet { a: Int }", "a scalar" },
    { "ROOT_QUERY_USED", "schema { query: Q } type Q { a: Int } type ^Query { a: Int }", "Rename" },
    { "KEY_INVALID_FIELDS", QUERY "type T ^@key(fields: \"user_id\") { userId: ID }", "camelizes" },
    { "KEY_INVALID_FIELDS_TYPE", QUERY "type T ^@key(fields: [\"id\"]) { id: ID }", "one string" },
    { "KEY_FIELDS_HAS_ARGS", QUERY "type T ^@key(fields: \"id\") { id(a: Int): ID }", "takes arguments" },
    { "REQUIRES_FIELDS_MISSING_EXTERNAL", QUERY ENTITY("a: Int b: Int ^@requires(fields: \"a\")"),
      "\"T.a\"" },
    { "PROVIDES_ON_NON_OBJECT_FIELD", QUERY ENTITY("^a: Int @provides(fields: \"a\")"), "no fields" },
    { "EXTERNAL_UNUSED", OWNER("a: Int") ENTITY("^a: Int @external"), "\"T.a\"" },
    { "TYPE_WITH_ONLY_UNUSED_EXTERNAL", "type Query { t: T } type ^T { a: Int @external }", "its @key" },
    { "INTERFACE_KEY_NOT_ON_IMPLEMENTATION", INTERFACE "type ^U implements I { id: ID }", "\"id\"" },
    { "COST_APPLIED_TO_INTERFACE_FIELD", QUERY "interface T { a: Int ^@cost(weight: 1) }",
      "implementations" },
    { "LIST_SIZE_INVALID_SLICING_ARGUMENT",
      "FED2 type Query { a: [Int] @listSize(slicingArguments: [^\"n\"]) }", "Int" },
    { "CONTEXT_NOT_SET", QUERY ENTITY("a(^x: ID @fromContext(field: \"$c { id }\")): Int"),
      "@context(name: \"c\")" },
    { "CONTEXT_INVALID_SELECTION",
      QUERY ENTITY(
          "a(^x: Int @fromContext(field: \"$c { id }\")): Int") "extend type T @context(name: \"c\")",
      "gives ID" },

    { "NO_QUERIES", "FED2 " ENTITY(""), "Query" },
    { "TYPE_KIND_MISMATCH", OWNER("") "enum ^T { A }", "an enum in \"b\"" },
    { "EXTENSION_WITH_NO_BASE", QUERY "extend type ^T { a: Int }", "no subgraph defines" },
    { "EXTENSION_WITH_NO_BASE", "type Query { e: E } extend enum ^E { A }", "no subgraph defines" },
    { "EXTENSION_WITH_NO_BASE", "type Query { a: Int } scalar T" NEXT "extend type ^T { a: Int }",
      "owns it" },
    { "FIELD_TYPE_MISMATCH",
      INTERFACE
      "extend type Query { j: T @shareable }" NEXT
      "FED2 type Query { ^j: I @shareable } type I @interfaceObject @key(fields: \"id\") { id: ID }",
      "T in subgraph" },
    { "FIELD_TYPE_MISMATCH", SHARED("a: Int", "^a: [Int]"), "[Int] in \"b\"" },
    { "FIELD_ARGUMENT_DEFAULT_MISMATCH", SHARED("a(x: Int = 1): Int", "a(^x: Int = 2): Int"), "2 in \"b\"" },
    { "REQUIRED_ARGUMENT_MISSING_IN_SOME_SUBGRAPH", SHARED("a(x: Int!): Int", "^a: Int"),
      "missing in subgraph \"b\"" },
    { "ENUM_VALUE_MISMATCH", "type Query { a(e: E): E } enum E { A ^B }" NEXT "enum E { A }", "\"E.B\"" },
    { "EMPTY_MERGED_INPUT_TYPE", "type Query { a: Int } input I { a: Int }" NEXT "input ^I { b: Int }",
      "nothing" },
    { "INVALID_FIELD_SHARING", OWNER("a: Int @shareable") ENTITY("^a: Int"),
      "not shareable in subgraph \"b\"" },
    { "INVALID_FIELD_SHARING", OWNER("} type PageInfo { a: Int") "type PageInfo { ^a: Int }",
      "GraphQL::Types::Relay::PageInfo" },
    { "INVALID_FIELD_SHARING", "FED2 type Query { node: ID }" NEXT "FED2 type Query { ^node: ID }",
      "HasNodeField" },
    { "EXTERNAL_MISSING_ON_BASE", QUERY ENTITY("^a: Int @external b: Int @requires(fields: \"a\")"),
      "owns it" },
    { "EXTERNAL_TYPE_MISMATCH", OWNER("a: Int!") ENTITY("^a: Int @external b: Int @requires(fields: \"a\")"),
      "Int!" },
    { "OVERRIDE_FROM_SELF_ERROR", QUERY ENTITY("^a: Int @override(from: \"a\")"), "its own" },
    { "OVERRIDE_LABEL_INVALID",
      OWNER("a: Int") ENTITY("a: Int ^@override(from: \"a\", label: \"percent(101)\")"), "0 to 100" },
    { "DIRECTIVE_COMPOSITION_ERROR",
      AUDIT("v1.0") "^@composeDirective(name: \"@audit\") type Query { a: Int }", "not defined" },
    { "INTERFACE_FIELD_NO_IMPLEM", INTERFACE NEXT "FED2 interface I { ^b: Int }", "no subgraph gives it" },
    { "INTERFACE_KEY_MISSING_IMPLEMENTATION_TYPE",
      INTERFACE NEXT "FED2 interface I { id: ID } type U implements I { id: ID }", "\"U\"" },
    { "REFERENCED_INACCESSIBLE", QUERY "type ^T @inaccessible { a: Int }", "\"Query.t\"" },
    { "ONLY_INACCESSIBLE_CHILDREN", QUERY "type ^T { a: Int @inaccessible }", "all its members" },
    { "DEFAULT_VALUE_USES_INACCESSIBLE",
      "FED2 type Query { a(^e: [E] = [B]): Int } enum E { A B @inaccessible }", "\"E.B\"" },
    { "MISSING_TRANSITIVE_AUTH_REQUIREMENTS",
      OWNER("a: Int @policy(policies: [[\"p\"]])")
          ENTITY("a: Int @external ^b: Int @requires(fields: \"a\") @policy(policies: [[\"p\"], [\"q\"]])"),
      "\"T.a\"" },

    { "SATISFIABILITY_ERROR",
      "FED2 type Query { t(id: ID!, n: Int): T } " ENTITY("") NEXT
      "FED2 type T { id: ID @shareable ^a: Int }",
      "Operation: query { t(id: \"1\") { a } }" },
    { "SATISFIABILITY_ERROR", OWNER("") "type T @key(fields: \"k\") { k: ID }", "needs the key \"k\"" },
    { "SATISFIABILITY_ERROR", OWNER("") "type T @key(fields: \"id\", resolvable: false) { id: ID ^a: Int }",
      "no resolvable key" },
    { "SATISFIABILITY_ERROR",
      QUERY ENTITY("") NEXT "directive @key(fields: String!) on OBJECT type T { id: ID ^a: Int }",
      "graphql-perl's to_doc" },
    { "SATISFIABILITY_ERROR",
      OWNER("^a: Int @requires(fields: \"b\") b: Int @external")
          ENTITY("b: Int @requires(fields: \"a\") a: Int @external"),
      "requires \"b\"" },
    { "SATISFIABILITY_ERROR",
      QUERY "type T { id: ID @shareable ^a: Int }" NEXT
            "FED2 type T { id: ID @shareable a: Int @override(from: \"a\", label: \"x\") }",
      "{ t { a } }" },
    { "SATISFIABILITY_ERROR",
      QUERY ENTITY(
          "^a(x: ID @fromContext(field: \"$c { id }\")): Int") "type C @context(name: \"c\") { id: ID t: T }",
      "context" },
    { "SATISFIABILITY_ERROR",
      "FED2 type Query { a: Int } type Mutation { m: V @shareable } type V { a: Int }" NEXT
      "FED2 type Mutation { m: V @shareable } type V { ^b: Int }",
      "mutation { m { b } }" },
    { "SATISFIABILITY_ERROR",
      "FED2 type Query { l: L } type L { t: T @shareable } " ENTITY("") NEXT
      "FED2 type L @key(fields: \"t { k }\") { t: T ^a: Int } " ENTITY("k: ID"),
      "{ l { a } }" },
    { "SATISFIABILITY_ERROR",
      "FED2 type Query { a: Int } type Mutation { ^q: Query }" NEXT
      "FED2 type Query { a: Int @override(from: \"a\") }",
      "no field of its type left" },
    { "INTERFACE_OBJECT_USAGE_ERROR",
      "type Query { i: I } interface ^I @key(fields: \"id\") { id: ID }" NEXT
      "FED2 type I @interfaceObject @key(fields: \"id\") { id: ID }",
      "Federation 2.3" },
    { "SHAREABLE_HAS_MISMATCHED_RUNTIME_TYPES",
      "FED2 type Query { ^u: U @shareable } union U = A type A { a: Int }" NEXT
      "FED2 type Query { u: U @shareable } union U = B type B { b: Int }",
      "{ u { __typename } }" },
};

/* The supergraph, followed by the hints, has the first text and lacks the second. */
static const struct success {
    const char *sources, *has, *lacks;
} successes[] = {
    { SHARED("a(x: Int, y: Int): Int!", "a(x: Int!): Int"),
      "a(x: Int!): Int @join__field(graph: A, type: \"Int!\")", "y: Int" },
    { SHARED("a(x: Int = 1): Int", "a(x: Int): Int"), "INCONSISTENT_DEFAULT_VALUE_PRESENCE",
      "a(x: Int = 1): Int\n}" },
    { "type Query { a(e: E = \"A\"): Int } enum E { A B }" NEXT "enum E { A }", "a(e: E = A)",
      "B @join__enumValue" },
    { "type Query { a: E } enum E { A }" NEXT "enum E { B }", "B @join__enumValue(graph: B)", NULL },
    { "schema { query: Q } type Q { q: Q _service: _Service! } type _Service { sdl: String }", "q: Query",
      "_service" },
    { "type Query { t: T } " ENTITY("a: Int") NEXT
      "extend type T @key(fields: id) { id: ID @external a: Int @external b: Int @requires(fields: \"id\") }",
      "a: Int @join__field(graph: A)\n  b: Int @join__field(graph: B)\n", "external: true" },
    { OWNER("a: Int") ENTITY("a: Int @override(from: \"a\")"),
      "a: Int @join__field(graph: B, override: \"a\")\n", NULL },
    { OWNER("a: Int") ENTITY("a: Int @override(from: \"a\", label: \"percent(2.5)\")"),
      "@join__field(graph: A, overrideLabel: \"percent(2.5)\")", NULL },
    { INTERFACE NEXT "FED2 type I @interfaceObject @key(fields: \"id\") { id: ID b: Int }",
      "b: Int @join__field\n", NULL },
    { INTERFACE "extend interface I @key(fields: \"id id\")", "key: \"id id\"", NULL },
    { "directive @oneOf on INPUT_OBJECT type Query { a(i: I): Int } input I @oneOf { a: Int }",
      "\n  @oneOf\n", NULL },
    { SHARED("a: Int @requiresScopes(scopes: [[\"x\"], [\"y\"]])",
             "a: Int @requiresScopes(scopes: [[\"x\"], [\"z\"]])"),
      "@requiresScopes(scopes: [[\"x\"], [\"y\", \"z\"]])", NULL },
    { "FED2 type Query { i: I } interface I { a: Int } type T implements I { a: Int @authenticated }",
      "interface I\n  @join__type(graph: A)\n{\n  a: Int @authenticated", NULL },
    { SHARED("a: Int @cost(weight: 10) @tag(name: \"x\")",
             "a: Int @cost(weight: 9) @tag(name: \"x\") @tag(name: \"y\")"),
      "a: Int @cost(weight: 10) @tag(name: \"x\") @tag(name: \"y\")\n", NULL },
    { "FED2 type Query { a: Int @cacheTag(format: \"a\") }",
      "name: \"federation__cacheTag\", args: {format: \"a\"}", NULL },
    { "FED2 type Query { c: C } type C @context(name: \"c\") { id: ID t: T } " ENTITY(
          "a(x: ID @fromContext(field: \"$c { id }\")): Int"),
      "a: Int @join__field(graph: A, contextArguments: [{context: \"a__c\", name: \"x\"", NULL },
    { AUDIT("v1.0") "@composeDirective(name: \"@audit\") directive @audit on OBJECT directive @own on OBJECT "
                    "type Query @audit @own { a: Int }",
      "\n  @audit\n", "@own" },
    { "directive @a on FIELD | QUERY directive @b on FIELD type Query { a: Int }" NEXT
      "directive @a on FIELD type T { a: Int }",
      "directive @a on FIELD\n", "\ndirective @b" },
    /* Only the way through b has the key of c, and only @provides has that of b. */
    { "FED2 type Query { t: T @provides(fields: \"k\") } type T { k: ID @external } " NEXT
      "FED2 type T @key(fields: \"k\") { k: ID id: ID @shareable }" NEXT "FED2 " ENTITY("a: Int"),
      "provides: \"k\"", NULL },
};

static bool has(const struct buffer *text, const char *wanted)
{
    return wanted && memmem(text->data, text->len, wanted, strlen(wanted));
}

static bool points_at(const struct compose_problem *problem, struct compose_place mark)
{
    VEC_EACH (place, problem->places)
        if (place.source == mark.source && place.offset == mark.offset)
            return true;
    return !mark.source;
}

/* `text` gets the supergraph and the problems. */
static bool compose_text(struct str source, struct test_sources *sources, struct composition *result,
                         struct buffer *text)
{
    test_sources_read(sources, source);
    bool is_composed = compose(sources->items, sources->count, result);
    buffer_append(text, result->supergraph);
    composition_write_problems(result, text);
    buffer_terminate(text);
    return is_composed;
}

static void free_all(struct test_sources *sources, struct composition *result, struct buffer *text)
{
    composition_free(result);
    test_sources_free(sources);
    buffer_free(text);
}

static void errors_have_a_code_a_place_and_a_fix(void **state)
{
    (void)state;
    int failures = 0;
    for (const struct refusal *row = refusals; row < refusals + COUNT_OF(refusals); row++) {
        struct test_sources sources;
        struct composition result;
        struct buffer text = { 0 };
        const struct compose_problem *first =
            compose_text(str_from(row->sources), &sources, &result, &text) ? NULL : result.errors.items[0];
        if (!first || strcmp(first->code, row->code) != 0 || !points_at(first, sources.mark) ||
            first->fix.len == 0 || !has(&text, row->says) || result.supergraph.len > 0) {
            print_error("%s\nshould give %s, and say: %s\n%s\n", row->sources, row->code, row->says,
                        text.data);
            failures++;
        }
        free_all(&sources, &result, &text);
    }
    assert_int_equal(failures, 0);
}

static void subgraphs_merge(void **state)
{
    (void)state;
    int failures = 0;
    for (const struct success *row = successes; row < successes + COUNT_OF(successes); row++) {
        struct test_sources sources;
        struct composition result;
        struct buffer text = { 0 };
        bool is_composed = compose_text(str_from(row->sources), &sources, &result, &text);
        const struct buffer supergraph = { text.data, .len = result.supergraph.len };
        if (!is_composed || !has(&text, row->has) || has(&supergraph, row->lacks)) {
            print_error("%s\nshould have: %s\n%s\n", row->sources, row->has, text.data);
            failures++;
        }
        free_all(&sources, &result, &text);
    }
    assert_int_equal(failures, 0);
}

static void one_run_finds_the_errors_of_every_stage(void **state)
{
    (void)state;
    struct test_sources sources;
    struct composition result;
    struct buffer text = { 0 };
    compose_text(STR(OWNER("a: Int b: Int") "type T @key(fields: \"id\", resolvable: false) { id: ID a: Int "
                                            "@external b: Int c: Int }"),
                 &sources, &result, &text);
    assert_int_equal(result.errors.count, 3);
    assert_string_equal(result.errors.items[0]->code, "EXTERNAL_UNUSED");
    assert_string_equal(result.errors.items[1]->code, "INVALID_FIELD_SHARING");
    assert_string_equal(result.errors.items[2]->code, "SATISFIABILITY_ERROR");
    free_all(&sources, &result, &text);
}

static void the_fields_of_one_type_make_one_error(void **state)
{
    (void)state;
    struct test_sources sources;
    struct composition result;
    struct buffer text = { 0 };
    compose_text(STR(OWNER("a: Int b: Int") ENTITY("a: Int b: Int")), &sources, &result, &text);
    assert_int_equal(result.errors.count, 1);
    assert_true(has(&text, "\"T.a\" and \"T.b\""));
    free_all(&sources, &result, &text);

    compose_text(STR(OWNER("") "type T { id: ID @shareable a: Int b: Int }"), &sources, &result, &text);
    assert_int_equal(result.errors.count, 1);
    assert_true(has(&text, "The same holds for \"T.b\"."));
    free_all(&sources, &result, &text);
}

/* Each implementation doubles the alternatives of the interface's rule. */
static void work_is_bounded(void **state)
{
    (void)state;
    struct buffer source = { 0 }, text = { 0 };
    buffer_append(&source, STR("FED2 type Query { i: I } interface I { a: Int }"));
    for (int i = 0; i < 40; i++)
        buffer_format(&source, "type T%d implements I @policy(policies: [[\"a%d\"], [\"b%d\"]]) { a: Int }",
                      i, i, i);
    struct test_sources sources;
    struct composition result;
    assert_false(compose_text(buffer_str(&source), &sources, &result, &text));
    assert_string_equal(result.errors.items[0]->code, "TOO_COMPLEX");
    free_all(&sources, &result, &text);
    buffer_free(&source);
}

#ifdef MEMORY_FAULT_INJECTION
static void running_out_of_memory_is_an_error(void **state)
{
    (void)state;
    struct test_sources sources;
    test_sources_read(&sources,
                      STR(OWNER("a: Int") ENTITY("a: Int @external b: Int @requires(fields: \"a\")")));
    bool is_composed = false;
    for (size_t nth = 1; !is_composed; nth += 7) {
        struct composition result;
        memory_fail_at(nth);
        is_composed = compose(sources.items, sources.count, &result);
        memory_fail_at(0);
        if (!is_composed)
            assert_string_equal(result.errors.items[0]->code, "OUT_OF_MEMORY");
        composition_free(&result);
    }
    test_sources_free(&sources);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_have_a_code_a_place_and_a_fix),
        cmocka_unit_test(subgraphs_merge),
        cmocka_unit_test(one_run_finds_the_errors_of_every_stage),
        cmocka_unit_test(the_fields_of_one_type_make_one_error),
        cmocka_unit_test(work_is_bounded),
#ifdef MEMORY_FAULT_INJECTION
        cmocka_unit_test(running_out_of_memory_is_an_error),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
