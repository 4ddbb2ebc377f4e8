#include "schema/validation/rules.h"

#include "schema/validation/name_set.h"

void check_variable_uniqueness(struct validation *validation, const struct ast_operation *operation)
{
    struct name_set names = { 0 };
    VEC_EACH (variable, operation->variables)
        name_set_demand_new(validation, &names, variable->name, "variable", "$");
}
