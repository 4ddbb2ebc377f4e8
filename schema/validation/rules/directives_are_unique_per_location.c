#include "schema/validation/rules.h"

#include "schema/validation/name_set.h"

void check_directive_uniqueness(struct validation *validation, const ast_directives *directives)
{
    struct name_set names = { 0 };
    VEC_EACH (directive, *directives) {
        if (!directive->definition || directive->definition->is_repeatable)
            continue;
        const struct first_name *first =
            name_set_add(validation, &names, (struct ast_name){ directive->name.text, directive->offset });
        if (!first)
            continue;
        struct request_error *error = validation_error(
            validation, first->name.offset, "The directive \"@%.*s\" can only be used once at this location.",
            STR_ARG(directive->name.text));
        validation_locate(validation, error, directive->offset);
    }
}
