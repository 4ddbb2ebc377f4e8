/* Finds every way to fetch a field, from the join metadata alone. Whether a way can be reached is decided
 * later. The keys and requirements that it meets are queued in the expander's `unfilled_needs`. */
#include "planner/expand/expander.h"

#include "planner/arguments.h"

struct field *field_new(struct expander *expander, enum field_kind kind, struct node *node,
                        struct branch *branch)
{
    guard_spend(20);
    struct field *field = ARENA_NEW(expander->arena, struct field);
    expander->planner->field_count++;
    field->kind = kind;
    field->node = node;
    field->branch = branch;
    field->step = NEVER;
    field->due = NEVER;
    field->due_track = UINT32_MAX;
    field->value = PROGRAM_NONE;
    return field;
}

bool field_set_fragment_applies(const struct schema *schema, const struct ast_selection *fragment,
                                const struct schema_type *type)
{
    if (fragment->name.text.len == 0)
        return true;
    const struct schema_type *condition =
        fragment->type ? fragment->type : schema_find_type(schema, fragment->name.text);
    return condition && (condition == type || schema_types_contain(&condition->possible_types, type));
}

/* Whether `set` selects the field. Its selection sets go to `below`, unless that is NULL. */
static bool find_provided(struct expander *expander, const struct ast_selection_set *set,
                          const struct schema_type *type, struct str name, field_sets *below)
{
    bool found = false;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        if (selection->kind != AST_FIELD) {
            if (field_set_fragment_applies(expander->schema, selection, type))
                found |= find_provided(expander, selection->selection_set, type, name, below);
        } else if (str_equal(selection->name.text, name)) {
            found = true;
            if (below && selection->selection_set)
                VEC_PUSH(expander->arena, *below, selection->selection_set);
        }
    }
    return found;
}

field_sets routes_provided_below(struct expander *expander, const struct field *field,
                                 const struct route *route)
{
    field_sets below = { 0 };
    if (route->join->provides_fields)
        VEC_PUSH(expander->arena, below, route->join->provides_fields);
    VEC_EACH (set, route->source->provided)
        find_provided(expander, set, field->branch->type, field->definition->element.name, &below);
    return below;
}

static bool resolves(struct expander *expander, const struct join_field *join)
{
    if (join->label && conditions_label_is_on(expander->request, join->label) != join->when_label_is_on)
        return false;
    if (!join->is_external)
        return true;
    expander->met_external_key |= join->is_in_key;
    return join->is_in_key && expander->attempts->trusts_external_keys;
}

static bool takes_inputs(const struct join_field *join)
{
    return join->requires_fields || join->context_arguments.count > 0;
}

/* An implementation's field may take arguments that its @interfaceObject's does not. */
static bool takes_arguments_of(const struct expander *expander, const struct schema_type *interface_object,
                               const struct field *field)
{
    return !interface_object || field->arguments.len == 0 ||
           arguments_fit(field->arguments, schema_find_field(expander->schema, interface_object,
                                                             field->definition->element.name));
}

const struct join_field *routes_join_from_parent(struct expander *expander, const struct source *source,
                                                 const struct schema_type *type,
                                                 const struct schema_field *field)
{
    struct str name = field->element.name;
    const struct schema_type *interface_object = source_interface_object(source, type);
    if (interface_object)
        field = schema_find_field(expander->schema, interface_object, name);
    const struct join_field *join = field ? schema_field_join(field, source->subgraph) : NULL;
    if (!join || takes_inputs(join) || !source_returns(source, type))
        return NULL;
    if (resolves(expander, join))
        return join;
    VEC_EACH (set, source->provided)
        if (find_provided(expander, set, type, name, NULL))
            return join;
    return NULL;
}

static struct need *need_for(struct expander *expander, struct branch *branch,
                             const struct ast_selection_set *field_set)
{
    guard_spend(1 + branch->needs.count);
    VEC_EACH (known, branch->needs)
        if (known->field_set == field_set)
            return known;

    struct need *need = ARENA_COPY(
        expander->arena, (struct need){ .branch = branch, .field_set = field_set, .cause = expander->cause });
    VEC_PUSH(expander->arena, branch->needs, need);
    VEC_PUSH(expander->arena, expander->unfilled_needs, need);
    return need;
}

static inline struct route *add_route(struct expander *expander, struct field *field, struct source *source,
                                      const struct join_field *join)
{
    guard_spend(5);
    struct route *route =
        ARENA_COPY(expander->arena, (struct route){ .source = source, .join = join, .step = NEVER });
    VEC_PUSH(expander->arena, field->routes, route);
    return route;
}

struct field *routes_presence_field(struct expander *expander, struct node *node)
{
    if (!node->presence) {
        node->presence = field_new(expander, FIELD_PRESENCE, node, NULL);
        VEC_EACH (source, node->sources)
            add_route(expander, node->presence, source, NULL);
    }
    return node->presence;
}

/* NULL if the subgraph cannot be asked for such entities by key. Their prerequisite is left to the caller. */
static struct source *source_for(struct expander *expander, struct branch *branch, enum source_kind kind,
                                 uint32_t subgraph, const struct schema_type *local_type)
{
    guard_spend(branch->sources.count / 4);
    VEC_EACH (source, branch->sources)
        if (source->subgraph == subgraph && source->kind == kind && source->local_type == local_type)
            return source;
    const struct join_type *join = kind == SOURCE_ENTITIES ? schema_type_join(local_type, subgraph) : NULL;
    struct source found = { kind, subgraph, branch->node, branch, local_type, .step = NEVER };
    for (uint32_t i = 0; join && i < join->keys.count; i++)
        if (join->keys.items[i].resolvable)
            VEC_PUSH(expander->arena, found.keys, need_for(expander, branch, join->keys.items[i].fields));
    if (kind == SOURCE_ENTITIES && found.keys.count == 0)
        return NULL;

    guard_spend(10);
    struct source *source = ARENA_COPY(expander->arena, found);
    source->hides_types = join && join->is_interface_object;
    source->takes_untyped = join && local_type == branch->interface_object;
    if (kind == SOURCE_ROOT && branch->node->depth > 0)
        source->prerequisite = routes_presence_field(expander, branch->node);
    VEC_PUSH(expander->arena, branch->sources, source);
    return source;
}

/* A source by the key of the real interface, which turns rows of unknown type into typed ones. */
static struct source *interface_source(struct expander *expander, struct branch *branch, uint32_t subgraph)
{
    const struct schema_type *interface = branch->interface_object;
    const struct join_type *join = interface ? schema_type_join(interface, subgraph) : NULL;
    if (!join || join->is_interface_object ||
        (branch->type != interface && !schema_types_contain(&join->possible_types, branch->type)))
        return NULL;
    return source_for(expander, branch, SOURCE_ENTITIES, subgraph, interface);
}

struct field *routes_typename_field(struct expander *expander, struct branch *branch)
{
    struct node *node = branch->node;
    if (!node->hides_types || branch->typename_field)
        return branch->typename_field;

    struct field *field = branch->typename_field = field_new(expander, FIELD_TYPENAME, node, branch);
    VEC_EACH (source, node->sources)
        if (!source_interface_object(source, branch->type) && source_returns(source, branch->type))
            add_route(expander, field, source, NULL);
    if (!branch->interface_object)
        return field;
    VEC_EACH (join, branch->interface_object->joins) {
        struct source *source = interface_source(expander, branch, join->subgraph);
        if (source)
            add_route(expander, field, source, NULL);
    }
    return field;
}

/* The nearest ancestor that sets the context, or else the branch itself. */
static struct branch *context_owner(struct branch *branch, struct str context)
{
    for (const struct context_frame *frame = branch->node->contexts; frame; frame = frame->outer) {
        guard_spend(1);
        VEC_EACH (name, frame->branch->type->contexts)
            if (str_equal(name, context))
                return frame->branch;
    }
    VEC_EACH (name, branch->type->contexts)
        if (str_equal(name, context))
            return branch;
    return NULL;
}

static void add_route_by_key(struct expander *expander, struct field *field, const struct schema_type *type,
                             const struct join_field *join)
{
    struct branch *branch = field->branch;
    VEC_EACH (argument, join->context_arguments)
        if (!context_owner(branch, argument.context))
            return;
    struct source *source = source_for(expander, branch, SOURCE_ENTITIES, join->subgraph, type);
    if (!source)
        return;
    if (!source->takes_untyped)
        source->prerequisite = routes_typename_field(expander, branch);

    struct route *route = add_route(expander, field, source, join);
    if (join->requires_fields)
        route->requirement = need_for(expander, branch, join->requires_fields);
    VEC_EACH (argument, join->context_arguments)
        VEC_PUSH(expander->arena, route->contexts,
                 need_for(expander, context_owner(branch, argument.context), argument.selection));
}

static void add_routes_by_own_type(struct expander *expander, struct field *field,
                                   const struct join_field *join)
{
    struct branch *branch = field->branch;
    const struct schema_type *const *roots = expander->schema->roots;
    if (branch->node->depth == 0 || branch->type == roots[OPERATION_QUERY] ||
        branch->type == roots[OPERATION_MUTATION]) {
        if (!takes_inputs(join))
            add_route(expander, field,
                      source_for(expander, branch, SOURCE_ROOT, join->subgraph, branch->type), join);
        return;
    }
    struct source *source = takes_inputs(join) ? NULL : interface_source(expander, branch, join->subgraph);
    if (source)
        add_route(expander, field, source, join);
    else
        add_route_by_key(expander, field, branch->type, join);
}

static void add_routes_by_interface_objects(struct expander *expander, struct field *field)
{
    VEC_EACH (interface, field->branch->type->interface_objects) {
        const struct schema_field *definition =
            schema_find_field(expander->schema, interface, field->definition->element.name);
        if (!definition || definition == field->definition || !takes_arguments_of(expander, interface, field))
            continue;
        guard_spend(definition->joins.count);
        VEC_EACH (join, definition->joins) {
            const struct join_type *local = schema_type_join(interface, join->subgraph);
            if (local && local->is_interface_object && resolves(expander, join))
                add_route_by_key(expander, field, interface, join);
        }
    }
}

/* By key, or from a root. None goes to the subgraph `except`. */
static void add_routes_apart(struct expander *expander, struct field *field, uint32_t except)
{
    guard_spend(field->definition->joins.count);
    VEC_EACH (join, field->definition->joins)
        if (join->subgraph != except && resolves(expander, join))
            add_routes_by_own_type(expander, field, join);
    add_routes_by_interface_objects(expander, field);
}

void routes_add_detours(struct expander *expander, struct field *field)
{
    while (field->routes.count > 0 &&
           field->routes.items[field->routes.count - 1]->source->kind != SOURCE_PARENT)
        field->routes.count--;
    add_routes_apart(expander, field, PROGRAM_NONE);
    pins_apply(expander, field);
}

void routes_find(struct expander *expander, struct field *field)
{
    const source_list *sources = &field->node->sources;
    uint32_t joins = field->definition->joins.count;
    VEC_RESERVE(expander->arena, field->routes, joins + (sources->count < joins ? sources->count : joins));
    VEC_EACH (source, *sources) {
        const struct join_field *join =
            routes_join_from_parent(expander, source, field->branch->type, field->definition);
        if (join && takes_arguments_of(expander, source_interface_object(source, field->branch->type), field))
            add_route(expander, field, source, join);
    }
    /* Whichever source brings the rows brings this leaf too, and no later. */
    bool all_nested = sources->count > 0 && field->routes.count == sources->count;
    if (all_nested && !field_is_object(field))
        return;

    guard_spend(sources->count);
    add_routes_apart(expander, field,
                     all_nested && sources->count == 1 ? sources->items[0]->subgraph : PROGRAM_NONE);
    pins_apply(expander, field);
}
