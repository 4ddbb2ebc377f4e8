#include "schema/validation/rules.h"

static bool types_overlap(const struct schema_type *a, const struct schema_type *b)
{
    if (a->possible_types.count > b->possible_types.count)
        return types_overlap(b, a);
    VEC_EACH (type, a->possible_types) {
        guard_spend(2);
        if (!type->element.hidden && schema_types_contain(&b->possible_types, type))
            return true;
    }
    return false;
}

void check_fragment_spread_is_possible(struct validation *validation, const struct ast_selection *fragment,
                                       const struct schema_type *parent)
{
    if (!parent || !fragment->type || fragment->type == parent || types_overlap(fragment->type, parent))
        return;
    struct str name = fragment->kind == AST_FRAGMENT_SPREAD
                          ? arena_format(validation->scratch, "\"%.*s\" ", EXCERPT_ARG(fragment->name.text))
                          : STR("");
    validation_error(
        validation, fragment->offset,
        "Fragment %scannot be spread here as objects of type \"%.*s\" can never be of type \"%.*s\".",
        name.ptr, STR_ARG(parent->element.name), STR_ARG(fragment->type->element.name));
}
