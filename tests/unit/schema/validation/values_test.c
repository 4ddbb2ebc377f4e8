#include "tests/unit/schema/validation/verdicts.h"

static const struct verdict values_of_correct_type[] = {
    { "{ take(int: -2147483648, float: 1, string: \"\", boolean: false, id: 12345678901234567890123, heat: "
      "LOW) }",
      NULL },
    { "{ take(int: null, ints: 1, grid: [1, [2], null], orders: {heat: HIGH}, json: {a: [B, null, 1e999]}) }",
      NULL },
    { "{ take(int: ^2147483648) }", "Int cannot represent non 32-bit signed integer value: 2147483648" },
    { "{ take(int: ^1.0) }", "Int cannot represent non-integer value: 1.0" },
    { "{ take(int: ^[1]) }", "Int cannot represent non-integer value: [1]" },
    { "{ take(float: ^\"1\") }", "Float cannot represent non numeric value: \"1\"" },
    { "{ take(float: ^1e309) }", "Float cannot represent non numeric value: 1e309" },
    { "{ take(string: ^A) }", "String cannot represent a non string value: A" },
    { "{ take(boolean: ^0) }", "Boolean cannot represent a non boolean value: 0" },
    { "{ take(id: ^1.5) }", "ID cannot represent a non-string and non-integer value: 1.5" },
    { "{ take(heat: ^low) }",
      "Value \"low\" does not exist in \"Heat\" enum. Did you mean the enum value \"LOW\"?" },
    { "{ take(heat: ^\"LOW\") }",
      "Enum \"Heat\" cannot represent non-enum value: \"LOW\". Did you mean the enum value \"LOW\"?" },
    { "{ take(heat: ^SECRET) }", "Value \"SECRET\" does not exist in \"Heat\" enum." },
    { "{ take(ints: [1, ^\"2\", ^[3]]) }", "Int cannot represent non-integer value: \"2\"\n"
                                           "Int cannot represent non-integer value: [3]" },
    { "{ take(grid: [[^null]]) }", "Expected value of type \"Int!\", found null." },
    { "{ need(a: 1, b: ^null) }", "Expected value of type \"Int!\", found null." },
    { "{ take(span: ^[{from: 1}]) }", "Expected value of type \"Span\", found [{from: 1}]." },
    { "{ take(orders: ^1) }", "Expected value of type \"[Order!]\", found 1." },
    { "query($v: Int = ^\"1\") { take(int: $v) }", "Int cannot represent non-integer value: \"1\"" },
    { 0 },
};

static const struct verdict one_of_input_objects[] = {
    { "{ take(pick: {id: 1}) }", NULL },
    { "{ take(pick: ^{}) }", "OneOf Input Object \"Pick\" must specify exactly one key." },
    { "{ take(pick: ^{id: 1, name: null}) }", "OneOf Input Object \"Pick\" must specify exactly one key." },
    { "{ take(pick: ^{id: null}) }", "Field \"Pick.id\" must be non-null." },
    { 0 },
};

static const struct verdict input_object_field_names[] = {
    { "{ take(span: {from: 1, ^stop: 2}) }",
      "Field \"stop\" is not defined by type \"Span\". Did you mean \"step\" or \"to\"?" },
    { "{ take(order: {^secret: 1}) }", "Field \"secret\" is not defined by type \"Order\"." },
    { 0 },
};

static const struct verdict input_object_field_uniqueness[] = {
    { "{ take(json: {a: {a: 1}, b: {a: 1}}) }", NULL },
    { "{ take(span: {^from: 1, ^from: 1}) }", "There can be only one input field named \"from\"." },
    { "{ take(json: [{^a: 1, ^a: 2}]) }", "There can be only one input field named \"a\"." },
    { 0 },
};

static const struct verdict input_object_required_fields[] = {
    { "{ take(order: {span: ^{to: 1}}) }",
      "Field \"Span.from\" of required type \"Int!\" was not provided." },
    { 0 },
};

static const struct verdict variable_uniqueness[] = {
    { "query($^v: Int, $^v: Int) { take(int: $v) }", "There can be only one variable named \"$v\"." },
    { 0 },
};

static const struct verdict variables_are_input_types[] = {
    { "query($v: ^[Cook!]) { take(json: {a: $v}) }",
      "Variable \"$v\" cannot be non-input type \"[Cook!]\"." },
    { "query($v: [^Haet]) { take(heat: $v) }", "Unknown type \"Haet\". Did you mean \"Heat\"?" },
    { "query($v: ^join__Graph) { take(json: $v) }", "Unknown type \"join__Graph\"." },
    { 0 },
};

static const struct verdict all_variable_uses_defined[] = {
    { "^{ take(int: ^$v) }", "Variable \"$v\" is not defined." },
    { "^{ take(json: {a: [^$v, ^$v]}) }", "Variable \"$v\" is not defined.\n"
                                          "Variable \"$v\" is not defined." },
    { "query A($v: Int) { ...F } ^query B { ...F } "
      "fragment F on Query { ...G } "
      "fragment G on Query { take(int: ^$v) }",
      "Variable \"$v\" is not defined by operation \"B\"." },
    { 0 },
};

static const struct verdict all_variables_used[] = {
    { "query($v: String) @trace(label: $v) { ping }", NULL },
    { "query($v: String) { ...F } fragment F on Query @trace(label: $v) { ping }", NULL },
    { "query(^$v: Int) { ping }", "Variable \"$v\" is never used." },
    { "query A($v: Int) { take(int: $v) } query B(^$v: Int) { ping }",
      "Variable \"$v\" is never used in operation \"B\"." },
    { 0 },
};

static const struct verdict all_variable_usages_are_allowed[] = {
    { "query($a: Int = 1, $b: Int, $c: [Int!]!) { need(a: $a, b: $b, c: $c) take(ints: $c, grid: [$c, [$a]]) "
      "}",
      NULL },
    { "query($v: Int) { take(span: {from: 1, step: $v}, json: [$v]) }", NULL },
    { "query($a: ID!, $b: ID = 1) { a: take(pick: {id: $a}) b: take(pick: {id: $b}) }", NULL },
    { "query(^$v: Int) { take(int: $v) need(a: ^$v) }",
      "Variable \"$v\" of type \"Int\" used in position expecting type \"Int!\"." },
    { "query(^$v: Int = null) { need(a: ^$v) }",
      "Variable \"$v\" of type \"Int\" used in position expecting type \"Int!\"." },
    { "query(^$v: Int) { take(float: ^$v) }",
      "Variable \"$v\" of type \"Int\" used in position expecting type \"Float\"." },
    { "query(^$v: Int) { take(ints: ^$v) }",
      "Variable \"$v\" of type \"Int\" used in position expecting type \"[Int]\"." },
    { "query(^$v: [Int]!) { need(a: 1, c: ^$v) }",
      "Variable \"$v\" of type \"[Int]!\" used in position expecting type \"[Int!]\"." },
    { "query(^$v: Int) { need(a: 1, c: [^$v]) }",
      "Variable \"$v\" of type \"Int\" used in position expecting type \"Int!\"." },
    { "query(^$v: ID) { take(pick: {id: ^$v}) }",
      "Variable \"$v\" is of type \"ID\" but must be non-nullable to be used for OneOf Input Object "
      "\"Pick\"." },
    { "query A($v: Int) { ...F } query B(^$v: ID) { ...F } fragment F on Query { take(int: ^$v) }",
      "Variable \"$v\" of type \"ID\" used in position expecting type \"Int\"." },
    { 0 },
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERDICTS(values_of_correct_type),       VERDICTS(one_of_input_objects),
        VERDICTS(input_object_field_names),     VERDICTS(input_object_field_uniqueness),
        VERDICTS(input_object_required_fields), VERDICTS(variable_uniqueness),
        VERDICTS(variables_are_input_types),    VERDICTS(all_variable_uses_defined),
        VERDICTS(all_variables_used),           VERDICTS(all_variable_usages_are_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
