/* Several subgraphs in one text, for tests: a line of "---" parts them, and they are named a, b, c and so on.
 * A subgraph that starts with "FED2" links the newest Federation, and imports all of its directives. */
#ifndef TESTS_UNIT_COMPOSER_SOURCES_H
#define TESTS_UNIT_COMPOSER_SOURCES_H

#include "base/buffer.h"
#include "composer/compose.h"

enum { TEST_MAX_SOURCES = 8 };

struct test_sources {
    struct compose_source items[TEST_MAX_SOURCES];
    struct buffer texts[TEST_MAX_SOURCES];
    uint32_t count;
    struct compose_place mark; /* where the first ^ stood, which is taken out; `source` is NULL without one */
};

void test_sources_read(struct test_sources *sources, struct str text);
void test_sources_free(struct test_sources *sources);

#endif
