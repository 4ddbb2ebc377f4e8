/* What is to be planned, and under which settings. */
#ifndef PLANNER_REQUEST_H
#define PLANNER_REQUEST_H

#include "schema/coercion.h"

/* What the config decides. Programs last only as long as it stays the same. */
struct plan_options {
    int64_t max_steps;
    const bool *enabled_labels;      /* by label index; NULL for none */
    bool rounds_percent_labels;      /* percent(n) is on from 50 up, whatever the dice say */
    const bool *unbatched_subgraphs; /* by subgraph index: give each entity fetch its own request; or NULL */
};

enum { PLAN_DEFAULT_MAX_STEPS = 10 * 1000 * 1000 };

struct plan_request {
    const struct operation *operation;
    struct variable_values values;
    uint64_t dice; /* random for each request; decides percent(n) labels */
    const struct plan_options *options;
    bool allows_defer; /* the client takes a response in parts */
};

#endif
