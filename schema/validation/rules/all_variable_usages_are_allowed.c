#include "schema/validation/rules.h"

static bool types_are_compatible(struct type_ref variable, struct type_ref position)
{
    return variable.named == position.named && variable.list_depth == position.list_depth &&
           (position.non_null & ~variable.non_null) == 0;
}

void check_variable_usage_is_allowed(struct validation *validation, const struct defined_variable *variable,
                                     const struct variable_use *use)
{
    const struct value_position *position = &use->position;
    if (!variable->type.named || !position->type.named)
        return;
    /* A default on either side lets a nullable variable stand where null may not. */
    const struct ast_value *default_value = variable->node->default_value;
    struct type_ref type = variable->type;
    type.non_null |= position->has_default || (default_value && default_value->kind != AST_NULL);
    bool fits = types_are_compatible(type, position->type);
    if (fits && (!position->one_of || type_ref_is_non_null(type)))
        return;

    const char *given = validation_type_text(validation, variable->type);
    const char *expected = validation_type_text(validation, position->type);
    VEC_EACH (node, use->nodes) {
        struct request_error *error =
            fits ? validation_error(
                       validation, variable->node->offset,
                       "Variable \"$%.*s\" is of type \"%s\" but must be non-nullable to be used for "
                       "OneOf Input Object \"%.*s\".",
                       EXCERPT_ARG(node->text), given, STR_ARG(position->one_of->element.name))
                 : validation_error(
                       validation, variable->node->offset,
                       "Variable \"$%.*s\" of type \"%s\" used in position expecting type \"%s\".",
                       EXCERPT_ARG(node->text), given, expected);
        validation_locate(validation, error, node->offset);
    }
}
