#include "schema/validation/access_survey.h"

#include "schema/schema.h"

/* Validation has bounded the depth through fragments, and with it this recursion. */
static void survey_set(struct operation *operation, const struct ast_selection_set *set, bool *seen_fragments)
{
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FIELD && selection->field->access)
            access_rules_merge(&operation->arena, &operation->access_rules,
                               &selection->field->access->reachable);
        if (selection->selection_set) {
            survey_set(operation, selection->selection_set, seen_fragments);
        } else if (selection->kind == AST_FRAGMENT_SPREAD && !seen_fragments[selection->fragment->index]) {
            seen_fragments[selection->fragment->index] = true;
            survey_set(operation, selection->fragment->selection_set, seen_fragments);
        }
    }
}

void access_survey(struct operation *operation, struct arena *scratch)
{
    if (operation->schema->access_rule_count > 0)
        survey_set(operation, operation->definition->selection_set,
                   ARENA_ARRAY(scratch, bool, operation->document->fragments.count));
}
