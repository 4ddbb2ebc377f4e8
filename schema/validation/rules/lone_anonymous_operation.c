#include "schema/validation/rules.h"

void check_lone_anonymous_operation(struct validation *validation)
{
    if (validation->document->operations.count < 2)
        return;
    VEC_EACH (operation, validation->document->operations)
        if (operation->name.text.len == 0)
            validation_error(validation, operation->offset,
                             "This anonymous operation must be the only defined operation.");
}
