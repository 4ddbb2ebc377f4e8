#include "schema/validation/rules.h"

#include "schema/coercion/literals.h"

void check_required_arguments(struct validation *validation, const struct argument_holder *holder)
{
    guard_spend(holder->defined->count / 4);
    VEC_EACH (argument, *holder->defined)
        if (input_is_required(argument) && !literal_find(holder->given, argument->element.name))
            validation_error(
                validation, holder->offset,
                "%s%.*s\" argument \"%.*s\" of type \"%s\" is required, but it was not provided.",
                holder->parent ? "Field \"" : "Directive \"@", STR_ARG(holder->name),
                STR_ARG(argument->element.name), validation_type_text(validation, argument->type));
}
