/* The rules that follow fragment spreads, once the walk has outlined each definition. */
#include "base/buffer.h"
#include "schema/validation/context.h"

static struct outline *outline_of_spread(const struct validation *validation, struct spread spread)
{
    return &validation->fragments[spread.node->fragment->index];
}

static _Noreturn void refuse_depth(struct validation *validation, uint32_t offset)
{
    request_errors_add(validation->errors, CODE_OPERATION_TOO_COMPLEX, offset,
                       "With its fragments expanded, the document nests deeper than the limit of %u levels.",
                       validation->options->parse.max_depth);
    guard_stop(GUARD_STOPPED);
}

/* As in graphql-js, a fragment that only unused ones spread is unused too. */
static void check_fragments_are_used(struct validation *validation)
{
    VEC(const struct outline *) reached = { 0 };
    for (uint32_t i = 0; i < validation->document->operations.count; i++)
        VEC_PUSH(validation->scratch, reached, &validation->operations[i]);
    VEC_EACH (outline, reached) {
        VEC_EACH (spread, outline->spreads) {
            struct outline *target = outline_of_spread(validation, spread);
            if (!target->is_used)
                VEC_PUSH(validation->scratch, reached, target);
            target->is_used = true;
        }
    }

    VEC_EACH (fragment, validation->document->fragments) {
        if (validation->fragments[fragment->index].is_used)
            continue;
        const struct ast_fragment *namesake =
            map_get(&validation->fragments_by_name, NULL, fragment->name.text);
        if (!validation->fragments[namesake->index].is_used)
            validation_error(validation, fragment->offset, "Fragment \"%.*s\" is never used.",
                             EXCERPT_ARG(fragment->name.text));
    }
}

enum { MAX_NAMES_SHOWN = 8 };

struct cycle_search {
    struct validation *validation;
    VEC(const struct ast_selection *) path; /* the spreads that led here */
    bool has_found;
};

static void report_cycle(struct cycle_search *search, uint32_t start)
{
    struct validation *validation = search->validation;
    const struct ast_selection *const *spreads = search->path.items + start;
    uint32_t count = search->path.count - start;
    struct buffer via = buffer_in(validation->scratch);
    for (uint32_t i = 0; i + 1 < count && i < MAX_NAMES_SHOWN; i++)
        buffer_format(&via, "%s\"%.*s\"", i == 0 ? " via " : ", ", EXCERPT_ARG(spreads[i]->name.text));
    if (count > MAX_NAMES_SHOWN + 1)
        buffer_format(&via, " and %u more", count - MAX_NAMES_SHOWN - 1);

    struct request_error *error =
        validation_error(validation, spreads[0]->offset, "Cannot spread fragment \"%.*s\" within itself%.*s.",
                         EXCERPT_ARG(spreads[count - 1]->name.text), STR_ARG(buffer_need(&via)));
    for (uint32_t i = 1; i < count; i++)
        request_error_locate(error, spreads[i]->offset);
    search->has_found = true;
}

static void search_from(struct cycle_search *search, struct outline *fragment)
{
    struct validation *validation = search->validation;
    fragment->cycle_search = SEARCH_UNDER_WAY;
    fragment->place_in_path = search->path.count;
    VEC_EACH (spread, fragment->spreads) {
        /* Each spread is a level of nesting, so a longer path is too deep whether or not it closes. */
        if (search->path.count >= validation->options->parse.max_depth)
            refuse_depth(validation, spread.node->offset);
        struct outline *target = outline_of_spread(validation, spread);
        VEC_PUSH(validation->scratch, search->path, spread.node);
        if (target->cycle_search == SEARCH_NOT_BEGUN)
            search_from(search, target);
        else if (target->cycle_search == SEARCH_UNDER_WAY)
            report_cycle(search, target->place_in_path);
        search->path.count--;
    }
    fragment->cycle_search = SEARCH_DONE;
    VEC_PUSH(validation->scratch, validation->fragments_bottom_up, fragment);
}

/* Returns whether there are none, and then has filled `fragments_bottom_up`. */
static bool check_fragment_cycles(struct validation *validation)
{
    struct cycle_search search = { .validation = validation };
    for (uint32_t i = 0; i < validation->document->fragments.count; i++)
        if (validation->fragments[i].cycle_search == SEARCH_NOT_BEGUN)
            search_from(&search, &validation->fragments[i]);
    return !search.has_found;
}

static struct request_error *report(struct validation *validation, const struct ast_operation *subscription,
                                    uint32_t offset, const char *demand)
{
    if (subscription->name.text.len == 0)
        return validation_error(validation, offset, "Anonymous Subscription must %s.", demand);
    return validation_error(validation, offset, "Subscription \"%.*s\" must %s.",
                            EXCERPT_ARG(subscription->name.text), demand);
}

/* One error, at each field of the `count` groups. */
static void report_fields(struct validation *validation, const struct ast_operation *subscription,
                          struct field_group *const *groups, uint32_t count, const char *demand)
{
    struct request_error *error = NULL;
    for (uint32_t i = 0; i < count; i++) {
        VEC_EACH (field, groups[i]->nodes) {
            if (error)
                request_error_locate(error, field->offset);
            else
                error = report(validation, subscription, field->offset, demand);
        }
    }
}

static void check_single_root_field(struct validation *validation, const struct ast_operation *subscription)
{
    const struct schema_type *root = validation->schema->roots[OPERATION_SUBSCRIPTION];
    if (!root || root->element.hidden)
        return;
    field_groups groups = validation_collect(validation, root, subscription->selection_set);
    const struct ast_directive *condition = validation->collector.ignored_condition;
    if (condition)
        report(validation, subscription, condition->offset,
               "not use `@skip` or `@include` directives in the top level selection");
    if (groups.count > 1)
        report_fields(validation, subscription, groups.items + 1, groups.count - 1,
                      "select only one top level field");
    /* Every fragment may be on some other type. */
    if (groups.count == 0 && validation->error_count == 0)
        report(validation, subscription, subscription->offset, "select one top level field");
    VEC_EACH (group, groups)
        if (str_starts_with(group->nodes.items[0]->name.text, STR("__")))
            report_fields(validation, subscription, &group, 1, "not select an introspection top level field");
}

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

/* Refuses introspection that nests lists of types as no tool needs to, and whose answer is vast. */
static void check_introspection_depth(struct validation *validation)
{
    VEC_EACH (field, validation->introspection_fields)
        if (nesting_of_selection(validation, field) > MAX_LIST_NESTING)
            validation_error(validation, field->offset, "Maximum introspection depth exceeded");
}

static struct defined_variable *resolve_variable(struct validation *validation,
                                                 const struct ast_operation *operation,
                                                 const struct outline *outline,
                                                 const struct variable_use *use)
{
    if (use->name->definer == outline)
        return use->name->variable;
    VEC_EACH (node, use->nodes) {
        struct request_error *error =
            operation->name.text.len == 0
                ? validation_error(validation, node->offset, "Variable \"$%.*s\" is not defined.",
                                   EXCERPT_ARG(node->text))
                : validation_error(validation, node->offset,
                                   "Variable \"$%.*s\" is not defined by operation \"%.*s\".",
                                   EXCERPT_ARG(node->text), EXCERPT_ARG(operation->name.text));
        request_error_locate(error, operation->offset);
    }
    return NULL;
}

static void check_variables_are_used(struct validation *validation, const struct ast_operation *operation,
                                     const struct outline *outline)
{
    VEC_EACH (variable, outline->variables) {
        /* By way of its name, so that a variable defined twice is not called unused as well. */
        if (variable->name->variable->is_used)
            continue;
        const struct ast_variable *node = variable->node;
        if (operation->name.text.len == 0)
            validation_error(validation, node->offset, "Variable \"$%.*s\" is never used.",
                             EXCERPT_ARG(node->name.text));
        else
            validation_error(validation, node->offset,
                             "Variable \"$%.*s\" is never used in operation \"%.*s\".",
                             EXCERPT_ARG(node->name.text), EXCERPT_ARG(operation->name.text));
    }
}

static bool types_are_compatible(struct type_ref variable, struct type_ref position)
{
    return variable.named == position.named && variable.list_depth == position.list_depth &&
           (position.non_null & ~variable.non_null) == 0;
}

static void check_variable_usage_is_allowed(struct validation *validation,
                                            const struct defined_variable *variable,
                                            const struct variable_use *use)
{
    const struct value_position *position = &use->position;
    if (!variable->type.named || !position->type.named)
        return;
    /* A default on either side lets a nullable variable stand where null may not. */
    const struct ast_value *default_value = variable->node->default_value;
    struct type_ref type = variable->type;
    type.non_null |= position->has_default || (default_value && default_value->kind != AST_NULL);
    bool fits = types_are_compatible(type, position->type);
    if (fits && (!position->one_of || type_ref_is_non_null(type)))
        return;

    const char *given = validation_type_text(validation, variable->type);
    const char *expected = validation_type_text(validation, position->type);
    VEC_EACH (node, use->nodes) {
        struct request_error *error =
            fits ? validation_error(
                       validation, variable->node->offset,
                       "Variable \"$%.*s\" is of type \"%s\" but must be non-nullable to be used for "
                       "OneOf Input Object \"%.*s\".",
                       EXCERPT_ARG(node->text), given, STR_ARG(position->one_of->element.name))
                 : validation_error(
                       validation, variable->node->offset,
                       "Variable \"$%.*s\" of type \"%s\" used in position expecting type \"%s\".",
                       EXCERPT_ARG(node->text), given, expected);
        request_error_locate(error, node->offset);
    }
}

static uint32_t plus(uint32_t a, uint32_t b)
{
    return a > UINT32_MAX - b ? UINT32_MAX : a + b;
}

/* Adds to an outline what its fragments hold, which they have done for theirs. */
static void absorb_fragments(struct validation *validation, struct outline *outline)
{
    VEC_EACH (spread, outline->spreads) {
        const struct outline *target = outline_of_spread(validation, spread);
        uint64_t depth = (uint64_t)spread.depth + target->depth;
        if (depth > validation->options->parse.max_depth)
            refuse_depth(validation, spread.node->offset);
        if (depth > outline->depth)
            outline->depth = (uint32_t)depth;
        struct operation_measures *measures = &outline->measures;
        if (spread.fields_above + target->measures.depth > measures->depth)
            measures->depth = spread.fields_above + target->measures.depth;
        measures->height = plus(measures->height, target->measures.height);
        measures->aliases = plus(measures->aliases, target->measures.aliases);
        outline->selections = plus(outline->selections, target->selections);
        access_rules_merge(validation->scratch, &outline->access_rules, &target->access_rules);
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

enum { MIN_KEY_MASK = 63 };

struct validation *validate_document(const struct operation *subject, struct ast_document *document,
                                     const struct operation_options *options, struct arena *scratch,
                                     struct request_errors *errors)
{
    struct validation *validation = ARENA_NEW(scratch, struct validation);
    validation->schema = subject->schema;
    validation->document = document;
    validation->options = options;
    validation->errors = errors;
    validation->scratch = scratch;
    validation->key_mask = UINT32_MAX >> __builtin_clz(document->token_count | MIN_KEY_MASK);
    validation->fields_by_key =
        ARENA_ARRAY(scratch, const struct ast_selection *, validation->key_mask + (size_t)1);
    validation->slots = subject->slots;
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
