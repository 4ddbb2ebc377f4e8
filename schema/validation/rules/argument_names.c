#include "schema/validation/rules.h"

const struct schema_input *resolve_argument(struct validation *validation,
                                            const struct argument_holder *holder, struct ast_name name)
{
    guard_spend(holder->defined->count / 4);
    const struct schema_input *found = schema_find_argument(holder->defined, name.text);
    if (found && !found->element.hidden)
        return found;

    const char *hint = hint_input(&validation->hinter, holder->defined, name.text);
    if (holder->parent)
        validation_error(validation, name.offset, "Unknown argument \"%.*s\" on field \"%.*s.%.*s\".%s",
                         EXCERPT_ARG(name.text), STR_ARG(holder->parent->element.name), STR_ARG(holder->name),
                         hint);
    else
        validation_error(validation, name.offset, "Unknown argument \"%.*s\" on directive \"@%.*s\".%s",
                         EXCERPT_ARG(name.text), STR_ARG(holder->name), hint);
    return NULL;
}
