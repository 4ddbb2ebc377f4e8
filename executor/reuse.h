/* Answers entities from what earlier fetches of the same execution have brought, where the program's sources
 * say that this may be. */
#ifndef EXECUTOR_REUSE_H
#define EXECUTOR_REUSE_H

#include "executor/state.h"

/* For a request that counts as handed out. Returns whether that has ended it. */
bool reuse_entities(struct execution *e, struct subgraph_request *request);

#endif
