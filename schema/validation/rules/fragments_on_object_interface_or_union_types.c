#include "schema/validation/rules.h"

const struct schema_type *resolve_type_condition(struct validation *validation, struct ast_name condition,
                                                 struct str fragment_name)
{
    const struct schema_type *type = resolve_type(validation, condition);
    if (!type || type_is_composite(type))
        return type;
    if (fragment_name.len == 0)
        validation_error(validation, condition.offset,
                         "Fragment cannot condition on non composite type \"%.*s\".",
                         STR_ARG(condition.text));
    else
        validation_error(validation, condition.offset,
                         "Fragment \"%.*s\" cannot condition on non composite type \"%.*s\".",
                         EXCERPT_ARG(fragment_name), STR_ARG(condition.text));
    return NULL;
}
