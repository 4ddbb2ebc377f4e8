#include "tests/unit/schema/validation/verdicts.h"

#define USE_ALIASES " Use different aliases on the fields to fetch both if this was intentional."

static const struct verdict field_selections[] = {
    { "{ dish { __typename ... on Named { name } } self { __type(name: \"Cook\") { name } } }", NULL },
    { "{ ^pong }", "Cannot query field \"pong\" on type \"Query\". Did you mean \"ping\"?" },
    { "{ ^PING }", "Cannot query field \"PING\" on type \"Query\". Did you mean \"ping\"?" },
    { "{ cook { ^a: nike } }",
      "Cannot query field \"nike\" on type \"Cook\". Did you mean \"name\" or \"nick\"?" },
    { "{ ^unheardOf { deeper } }", "Cannot query field \"unheardOf\" on type \"Query\"." },
    { "{ dish { ^name } }", "Cannot query field \"name\" on type \"Dish\". Did you mean to use an inline "
                            "fragment on \"Named\", \"Cake\", or \"Soup\"?" },
    { "{ named { ^size } }", "Cannot query field \"size\" on type \"Named\". Did you mean to use an inline "
                             "fragment on \"Cake\" or \"Soup\"?" },
    { "{ cook { ^__schema { description } } }", "Cannot query field \"__schema\" on type \"Cook\"." },
    { "{ cook { ^secret ^secrets } }", "Cannot query field \"secret\" on type \"Cook\".\n"
                                       "Cannot query field \"secrets\" on type \"Cook\"." },
    { "{ named { ^lid } }", "Cannot query field \"lid\" on type \"Named\"." },
    { 0 },
};

static const struct verdict leaf_field_selections[] = {
    { "{ ^cook }",
      "Field \"cook\" of type \"Cook\" must have a selection of subfields. Did you mean \"cook { ... }\"?" },
    { "{ ping ^{ a } }", "Field \"ping\" must not have a selection since type \"Int\" has no subfields." },
    { "{ __typename ^{ a } }",
      "Field \"__typename\" must not have a selection since type \"String!\" has no subfields." },
    { 0 },
};

static const struct verdict field_selection_merging[] = {
    { "{ ping ping a: take(int: 1) b: take(int: 2) cook { name } cook { name nick } }", NULL },
    { "{ take(int: 1, span: {from: 1, to: 2}) take(span: {to: 2, from: 1}, int: 1) }", NULL },
    { "{ cook { x: name } self { cook { x: age } } }", NULL },
    { "{ dish { ... on Soup { x: salt } ... on Cake { x: sugar } } }", NULL },
    { "{ dish { ... on Soup { cook { x: name } } ... on Cake { cook { x: nick } } } }", NULL },
    { "{ dish { ... on Soup { x: __typename } ... on Cake { x: sugar } } }", NULL },
    { "{ cook { ^x: name ^x: nick } }",
      "Fields \"x\" conflict because \"name\" and \"nick\" are different fields." USE_ALIASES },
    { "{ ^take(int: 1) ^take }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "{ ^take(int: 1) ^take(float: 1) }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "{ ^take(ints: [1, 2]) ^take(ints: [2, 1]) }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "{ ^take(json: {a: 1, b: 2}) ^take(json: {b: 1, a: 2}) }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "{ ^take(json: A) ^take(json: \"A\") }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "query($a: Int, $b: Int) { ^take(int: $a) ^take(int: $b) }",
      "Fields \"take\" conflict because they have differing arguments." USE_ALIASES },
    { "{ dish { ... on Soup { ^size } ... on Cake { ^size } } }",
      "Fields \"size\" conflict because they return conflicting types \"Int!\" and \"Int\"." USE_ALIASES },
    { "{ dish { ... on Soup { ^x: spices } ... on Cake { ^x: flavour } } }",
      "Fields \"x\" conflict because they return conflicting types \"[String]\" and "
      "\"String\"." USE_ALIASES },
    { "{ dish { ... on Soup { ^x: cook { age } } ... on Cake { ^x: sugar } } }",
      "Fields \"x\" conflict because they return conflicting types \"Cook\" and \"Int\"." USE_ALIASES },
    { "{ named { ... on Soup { x: name } ... on Cake { ^x: flavour } ^x: name } }",
      "Fields \"x\" conflict because \"flavour\" and \"name\" are different fields." USE_ALIASES },
    { "{ ^cook { ^boss { ^x: name } } ^cook { ^boss { ^x: nick } } }",
      "Fields \"cook\" conflict because subfields \"boss\" conflict because subfields \"x\" conflict because "
      "\"name\" and \"nick\" are different fields." USE_ALIASES },
    { "{ dish { ... on Soup { ^cook { ^x: name } } ... on Cake { ^cook { ^x: age } } } }",
      "Fields \"cook\" conflict because subfields \"x\" conflict because they return conflicting types "
      "\"String\" and \"Int\"." USE_ALIASES },
    { "{ named { ^cook { ^x: name } ... on Soup { cook { age } } ... on Cake { ^cook { ^x: nick } } } }",
      "Fields \"cook\" conflict because subfields \"x\" conflict because \"name\" and \"nick\" are different "
      "fields." USE_ALIASES },
    { "{ a: cook { ...F ...G } b: cook { ...F ...G } } "
      "fragment F on Cook { ^x: name } "
      "fragment G on Cook { ^x: nick }",
      "Fields \"x\" conflict because \"name\" and \"nick\" are different fields." USE_ALIASES },
    { "{ dish { ... on Soup { cook { ...F } } ... on Cake { cook { ...G } } } ^cook { ...F } ^cook { ...G } "
      "} "
      "fragment F on Cook { ^x: name } "
      "fragment G on Cook { ^x: nick }",
      "Fields \"cook\" conflict because subfields \"x\" conflict because \"name\" and \"nick\" are different "
      "fields." USE_ALIASES },
    { "{ ^x: ping @skip(if: true) ^x: take }",
      "Fields \"x\" conflict because \"ping\" and \"take\" are different fields." USE_ALIASES },
    { 0 },
};

static const struct verdict argument_names[] = {
    { "{ take(^itn: 1) }",
      "Unknown argument \"itn\" on field \"Query.take\". Did you mean \"int\", \"id\", or \"ints\"?" },
    { "{ take(^secret: 1) }", "Unknown argument \"secret\" on field \"Query.take\"." },
    { "{ ping @trace(^lable: \"\") }",
      "Unknown argument \"lable\" on directive \"@trace\". Did you mean \"label\"?" },
    { 0 },
};

static const struct verdict argument_uniqueness[] = {
    { "{ take(^int: 1, ^int: 1, ^int: 1) }", "There can be only one argument named \"int\"." },
    { "{ ping @skip(^if: true, ^if: true) }", "There can be only one argument named \"if\"." },
    { "{ take(int: 1 float: 1 string: \"\" boolean: true id: 1 heat: LOW json: 1 ints: 1 ^grid: 1 ^grid: 1) "
      "}",
      "There can be only one argument named \"grid\"." },
    { 0 },
};

static const struct verdict required_arguments[] = {
    { "{ need(a: 1) }", NULL },
    { "{ ^need(b: 1) }",
      "Field \"need\" argument \"a\" of type \"Int!\" is required, but it was not provided." },
    { "{ ^__type { name } }",
      "Field \"__type\" argument \"name\" of type \"String!\" is required, but it was not provided." },
    { "{ ping ^@skip }",
      "Directive \"@skip\" argument \"if\" of type \"Boolean!\" is required, but it was not provided." },
    { 0 },
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERDICTS(field_selections), VERDICTS(leaf_field_selections), VERDICTS(field_selection_merging),
        VERDICTS(argument_names),   VERDICTS(argument_uniqueness),   VERDICTS(required_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
