/* Keeps a shareable field to one subgraph, where the answers of two could not be merged safely: each may list
 * the items in its own order, or return a type that the other lacks.
 *
 * Few plans ask two subgraphs for such a field, so a plan is first made freely. Each field that it splits is
 * then *pinned*, and the plan is made again. If that is refused, the field's next subgraph is tried, and at
 * last none. */
#include "planner/expand/expander.h"

enum { CAREFUL_PINNINGS = 2 };

/* There is one for each path that has been asked for. */
struct pin {
    VEC(uint32_t) subgraphs; /* the best first; empty for a field that is free */
    uint32_t refused;        /* this many first ones */
    bool is_decided;
    bool is_new; /* no attempt has had it yet */
};

static struct pin *pin_of(struct attempts *attempts, struct field *field)
{
    if (field && !field->pin) {
        struct str name = field->group ? field->group->key : field->definition->element.name;
        guard_spend(10 + (int64_t)name.len / 16);
        struct map_entry *entry =
            map_entry(&attempts->pins, &attempts->arena, pin_of(attempts, field_above(field->node)), name);
        field->pin = entry->value = entry->value ? entry->value : ARENA_NEW(&attempts->arena, struct pin);
    }
    return field ? field->pin : NULL;
}

/* Among the sources that the plan uses, or among all that it could. */
static bool is_split(const struct node *node, bool counts_unused)
{
    bool is_list = field_above(node)->definition->type.list_depth > 0;
    if ((node->subqueries < 2 && !counts_unused) || (!is_list && !type_is_abstract(node->type)))
        return false;
    const struct source *first = NULL;
    bool has_two = false;
    bool lacks_type = false;
    VEC_EACH (source, node->sources) {
        if (counts_unused ? source->step == NEVER : !source_is_live(source))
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

static bool is_better(const struct source *a, const struct source *b, uint32_t above)
{
    uint32_t a_wanted = count_wanted_types(a);
    uint32_t b_wanted = count_wanted_types(b);
    if (a_wanted != b_wanted)
        return a_wanted > b_wanted;
    if ((a->subgraph == above) != (b->subgraph == above))
        return a->subgraph == above;
    return a->step != b->step ? a->step < b->step : a->reach > b->reach;
}

/* `above` is the subgraph of a new pin above the node, which the steps do not reflect yet, or PROGRAM_NONE.
 */
static void decide(struct planner *planner, struct attempts *attempts, struct node *node, uint32_t above)
{
    struct pin *pin = field_above(node)->pin;
    source_list choices = { 0 };
    VEC_EACH (source, node->sources) {
        if (source->step == NEVER || !may_serve(node, subgraph_bit(source)))
            continue;
        VEC_PUSH(planner->arena, choices, source);
        uint32_t at = choices.count - 1;
        for (; at > 0 && is_better(source, choices.items[at - 1], above); at--)
            choices.items[at] = choices.items[at - 1];
        choices.items[at] = source;
    }
    VEC_EACH (choice, choices)
        VEC_PUSH(&attempts->arena, pin->subgraphs, choice->subgraph);
    pin->is_decided = true;
    pin->is_new = choices.count > 0;
}

/* A pin changes all below it, so at first only the topmost split is pinned. As each attempt may split a
 * deeper field, later ones also pin all below that could be split. Returns the nearest new pin at or above
 * the node, or NULL. */
static const struct pin *examine(struct planner *planner, struct attempts *attempts, struct node *node)
{
    struct field *edge = field_above(node);
    if (!edge || node->is_examined)
        return node->new_pin;
    node->is_examined = true;
    const struct pin *pin = pin_of(attempts, edge);
    const struct pin *above = examine(planner, attempts, edge->node);
    if (!pin->is_decided && (!above || attempts->pinnings >= CAREFUL_PINNINGS) &&
        is_split(node, above != NULL))
        decide(planner, attempts, node, above ? above->subgraphs.items[0] : PROGRAM_NONE);
    return node->new_pin = pin->is_new ? pin : above;
}

bool pins_add(struct planner *planner, struct attempts *attempts, const struct graph *graph)
{
    bool has_new = false;
    VEC_EACH (phase, graph->phases) {
        VEC_EACH (node, phase->merged_nodes)
            has_new |= is_split(node, false) && examine(planner, attempts, node);
        for (uint32_t i = 0; has_new && attempts->pinnings >= CAREFUL_PINNINGS && i < phase->nodes.count; i++)
            examine(planner, attempts, phase->nodes.items[i]);
    }
    attempts->pinnings++;
    return has_new;
}

void pins_apply(struct expander *expander, struct field *field)
{
    if (map_count(&expander->attempts->pins) == 0 || !field_is_object(field))
        return;
    struct pin *pin = pin_of(expander->attempts, field);
    pin->is_new = false;
    /* The same key under another type may be a field of other subgraphs. */
    for (uint32_t i = pin->refused, kept = 0; i < pin->subgraphs.count && kept == 0; i++) {
        guard_spend(field->routes.count);
        VEC_EACH (route, field->routes)
            if (route->source->subgraph == pin->subgraphs.items[i])
                field->routes.items[kept++] = route;
        if (kept == 0)
            continue;
        field->routes.count = kept;
        field->is_pinned = true;

        VEC_PUSH(expander->arena, expander->pinned_fields, field);
    }
}

bool pins_loosen(struct expander *expander)
{
    for (const struct field *field = expander->refused; field; field = field_above(field->node)) {
        if (field->is_pinned) {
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
