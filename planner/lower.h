/* Lowers fetches to the program's lists, groups, targets and bodies. */
#ifndef PLANNER_LOWER_H
#define PLANNER_LOWER_H

#include "planner/fetches.h"

void lower_fetches(struct builder *builder, const fetch_list *fetches);

#endif
