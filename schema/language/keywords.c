#include "schema/language/keywords.h"

struct str keyword_of_location(enum directive_location location)
{
    static const struct str names[LOCATION_COUNT] = {
        STR_INIT("QUERY"),
        STR_INIT("MUTATION"),
        STR_INIT("SUBSCRIPTION"),
        STR_INIT("FIELD"),
        STR_INIT("FRAGMENT_DEFINITION"),
        STR_INIT("FRAGMENT_SPREAD"),
        STR_INIT("INLINE_FRAGMENT"),
        STR_INIT("VARIABLE_DEFINITION"),
        STR_INIT("SCHEMA"),
        STR_INIT("SCALAR"),
        STR_INIT("OBJECT"),
        STR_INIT("FIELD_DEFINITION"),
        STR_INIT("ARGUMENT_DEFINITION"),
        STR_INIT("INTERFACE"),
        STR_INIT("UNION"),
        STR_INIT("ENUM"),
        STR_INIT("ENUM_VALUE"),
        STR_INIT("INPUT_OBJECT"),
        STR_INIT("INPUT_FIELD_DEFINITION"),
    };
    return names[location];
}

struct str keyword_of_operation(enum operation_kind kind)
{
    static const struct str names[OPERATION_KIND_COUNT] = { STR_INIT("query"), STR_INIT("mutation"),
                                                            STR_INIT("subscription") };
    return names[kind];
}
