#include "tests/unit/schema/validation/verdicts.h"

#define DISABLED                                                                                             \
    "Introspection has been disabled. To turn it on, set `supergraph.introspection: true` in the "           \
    "router's config, or start the router with `--dev`."

static const struct verdict executable_definitions[] = {
    { "{ ping } ^type T { a: Int }", "The \"T\" definition is not executable." },
    { "^extend schema { mutation: Query } { ping }", "The schema definition is not executable." },
    { "^\"Text\" scalar S", "The \"S\" definition is not executable." },
    { "\"About it\" query Q(\"About this\" $v: Int) { ...F } \"And that\" fragment F on Query { take(int: "
      "$v) }",
      NULL },
    { 0 },
};

static const struct verdict operation_type_existence[] = {
    { "^mutation { anything }", "The mutation operation is not supported by the schema." },
    { "query A { ping } ^mutation B { ping }", "The mutation operation is not supported by the schema." },
    { 0 },
};

static const struct verdict operation_name_uniqueness[] = {
    { "query A { ping } query B { ping }", NULL },
    { "query A { ...A } fragment A on Query { ping }", NULL },
    { "query ^A { ping } subscription ^A { burnt }", "There can be only one operation named \"A\"." },
    { 0 },
};

static const struct verdict lone_anonymous_operation[] = {
    { "^{ ping } query A { ping }", "This anonymous operation must be the only defined operation." },
    { "^{ ping } ^{ ping }", "This anonymous operation must be the only defined operation.\n"
                             "This anonymous operation must be the only defined operation." },
    { 0 },
};

static const struct verdict single_root_field[] = {
    { "subscription { served { name salt @skip(if: true) } }", NULL },
    { "subscription { burnt ...F ... { burnt } } fragment F on Subscription { burnt }", NULL },
    { "subscription S { burnt ^served { name } ^again: burnt }",
      "Subscription \"S\" must select only one top level field." },
    { "subscription { burnt ...F } fragment F on Subscription { ^b: burnt }",
      "Anonymous Subscription must select only one top level field." },
    { "subscription { ^t: __typename }",
      "Anonymous Subscription must not select an introspection top level field." },
    { "subscription { burnt ^@include(if: true) }",
      "Anonymous Subscription must not use `@skip` or `@include` directives in the top level selection." },
    { "subscription($v: Boolean!) { ... ^@skip(if: $v) { burnt } }",
      "Anonymous Subscription must not use `@skip` or `@include` directives in the top level selection." },
    { 0 },
};

static const struct verdict introspection_depth[] = {
    { "{ __schema { types { fields { type { fields { name } } } } } }", NULL },
    { "{ __schema { types { fields { name } interfaces { name } possibleTypes { name } inputFields { name } "
      "} } }",
      NULL },
    { "{ ^__schema { types { fields { type { interfaces { possibleTypes { name } } } } } } }",
      "Maximum introspection depth exceeded" },
    { "{ a: __type(name: \"Cook\") { ...F } ^b: __type(name: \"Cook\") { interfaces { ...F } } } "
      "fragment F on __Type { interfaces { ... { inputFields { name } } } }",
      "Maximum introspection depth exceeded" },
    { 0 },
};

static const struct verdict introspection_off[] = {
    { "{ __typename cook { __typename } }", NULL },
    { "query A { ping } query B { __schema { description } }", NULL },
    { "{ ping ^__schema { description } }", DISABLED },
    { "{ self { ...F } } "
      "fragment F on Query { ...G } "
      "fragment G on Query { ^t: __type(name: \"Cook\") { name } }",
      DISABLED },
    { "{ ^pong }", "Cannot query field \"pong\" on type \"Query\"." },
    { "{ named { ^salt } }", "Cannot query field \"salt\" on type \"Named\"." },
    { "{ ^cook }", "Field \"cook\" of type \"Cook\" must have a selection of subfields." },
    { "{ take(^itn: 1, heat: ^LWO, span: {from: 1, ^stop: 1}) }",
      "Unknown argument \"itn\" on field \"Query.take\".\n"
      "Value \"LWO\" does not exist in \"Heat\" enum.\n"
      "Field \"stop\" is not defined by type \"Span\"." },
    { "{ ... on ^Qeury { ping } }", "Unknown type \"Qeury\"." },
    { 0 },
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERDICTS(executable_definitions),
        VERDICTS(operation_type_existence),
        VERDICTS(operation_name_uniqueness),
        VERDICTS(lone_anonymous_operation),
        VERDICTS(single_root_field),
        VERDICTS(introspection_depth),
        cmocka_unit_test_prestate(check_verdicts_without_introspection, (void *)introspection_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
