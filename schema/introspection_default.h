/* Spells default values for introspection. */
#ifndef SCHEMA_INTROSPECTION_DEFAULT_H
#define SCHEMA_INTROSPECTION_DEFAULT_H

#include "schema/schema.h"

/* Appends the default value of `input`, which has one, as a literal of its coerced form: single values are
 * wrapped as lists, and input objects have their visible defaults filled in. Runs under the caller's guard.
 */
void introspection_print_default(struct arena *arena, const struct schema_input *input, struct buffer *out);

#endif
