/* Writes what a subgraph needs to know about a row, at the end of the execution's `scratch`. */
#ifndef EXECUTOR_REPRESENTATIONS_H
#define EXECUTOR_REPRESENTATIONS_H

#include "executor/state.h"

/* Both return false, having written part of it, if the row must be left out. `cause` is then the error
 * behind that, or NULL if an input never came. What an entity that was not found would have had is null. */
bool representation_write(struct execution *e, const struct program_target *target, struct row *row,
                          struct field_error **cause);

/* The values of the fetch's contexts, each followed by a NUL. */
bool representation_write_contexts(struct execution *e, const struct program_fetch *fetch, struct row *row,
                                   struct field_error **cause);

#endif
