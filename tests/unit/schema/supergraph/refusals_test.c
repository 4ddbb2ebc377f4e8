#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "schema/schema.h"
#include "tests/unit/schema/supergraph/sketch.h"

/* A ^ in the text marks where the fault is. `message` is part of what is said, or NULL if the text loads.
 * One that starts with WARNS is part of the first warning about a text that loads. */
#define WARNS "warning: "

struct row {
    const char *sdl, *message;
};

static void check_row(struct row row)
{
    struct buffer sdl = { 0 };
    struct str after = str_from(row.sdl), before = str_cut(&after, '^');
    buffer_append(&sdl, before);
    buffer_append(&sdl, after);
    struct diag diag;
    struct schema *schema = schema_load(buffer_str(&sdl), &diag);
    struct str expected = str_from(row.message ? row.message : "It loads.");
    bool should_warn = str_starts_with(expected, STR(WARNS));
    bool warns = schema && schema->warnings.count > 0;
    if (schema)
        diag_fail(&diag, warns ? schema->warnings.items[0].offset : 0, "%s",
                  warns ? schema->warnings.items[0].message.ptr : "It loads.");
    bool is_in_place = after.len == 0 || diag.offset == before.len;
    if (warns != should_warn || !strstr(diag.message, expected.ptr + (warns ? strlen(WARNS) : 0)) ||
        !is_in_place)
        fail_msg("%s\nexpected: %s at %zu\n     got: %s at %zu", row.sdl, row.message, before.len,
                 diag.message, diag.offset);
    schema_free(schema);
    buffer_free(&sdl);
}

static void check_rows(const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        check_row(rows[i]);
}

#define BASE SKETCH QUERY
#define WITH_FIELDS(fields) SKETCH "type Query" IN_A "{ " fields " }\n"
#define ENTITY(directives, fields) BASE "type T" directives "{ id: ID t: T p(n: Int!): Int " fields "}"
#define IMPLEMENTS(promised, field)                                                                          \
    BASE "interface I" IN_A "{" promised "} type T implements I" IN_A "{" field "}"
#define FROM_CONTEXT(members)                                                                                \
    ENTITY(IN_A "@context(name: \"a__c\")", "f: Int" FIELD("graph: A, contextArguments: {" members "}"))

/* clang-format off */
static void names_other_kinds_of_file(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "", "The supergraph is empty. Compose one" },
        { "{ me { id } }", "This is an operation, not a supergraph" },
        { "type Query { a: Int }", "This is a plain schema or a subgraph's, not a supergraph" },
        { "type T @key(fields: \"id\") { id: ID }", "This is a subgraph's schema, not a supergraph. Compose" },
        { "extend type Query { a: Int }", "This is a subgraph's schema" },
        { "extend schema" LINK("federation/v2.9", "") "type Query { a: Int }", "router compose" },
        { BASE "^{ q }", "cannot hold operations" },
        { BASE "type T { a ^Int }", "Syntax Error: Expected \":\"" },
    };
    check_rows(rows, COUNT_OF(rows));
}

static void refuses_what_it_does_not_implement(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { SKETCH_WITH("^@link(url: \"https://example.com/guard/v1.0\", for: SECURITY)") QUERY,
          "links https://example.com/guard/v1.0 for SECURITY" },
        { SKETCH_WITH("@link(url: \"https://example.com/context/v0.1\", for: EXECUTION)") QUERY,
          "example.com/context/v0.1 for EXECUTION" },
        { SKETCH_WITH(LINK("authenticated/v0.2", ", for: SECURITY")) QUERY, "authenticated/v0.2 for SECURITY" },
        { SKETCH_WITH(LINK("connect/v0.2", ", for: EXECUTION")) QUERY, "connect/v0.2 for EXECUTION" },
        { SKETCH_WITH(LINK("cacheTag/v0.1", ", for: EXECUTION")) QUERY, NULL },
        { SKETCH_WITH(LINK("cacheTag/v0.2", ", for: EXECUTION")) QUERY, "cacheTag/v0.2 for EXECUTION" },
        { SKETCH_WITH(LINK("inaccessible/v0.3", ", for: SECURITY")) QUERY, "inaccessible/v0.3 for SECURITY" },
        { "extend schema" LINK("join/v1.0", "") SKETCH_GRAPHS QUERY, "join/v1.0, and the router does not" },
        { SKETCH_WITH(LINK("policy/v0.2", "")) QUERY, NULL },
        { SKETCH_WITH(LINK("policy/v0.2", ", as: \"p\"")) QUERY "scalar S ^@p(policies: [])",
          "uses \"@p\" of " APOLLO "policy/v0.2" },
        { SKETCH_WITH(LINK("requiresScopes/v1.0", ", import: {name: \"@requiresScopes\", as: \"@r\"}")) QUERY
          "enum E ^@r { V }", "requiresScopes/v1.0" },
        { SKETCH_WITH(LINK("policy/v0.1", "")) QUERY "scalar S ^@policy__novelty", "Unknown directive" },
        { BASE "scalar S ^@requiresScopes", "\"scopes\" is required" },
        { BASE "scalar S @policy(policies: [[\"a\", ^1]])", "must be a string" },
        { BASE "scalar S @policy(policies: [[^[\"a\"]]])", "must be a string" },
        { BASE "enum E { V ^@authenticated }", "would guard nothing here" },
        { BASE "union U" IN_A " ^@authenticated = Query", "would guard nothing here" },
        { BASE "input I { a: Int ^@authenticated }", "would guard nothing here" },
        { BASE "extend type Query { f(a: Int ^@authenticated): Int }", "would guard nothing here" },
        { SKETCH_WITH("^@authenticated") QUERY, "would guard nothing on the schema" },
        { BASE "scalar S ^@join__directive(name: \"authenticated\")", "would guard nothing" },
        { SKETCH_WITH(LINK("connect/v0.1", "")) QUERY "scalar S ^@join__directive(name: \"connect\")",
          "connect/v0.1" },
        { SKETCH_WITH("^@join__directive(name: \"link\", args: {url: \"" APOLLO "connect/v0.1\"})") QUERY,
          "connect/v0.1" },
        { SKETCH_WITH(LINK("cost/v0.1", ", import: [\"@cost\"]")) QUERY "scalar S @cost(weight: 1)", NULL },
        { BASE "scalar S @join__directive(graphs: [A], name: \"other\", args: {})", NULL },
        { BASE "scalar S ^@join__novelty", "Unknown directive \"@join__novelty\"" },
        { BASE "scalar S ^@inaccesible", "Unknown directive \"@inaccesible\"" },
        { BASE "scalar S @join__type(graph: A, ^keys: \"\")", "Unknown argument \"keys\"" },
        { BASE "scalar S @join__type(graph: A, ^graph: B)", "is given twice" },
        { SKETCH_WITH(LINK("tag/v0.3", ", as: \"join\"")) QUERY, "Two linked specifications are named" },
        { SKETCH_WITH(LINK("tag/v0.3", ", import: [^1]")) QUERY, "An import must be a string" },
        { SKETCH_WITH(LINK("tag/v0.3", ", import: [^{name: \"@a\", as: \"B\"}]")) QUERY, "only one of them" },
        { SKETCH_WITH(LINK("x/v0.3", ", import: [\"@a\", ^{name: \"@b\", as: \"@a\"}]")) QUERY, "Two imports" },
    };
    check_rows(rows, COUNT_OF(rows));
}

static void refuses_invalid_types(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { SKETCH, "no query root type" },
        { WITH_FIELDS("a: ID b: ID c: ID d: ID e: ID f: ID g: ID h: ID i: ID j: ID k: ID ^a: ID"), "defined twice" },
        { WITH_FIELDS("a: ID b: ID c: ID d: ID e: ID f: ID g: ID h: ID i: ID j: ID k: ID l: ID ^a: ID"),
          "defined twice" },
        { SKETCH "scalar ^Query", "The query root must be one of the graph's object types" },
        { BASE "schema { query: Query mutation: ^Query }", "root type of two kinds" },
        { BASE "schema { query: Query } ^schema { query: Query }", "The schema is defined twice" },
        { BASE "scalar ^Query", "Type \"Query\" is defined twice" },
        { BASE "scalar String  directive @skip on QUERY", NULL },
        { BASE "type ^Int { a: Int }", "defined twice" },
        { BASE "directive @d on FIELD directive @^d on FIELD", "\"@d\" is defined twice" },
        { BASE "scalar ^__S", "reserved for introspection" },
        { BASE "extend type ^Nothing { a: Int }", "Unknown type \"Nothing\"" },
        { BASE "^extend enum Query { V }", "another kind of type" },
        { BASE "^extend type __Type { a: Int }", "cannot be extended" },
        { BASE "enum ^E", "Type \"E\" is empty" },
        { BASE "enum E { V ^V }", "\"E.V\" is defined twice" },
        { BASE "union U = ^Int", "\"Int\" is not one" },
        { BASE "union U = Query | ^Query", "holds \"Query\" twice" },
        { WITH_FIELDS("a: [^Nothing]"), "Unknown type \"Nothing\"" },
        { WITH_FIELDS("^__typename: String"), "reserved for introspection" },
        { WITH_FIELDS("^a: __Type"), "cannot have an introspection type" },
        { WITH_FIELDS("a(x: Int, ^x: Int): Int"), "\"x\" is defined twice" },
        { WITH_FIELDS("a(x: ^Query): Int"), "needs an input type" },
        { WITH_FIELDS("a: ^I") "input I { a: Int }", "needs an output type" },
        { BASE "input I @oneOf { ^a: Int! }", WARNS "taken to be nullable" },
        { BASE "type T implements ^Query { q: Int }", "a type that is not an interface" },
        { BASE "interface I implements ^I { a: Int }", "cannot implement itself" },
        { BASE "interface I { a: Int } type ^T implements I { b: Int }", "lacks its field \"a\"" },
        { BASE "interface I { a: Int! } type T implements I { ^a: Int }", "its type does not fit" },
        { BASE "interface I { a(x: ID!): ID } type T implements I { ^a: ID }", "an argument is missing" },
        { BASE "interface I { a(x: ID): ID } type T implements I { ^a(x: Int): ID }", "has another type" },
        { IMPLEMENTS("a(^x: ID): ID", "a: ID"), WARNS "\"x\" is hidden" },
        { IMPLEMENTS("a(^x: ID): ID", "a(x: ID @inaccessible): ID"), WARNS "\"x\" is hidden" },
        { IMPLEMENTS("a(x: ID): ID", "a(^x: ID!): ID"), WARNS "whether it takes null" },
        { BASE "interface I { a: ID } type T implements I { ^a(x: ID!): ID }", "requires a further argument" },
        { IMPLEMENTS("a: ID", "a: ID") "interface J" IN_A "{ a: ID } extend interface I implements J",
          WARNS "does not count as \"J\"" },
    };
    check_rows(rows, COUNT_OF(rows));
}

static void refuses_a_broken_api_schema(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { WITH_FIELDS("^a: S") "scalar S @inaccessible", "its type \"S\" is @inaccessible" },
        { WITH_FIELDS("a(^x: join__Graph): Int"), "internal to federation" },
        { WITH_FIELDS("a(^x: Int! @inaccessible): Int"), "is required, so it cannot be @inaccessible" },
        { WITH_FIELDS("a(x: E = ^V): Int") "enum E { V @inaccessible W }", WARNS "the @inaccessible value \"V\"" },
        { WITH_FIELDS("a(x: I = {^a: 1}): Int") "input I { a: Int @inaccessible b: Int }", WARNS "field \"a\"" },
        { WITH_FIELDS("a(x: E = V @inaccessible): Int") "enum E { V @inaccessible W }", NULL },
        { BASE "union ^U" IN_A "= T type T @inaccessible { a: ID }", WARNS "clients get null" },
        { BASE "directive @d(^a: S) on FIELD scalar S @inaccessible", WARNS "is hidden, as its type is" },
        { WITH_FIELDS("a: link__T") "type link__T" IN_A "{ a: ID }", NULL },
        { BASE "enum ^E { V @inaccessible }", "all its members are @inaccessible" },
        { BASE "extend type Query @inaccessible", "query root type \"Query\" cannot be @inaccessible" },
        { BASE "scalar ID ^@inaccessible", "built-in type \"ID\" cannot be @inaccessible" },
        { BASE "interface I { a: ID } type T implements I { ^a: ID @inaccessible b: ID }", "it is @inaccessible" },
        { SKETCH_WITH("") "type Query" IN_A "{ ^a: S } scalar S @inaccessible", "its type \"S\" is" },
    };
    check_rows(rows, COUNT_OF(rows));
}

static void drops_bad_default_values(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { WITH_FIELDS("a(x: [[Float]] = 1, y: ID = 1, z: Int = -2147483648, s: S = {a: [B]}): ID") "scalar S", NULL },
        { WITH_FIELDS("a(x: Int = ^2147483648): Int"), WARNS "\"x\" is ignored: This is not a constant of type \"Int\"" },
        { WITH_FIELDS("a(x: Float = ^1e999): Int"), WARNS "type \"Float\"" },
        { WITH_FIELDS("a(x: [ID!] = [1, ^null]): Int"), WARNS "type \"ID!\"" },
        { WITH_FIELDS("a(x: E = \"V\"): Int") "enum E { V }", NULL },
        { WITH_FIELDS("a(x: E = ^W): Int") "enum E { V }", WARNS "type \"E\"" },
        { WITH_FIELDS("a(x: I = ^{}): Int") "input I { a: Int! }", WARNS "\"a\" is required" },
        { WITH_FIELDS("a(x: I = {^b: 1}): Int") "input I { a: Int }", WARNS "\"b\" is not defined" },
        { WITH_FIELDS("a(x: I = {^a: 1, a: 1}): Int") "input I { a: Int }", WARNS "\"a\" is given twice" },
        { WITH_FIELDS("a(x: I = ^{a: 1, b: 1}): Int") "input I @oneOf { a: Int b: Int }", WARNS "type \"I\"" },
        { BASE "input I { i: I = ^{} }", WARNS "contains itself" },
        { BASE "input I { j: [J] = [{}] } input J { i: I = {} }", WARNS "contains itself" },
        { BASE "input I { i: I = {i: null} }", NULL },
    };
    check_rows(rows, COUNT_OF(rows));
}

static void refuses_bad_joins(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { SKETCH_LINKS("v0.3", "") QUERY, "no enum join__Graph" },
        { BASE "extend enum join__Graph { ^D }", "has no @join__graph" },
        { BASE "extend enum join__Graph { D ^@join__graph(name: \"d\") }", "\"url\" is required" },
        { BASE "extend enum join__Graph { D ^@join__graph(name: \"a\", url: \"\") }", "Two subgraphs are named" },
        { BASE "extend enum join__Graph { D @join__graph(name: ^\"\\n\", url: \"\") }", "control characters" },
        { BASE "type ^T { a: Int }", "has no @join__type" },
        { ENTITY("@join__type(graph: ^D)", ""), "Unknown subgraph \"D\"" },
        { ENTITY("@join__type(graph: A, key: ^id)", ""), "\"key\" must be a string" },
        { ENTITY("^@join__type(graph: A, isInterfaceObject: true)", ""), "is not an interface" },
        { ENTITY("@join__type(graph: A, key: ^\"id {\")", ""), "Invalid field set \"id {\": Syntax Error" },
        { ENTITY(KEY(A, "t { nope }"), ""), "Type \"T\" has no field \"nope\"" },
        { ENTITY(KEY(A, "t"), ""), WARNS "without any of its fields" },
        { ENTITY(KEY(A, "id { id }"), ""), "\"id\" cannot have a selection" },
        { ENTITY(KEY(A, "...F"), ""), "named fragments" },
        { ENTITY(KEY(A, "id @skip(if: true)"), ""), "directives" },
        { ENTITY(KEY(A, "... on Int { id }"), ""), "\"Int\" is not one of the graph's objects" },
        { ENTITY(KEY(A, "p"), ""), WARNS "\"n\" is required" },
        { ENTITY(KEY(A, "p(n: $v)"), ""), WARNS "not a constant of type \"Int!\"" },
        { ENTITY(KEY(A, "id id: p(n: 1)"), ""), "\"id\" names two different fields" },
        { BASE "union U" KEY(A, "__typename") "= Query", "Only an object type or an interface can have a key" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, provides: ^\"id\"")), "cannot select from \"Int\"" },
        { ENTITY(IN_A, "f: Int ^@join__field(graph: B)"), "Subgraph \"b\" needs type \"T\"" },
        { ENTITY(IN_B, "^f: Query"), "Subgraph \"b\" needs type \"Query\"" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A") "^@join__field(graph: A)"), "two @join__field" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, type: ^\"[Int]\"")), "does not fit" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, type: ^\"T\"")), "does not fit" },
        { ENTITY(IN_A, "f: ID" FIELD("graph: A, type: ^\"Int\"")), WARNS "differs from the supergraph's type" },
        { ENTITY(IN_B, "f: Query" FIELD("graph: B, external: true")), NULL },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, overrideLabel: \"percent(0.00000001)\"")), NULL },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, overrideLabel: ^\"percent(1e1)\"")), "from 0 to 100" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, type: ^\"Nothing\"")), "Unknown type \"Nothing\"" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, type: ^\"Int?\"")), "Invalid type" },
        { ENTITY(IN_A, "f: Int" FIELD("graph: A, overrideLabel: ^\"percent(101)\"")), "from 0 to 100" },
        { ENTITY(IN_A "^@join__implements(graph: A, interface: \"Query\")", ""), "neither a member nor" },
        { FROM_CONTEXT("name: \"x\", type: \"ID\", context: ^\"a__d\", selection: \"id\""), "No type has" },
        { FROM_CONTEXT("name: ^\"x)\", type: \"ID\", context: \"a__c\", selection: \"id\""), "a GraphQL name" },
        { FROM_CONTEXT("name: \"x\", type: ^\"ID)\", context: \"a__c\", selection: \"id\""), "Invalid type" },
        { FROM_CONTEXT("name: \"x\", type: \"ID\", context: \"a__c\", selection: ^\"no\""), "no field \"no\"" },
        { FROM_CONTEXT("name: \"x\", type: \"ID\", context: \"a__c\", selection: ^\"id a: id\""), WARNS "single field" },
    };
    check_rows(rows, COUNT_OF(rows));
}
/* clang-format on */

/* Each input type's fields default to the next type, so a filled-in value has width ^ length parts. */
static void check_chain_of_defaults(int length, int width, const char *message)
{
    struct buffer sdl = { 0 };
    buffer_append(&sdl, STR(BASE));
    for (int link = 0; link < length; link++) {
        buffer_format(&sdl, "input I%d {", link);
        for (int field = 0; field < width; field++)
            buffer_format(&sdl, " f%d: I%d = {}", field, link + 1);
        buffer_append(&sdl, STR("}\n"));
    }
    buffer_format(&sdl, "input I%d { last: Int }", length);
    assert_true(buffer_terminate(&sdl));
    check_row((struct row){ sdl.data, message });
    buffer_free(&sdl);
}

static void bounds_filled_in_defaults(void **state)
{
    (void)state;
    check_chain_of_defaults(90, 1, NULL);
    check_chain_of_defaults(5000, 1, "more than 100 levels");
    check_chain_of_defaults(10, 2, NULL);
    check_chain_of_defaults(40, 2, "or 100000 parts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_other_kinds_of_file), cmocka_unit_test(refuses_what_it_does_not_implement),
        cmocka_unit_test(refuses_invalid_types),     cmocka_unit_test(refuses_a_broken_api_schema),
        cmocka_unit_test(drops_bad_default_values),  cmocka_unit_test(refuses_bad_joins),
        cmocka_unit_test(bounds_filled_in_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
