#include "schema/validation/rules.h"

#include "schema/validation/name_set.h"

void check_argument_uniqueness(struct validation *validation, const ast_arguments *arguments)
{
    struct name_set names = { 0 };
    VEC_EACH (argument, *arguments)
        name_set_demand_new(validation, &names, argument.name, "argument", "");
}
