/* The words for directive locations and kinds of operation. */
#ifndef SCHEMA_LANGUAGE_KEYWORDS_H
#define SCHEMA_LANGUAGE_KEYWORDS_H

#include "schema/language/ast.h"

/* In the order of the __DirectiveLocation enum. */
enum directive_location {
    LOCATION_QUERY,
    LOCATION_MUTATION,
    LOCATION_SUBSCRIPTION,
    LOCATION_FIELD,
    LOCATION_FRAGMENT_DEFINITION,
    LOCATION_FRAGMENT_SPREAD,
    LOCATION_INLINE_FRAGMENT,
    LOCATION_VARIABLE_DEFINITION,
    LOCATION_SCHEMA,
    LOCATION_SCALAR,
    LOCATION_OBJECT,
    LOCATION_FIELD_DEFINITION,
    LOCATION_ARGUMENT_DEFINITION,
    LOCATION_INTERFACE,
    LOCATION_UNION,
    LOCATION_ENUM,
    LOCATION_ENUM_VALUE,
    LOCATION_INPUT_OBJECT,
    LOCATION_INPUT_FIELD_DEFINITION,
    LOCATION_COUNT,
};

/* Each result is followed by a NUL. */
struct str keyword_of_location(enum directive_location location);
struct str keyword_of_operation(enum operation_kind kind);

#endif
