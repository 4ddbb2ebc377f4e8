/* Says why a slot cannot be fetched. */
#ifndef PLANNER_REFUSAL_H
#define PLANNER_REFUSAL_H

#include "planner/graph.h"

/* Whether a slot whose steps are settled can be fetched. If not, the planner's `diag` names the field and the
 * reason. */
bool refusal_check(struct planner *planner, const struct slot *slot);

#endif
