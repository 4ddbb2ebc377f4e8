/* Keeps a shareable field to one subgraph, where the answers of two could not be merged safely: each may list
 * the items in its own order, or return a type that the other lacks.
 *
 * Few plans ask two subgraphs for such a field, so a plan is first made freely. Each field that it splits is
 * then *pinned*, and the plan is made again. If that is refused, the field's next subgraph is tried, and at
 * last none. */
#include "planner/expand/expander.h"

struct pin {
    source_list choices; /* the best first; only their subgraphs count in a later attempt */
    uint32_t refused;    /* this many first ones */
    bool is_new;
};

static struct map_entry *path_of(struct expander *expander, struct field *field)
{
    if (field && !field->path) {
        guard_spend(10 + (int64_t)field->name.len / 16);
        field->path = map_entry(&expander->attempts->pins, expander->arena,
                                path_of(expander, field_above(field->node)), field->name);
    }
    return field ? field->path : NULL;
}

static bool is_split(const struct node *node)
{
    bool is_list = field_above(node)->definition->type.list_depth > 0;
    if (node->subqueries < 2 || (!is_list && !type_is_abstract(node->type)))
        return false;
    const struct source *first = NULL;
    bool has_two = false;
    bool lacks_type = false;
    VEC_EACH (source, node->sources) {
        if (!source_is_live(source))
            continue;
        first = first ? first : source;
        has_two |= source->subgraph != first->subgraph;
        guard_spend(node->types.count);
        VEC_EACH (type, node->types)
            lacks_type |= !source_returns(source, type);
    }
    return has_two && (is_list || lacks_type);
}

/* Subgraphs that share a bit only make the next check more hopeful. */
static uint64_t subgraph_bit(const struct source *source)
{
    return (uint64_t)1 << source->subgraph % 64;
}

/* Whether all that the client selects could be had, if only the subgraphs in `passing` returned the node's
 * rows. It spares the attempts that are bound to be refused. */
static bool may_serve(struct node *node, uint64_t passing)
{
    if (node->served_by == passing)
        return true;
    VEC_EACH (branch, node->branches) {
        bool is_returned = false;
        VEC_EACH (source, node->sources)
            is_returned |= (passing & subgraph_bit(source)) && source_returns(source, branch->type);
        VEC_EACH (field, branch->client_fields) {
            if (!is_returned || branch->is_excluded || field->kind != FIELD_PLAIN)
                continue;
            uint64_t usable = 0;
            guard_spend(1 + field->routes.count);
            VEC_EACH (route, field->routes)
                if (route->step < NEVER)
                    usable |= subgraph_bit(route->source) &
                              (route->source->kind == SOURCE_PARENT ? passing : ~0ULL);
            if (!usable || (field->child && !may_serve(field->child, usable)))
                return false;
        }
    }
    node->served_by = passing;
    return true;
}

/* How many of the types that the client selects more of than of the rest the source can return. */
static uint32_t count_wanted_types(const struct source *source)
{
    const struct node *node = source->node;
    uint32_t fewest = UINT32_MAX;
    uint32_t count = 0;
    guard_spend(4 * (int64_t)node->branches.count);
    VEC_EACH (branch, node->branches)
        fewest = branch->client_fields.count < fewest ? branch->client_fields.count : fewest;
    VEC_EACH (branch, node->branches)
        count += branch->client_fields.count > fewest && source_returns(source, branch->type);
    return count;
}

static bool is_better(const struct source *a, const struct source *b)
{
    uint32_t a_wanted = count_wanted_types(a);
    uint32_t b_wanted = count_wanted_types(b);
    if (a_wanted != b_wanted)
        return a_wanted > b_wanted;
    return a->step != b->step ? a->step < b->step : a->reach > b->reach;
}

static struct pin *new_pin(struct expander *expander, struct node *node)
{
    struct pin *pin = ARENA_NEW(expander->arena, struct pin);
    VEC_EACH (source, node->sources) {
        if (source->step == NEVER || !may_serve(node, subgraph_bit(source)))
            continue;
        VEC_PUSH(expander->arena, pin->choices, source);
        uint32_t at = pin->choices.count - 1;
        for (; at > 0 && is_better(source, pin->choices.items[at - 1]); at--)
            pin->choices.items[at] = pin->choices.items[at - 1];
        pin->choices.items[at] = source;
    }
    pin->is_new = pin->choices.count > 0;
    return pin;
}

/* A pin changes all below it, so only the topmost field is pinned. Returns whether one on this path was. */
static bool pin_topmost(struct expander *expander, struct node *node)
{
    struct field *edge = field_above(node);
    if (!edge)
        return false;
    if (pin_topmost(expander, edge->node))
        return true;
    struct map_entry *path = path_of(expander, edge);
    if (!path->value && is_split(node))
        path->value = new_pin(expander, node);
    return path->value && ((struct pin *)path->value)->is_new;
}

bool pins_add(struct planner *planner, struct attempts *attempts, const struct graph *graph)
{
    struct expander *expander = &(struct expander){ .arena = planner->arena, .attempts = attempts };
    bool has_new = false;
    VEC_EACH (phase, graph->phases)
        VEC_EACH (node, phase->merged_nodes)
            has_new |= is_split(node) && pin_topmost(expander, node);
    return has_new;
}

void pins_apply(struct expander *expander, struct field *field)
{
    struct pin *pin = map_count(&expander->attempts->pins) > 0 && field_is_object(field)
                          ? path_of(expander, field)->value
                          : NULL;
    if (!pin)
        return;
    pin->is_new = false;
    /* The same key under another type may be a field of other subgraphs. */
    for (uint32_t i = pin->refused, kept = 0; i < pin->choices.count && kept == 0; i++) {
        guard_spend(field->routes.count);
        VEC_EACH (route, field->routes)
            if (route->source->subgraph == pin->choices.items[i]->subgraph)
                field->routes.items[kept++] = route;
        if (kept == 0)
            continue;
        field->routes.count = kept;
        field->pin = pin;
        VEC_PUSH(expander->arena, expander->pinned_fields, field);
    }
}

bool pins_loosen(struct expander *expander)
{
    for (const struct field *field = expander->refused; field; field = field_above(field->node)) {
        if (field->pin) {
            field->pin->refused++;
            return true;
        }
    }
    /* Then it is within a key or a requirement, and the latest pin is the nearest. */
    if (expander->pinned_fields.count == 0)
        return false;
    expander->pinned_fields.items[expander->pinned_fields.count - 1]->pin->refused++;
    return true;
}
