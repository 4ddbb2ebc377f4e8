/* Builds the graph for an operation from the top down, settling each node's steps before its children are
 * made. */
#ifndef PLANNER_EXPAND_H
#define PLANNER_EXPAND_H

#include "planner/graph.h"

struct expansion {
    struct node *root;
    VEC(struct phase *) phases; /* in the order in which they must run */
};

/* False, with the planner's `diag` filled, if something that the client selects cannot be fetched. */
bool expand_operation(struct planner *planner, struct expansion *expansion);

#endif
