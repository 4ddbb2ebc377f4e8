/* A supergraph with one of everything that validation and coercion tell apart. Whatever has "secret" in its
 * name is @inaccessible. */
#ifndef TESTS_UNIT_SCHEMA_KITCHEN_H
#define TESTS_UNIT_SCHEMA_KITCHEN_H

#include "schema/operation.h"
#include "schema/schema.h"

/* Loaded on first use, and kept. */
const struct schema *kitchen_schema(void);

/* The router's usual limits, with introspection on. */
struct operation_options kitchen_options(void);

/* Prepares the document's only operation, which must be valid. */
struct operation *kitchen_operation(const char *document);

#endif
