/* Answers __schema and __type from the API schema. An answer depends only on the schema, the operation and
 * the variables that decide its shape, so it is written once, when the operation is compiled. */
#ifndef SCHEMA_INTROSPECTION_H
#define SCHEMA_INTROSPECTION_H

#include "schema/collect.h"

/* Appends the JSON value of `group`, which selects __schema or __type. Runs under the caller's guard, and
 * spends steps in proportion to what it writes. */
void introspect(struct collector *collector, const struct field_group *group, struct buffer *out);

#endif
