#include "schema/validation/rules.h"

void check_directive_location(struct validation *validation, const struct ast_directive *directive,
                              enum directive_location location)
{
    if (!(directive->definition->locations & (1U << location)))
        validation_error(validation, directive->offset, "Directive \"@%.*s\" may not be used on %.*s.",
                         STR_ARG(directive->name.text), STR_ARG(keyword_of_location(location)));
}
