/* Finds the earliest step at which each source, route and slot can be had. What depends on itself stays at
 * NEVER. */
#ifndef PLANNER_STEPS_H
#define PLANNER_STEPS_H

#include "planner/graph.h"

/* Sets the steps of the node's producers from those of its edges. */
void steps_enter(struct node *node);

/* Lowers the steps of the node, and of the open nodes below it, until none changes. */
void steps_settle(struct node *node);

#endif
