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

#endif
