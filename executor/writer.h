/* Writes the rows as the response, in the operation's order and with null propagation. */
#ifndef EXECUTOR_WRITER_H
#define EXECUTOR_WRITER_H

#include "executor/state.h"

enum execution_outcome writer_write(struct execution *e, struct buffer *out);

/* Whether `count` outputs of the root, from `first` on, make `data` null. So they do if they are too large.
 */
bool writer_nulls_data(struct execution *e, uint32_t first, uint32_t count);

#endif
