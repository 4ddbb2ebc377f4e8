/* Finds things that the planner has made before by what identifies them. */
#ifndef PLANNER_INTERN_H
#define PLANNER_INTERN_H

#include "planner/graph.h"

/* The planner's one buffer for identities, emptied. Nothing else may use it until `intern_finish`. */
static inline struct buffer *intern_begin(struct planner *planner)
{
    planner->identity.len = 0;
    return &planner->identity;
}

static inline void intern_append_address(struct buffer *identity, const void *address)
{
    buffer_append(identity, (struct str){ (const char *)&address, sizeof address });
}

/* The entry for the identity within `scope`. If its value is NULL, the caller sets it. */
static inline struct map_entry *intern_finish(struct planner *planner, const void *scope)
{
    struct str identity = buffer_need(&planner->identity);
    guard_spend(10 + (int64_t)identity.len / 8);
    struct map_entry *entry = map_entry(&planner->interned, planner->arena, scope, identity);
    if (entry->key.ptr == identity.ptr)
        entry->key = arena_copy(planner->arena, identity);
    return entry;
}

#endif
