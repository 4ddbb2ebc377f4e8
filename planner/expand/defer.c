/* Divides a response into the increments that @defer asks for. The graph's fields are those of the whole
 * response; a view lists the ones that one increment writes at one node.
 *
 * None of this is called unless the planner has an `initial` increment. */
#include "planner/expand/expander.h"

/* Each track makes requests of its own, so this bounds how many an operation can add by deferring. Further
 * increments share the last. */
enum { MAX_TRACK = 32 };

static struct view *new_view(struct expander *expander, struct node *node, struct increment *increment)
{
    guard_spend(20);
    return ARENA_COPY(expander->arena,
                      (struct view){ .node = node, .increment = increment, .first_branch = PROGRAM_NONE });
}

static struct increment *new_increment(struct expander *expander, struct node *node,
                                       const struct ast_selection_set *set)
{
    guard_spend(400); /* most of it for the lowering, so that too many are refused early */
    struct increment *increment = ARENA_NEW(expander->arena, struct increment);
    *increment = (struct increment){ NULL, expander->planner->last_track, new_view(expander, node, increment),
                                     PROGRAM_NONE };
    VEC_PUSH(expander->arena, increment->anchor->sets, set);
    return increment;
}

void defer_start(struct expander *expander, struct node *root)
{
    expander->planner->initial =
        new_increment(expander, root, expander->request->operation->definition->selection_set);
    VEC_PUSH(expander->arena, root->views, expander->planner->initial->anchor);
}

static struct member *new_member(struct expander *expander, struct field *field, field_nodes nodes,
                                 struct increment *increment)
{
    guard_spend(10);
    struct member *member = ARENA_COPY(
        expander->arena, (struct member){ .field = field, .nodes = nodes, .increment = increment });
    if (!field)
        return member;
    if (field->members.count == 0 || increment->track < field->track)
        field->track = increment->track;
    VEC_PUSH(expander->arena, field->members, member);
    return member;
}

static struct map_entry *entry_of_key(struct expander *expander, const struct branch *branch, struct str key)
{
    guard_spend(4 + (int64_t)key.len / 16);
    return map_entry(&expander->planner->interned, expander->arena, &branch->client_fields, key);
}

/* One increment serves all the branches that the fragment applies to. */
static struct increment *increment_for(struct expander *expander, const struct view *outer,
                                       struct deferred_fragment fragment)
{
    intern_append_address(intern_begin(expander->planner), fragment.directive);
    struct map_entry *entry = intern_finish(expander->planner, outer);
    if (entry->value)
        return entry->value;
    expander->planner->last_track += expander->planner->last_track < MAX_TRACK;
    struct increment *increment = entry->value = new_increment(expander, outer->node, fragment.set);
    const struct ast_value *label = ast_find(&fragment.directive->arguments, STR("label"));
    increment->label = label && label->kind == AST_STRING ? label : NULL;
    return increment;
}

static member_list *members_of(struct expander *expander, struct view *view, const struct branch *branch)
{
    if (!view->by_branch) {
        guard_spend(view->node->branches.count);
        view->by_branch = ARENA_ARRAY(expander->arena, member_list, view->node->branches.count);
    }
    return &view->by_branch[branch->index];
}

/* Validation has bounded the depth through fragments, and with it this recursion. */
static void fill_branch(struct expander *expander, struct view *view, const struct branch *branch)
{
    member_list *members = members_of(expander, view, branch);
    if (branch->type->element.hidden)
        return;
    deferred_fragments deferred = { 0 };
    field_groups groups = collect_until_deferred(&expander->collector, branch->type, view->sets, &deferred);
    VEC_EACH (group, groups) {
        struct field *field = entry_of_key(expander, branch, group->key)->value;
        VEC_PUSH(expander->arena, *members, new_member(expander, field, group->nodes, view->increment));
    }
    VEC_EACH (fragment, deferred) {
        struct increment *increment = increment_for(expander, view, fragment);
        VEC_PUSH(expander->arena, *members, new_member(expander, NULL, (field_nodes){ 0 }, increment));
        fill_branch(expander, increment->anchor, branch);
    }
}

/* A key or requirement stays with the rows, and nothing may run a mutation again. */
static bool could_be_apart(const struct expander *expander, const struct field *field)
{
    return field->kind == FIELD_PLAIN && field->track > field->node->track && field->node->depth > 0 &&
           !field->is_input && !field->is_adopted && !field->branch->is_excluded &&
           field->branch->type != expander->schema->roots[OPERATION_MUTATION];
}

void defer_fill(struct expander *expander, struct node *node)
{
    VEC_EACH (branch, node->branches) {
        VEC_EACH (field, branch->client_fields)
            entry_of_key(expander, branch, field->group->key)->value = field;
        VEC_EACH (view, node->views)
            fill_branch(expander, view, branch);
        VEC_EACH (field, branch->client_fields)
            if (could_be_apart(expander, field) && !field->child)
                routes_add_detours(expander, field);
    }
}

static struct member *whole_member(struct expander *expander, struct field *field)
{
    return field->members.count > 0
               ? field->members.items[0]
               : new_member(expander, field, field->group->nodes, expander->planner->initial);
}

void defer_fill_whole_root(struct expander *expander, struct node *root)
{
    const struct branch *branch = root->branches.items[0];
    member_list *members = members_of(expander, root->views.items[0], branch);
    VEC_EACH (field, branch->client_fields)
        VEC_PUSH(expander->arena, *members, whole_member(expander, field));
}

static struct view *view_below(struct expander *expander, const struct member *member)
{
    struct node *child = member->field->child;
    struct buffer *identity = intern_begin(expander->planner);
    intern_append_address(identity, member->increment);
    VEC_EACH (field, member->nodes)
        intern_append_address(identity, field);
    struct map_entry *entry = intern_finish(expander->planner, &child->views);
    if (entry->value)
        return entry->value;

    struct view *view = entry->value = new_view(expander, child, member->increment);
    VEC_EACH (field, member->nodes)
        VEC_PUSH(expander->arena, view->sets, field->selection_set);
    if (child->views.count == 0 || member->increment->track < child->track)
        child->track = member->increment->track;
    VEC_PUSH(expander->arena, child->views, view);
    return view;
}

void defer_follow(struct expander *expander, struct field *field)
{
    whole_member(expander, field);
    VEC_EACH (member, field->members)
        member->child = view_below(expander, member);
}

/* What lies below an object depends on who returns it, so there only the same subgraph will do. */
static bool has_substitute(const struct field *field, const struct route *nested)
{
    guard_spend(field->routes.count);
    VEC_EACH (route, field->routes)
        if (route->source->kind != SOURCE_PARENT && route->step < NEVER &&
            (!field_is_object(field) || (route->join == nested->join && nested->source->provided.count == 0)))
            return true;
    return false;
}

static void drop_nested_routes(struct field *field)
{
    uint32_t kept = 0;
    field->step = NEVER;
    VEC_EACH (route, field->routes) {
        if (route->source->kind == SOURCE_PARENT && has_substitute(field, route))
            continue;
        field->routes.items[kept++] = route;
        field->step = step_min(field->step, route->step);
    }
    field->routes.count = kept;
}

void defer_keep_routes_apart(struct expander *expander, struct node *node)
{
    VEC_EACH (branch, node->branches)
        VEC_EACH (field, branch->client_fields)
            if (could_be_apart(expander, field))
                drop_nested_routes(field);
}
