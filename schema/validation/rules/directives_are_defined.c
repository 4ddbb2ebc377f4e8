#include "schema/validation/rules.h"

const struct schema_directive *resolve_directive(struct validation *validation,
                                                 const struct ast_directive *directive)
{
    const struct schema_directive *found = schema_find_directive(validation->schema, directive->name.text);
    if (found && !found->element.hidden)
        return found;
    validation_error(validation, directive->offset, "Unknown directive \"@%.*s\".",
                     EXCERPT_ARG(directive->name.text));
    return NULL;
}
