/* Keeps the visits that the goals really use, and gives each part its step: the earliest, unless waiting
 * saves a request and delays nothing else. */
#ifndef PLANNER_SCHEDULE_H
#define PLANNER_SCHEDULE_H

#include "planner/graph.h"

typedef VEC(struct placement *) placement_list;

/* Fills the visits' placements, and the phase's `parts` in order of step, subgraph and track. */
void schedule_phase(struct planner *planner, struct phase *phase);

/* Adds to `inputs` the placements in other parts that must have been fetched before these placements of
 * `part` can be. There may be repeats. */
void schedule_find_inputs(struct planner *planner, const struct visit *part,
                          struct placement *const *placements, uint32_t count, placement_list *inputs);

/* Adds the placements in parts that bring these leaves. */
void schedule_find_leaves(struct planner *planner, const slot_list *leaves, placement_list *inputs);

static inline bool schedule_are_together(const struct visit *a, const struct visit *b)
{
    return a->step == b->step && a->source->subgraph == b->source->subgraph && a->track == b->track;
}

/* Whether the part may share a request with others. */
bool schedule_is_batched(const struct planner *planner, const struct visit *part);

#endif
