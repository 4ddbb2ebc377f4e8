#include "schema/validation/rules.h"

const struct schema_type *resolve_operation_type(struct validation *validation,
                                                 const struct ast_operation *operation)
{
    const struct schema_type *root = validation->schema->roots[operation->kind];
    if (root && !root->element.hidden)
        return root;
    validation_error(validation, operation->offset, "The %s operation is not supported by the schema.",
                     keyword_of_operation(operation->kind).ptr);
    return NULL;
}
