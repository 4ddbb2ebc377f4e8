#include "schema/validation/rules.h"

#include "schema/validation/name_set.h"

void check_input_field_uniqueness(struct validation *validation, const struct ast_value *object)
{
    struct name_set names = { 0 };
    VEC_EACH (field, object->fields)
        name_set_demand_new(validation, &names, field.name, "input field", "");
}
