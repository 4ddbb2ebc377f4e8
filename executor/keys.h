/* Tells by their keys which of a list's answers belongs to which entity. A subgraph that looks them all up at
 * once, as `where(id: ids)` does, may give them in another order, and leave out those that it lacks. */
#ifndef EXECUTOR_KEYS_H
#define EXECUTOR_KEYS_H

#include "executor/state.h"

/* Whether the checked object at `answer` has the entity's key, perhaps with other quotes or escapes. */
bool keys_agree(struct execution *e, const struct subgraph_request *request, const struct entity *entity,
                const char *answer);

/* Fills the list's `owners` for these checked values. An answer whose key says nothing is taken by position,
 * but only if the list has the right length and no other is out of place. A list that is too long is no
 * one's. False if the execution is spent. */
bool keys_match(struct execution *e, const struct subgraph_request *request, struct entity_list *list,
                const char *const *answers, uint32_t count);

/* For a list that another fetch has filled: for each item of the one at `at`, which is not yet checked, the
 * index of the one there with its key. NULL if the two do not have the same items. */
const uint32_t *keys_join(struct scanner *s, const char *at, const struct program_shape *shape,
                          struct cell_list *list);

#endif
