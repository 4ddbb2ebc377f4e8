/* Tables of documents, and what validation says of them against the kitchen schema. */
#ifndef TESTS_UNIT_SCHEMA_VALIDATION_VERDICTS_H
#define TESTS_UNIT_SCHEMA_VALIDATION_VERDICTS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/unit/schema/kitchen.h"

struct verdict {
    const char *document; /* with a ^ before each place that an error points to */
    const char *messages; /* one a line; NULL if it is valid */
};

/* `state` points to a table that ends in an empty row. Of several operations, the one named A is chosen. */
void check_verdicts(void **state);
/* The same with introspection off. */
void check_verdicts_without_introspection(void **state);

#define VERDICTS(table)                                                                                      \
    {                                                                                                        \
#table, check_verdicts, NULL, NULL, (void *)(table)                                                  \
    }

#endif
