/* Input coercion. Its results are JSON that any subgraph reads rightly: checked, with numbers in canonical
 * form, single values wrapped as lists, and input fields' defaults filled in. The only white space is
 * COERCION_DEFAULT_MARK.
 * Defaults of hidden input fields are left to the subgraph, whose error messages may quote what it is sent.
 */
#ifndef SCHEMA_COERCION_H
#define SCHEMA_COERCION_H

#include "schema/operation.h"

struct buffer;
struct json_value;

/* Stands before each member that comes from a default, and before its comma, so that it can be taken out. */
#define COERCION_DEFAULT_MARK '\t'

/* A request's variables, by their index in the operation. An absent one is empty. */
struct variable_values {
    const struct str *json;
};

/* `given` is the request's object, or NULL. The results live in `arena` or borrow from `given` and the
 * operation, and leave room for those of its slots. Returns false with `errors` filled. Needs no guard. */
bool coerce_variables(const struct operation *operation, const struct json_value *given, struct arena *arena,
                      struct variable_values *values, struct request_errors *errors);

/* No JSON text holds this byte. In a template it is followed by a variable's index in decimal, then by
 * itself. */
#define COERCION_HOLE '\x01'

enum literal_outcome {
    LITERAL_WRITTEN,
    LITERAL_ABSENT,  /* it is a variable that is absent; nothing was written */
    LITERAL_INVALID, /* a variable is null where null is not allowed; `out` holds part of a value */
};

/* The default that a variable has taken, if JSON may change that; else NULL. Needs no guard. */
const struct ast_value *coercion_taken_default(const struct operation *operation,
                                               struct variable_values values, uint32_t variable);

/* Whether a custom scalar within the literal may get another value from its JSON, as 9007199254740993, 1.50
 * and an unquoted name can. Runs under the caller's guard. `operation` is as below. */
bool literal_is_changed_by_json(const struct operation *operation, struct variable_values values,
                                const struct ast_value *literal, struct type_ref type);

/* Appends a validated literal as a template: JSON with a hole for each variable that is present. The result
 * depends only on which variables are absent, and on which of those marked `null_is_error` are null. Runs
 * under the caller's guard. `operation` may be NULL if the literal holds no variable. */
enum literal_outcome coerce_literal(const struct operation *operation, struct variable_values values,
                                    const struct ast_value *literal, struct type_ref type,
                                    struct buffer *out);

/* What the coercion of literals shares with that of variables, and with validation. Runs under the caller's
 * guard. */

enum { COERCION_BYTES_PER_STEP = 4 };

static inline bool input_is_required(const struct schema_input *input)
{
    return type_ref_is_non_null(input->type) && !input->default_value && !input->element.hidden;
}

static inline bool input_has_visible_default(const struct schema_input *input)
{
    return input->default_value && !input->element.hidden;
}

/* The type of an input object's field. It is zero within a custom scalar, for which `object` may be NULL. */
struct type_ref literal_field_type(const struct schema_type *object, struct str name);

/* Appends a field with its default value to the object that `out` ends in. */
void coercion_write_default(struct buffer *out, const struct schema_input *field);

/* Appends `count` times a bracket or a quote. */
void coercion_write_brackets(struct buffer *out, char bracket, uint32_t count);

/* What the built-in scalars accept. Numbers are judged by their digits, so that none is lost to a double.
 * A `number` is well-formed text; JSON and GraphQL spell numbers alike. */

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
