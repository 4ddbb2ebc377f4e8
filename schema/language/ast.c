#include "schema/language/ast.h"

#include "base/guard.h"

bool ast_has_variable(const struct ast_value *value)
{
    guard_spend(1);
    VEC_EACH (item, value->items)
        if (ast_has_variable(item))
            return true;
    VEC_EACH (field, value->fields)
        if (ast_has_variable(field.value))
            return true;
    return value->kind == AST_VARIABLE;
}
