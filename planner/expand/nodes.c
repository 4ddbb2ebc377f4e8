/* Makes nodes, their sources and their branches. */
#include "planner/expand/expander.h"

static struct node *node_new(struct expander *expander, const struct schema_type *type)
{
    guard_spend(40);
    struct node *node = ARENA_NEW(expander->arena, struct node);
    expander->planner->node_count++;
    node->type = type;
    node->table = PROGRAM_NONE;
    return node;
}

static const struct schema_type *find_interface_object(const struct node *node,
                                                       const struct schema_type *type)
{
    if (type->interface_objects.count == 0)
        return NULL;
    VEC_EACH (source, node->sources) {
        const struct schema_type *interface_object = source_interface_object(source, type);
        if (interface_object)
            return interface_object;
    }
    return NULL;
}

struct branch *node_add_branch(struct expander *expander, struct node *node, const struct schema_type *type)
{
    guard_spend(20);
    struct branch *branch = ARENA_NEW(expander->arena, struct branch);
    branch->node = node;
    branch->index = node->branches.count;
    branch->type = type;
    branch->contexts = node->contexts;
    branch->interface_object = find_interface_object(node, type);
    /* An object type lists itself. Without spare capacity, a push leaves the schema's list alone. */
    if (type->kind == TYPE_OBJECT)
        branch->types = (schema_types){ type->possible_types.items, 1, 1 };
    if (type->contexts.count > 0) {
        struct context_frame *frame =
            ARENA_COPY(expander->arena, (struct context_frame){ branch, node->contexts });
        branch->contexts = frame;
    }
    VEC_PUSH(expander->arena, node->branches, branch);
    return branch;
}

void node_add_placeholder(struct expander *expander, struct node *node)
{
    if (node->type->possible_types.count == 0 && node->type->interface_objects.count > 0)
        node_add_branch(expander, node, node->type);
}

struct node *node_new_root(struct expander *expander, const struct schema_type *type)
{
    struct node *root = node_new(expander, type);
    root->types = type->possible_types;
    node_add_branch(expander, root, type);
    return root;
}

static bool has_key(const struct schema_type *type)
{
    VEC_EACH (join, type->joins)
        if (join->keys.count > 0)
            return true;
    return false;
}

bool node_excludes(const struct node *node, const struct schema_type *type)
{
    if (node->type->kind != TYPE_UNION || node->sources.count < 2 || node->depth < 2)
        return false;
    guard_spend(2 * (int64_t)node->sources.count + type->joins.count);
    bool is_partial = false;
    int first_step = NEVER;
    int last_step = 0;
    VEC_EACH (source, node->sources) {
        if (source->step == NEVER)
            continue;
        is_partial |= !source_returns(source, type);
        first_step = step_min(first_step, source->step);
        last_step = step_max(last_step, source->step);
    }
    return is_partial && first_step < last_step && !has_key(type) &&
           !has_key(node->edges.items[0]->branch->type);
}

static bool any_source_returns(const struct node *node, const struct schema_type *type)
{
    guard_spend(2 * (int64_t)node->sources.count);
    VEC_EACH (source, node->sources)
        if (schema_types_contain(source_types(source), type))
            return true;
    return false;
}

/* An @interfaceObject's field can be wider than the same field of an implementation. */
static void find_types(struct expander *expander, struct node *node)
{
    if (node->sources.count > 0 && node->sources.items[0]->local_type == node->type) {
        node->types = *source_types(node->sources.items[0]);
        if (node->sources.count == 1 || node->types.count == node->type->possible_types.count)
            return;
    }
    node->types = (schema_types){ 0 };
    VEC_EACH (type, node->type->possible_types)
        if (any_source_returns(node, type))
            VEC_PUSH(expander->arena, node->types, type);
}

static bool same_source(const struct source *a, const struct source *b)
{
    return a->subgraph == b->subgraph && a->local_type == b->local_type &&
           a->provided.count == b->provided.count &&
           (a->provided.count == 0 ||
            memcmp(a->provided.items, b->provided.items, a->provided.count * sizeof(void *)) == 0);
}

static struct source *find_source(const source_list *sources, const struct source *like)
{
    guard_spend(sources->count / 2);
    VEC_EACH (source, *sources)
        if (same_source(source, like))
            return source;
    return NULL;
}

/* Keeps the list in subgraph order, so that equal lists look equal. */
static struct source *insert_source(struct expander *expander, source_list *sources,
                                    const struct source *like)
{
    guard_spend(10);
    struct source *source = ARENA_COPY(expander->arena, *like);
    VEC_PUSH(expander->arena, *sources, source);
    uint32_t at = sources->count - 1;
    for (; at > 0 && sources->items[at - 1]->subgraph > source->subgraph; at--)
        sources->items[at] = sources->items[at - 1];
    sources->items[at] = source;
    return source;
}

/* Points each route, or each reachable one, at the source that it leads to. */
static source_list find_sources(struct expander *expander, struct field *field, bool reachable_only)
{
    source_list sources = { 0 };
    VEC_EACH (route, field->routes) {
        if (reachable_only && route->step == NEVER)
            continue;
        const struct schema_type *type = route->join->type.named;
        const struct join_type *join =
            type->kind == TYPE_INTERFACE ? schema_type_join(type, route->join->subgraph) : NULL;
        struct source like = {
            .kind = SOURCE_PARENT,
            .subgraph = route->join->subgraph,
            .local_type = type,
            .hides_types = join && join->is_interface_object,
            .provided = routes_provided_below(expander, field, route),
            .step = NEVER,
        };
        route->child = find_source(&sources, &like);
        if (!route->child)
            route->child = insert_source(expander, &sources, &like);
    }
    return sources;
}

static struct node *new_child(struct expander *expander, struct field *field, source_list sources)
{
    struct node *child = field->child = node_new(expander, field->definition->type.named);
    child->depth = field->node->depth + 1;
    child->contexts = field->branch->contexts;
    child->sources = sources;
    VEC_PUSH(expander->arena, child->edges, field);
    VEC_EACH (source, sources) {
        source->node = child;
        child->hides_types |= source->hides_types;
    }
    find_types(expander, child);
    guard_spend(child->types.count / 4);
    VEC_EACH (type, child->types)
        child->hides_types |= find_interface_object(child, type) != NULL;
    return child;
}

void node_add_child_for_need(struct expander *expander, struct field *field)
{
    struct node *child = new_child(expander, field, find_sources(expander, field, false));
    child->is_for_needs = true;
    VEC_EACH (type, child->types)
        node_add_branch(expander, child, type);
    node_add_placeholder(expander, child);
}

/* Fields at one path share an entry if they can share a child. */
static struct map_entry *intern_child(struct expander *expander, const void *path, const struct field *field,
                                      const source_list *sources)
{
    struct buffer *identity = intern_begin(expander->planner);
    intern_append_address(identity, field->definition->type.named);
    intern_append_address(identity, field->branch->contexts);
    VEC_EACH (selection, field->group->nodes)
        intern_append_address(identity, selection);
    VEC_EACH (source, *sources) {
        intern_append_address(identity, expander->schema->subgraphs.items[source->subgraph]);
        intern_append_address(identity, source->local_type);
        VEC_EACH (set, source->provided)
            intern_append_address(identity, set);
    }
    return intern_finish(expander->planner, path);
}

bool node_share_child(struct expander *expander, struct field *field)
{
    struct node *parent = field->node;
    source_list sources = find_sources(expander, field, true);
    if (!parent->path && parent->branches.count == 1) {
        new_child(expander, field, sources);
        return true;
    }

    guard_spend((int64_t)field->group->key.len / 16);
    const void *above = parent->path ? parent->path : parent;
    const void *path = map_entry(&expander->planner->interned, expander->arena, above, field->group->key);
    struct map_entry *entry = intern_child(expander, path, field, &sources);
    if (!entry->value) {
        entry->value = new_child(expander, field, sources);
        field->child->path = path;
        return true;
    }

    struct node *child = field->child = entry->value;
    VEC_PUSH(expander->arena, child->edges, field);
    VEC_EACH (route, field->routes)
        if (route->child)
            route->child = find_source(&child->sources, route->child);
    return false;
}
