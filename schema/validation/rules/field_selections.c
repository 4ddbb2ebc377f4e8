#include "schema/validation/rules.h"

static const struct schema_field *find_meta_field(const struct schema *schema,
                                                  const struct schema_type *parent, struct str name)
{
    if (str_equal(name, STR("__typename")))
        return schema->typename_field;
    if (parent != schema->roots[OPERATION_QUERY])
        return NULL;
    if (str_equal(name, STR("__schema")))
        return schema->schema_field;
    return str_equal(name, STR("__type")) ? schema->type_field : NULL;
}

const struct schema_field *resolve_field(struct validation *validation, const struct ast_selection *field)
{
    const struct schema *schema = validation->schema;
    struct str name = field->name.text;
    const struct schema_field *found = str_starts_with(name, STR("__"))
                                           ? find_meta_field(schema, field->type, name)
                                           : schema_find_field(schema, field->type, name);
    if (found && (!found->element.hidden || !found->parent))
        return found;
    validation_error(validation, field->offset, "Cannot query field \"%.*s\" on type \"%.*s\".%s",
                     EXCERPT_ARG(name), STR_ARG(field->type->element.name),
                     hint_field(&validation->hinter, schema, field->type, name));
    return NULL;
}
