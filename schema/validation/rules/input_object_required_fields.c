#include "schema/validation/rules.h"

#include "schema/coercion/literals.h"

void check_required_input_fields(struct validation *validation, const struct ast_value *object,
                                 const struct schema_type *type)
{
    guard_spend(type->input_fields.count / 4);
    VEC_EACH (field, type->input_fields)
        if (input_is_required(field) && !literal_find(&object->fields, field->element.name))
            validation_error(validation, object->offset,
                             "Field \"%.*s.%.*s\" of required type \"%s\" was not provided.",
                             STR_ARG(type->element.name), STR_ARG(field->element.name),
                             validation_type_text(validation, field->type));
}
