#include "schema/validation/rules.h"

struct defined_variable *resolve_variable(struct validation *validation,
                                          const struct ast_operation *operation,
                                          const struct outline *outline, const struct variable_use *use)
{
    if (use->name->definer == outline)
        return use->name->variable;
    VEC_EACH (node, use->nodes) {
        struct request_error *error =
            operation->name.text.len == 0
                ? validation_error(validation, node->offset, "Variable \"$%.*s\" is not defined.",
                                   EXCERPT_ARG(node->text))
                : validation_error(validation, node->offset,
                                   "Variable \"$%.*s\" is not defined by operation \"%.*s\".",
                                   EXCERPT_ARG(node->text), EXCERPT_ARG(operation->name.text));
        validation_locate(validation, error, operation->offset);
    }
    return NULL;
}
