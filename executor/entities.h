/* Finds the rows that a fetch is for, and sorts them into entities by their representations. */
#ifndef EXECUTOR_ENTITIES_H
#define EXECUTOR_ENTITIES_H

#include "executor/state.h"

/* The request for all entities of this fetch, not yet queued. NULL if it has none, or the execution is spent.
 */
struct subgraph_request *entities_gather(struct execution *e, uint32_t index);

#endif
