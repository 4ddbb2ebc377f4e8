#include "schema/validation/rules.h"

enum { MAX_LIST_NESTING = 2 };

static uint32_t nesting_of_set(struct validation *validation, const struct ast_selection_set *set);

static bool lists_types(struct str field)
{
    return str_equal(field, STR("fields")) || str_equal(field, STR("interfaces")) ||
           str_equal(field, STR("possibleTypes")) || str_equal(field, STR("inputFields"));
}

static uint32_t nesting_of_selection(struct validation *validation, const struct ast_selection *selection)
{
    if (selection->fragment) {
        struct outline *fragment = &validation->fragments[selection->fragment->index];
        if (fragment->list_nesting == 0)
            fragment->list_nesting = 1 + nesting_of_set(validation, selection->fragment->selection_set);
        return fragment->list_nesting - 1;
    }
    uint32_t own = selection->kind == AST_FIELD && lists_types(selection->name.text);
    return own + (selection->selection_set ? nesting_of_set(validation, selection->selection_set) : 0);
}

static uint32_t nesting_of_set(struct validation *validation, const struct ast_selection_set *set)
{
    uint32_t deepest = 0;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        uint32_t nesting = nesting_of_selection(validation, selection);
        deepest = nesting > deepest ? nesting : deepest;
    }
    return deepest;
}

void check_introspection_depth(struct validation *validation)
{
    VEC_EACH (field, validation->introspection_fields)
        if (nesting_of_selection(validation, field) > MAX_LIST_NESTING)
            validation_error(validation, field->offset, "Maximum introspection depth exceeded");
}
