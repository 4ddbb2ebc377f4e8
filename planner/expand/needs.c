/* Turns keys, requirements and contexts into fields, which are then planned like the client's own. */
#include "planner/expand/expander.h"

#include "planner/arguments.h"

/* An object field serves both the client and a field set only where that cannot keep types from sharing a
 * child. */
static bool can_serve_both(const struct field *field)
{
    return !field_is_object(field) ||
           (!type_is_abstract(field->node->type) && (!field->child || field->child->is_for_needs));
}

static bool is_same_call(const struct field *field, const struct schema_field *definition,
                         struct str arguments)
{
    return field->kind == FIELD_PLAIN && field->definition == definition &&
           str_equal(field->arguments, arguments) && field->directives.len == 0 &&
           field->fragment_directives.len == 0;
}

struct field *needs_adoptable_field(const struct branch *branch, const struct schema_field *definition,
                                    struct str arguments)
{
    guard_spend(branch->needed_fields.count);
    VEC_EACH (field, branch->needed_fields)
        if (!field->group && is_same_call(field, definition, arguments) && can_serve_both(field))
            return field;
    return NULL;
}

static struct field *field_for(struct expander *expander, struct branch *branch,
                               const struct schema_field *definition, struct str arguments)
{
    guard_spend(branch->needed_fields.count + branch->client_fields.count / 2);
    VEC_EACH (field, branch->needed_fields)
        if (is_same_call(field, definition, arguments))
            return field;
    VEC_EACH (field, branch->client_fields)
        if (!branch->is_excluded && is_same_call(field, definition, arguments) && can_serve_both(field)) {
            field->is_input = true;
            return field;
        }

    struct field *field = field_new(expander, FIELD_PLAIN, branch->node, branch);
    field->definition = definition;
    field->arguments = arguments;
    VEC_PUSH(expander->arena, branch->needed_fields, field);
    routes_find(expander, field);
    return field;
}

static struct need_field *add_need_field(struct expander *expander, need_fields *fields, struct str name,
                                         struct field *field)
{
    struct need_field *needed =
        ARENA_COPY(expander->arena, (struct need_field){ .name = name, .field = field });
    VEC_PUSH(expander->arena, *fields, needed);
    return needed;
}

static bool select_fields(struct expander *expander, struct branch *branch,
                          const struct ast_selection_set *set, need_fields *fields);

static bool select_field(struct expander *expander, struct branch *branch,
                         const struct ast_selection *selection, need_fields *fields)
{
    if (str_equal(selection->name.text, STR("__typename"))) {
        add_need_field(expander, fields, ast_response_key(selection),
                       routes_typename_field(expander, branch));
        return true;
    }
    const struct schema_field *definition =
        selection->field && selection->field->parent == branch->type
            ? selection->field
            : schema_find_field(expander->schema, branch->type, selection->name.text);
    struct str arguments;
    if (!definition ||
        arguments_print(expander->planner, &definition->arguments, &selection->arguments, &arguments))
        return false;

    struct field *field = field_for(expander, branch, definition, arguments);
    struct need_field *needed = add_need_field(expander, fields, ast_response_key(selection), field);
    if (!field_is_object(field))
        return true;
    if (!selection->selection_set)
        return false;
    if (!field->child)
        node_add_child_for_need(expander, field);
    routes_presence_field(expander, field->child);
    needed->by_branch = ARENA_ARRAY(expander->arena, need_fields, field->child->branches.count);
    VEC_EACH (below, field->child->branches) {
        need_fields *own = &needed->by_branch[below->index];
        /* Rows of unknown type are read as the first branch's. */
        if (below->interface_object &&
            below->interface_object != field->child->branches.items[0]->interface_object)
            add_need_field(expander, own, STR("__typename"), routes_typename_field(expander, below));
        if (!select_fields(expander, below, selection->selection_set, own))
            return false;
    }
    return true;
}

static bool select_fields(struct expander *expander, struct branch *branch,
                          const struct ast_selection_set *set, need_fields *fields)
{
    guard_spend(5 * (int64_t)set->selections.count);
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FIELD) {
            if (!select_field(expander, branch, selection, fields))
                return false;
            continue;
        }
        if (branch->interface_object &&
            !field_set_fragment_applies(expander->schema, selection, branch->interface_object))
            add_need_field(expander, fields, STR("__typename"), routes_typename_field(expander, branch));
        if (field_set_fragment_applies(expander->schema, selection, branch->type) &&
            !select_fields(expander, branch, selection->selection_set, fields))
            return false;
    }
    return true;
}

/* A field set that is needed within its own expansion would go on for ever. Expansions that began above the
 * client's node do not count, for the client has come down here by itself. */
static bool is_within_itself(const struct expander *expander, const struct need *need, const struct node *at)
{
    uint32_t repeats = 0;
    for (const struct need *cause = need->cause; cause; cause = cause->cause) {
        guard_spend(1);
        if (cause->field_set == need->field_set && cause->branch->node->depth >= at->depth &&
            cause->branch->node->depth < need->branch->node->depth &&
            ++repeats > expander->attempts->self_nesting)
            return true;
    }
    return false;
}

static bool is_at_or_below(const struct node *node, const struct node *top)
{
    while (node->is_for_needs && node->depth > top->depth)
        node = node->edges.items[0]->node;
    return node == top;
}

static void retry_blocked_needs(struct expander *expander, const struct node *at)
{
    uint32_t kept = 0;
    guard_spend(4 * (int64_t)expander->blocked_needs.count);
    VEC_EACH (need, expander->blocked_needs) {
        if (is_at_or_below(need->branch->node, at))
            VEC_PUSH(expander->arena, expander->unfilled_needs, need);
        else
            expander->blocked_needs.items[kept++] = need;
    }
    expander->blocked_needs.count = kept;
}

node_list needs_fill(struct expander *expander, const struct node *at)
{
    node_list above = { 0 };
    if (at->is_for_needs)
        retry_blocked_needs(expander, at);
    VEC_EACH (need, expander->unfilled_needs) {
        if (is_within_itself(expander, need, at)) {
            VEC_PUSH(expander->arena, expander->blocked_needs, need);
            continue;
        }
        expander->cause = need;
        need->is_filled = select_fields(expander, need->branch, need->field_set, &need->fields);
        if (!is_at_or_below(need->branch->node, at))
            VEC_PUSH(expander->arena, above, need->branch->node);
    }
    expander->unfilled_needs.count = 0;
    expander->cause = NULL;
    return above;
}
