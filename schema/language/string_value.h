/* From the source of GraphQL strings to their values. */
#ifndef SCHEMA_LANGUAGE_STRING_VALUE_H
#define SCHEMA_LANGUAGE_STRING_VALUE_H

#include "base/arena.h"

/* `rest` starts at a backslash. Returns the length of the escape sequence, or 0 if it is not valid. */
size_t string_value_escape(struct str rest, uint32_t *code_point);

/* Both take what is between the quotes, already checked, and run under a guard. The result borrows from
 * `raw` or lives in `arena`. */
struct str string_value_unescape(struct arena *arena, struct str raw);
struct str string_value_of_block(struct arena *arena, struct str raw);

#endif
