#include "schema/validation/validate.h"

#include "schema/validation/rules.h"
#include "schema/validation/walk.h"

static void walk_document(struct validation *validation)
{
    struct ast_document *document = validation->document;
    check_executable_definitions(validation);
    if (document->operations.count > 1) {
        check_operation_name_uniqueness(validation);
        check_lone_anonymous_operation(validation);
    }
    check_fragment_name_uniqueness(validation);
    VEC_EACH (fragment, document->fragments)
        fragment->type = resolve_type_condition(validation, fragment->type_condition, fragment->name.text);
    VEC_EACH (operation, document->operations)
        walk_operation(validation, operation, &validation->operations[operation_index]);
    VEC_EACH (fragment, document->fragments)
        walk_fragment(validation, fragment);
}

/* Adds to an outline what its fragments hold, which they have done for theirs. */
static void absorb_fragments(struct validation *validation, struct outline *outline)
{
    VEC_EACH (spread, outline->spreads) {
        const struct outline *target = outline_of_spread(validation, spread);
        uint64_t depth = (uint64_t)spread.depth + target->depth;
        if (depth > validation->options->parse.max_depth)
            validation_refuse_depth(validation, spread.node->offset);
        if (depth > outline->depth)
            outline->depth = (uint32_t)depth;
        outline->reaches_variables |= target->reaches_variables;
        outline->reaches_defer |= target->reaches_defer;
        if (!outline->introspection)
            outline->introspection = target->introspection;
    }
}

/* Returns whether spreads are safe to follow: they end, and within the limit on depth. */
static bool check_spreads(struct validation *validation)
{
    check_fragments_are_used(validation);
    if (!check_fragment_cycles(validation))
        return false;
    VEC_EACH (fragment, validation->fragments_bottom_up)
        absorb_fragments(validation, fragment);
    for (uint32_t i = 0; i < validation->document->operations.count; i++)
        absorb_fragments(validation, &validation->operations[i]);
    return true;
}

static void record_use(struct defined_variable *variable, const struct value_position *position)
{
    variable->is_used = true;
    variable->is_condition |= position->is_condition;
    variable->decides_shape |= position->decides_shape;
    variable->null_is_error |=
        !type_ref_is_non_null(variable->type) && (type_ref_is_non_null(position->type) || position->one_of);
}

/* Checks the uses in `part`, which is the operation's `outline` or that of a fragment which it reaches. */
static void check_variable_uses(struct validation *validation, const struct ast_operation *operation,
                                const struct outline *outline, const struct outline *part)
{
    guard_spend((int64_t)part->uses.count + part->spreads.count);
    VEC_EACH (use, part->uses) {
        struct defined_variable *variable = resolve_variable(validation, operation, outline, use);
        if (variable) {
            check_variable_usage_is_allowed(validation, variable, use);
            record_use(variable, &use->position);
        }
    }
    VEC_EACH (spread, part->spreads) {
        struct outline *target = outline_of_spread(validation, spread);
        if (target->reaches_variables && target->reached_from != outline) {
            target->reached_from = outline;
            check_variable_uses(validation, operation, outline, target);
        }
    }
}

static void check_variables(struct validation *validation, const struct ast_operation *operation,
                            const struct outline *outline)
{
    VEC_EACH (variable, outline->variables) {
        variable->name->definer = outline;
        variable->name->variable = variable;
    }
    check_variable_uses(validation, operation, outline, outline);
    check_variables_are_used(validation, operation, outline);
}

static void check_through_fragments(struct validation *validation)
{
    VEC_EACH (operation, validation->document->operations) {
        check_variables(validation, operation, &validation->operations[operation_index]);
        if (operation->kind == OPERATION_SUBSCRIPTION)
            check_single_root_field(validation, operation);
    }
    if (validation->has_contested_key)
        check_field_selection_merging(validation);
    if (validation->options->limits_introspection_depth)
        check_introspection_depth(validation);
}

const struct validation *validate_document(const struct operation *subject, struct ast_document *document,
                                           const struct operation_options *options, struct arena *scratch,
                                           struct request_errors *errors)
{
    struct validation *validation = ARENA_NEW(scratch, struct validation);
    validation->schema = subject->schema;
    validation->document = document;
    validation->options = options;
    validation->errors = errors;
    validation->scratch = scratch;
    validation->operations = ARENA_ARRAY(scratch, struct outline, document->operations.count);
    validation->fragments = ARENA_ARRAY(scratch, struct outline, document->fragments.count);
    validation->collector =
        (struct collector){ .arena = scratch, .operation = subject, .ignores_conditions = true };
    hinter_start(&validation->hinter, options->allows_introspection);

    walk_document(validation);
    if (document->fragments.count == 0 || check_spreads(validation))
        check_through_fragments(validation);
    return validation->error_count == 0 ? validation : NULL;
}
