#include "schema/validation/rules.h"

#include "schema/validation/name_set.h"

void check_operation_name_uniqueness(struct validation *validation)
{
    struct name_set names = { 0 };
    VEC_EACH (operation, validation->document->operations)
        if (operation->name.text.len > 0)
            name_set_demand_new(validation, &names, operation->name, "operation", "");
}
