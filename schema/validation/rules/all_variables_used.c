#include "schema/validation/rules.h"

void check_variables_are_used(struct validation *validation, const struct ast_operation *operation,
                              const struct outline *outline)
{
    VEC_EACH (variable, outline->variables) {
        /* By way of its name, so that a variable defined twice is not called unused as well. */
        if (variable->name->variable->is_used)
            continue;
        const struct ast_variable *node = variable->node;
        if (operation->name.text.len == 0)
            validation_error(validation, node->offset, "Variable \"$%.*s\" is never used.",
                             EXCERPT_ARG(node->name.text));
        else
            validation_error(validation, node->offset,
                             "Variable \"$%.*s\" is never used in operation \"%.*s\".",
                             EXCERPT_ARG(node->name.text), EXCERPT_ARG(operation->name.text));
    }
}
