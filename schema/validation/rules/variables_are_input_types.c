#include "schema/validation/rules.h"

void check_variable_is_input_type(struct validation *validation, const struct defined_variable *variable)
{
    if (type_is_composite(variable->type.named))
        validation_error(
            validation, variable->node->type.offset, "Variable \"$%.*s\" cannot be non-input type \"%s\".",
            EXCERPT_ARG(variable->node->name.text), validation_type_text(validation, variable->type));
}
