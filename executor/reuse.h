/* Gives entities the fields that earlier fetches of the same execution have brought, where the program's
 * sources say that this may be.
 *
 * An entity that has all of its fields leaves the request. One that has some gets them at once, and is asked
 * for the rest. A list has one selection for each type, so the request may gain lists for that. */
#ifndef EXECUTOR_REUSE_H
#define EXECUTOR_REUSE_H

#include "executor/state.h"

/* For a request that counts as handed out. Returns whether that has ended it. */
bool reuse_entities(struct execution *e, struct subgraph_request *request);

/* What the entities of that type in the list of that index are not asked for, or NULL. */
const struct reused_fields *reuse_find_fields(const struct execution *e,
                                              const struct subgraph_request *request, uint32_t list,
                                              struct str type);

#endif
