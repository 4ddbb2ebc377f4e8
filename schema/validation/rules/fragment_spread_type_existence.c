#include "schema/validation/rules.h"

/* It serves the types of variables too. */
const struct schema_type *resolve_type(struct validation *validation, struct ast_name name)
{
    const struct schema_type *type = schema_find_type(validation->schema, name.text);
    if (type && !type->element.hidden)
        return type;
    validation_error(validation, name.offset, "Unknown type \"%.*s\".%s", EXCERPT_ARG(name.text),
                     hint_type(&validation->hinter, validation->schema, name.text));
    return NULL;
}
