/* Turns what the client selects at a node into branches and slots. */
#ifndef PLANNER_CLIENT_SLOTS_H
#define PLANNER_CLIENT_SLOTS_H

#include "planner/graph.h"

/* A slot for the group, which the caller adds to the branch. It has routes unless the branch is excluded. */
struct slot *client_slot_for(struct planner *planner, struct branch *branch, const struct field_group *group);

/* Gives the node its branches, unless it is open, and gives each its slots. The producers' steps must be set.
 */
void client_slots_collect(struct planner *planner, struct node *node);

#endif
