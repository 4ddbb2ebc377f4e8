/* The comparisons that field merging makes between two fields, leaving their subfields aside. Each takes
 * time in step with the size of `b`, and spends steps for it. */
#ifndef SCHEMA_VALIDATION_FIELD_LIKENESS_H
#define SCHEMA_VALIDATION_FIELD_LIKENESS_H

#include "schema/validation/context.h"

bool fields_have_same_name(const struct ast_selection *a, const struct ast_selection *b);

/* In any order, as may be the fields of objects. */
bool fields_have_same_arguments(struct validation *validation, const struct ast_selection *a,
                                const struct ast_selection *b);

/* Unknown fields have no shape to compare, nor, in graphql-js, do meta-fields. */
static inline bool field_has_shape(const struct ast_selection *field)
{
    return field->field && field->field->parent;
}

/* Both have a shape. */
bool fields_have_same_shape(const struct ast_selection *a, const struct ast_selection *b);

/* They are the same in all three respects. */
bool fields_are_alike(struct validation *validation, const struct ast_selection *a,
                      const struct ast_selection *b);

#endif
