/* Compiles a validated operation into a program for the executor.
 *
 * One operation has a program for each *variant*: each outcome of its conditions, which are the values of
 * @skip and @include, which variables are absent, and the override labels that it touches.
 *
 * Threads: these functions share no state, and need no guard. */
#ifndef PLANNER_PLAN_H
#define PLANNER_PLAN_H

#include "base/diag.h"
#include "planner/program.h"
#include "schema/coercion.h"

/* What the config decides. Programs last only as long as it stays the same. */
struct plan_options {
    int64_t max_steps;
    const bool *enabled_labels;      /* by label index; NULL for none */
    const bool *unbatched_subgraphs; /* by subgraph index: give each entity fetch its own request; or NULL */
};

enum { PLAN_DEFAULT_MAX_STEPS = 20 * 1000 * 1000 };

struct plan_request {
    const struct operation *operation;
    struct variable_values values;
    uint64_t dice; /* random for each request; decides percent(n) labels */
    const struct plan_options *options;
};

/* Appends bytes that are equal for two requests of one operation only if one program serves both. */
void plan_variant_key(const struct plan_request *request, struct buffer *out);

/* Returns a program holding one reference, or NULL with `diag` filled. The offset is in the operation's
 * document. */
struct program *plan_compile(const struct plan_request *request, struct diag *diag);

#endif
