#include "tests/unit/schema/validation/verdicts.h"

static const struct verdict fragment_name_uniqueness[] = {
    { "{ ...F } fragment ^F on Query { ping } fragment ^F on Query { ping }",
      "There can be only one fragment named \"F\"." },
    { 0 },
};

static const struct verdict fragment_spread_type_existence[] = {
    { "{ dish { ... on ^Suop { name } } }", "Unknown type \"Suop\". Did you mean \"Soup\"?" },
    { "{ ...F } fragment F on ^Nowhere { anything }", "Unknown type \"Nowhere\"." },
    { "{ named { ... on ^SecretPot { name } ... on ^SecretPots { name } } }",
      "Unknown type \"SecretPot\".\n"
      "Unknown type \"SecretPots\"." },
    { 0 },
};

static const struct verdict fragments_on_object_interface_or_union_types[] = {
    { "{ ... on ^Int { a } }", "Fragment cannot condition on non composite type \"Int\"." },
    { "{ ...F } fragment F on ^Span { from }",
      "Fragment \"F\" cannot condition on non composite type \"Span\"." },
    { 0 },
};

static const struct verdict fragments_must_be_used[] = {
    { "query A { ping } query B { ...F } fragment F on Query { ...G } fragment G on Query { ping }", NULL },
    { "{ ping } ^fragment F on Query { ...G } ^fragment G on Query { ping }",
      "Fragment \"F\" is never used.\n"
      "Fragment \"G\" is never used." },
    { "^fragment F on Query { ping }", "Fragment \"F\" is never used." },
    { 0 },
};

static const struct verdict fragment_spread_target_defined[] = {
    { "{ ...^F }", "Unknown fragment \"F\"." },
    { "{ ...F } fragment F on Query { x: ping self { x: take ...^G } }", "Unknown fragment \"G\"." },
    { 0 },
};

static const struct verdict fragment_spreads_must_not_form_cycles[] = {
    { "{ ...F ...G } "
      "fragment F on Query { ...H ...H } "
      "fragment G on Query { ...H } "
      "fragment H on Query { ping }",
      NULL },
    { "{ ...F } fragment F on Query { self { ^...F } }", "Cannot spread fragment \"F\" within itself." },
    { "{ ...F } "
      "fragment F on Query { ...G } "
      "fragment G on Query { ^...H } "
      "fragment H on Query { ... { ^...I } } "
      "fragment I on Query { ^...G }",
      "Cannot spread fragment \"G\" within itself via \"H\", \"I\"." },
    { 0 },
};

static const struct verdict fragment_spread_is_possible[] = {
    { "{ named { ... on Dish { ... on Soup { ... on Named { ... on Cake { name } } } } } }", NULL },
    { "{ cook { ^... on Soup { name } } }",
      "Fragment cannot be spread here as objects of type \"Cook\" can never be of type \"Soup\"." },
    { "{ dish { ^...F } } fragment F on Pan { weight }",
      "Fragment \"F\" cannot be spread here as objects of type \"Dish\" can never be of type \"Pan\"." },
    { "{ named { ^... on Tool { weight } } }",
      "Fragment cannot be spread here as objects of type \"Named\" can never be of type \"Tool\"." },
    { 0 },
};

static const struct verdict directives_are_defined[] = {
    { "{ ping ^@nope(a: 1) }", "Unknown directive \"@nope\"." },
    { "{ ping ^@join__field ^@inaccessible }", "Unknown directive \"@join__field\".\n"
                                               "Unknown directive \"@inaccessible\"." },
    { 0 },
};

static const struct verdict directives_are_in_valid_locations[] = {
    { "query($v: Int @trace) @trace { take(int: $v) @trace ... @trace { ...F @trace } } "
      "fragment F on Query @trace { ping }",
      NULL },
    { "query ^@skip(if: true) { ping }", "Directive \"@skip\" may not be used on QUERY." },
    { "subscription ^@trace { burnt }", "Directive \"@trace\" may not be used on SUBSCRIPTION." },
    { "{ ...F } fragment F on Query ^@include(if: true) { ping }",
      "Directive \"@include\" may not be used on FRAGMENT_DEFINITION." },
    { "{ ping ^@deprecated }", "Directive \"@deprecated\" may not be used on FIELD." },
    { 0 },
};

static const struct verdict directives_are_unique_per_location[] = {
    { "{ ping @note(text: \"a\") @note(text: \"b\") @trace ping @trace }", NULL },
    { "{ ping ^@trace @skip(if: false) ^@trace }",
      "The directive \"@trace\" can only be used once at this location." },
    { 0 },
};

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERDICTS(fragment_name_uniqueness),
        VERDICTS(fragment_spread_type_existence),
        VERDICTS(fragments_on_object_interface_or_union_types),
        VERDICTS(fragments_must_be_used),
        VERDICTS(fragment_spread_target_defined),
        VERDICTS(fragment_spreads_must_not_form_cycles),
        VERDICTS(fragment_spread_is_possible),
        VERDICTS(directives_are_defined),
        VERDICTS(directives_are_in_valid_locations),
        VERDICTS(directives_are_unique_per_location),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
