/* Builds the graph for an operation from the top down. Before a node's children are made, it is settled: each
 * source, route and field gets the earliest step at which it can be had. What depends on itself stays at
 * NEVER. */
#include "planner/expand/expander.h"

enum { MAX_SELF_NESTING = 2, UNSIZED_BYTES = 1 << 20 };

static bool lower_to(int *step, int candidate)
{
    if (candidate >= *step)
        return false;
    *step = candidate;
    return true;
}

/* A source serves all of a node's rows, so it waits for its slowest edge. */
static void steps_enter(struct node *node)
{
    VEC_EACH (source, node->sources)
        source->step = 0;
    VEC_EACH (edge, node->edges) {
        guard_spend(node->sources.count + edge->routes.count);
        VEC_EACH (source, node->sources)
            source->edge_step = NEVER;
        VEC_EACH (route, edge->routes)
            if (route->child)
                lower_to(&route->child->edge_step, route->step);
        VEC_EACH (source, node->sources)
            source->step = step_max(source->step, source->edge_step);
    }
}

static bool relax_source(struct planner *planner, struct source *source)
{
    int inputs = source->kind == SOURCE_ROOT ? 0 : NEVER;
    VEC_EACH (key, source->keys)
        lower_to(&inputs, latest_step(*need_leaves(planner, key)));
    if (source->kind == SOURCE_ENTITIES)
        inputs = step_max(inputs, source->node->presence->step);
    if (source->prerequisite)
        inputs = step_max(inputs, source->prerequisite->step);
    return lower_to(&source->step, inputs + 1);
}

static bool relax_node(struct planner *planner, struct node *node);

static inline bool relax_field(struct planner *planner, struct field *field)
{
    if (!field)
        return false;
    bool changed = false;
    guard_spend(1 + field->routes.count);
    VEC_EACH (route, field->routes) {
        int step = route->source->step;
        if (route_has_inputs(route))
            step = step_max(step, latest_step(route_inputs(planner, route)) + 1);
        changed |= lower_to(&route->step, step);
        lower_to(&field->step, step);
    }
    if (field->child && field->child->is_for_needs) {
        steps_enter(field->child);
        changed |= relax_node(planner, field->child);
    }
    return changed;
}

static bool relax_node(struct planner *planner, struct node *node)
{
    bool changed = relax_field(planner, node->presence);
    VEC_EACH (branch, node->branches) {
        if (node->is_for_needs && !branch->is_excluded && node_excludes(node, branch->type)) {
            changed = branch->is_excluded = true;
            planner->exclusions++;
        }
        guard_spend(1 + branch->sources.count);
        changed |= relax_field(planner, branch->typename_field);
        VEC_EACH (field, branch->needed_fields)
            changed |= relax_field(planner, field);
        VEC_EACH (source, branch->sources)
            changed |= relax_source(planner, source);
        VEC_EACH (field, branch->client_fields)
            if (field->is_input && !field->is_adopted)
                changed |= relax_field(planner, field);
    }
    return changed;
}

/* Lowers the steps of the node, and of the nodes for needs below it, until none changes. */
static void settle(struct expander *expander, struct node *node)
{
    node_list above = needs_fill(expander, node);
    /* A context can ask for another context, so the order among these is not known. */
    for (bool changed = above.count > 0; changed;) {
        changed = false;
        VEC_EACH (ancestor, above)
            changed |= relax_node(expander->planner, ancestor);
    }
    while (relax_node(expander->planner, node))
        continue;
    /* Nothing waits for the rest. */
    VEC_EACH (branch, node->branches)
        VEC_EACH (field, branch->client_fields)
            if (!field->is_input && !field->is_adopted)
                relax_field(expander->planner, field);
}

static inline void add_goal(struct expander *expander, struct phase *phase, struct field *field)
{
    VEC_PUSH(expander->arena, phase->goals, field);
    if (field->track == 0)
        phase->depth = step_max(phase->depth, field->step);
}

static void keep_only_route(struct field *field, struct route *route)
{
    field->routes.items[0] = route;
    field->routes.count = 1;
}

static bool follow_field(struct expander *expander, struct phase *phase, struct field *field)
{
    if (field->kind != FIELD_PLAIN)
        return true;
    if ((field->step == NEVER || expander->met_external_key) && !refusal_check(expander, field))
        return false;
    /* Two routes could run a mutation twice. */
    if (field->branch->type == expander->schema->roots[OPERATION_MUTATION])
        VEC_EACH (route, field->routes)
            if (route->step == field->step)
                keep_only_route(field, route);

    if (!field_is_object(field)) {
        add_goal(expander, phase, field);
        return true;
    }
    if (field->child || node_share_child(expander, field)) {
        field->child->selections = field->group->nodes;
        VEC_PUSH(expander->arena, phase->nodes, field->child);
    }
    if (expander->planner->initial)
        defer_follow(expander, field);
    return true;
}

static bool is_written_alike(const struct field *a, const struct field *b)
{
    return a->kind == b->kind && a->kind != FIELD_CLIENT_TYPENAME && a->child == b->child &&
           a->group->nodes.items[0] == b->group->nodes.items[0] &&
           type_ref_equal(a->definition->type, b->definition->type);
}

/* Whether a row can be written without knowing its type. */
static bool branches_agree(const struct node *node)
{
    VEC_EACH (branch, node->branches) {
        const field_list *first = &node->branches.items[0]->client_fields;
        if (branch->is_excluded || branch->type->element.hidden ||
            branch->client_fields.count != first->count)
            return false;
        VEC_EACH (field, branch->client_fields)
            if (!is_written_alike(field, first->items[field_index]))
                return false;
    }
    return node->branches.count > 0;
}

static bool add_typename_goals(struct expander *expander, struct phase *phase, struct node *node)
{
    VEC_EACH (branch, node->branches)
        routes_typename_field(expander, branch);
    settle(expander, node);
    VEC_EACH (branch, node->branches) {
        if (!refusal_check(expander, branch->typename_field))
            return false;
        branch->typename_field->track = node->track;
        add_goal(expander, phase, branch->typename_field);
    }
    return true;
}

/* For a node whose client fields are there. */
static void divide_and_settle(struct expander *expander, struct node *node)
{
    if (expander->planner->initial)
        defer_fill(expander, node);
    settle(expander, node);
    if (expander->planner->initial)
        defer_keep_routes_apart(expander, node);
}

/* NULL unless all of the field's routes that can be reached are in one subgraph. */
static struct route *last_route_if_unshared(const struct field *field)
{
    struct route *last = NULL;
    VEC_EACH (route, field->routes) {
        if (last && last->source->subgraph != route->source->subgraph)
            return NULL;
        last = route->step < NEVER ? route : last;
    }
    return last;
}

static void wait_with(struct expander *expander, struct field *field, const struct route *earlier)
{
    if (field->kind != FIELD_PLAIN || field->child || field->is_input || field->is_adopted ||
        field->step >= earlier->step)
        return;
    const struct route *own = last_route_if_unshared(field);
    if (!own || own->source->subgraph != earlier->source->subgraph || own->contexts.count > 0 ||
        own->source->hides_types || own->join->is_external)
        return;
    struct route *route = ARENA_COPY(expander->arena, *own);
    route->source = earlier->source;
    field->step = route->step = earlier->step;
    keep_only_route(field, route);
}

/* A field that waits for what it @requires is not overtaken by those that follow it in its subgraph. */
static void keep_order(struct expander *expander, const struct branch *branch)
{
    field_list waiting = { 0 }; /* each later than those before it in its subgraph and track */
    VEC_EACH (field, branch->client_fields) {
        guard_spend(1 + waiting.count);
        VEC_EACH (earlier, waiting)
            if (earlier->track == field->track)
                wait_with(expander, field, last_route_if_unshared(earlier));
        const struct route *route = field->kind == FIELD_PLAIN ? last_route_if_unshared(field) : NULL;
        bool is_latest = route && route->requirement && route->contexts.count == 0 &&
                         route->source->local_type == branch->type;
        VEC_EACH (earlier, waiting) {
            const struct route *other = last_route_if_unshared(earlier);
            is_latest = is_latest &&
                        (earlier->track != field->track ||
                         other->source->subgraph != route->source->subgraph || other->step < route->step);
        }
        if (is_latest)
            VEC_PUSH(expander->arena, waiting, field);
    }
}

static bool expand_node(struct expander *expander, struct phase *phase, struct node *node)
{
    if (expander->arena->size > UNSIZED_BYTES && !expander->attempts->is_sized &&
        expander->request->operation->document->fragments.count > 0) {
        expander->attempts->is_sized = true;
        size_check(expander);
    }
    steps_enter(node);
    routes_presence_field(expander, node);
    node_collect_fields(expander, node);
    divide_and_settle(expander, node);

    if (planner_keeps_order(expander->planner))
        VEC_EACH (branch, node->branches)
            keep_order(expander, branch);

    node->presence->track = node->track;
    add_goal(expander, phase, node->presence);
    VEC_EACH (branch, node->branches)
        VEC_EACH (field, branch->client_fields)
            if (!branch->is_excluded && !follow_field(expander, phase, field))
                return false;

    node->needs_types = type_is_abstract(node->type) && !(node->hides_types && branches_agree(node));
    return !node->needs_types || !node->hides_types || add_typename_goals(expander, phase, node);
}

/* Breadth first, so that a shared node has all of its edges when its turn comes. NULL on a refusal. */
static struct phase *expand_phase(struct expander *expander, struct field *const *root_fields, uint32_t count)
{
    struct phase *phase = ARENA_NEW(expander->arena, struct phase);
    for (uint32_t i = 0; i < count; i++)
        if (!follow_field(expander, phase, root_fields[i]))
            return NULL;
    VEC_EACH (node, phase->nodes)
        if (!expand_node(expander, phase, node))
            return NULL;
    return phase;
}

/* A mutation or subscription field runs in exactly one subgraph. Each candidate is tried, and the quickest is
 * kept. */
static struct phase *expand_in_one_subgraph(struct expander *expander, struct field **field)
{
    const struct field *shared = *field;
    if (shared->routes.count <= 1)
        return expand_phase(expander, field, 1);

    struct phase *best = NULL;
    VEC_EACH (route, shared->routes) {
        struct field *candidate = ARENA_COPY(expander->arena, *shared);
        candidate->routes.items = &shared->routes.items[route_index];
        keep_only_route(candidate, route);
        struct phase *phase = expand_phase(expander, &candidate, 1);
        if (phase && (!best || phase->depth < best->depth)) {
            best = phase;
            *field = candidate;
        }
    }
    return best;
}

/* Once a null has reached `data`, no further mutation runs. */
static bool nulls_its_parent(const struct field *field)
{
    return (field->kind == FIELD_DENIED || field->kind == FIELD_ERROR) &&
           type_ref_is_non_null(field->definition->type);
}

static void number_fields(const struct node *node, uint32_t *count)
{
    VEC_EACH (branch, node->branches) {
        VEC_EACH (field, branch->client_fields) {
            field->order = ++*count;
            if (field->child && field->child->edges.items[0] == field)
                number_fields(field->child, count);
        }
    }
}

static bool expand_field_by_field(struct expander *expander, struct graph *graph, const field_groups *groups)
{
    struct branch *root = graph->root->branches.items[0];
    field_list fields = { 0 };
    VEC_EACH (group, *groups) {
        /* With fresh sources, no field joins an earlier field's request by accident. */
        root->sources = (source_list){ 0 };
        root->client_fields = (field_list){ 0 };
        branch_add_fields(expander, root, (field_groups){ &group, 1, 1 });
        settle(expander, graph->root);
        struct phase *phase = expand_in_one_subgraph(expander, &root->client_fields.items[0]);
        if (!phase)
            return false;
        phase->first_output = group_index;
        VEC_PUSH(expander->arena, graph->phases, phase);
        VEC_PUSH(expander->arena, fields, root->client_fields.items[0]);
        if (nulls_its_parent(root->client_fields.items[0]))
            break;
    }
    root->client_fields = fields;
    number_fields(graph->root, &(uint32_t){ 0 });
    if (expander->planner->initial)
        defer_fill_whole_root(expander, graph->root);
    return true;
}

/* A refusal stands only once the rules that may have caused it have been loosened. Needs share their fields,
 * so one that was cut off within itself may have been wanted by another, which is not. */
static bool loosen(struct expander *expander)
{
    if (pins_loosen(expander))
        return true;
    if (expander->blocked_needs.count > 0 && expander->attempts->self_nesting < MAX_SELF_NESTING) {
        expander->attempts->self_nesting++;
        return true;
    }
    if (!expander->met_external_key || expander->attempts->trusts_external_keys)
        return false;
    expander->attempts->self_nesting = 0;
    expander->attempts->trusts_external_keys = true;
    return true;
}

static bool expand_root(struct expander *expander, struct graph *graph)
{
    const struct ast_operation *definition = expander->request->operation->definition;

    *graph = (struct graph){ .root = node_new_root(expander, expander->schema->roots[definition->kind]) };
    if (expander->request->allows_defer && expander->request->operation->may_defer)
        defer_start(expander, graph->root);
    field_groups groups = collect_root_fields(&expander->collector);
    if (definition->kind != OPERATION_QUERY)
        return expand_field_by_field(expander, graph, &groups);

    struct branch *root = graph->root->branches.items[0];
    branch_add_fields(expander, root, groups);
    divide_and_settle(expander, graph->root);
    VEC_PUSH(expander->arena, graph->phases, expand_phase(expander, root->client_fields.items, groups.count));
    return graph->phases.items[0] != NULL;
}

bool expand_operation(struct planner *planner, struct attempts *attempts, struct graph *graph,
                      struct diag *diag)
{
    struct arena *arena = planner->arena;
    const struct plan_request *request = planner->request;
    const struct schema *schema = request->operation->schema;
    for (;;) {
        arena_free(arena);
        *arena = (struct arena){ .limit = attempts->max_bytes, .fills_chunks = true };
        *planner = (struct planner){ arena, schema, request, .identity = buffer_in(arena) };
        struct expander expander = {
            planner,
            arena,
            schema,
            request,
            attempts,
            .diag = diag,
            .collector = { .arena = arena, .operation = request->operation, .values = request->values }
        };
        if (expand_root(&expander, graph))
            return true;
        if (!loosen(&expander))
            return false;
    }
}
