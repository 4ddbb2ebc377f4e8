/* What the built-in scalars accept. Numbers are judged by their digits, so that none is lost to a double.
 *
 * A `number` is well-formed text; JSON and GraphQL spell numbers alike. */
#ifndef SCHEMA_COERCION_SCALARS_H
#define SCHEMA_COERCION_SCALARS_H

#include "schema/schema.h"

/* It has no fraction but zeros, as 1, 1.0 and 1e3 do, and no more zeros at its end than a double can. */
bool number_is_integer(struct str number);
/* It is an integer within 32 bits. */
bool number_is_int(struct str number);
/* It does not round to infinity as a double. */
bool number_is_finite(struct str number);
/* It is an integer, spelled as `number_write_integer` would. */
bool number_is_plain_integer(struct str number);

/* Appends an integer with neither fraction nor exponent. */
void number_write_integer(struct buffer *out, struct str number);

/* `value` is neither null nor a variable. A custom scalar accepts any. */
bool scalar_accepts_literal(enum scalar_kind scalar, const struct ast_value *value);

/* Why a built-in scalar refuses a value; the value is to follow. */
const char *scalar_refusal(enum scalar_kind scalar, bool is_integer);

#endif
