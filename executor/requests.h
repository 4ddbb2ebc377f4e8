/* Turns a fetch into subgraph requests, and finds their parts again by the keys of an answer. */
#ifndef EXECUTOR_REQUESTS_H
#define EXECUTOR_REQUESTS_H

#include "executor/state.h"

/* Appends the fetch's requests to the execution's, and counts them as open. There are none without rows. */
void requests_make(struct execution *e, uint32_t fetch_index);

/* The batch that a key of `data` stands for in an entity fetch, or NULL. */
struct batch *requests_find_batch(const struct execution *e, const struct request *request, struct str key);

#endif
