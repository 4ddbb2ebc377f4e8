/* Keys and requirements may need each other in circles. So each question is answered from the estimates so
 * far, which only grow, and the outermost one is asked again until none of them does. */
#include "composer/reach.h"

enum { MAX_DEPTH = 400 };

struct requirement {
    struct estimate estimate;
    bool is_met;
};

static bool is_own(const struct ast_selection_set *set, uint32_t subgraph)
{
    VEC_EACH (selection, set->selections) {
        const struct join_field *join =
            selection->field ? schema_field_join(selection->field, subgraph) : NULL;
        guard_spend(1);
        if ((join ? join->is_external : selection->field && selection->field->parent) ||
            (selection->selection_set && !is_own(selection->selection_set, subgraph)))
            return false;
    }
    return true;
}

/* Other routers forget a subgraph's object type once all its fields have been overridden. */
static bool is_forgotten(const struct schema_type *type, uint32_t subgraph)
{
    VEC_EACH (field, type->fields) {
        guard_spend(1);
        if (schema_field_join(field, subgraph))
            return false;
    }
    return type->kind == TYPE_OBJECT;
}

/* The position that equals `wanted`, of which the type, the join, `provided` and `avoided` are set. */
static struct position *intern(struct reach *reach, struct position wanted, bool is_entered_by_key)
{
    wanted.can_return = is_entered_by_key;
    VEC_EACH (key, wanted.join->keys)
        wanted.can_return = wanted.can_return || is_own(key.fields, wanted.join->subgraph);
    struct str provided = { (const char *)wanted.provided.items, wanted.provided.count * sizeof(void *) };
    guard_spend(5 + wanted.provided.count);
    struct map_entry *entry =
        map_entry(&reach->positions, reach->arena, (const char *)wanted.join + wanted.can_return, provided);
    if (wanted.avoided)
        entry = map_entry(&reach->positions, reach->arena, entry, wanted.avoided->name);
    if (!entry->value) {
        struct position *position = entry->value = ARENA_COPY(reach->arena, wanted);
        position->index = map_count(&reach->positions);
        position->is_forgotten = is_forgotten(wanted.type, wanted.join->subgraph);
        positions_add(reach, &position->reachable, position);
    }
    return entry->value;
}

struct position *reach_root(struct reach *reach, const struct schema_type *type, uint32_t subgraph)
{
    const struct join_type *join = schema_type_join(type, subgraph);
    return join ? intern(reach, (struct position){ type, .join = join }, false) : NULL;
}

static uint64_t rank_of(const struct schema_type *type, uint32_t subgraph)
{
    return (uint64_t)type->index << 32 | subgraph;
}

static uint64_t rank(const struct position *position)
{
    return rank_of(position->type, position->join->subgraph);
}

/* Of the first position with that rank or a higher one. */
static uint32_t find_place(positions list, uint64_t wanted)
{
    uint32_t low = 0;
    guard_spend(2);
    for (uint32_t high = list.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (rank(list.items[middle]) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool positions_add(struct reach *reach, positions *list, struct position *position)
{
    uint32_t at = find_place(*list, rank(position));
    for (; at < list->count && rank(list->items[at]) == rank(position) &&
           list->items[at]->index <= position->index;
         at++) {
        guard_spend(1);
        if (list->items[at] == position)
            return false;
    }
    if (list->capacity == 0)
        VEC_RESERVE(reach->arena, *list, 2);
    VEC_PUSH(reach->arena, *list, position);
    guard_spend((list->count - at) / 16);
    memmove(&list->items[at + 1], &list->items[at], (list->count - 1 - at) * sizeof(struct position *));
    list->items[at] = position;
    return true;
}

typedef void improver(struct reach *reach, void *subject);

/* Brings an estimate up to date, unless that is under way. */
static void settle(struct reach *reach, struct estimate *estimate, improver *improve, void *subject)
{
    bool is_outermost = reach->open.count == 0;
    if (estimate->is_final || (!is_outermost && estimate->round == reach->round))
        return;
    do {
        if (is_outermost) {
            reach->round++;
            reach->has_grown = false;
            reach->open.count = 0;
        }
        estimate->round = reach->round;
        VEC_PUSH(reach->arena, reach->open, estimate);
        improve(reach, subject);
    } while (is_outermost && reach->has_grown && !estimate->is_final);
    if (!is_outermost)
        return;
    VEC_EACH (open, reach->open)
        open->is_final |= !reach->has_grown;
    reach->open.count = 0;
}

static bool is_operation_root(const struct schema *schema, const struct schema_type *type)
{
    return type == schema->roots[OPERATION_QUERY] || type == schema->roots[OPERATION_MUTATION] ||
           type == schema->roots[OPERATION_SUBSCRIPTION];
}

static bool has_entered(positions list, const struct schema_type *type, uint32_t subgraph)
{
    uint32_t at = find_place(list, rank_of(type, subgraph));
    return at < list.count && rank(list.items[at]) == rank_of(type, subgraph);
}

static bool has_only_plain_leaves(const struct ast_selection_set *set)
{
    VEC_EACH (selection, set->selections) {
        if (selection->selection_set)
            return false;
        guard_spend(selection->field->joins.count / 4);
        VEC_EACH (join, selection->field->joins)
            if (join->requires_fields)
                return false;
    }
    return true;
}

/* Other routers do not ask a subgraph for any part of the key that leads to it, so that does not count. */
static bool can_fill_key(struct reach *reach, struct position *origin, const struct ast_selection_set *key,
                         uint32_t subgraph)
{
    if (!reach_selections(reach, (positions){ &origin, 1, 1 }, origin->type, key))
        return false;
    if (origin->avoided || is_own(key, origin->join->subgraph) || has_only_plain_leaves(key))
        return true;
    struct position wanted = { origin->type, origin->join, .provided = origin->provided,
                               .avoided = reach->schema->subgraphs.items[subgraph] };
    struct position *avoiding = intern(reach, wanted, origin->can_return);
    return reach_selections(reach, (positions){ &avoiding, 1, 1 }, origin->type, key);
}

/* Tries every subgraph that has `type`: the origin's own, or an interface that stands for it. Returns whether
 * none is left to try. */
static bool enter_subgraphs(struct reach *reach, struct position *origin, const struct schema_type *type)
{
    bool is_root = is_operation_root(reach->schema, type), is_complete = true;
    VEC_EACH (join, type->joins) {
        if ((type != origin->type && !join->is_interface_object) ||
            (origin->avoided && origin->avoided->index == join->subgraph) ||
            has_entered(origin->reachable, type, join->subgraph))
            continue;
        bool is_open = is_root, has_key = false;
        VEC_EACH (key, join->keys) {
            has_key |= key.resolvable;
            is_open = is_open || (key.resolvable && can_fill_key(reach, origin, key.fields, join->subgraph));
        }
        struct position entered = { type, join, .avoided = origin->avoided };
        if (is_open)
            reach->has_grown |= positions_add(reach, &origin->reachable, intern(reach, entered, !is_root));
        is_complete &= is_open || !has_key;
    }
    return is_complete;
}

static void improve_position(struct reach *reach, void *subject)
{
    struct position *origin = subject;
    bool is_complete = enter_subgraphs(reach, origin, origin->type);
    VEC_EACH (interface, origin->type->interface_objects)
        if (interface != origin->type)
            is_complete &= enter_subgraphs(reach, origin, interface);
    origin->estimate.is_final = is_complete;
}

/* The result for one position is its own list, which grows only while that position is worked on. */
positions reach_by_keys(struct reach *reach, positions from)
{
    positions all = { 0 };
    VEC_EACH (origin, from) {
        settle(reach, &origin->estimate, improve_position, origin);
        if (from.count == 1)
            return origin->reachable;
        VEC_EACH (position, origin->reachable)
            positions_add(reach, &all, position);
    }
    return all;
}

struct requirement_job {
    struct resolution resolution;
    struct requirement *requirement;
};

static void improve_requirement(struct reach *reach, void *subject)
{
    struct requirement_job *job = subject;
    struct position *position = job->resolution.position;
    if (reach_selections(reach, (positions){ &position, 1, 1 }, position->type,
                         job->resolution.join->requires_fields))
        reach->has_grown = job->requirement->is_met = job->requirement->estimate.is_final = true;
}

static bool meets_requirement(struct reach *reach, struct resolution resolution)
{
    if (!resolution.position->can_return)
        return false;
    struct map_entry *entry =
        map_entry(&reach->requirements, reach->arena, resolution.position,
                  (struct str){ (const char *)&resolution.join->requires_fields, sizeof(void *) });
    if (!entry->value)
        entry->value = ARENA_NEW(reach->arena, struct requirement);
    struct requirement_job job = { resolution, entry->value };
    settle(reach, &job.requirement->estimate, improve_requirement, &job);
    return job.requirement->is_met;
}

static bool applies(const struct ast_selection *fragment, const struct schema_type *type)
{
    return !fragment->type || fragment->type == type ||
           schema_types_contain(&fragment->type->possible_types, type);
}

/* Whether `set` provides the field. What it provides below goes to `below`, unless that is NULL. */
static bool find_provided(struct reach *reach, const struct ast_selection_set *set,
                          const struct schema_type *type, struct str name, struct position *below)
{
    bool is_found = false;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        if (selection->kind != AST_FIELD) {
            is_found |=
                applies(selection, type) && find_provided(reach, selection->selection_set, type, name, below);
        } else if (str_equal(selection->name.text, name)) {
            is_found = true;
            if (below && selection->selection_set)
                VEC_PUSH(reach->arena, below->provided, selection->selection_set);
        }
    }
    return is_found;
}

static bool resolves(struct reach *reach, struct resolution resolution)
{
    const struct position *position = resolution.position;
    if (position->type->kind != TYPE_OBJECT && !position->join->is_interface_object)
        return false;
    VEC_EACH (set, position->provided)
        if (find_provided(reach, set, position->type, resolution.field->element.name, NULL))
            return true;
    return !resolution.join->is_external &&
           (!resolution.join->requires_fields || meets_requirement(reach, resolution));
}

/* Only such a field may serve a key or a requirement. */
static bool is_unconditional(const struct join_field *join)
{
    return !join->label && join->context_arguments.count == 0;
}

/* If `found` is NULL, it stops at the first unconditional way, and returns whether there is one. */
static bool find_resolutions(struct reach *reach, positions at, struct str name, resolutions *found)
{
    for (uint32_t run = 0; run < at.count;) {
        const struct schema_type *type = at.items[run]->type;
        const struct schema_field *field = schema_find_field(reach->schema, type, name);
        for (uint32_t j = 0; field && j < field->joins.count; j++) {
            const struct join_field *join = field->joins.items[j];
            uint64_t wanted = rank_of(type, join->subgraph);
            for (uint32_t i = find_place(at, wanted); i < at.count && rank(at.items[i]) == wanted; i++) {
                struct resolution resolution = { at.items[i], field, join };
                guard_spend(1);
                if (!resolves(reach, resolution))
                    continue;
                if (found)
                    VEC_PUSH(reach->arena, *found, resolution);
                else if (is_unconditional(join))
                    return true;
            }
        }
        run = find_place(at, rank_of(type, UINT32_MAX));
    }
    return false;
}

void reach_field(struct reach *reach, positions at, struct str name, resolutions *found)
{
    (void)find_resolutions(reach, at, name, found);
}

struct position *reach_below(struct reach *reach, struct resolution resolution)
{
    const struct schema_type *type = resolution.join->type.named;
    struct position below = { type, schema_type_join(type, resolution.join->subgraph),
                              .avoided = resolution.position->avoided };
    if (resolution.join->provides_fields)
        VEC_PUSH(reach->arena, below.provided, resolution.join->provides_fields);
    VEC_EACH (set, resolution.position->provided)
        find_provided(reach, set, resolution.position->type, resolution.field->element.name, &below);
    struct position *position = below.join ? intern(reach, below, false) : NULL;
    return position && !position->is_forgotten ? position : NULL;
}

/* An @interfaceObject does not know which type an object has. */
static bool knows_types(positions list)
{
    guard_spend(1 + list.count / 4);
    VEC_EACH (position, list)
        if (!position->join->is_interface_object)
            return true;
    return false;
}

static bool can_have(const struct position *position, const struct schema_type *object)
{
    return schema_types_contain(&position->join->possible_types, object) &&
           (position->join->is_interface_object || !is_forgotten(object, position->join->subgraph));
}

bool reach_object(struct reach *reach, positions from, const struct schema_type *object, positions *found)
{
    guard_spend(from.count);
    VEC_EACH (position, from)
        if (!can_have(position, object))
            return false;
    positions all = reach_by_keys(reach, from);
    VEC_EACH (position, all) {
        const struct join_type *join = schema_type_join(object, position->join->subgraph);
        struct position narrowed = { object, join, .provided = position->provided,
                                     .avoided = position->avoided };
        guard_spend(2);
        if (position->type == object || (position->join->is_interface_object &&
                                         knows_types(reach_by_keys(reach, (positions){ &position, 1, 1 }))))
            positions_add(reach, found, position);
        else if (join && !position->join->is_interface_object &&
                 schema_types_contain(&position->join->possible_types, object))
            positions_add(reach, found, intern(reach, narrowed, false));
    }
    return true;
}

static bool can_select(struct reach *reach, positions from, const struct schema_type *type,
                       const struct ast_selection *selection);

/* For each of the objects that an abstract type can have. */
static bool can_select_on_each(struct reach *reach, positions from, const struct schema_type *type,
                               const struct ast_selection *selection)
{
    VEC_EACH (object, type->possible_types) {
        positions narrowed = { 0 };
        if (reach_object(reach, from, object, &narrowed) && !can_select(reach, narrowed, object, selection))
            return false;
    }
    return true;
}

static bool can_select_field(struct reach *reach, positions from, const struct ast_selection *selection)
{
    positions all = reach_by_keys(reach, from), below = { 0 };
    if (str_equal(selection->name.text, STR("__typename")))
        return knows_types(all);
    if (!selection->selection_set)
        return find_resolutions(reach, all, selection->name.text, NULL);
    resolutions found = { 0 };
    const struct schema_type *type = NULL;
    reach_field(reach, all, selection->name.text, &found);
    VEC_EACH (resolution, found) {
        struct position *position = is_unconditional(resolution.join) ? reach_below(reach, resolution) : NULL;
        if (position) {
            positions_add(reach, &below, position);
            type = resolution.field->type.named;
        }
    }
    return type && reach_selections(reach, below, type, selection->selection_set);
}

static bool can_select(struct reach *reach, positions from, const struct schema_type *type,
                       const struct ast_selection *selection)
{
    if (selection->kind == AST_FIELD)
        return can_select_field(reach, from, selection) ||
               (type_is_abstract(type) && from.count > 0 && can_select_on_each(reach, from, type, selection));
    struct ast_selection bound = *selection;
    if (!bound.type && bound.name.text.len > 0)
        bound.type = schema_find_type(reach->schema, bound.name.text);
    if (applies(&bound, type))
        return reach_selections(reach, from, type, selection->selection_set);
    return !type_is_abstract(type) || can_select_on_each(reach, from, type, selection);
}

bool reach_selections(struct reach *reach, positions from, const struct schema_type *type,
                      const struct ast_selection_set *set)
{
    if (++reach->depth > MAX_DEPTH)
        guard_stop(GUARD_OUT_OF_STEPS);
    uint32_t count = 0;
    guard_spend(5);
    while (count < set->selections.count && can_select(reach, from, type, set->selections.items[count]))
        count++;
    reach->depth--;
    return count == set->selections.count;
}
