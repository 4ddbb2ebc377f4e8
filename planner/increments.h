/* Lowers the views to outputs, and finds the fetches that each increment waits for. */
#ifndef PLANNER_INCREMENTS_H
#define PLANNER_INCREMENTS_H

#include "planner/fetches.h"

/* After `tables_write`. Adds nothing if no fragment is deferred. */
void increments_write(struct builder *builder, const fetch_list *fetches);

#endif
