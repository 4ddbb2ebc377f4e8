/* A supergraph of three subgraphs, a, b and c, that has every feature which the executor treats specially. */
#ifndef TESTS_UNIT_EXECUTOR_GRAPH_H
#define TESTS_UNIT_EXECUTOR_GRAPH_H

#include "base/diag.h"
#include "executor/execution.h"

enum { TEST_SUBGRAPH_COUNT = 3 };

struct compiled {
    struct operation *operation;
    struct program *program;
    struct variable_values values;
    struct diag diag; /* why there is no program */
};

/* Loaded on first use, and kept. */
const struct schema *test_graph(void);

/* `variables` is JSON or NULL. The result must be freed, even if it has no program. */
struct compiled test_compile(struct arena *arena, struct str query, const char *variables);
void compiled_free(struct compiled *compiled);

/* Forks requests that have more than `max` entities, unless that is 0. */
struct splitter {
    uint32_t max;
    struct subgraph_request *rest;
};

/* As `execution_next_request`. */
struct subgraph_request *test_next_request(struct execution *e, struct splitter *splitter);

/* As `execution_write`, but closes the response. */
enum execution_outcome test_write(struct execution *e, struct buffer *out);

enum { TEST_BLOCK_TYPES = 100 };

/* Appends a query for these fields of each member of the union Block. % stands for the member's number. */
void test_select_blocks(const char *fields, struct buffer *query);

#endif
