#include "schema/validation/rules.h"

const struct schema_input *resolve_input_field(struct validation *validation, const struct schema_type *type,
                                               struct ast_name name)
{
    const struct schema_input *field = schema_find_input_field(validation->schema, type, name.text);
    if (field && !field->element.hidden)
        return field;
    validation_error(validation, name.offset, "Field \"%.*s\" is not defined by type \"%.*s\".%s",
                     EXCERPT_ARG(name.text), STR_ARG(type->element.name),
                     hint_input(&validation->hinter, &type->input_fields, name.text));
    return NULL;
}
