/* Writes what a subgraph needs to know about a row, at the end of the execution's `scratch`. */
#ifndef EXECUTOR_REPRESENTATION_H
#define EXECUTOR_REPRESENTATION_H

#include "executor/state.h"

/* Each returns false, having written part of it, if the row must be left out. `cause` is then the error
 * behind that, or NULL if an input was simply null or never came. */
bool representation_write(struct execution *e, const struct program_target *target, struct row *row,
                          struct field_error **cause);

/* The values of the fetch's contexts, each followed by a NUL. */
bool representation_write_contexts(struct execution *e, const struct program_fetch *fetch, struct row *row,
                                   struct field_error **cause);

#endif
