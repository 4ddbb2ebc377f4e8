/* Chooses a route for every leaf, so that all goals are met by the phase's least depth with few requests.
 *
 * The fewest requests is a set cover, so this is greedy: leaves without a choice go first, and each later one
 * takes the route that adds least to what is already open. */
#ifndef PLANNER_COVER_H
#define PLANNER_COVER_H

#include "planner/graph.h"

/* Sets `route` and `visit` in the goals, and in the leaves of the keys and requirements that those use. */
void cover_phase(struct planner *planner, const struct phase *phase);

#endif
