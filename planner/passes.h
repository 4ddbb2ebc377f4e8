/* The passes that plan.c runs, in their order. docs/planning.md walks a query through them. */
#ifndef PLANNER_PASSES_H
#define PLANNER_PASSES_H

#include "planner/graph.h"

/* What lasts from one attempt at a plan to the next.  */
struct attempts {
    size_t max_bytes; /* of the planner's arena */
    struct arena arena;
    struct map pins;   /* by path */
    uint32_t pinnings; /* attempts that have added some */
    /* Some composers mark key fields @external. Such a field is trusted only if there is no other plan. */
    bool trusts_external_keys;
    bool is_sized;
    uint32_t self_nesting; /* how often a field set may be needed within its own expansion */
};

struct graph {
    struct node *root;
    VEC(struct phase *) phases; /* in the order in which they must run */
};

/* Starts the planner afresh, and empties its arena. False, with `diag` filled, if something that the client
 * selects cannot be fetched. */
bool expand_operation(struct planner *planner, struct attempts *attempts, struct graph *graph,
                      struct diag *diag);

/* Sets `route` and `subquery` in the goals, and in the leaves of the keys and requirements that those use. */
void choose_routes(struct planner *planner, const struct phase *phase);

/* Fills the subqueries' selections, and the phase's `parts` in order of step, subgraph and track. */
void schedule_phase(struct planner *planner, struct phase *phase);

/* Adds to `inputs` the selections in other parts that must have been fetched before these selections of
 * `part` can be. There may be repeats. */
void schedule_find_inputs(struct planner *planner, const struct subquery *part,
                          struct selection *const *selections, uint32_t count, selection_list *inputs);

/* Adds the selections in parts that bring these leaves. */
void schedule_find_leaves(struct planner *planner, const field_list *leaves, selection_list *inputs);

static inline bool schedule_are_together(const struct subquery *a, const struct subquery *b)
{
    return a->step == b->step && a->source->subgraph == b->source->subgraph && a->track == b->track;
}

/* Whether the part may share a request with others. */
bool schedule_is_batched(const struct planner *planner, const struct subquery *part);

/* Returns whether a shared field was split, and is now pinned: the plan must then be made again. */
bool pins_add(struct planner *planner, struct attempts *attempts, const struct graph *graph);

/* The caller owns the program. It is the last thing to do under the guard. */
struct program *lower_graph(struct planner *planner, const struct graph *graph);

#endif
