#include "planner/lower/fetches.h"

#include <stdlib.h>

/* Whether one representation cannot hold both: they give one name to different values. */
static bool representations_conflict(const need_fields *a, const need_fields *b)
{
    guard_spend(1 + (int64_t)a->count * b->count);
    VEC_EACH (x, *a) {
        VEC_EACH (y, *b) {
            if (!str_equal(x->name, y->name))
                continue;
            if (x->field != y->field)
                return true;
            for (uint32_t i = 0; x->by_branch && i < x->field->child->branches.count; i++)
                if (representations_conflict(&x->by_branch[i], &y->by_branch[i]))
                    return true;
        }
    }
    return false;
}

/* Whether two lists, of different branches of a node, read the same cells under the same names. */
static bool representations_alike(struct builder *builder, const need_fields *a, const need_fields *b)
{
    if (a->count != b->count)
        return false;
    guard_spend(1 + a->count);
    VEC_EACH (x, *a) {
        const struct need_field *y = b->items[x_index];
        if (!str_equal(x->name, y->name) || need_field_is_typename(x) != need_field_is_typename(y))
            return false;
        if (!need_field_is_typename(x) && tables_value(builder, x->field) != tables_value(builder, y->field))
            return false;
    }
    return true;
}

static struct fetch *add_fetch(struct builder *builder, struct fetch_plan *plan, uint32_t subgraph, int step)
{
    guard_spend(100);
    struct fetch *fetch = ARENA_NEW(builder->arena, struct fetch);
    fetch->index = plan->fetches.count;
    fetch->subgraph = subgraph;
    fetch->step = step;
    VEC_PUSH(builder->arena, plan->fetches, fetch);
    plan->steps = step_max(plan->steps, step);
    return fetch;
}

static void add_inputs(struct builder *builder, struct target *target, const struct need *need)
{
    VEC_EACH (field, need->fields)
        VEC_PUSH(builder->arena, target->inputs, field);
}

static struct target *new_target(struct builder *builder, const struct subquery *part, uint32_t nth_key)
{
    guard_spend(30);
    struct target *target = ARENA_NEW(builder->arena, struct target);
    target->part = part;
    target->key = nth_key == 0 ? part->key : part->other_keys.items[nth_key - 1];
    target->skips_null_key = nth_key < part->other_keys.count;
    /* Without spare capacity, a push leaves the source alone. */
    target->branches = (branch_list){ (const struct branch **)&part->source->branch, 1, 1 };
    if (target->key)
        add_inputs(builder, target, target->key);
    return target;
}

static bool has_requirement(const struct target *target, const struct need *need)
{
    guard_spend(target->requirements.count);
    VEC_EACH (known, target->requirements)
        if (known->field_set == need->field_set)
            return true;
    return false;
}

static void add_selection(struct builder *builder, struct target *target, struct selection *selection)
{
    const struct need *need = selection->route->requirement;
    if (need && !has_requirement(target, need)) {
        VEC_PUSH(builder->arena, target->requirements, need);
        add_inputs(builder, target, need);
    }
    VEC_PUSH(builder->arena, target->selections, selection);
}

/* An entity is resolved once for all of its fields in a step, unless two of them require one field with
 * different arguments, or a mutation wants another object's field between them. */
static struct target *target_for(struct builder *builder, const struct selection *selection,
                                 target_list *targets)
{
    const struct subquery *part = selection->subquery;
    const struct need *need = selection->route->requirement;
    VEC_EACH (target, part->source->targets) {
        guard_spend(1);
        if (schedule_are_together(target->part, part) && target->part->has_contexts == part->has_contexts &&
            (selection->field->order == 0 || target == targets->items[targets->count - 1]) &&
            (!need || has_requirement(target, need) ||
             !representations_conflict(&target->inputs, &need->fields)))
            return target;
    }
    struct target *target = new_target(builder, part, 0);
    if (part->source->targets.count == 0)
        VEC_RESERVE(builder->arena, target->selections, part->selections.count);
    VEC_PUSH(builder->arena, part->source->targets, target);
    VEC_PUSH(builder->arena, *targets, target);
    return target;
}

/* Entries by an interface serve several branches of a node with one representation. */
static bool can_absorb(struct builder *builder, const struct target *a, const struct target *b)
{
    const struct source *x = a->part->source;
    const struct source *y = b->part->source;
    return x->node == y->node && x->local_type == y->local_type && x != y && !a->part->has_contexts &&
           !b->part->has_contexts && representations_alike(builder, &a->inputs, &b->inputs);
}

static void merge_branches(struct builder *builder, target_list *targets)
{
    uint32_t kept = 0;
    VEC_EACH (target, *targets) {
        struct target *into = NULL;
        for (uint32_t i = kept; type_is_abstract(target->part->source->local_type) && !into && i-- > 0;) {
            guard_spend(1);
            into = can_absorb(builder, targets->items[i], target) ? targets->items[i] : NULL;
        }
        if (!into) {
            targets->items[kept++] = target;
            continue;
        }
        VEC_PUSH(builder->arena, into->branches, target->part->source->branch);
        VEC_EACH (selection, target->selections)
            VEC_PUSH(builder->arena, into->selections, selection);
    }
    targets->count = kept;
}

static void attach(struct builder *builder, struct fetch *fetch, struct target *target)
{
    target->fetch = fetch;
    VEC_PUSH(builder->arena, fetch->targets, target);
    uint32_t contexts = 0;
    VEC_EACH (selection, target->selections) {
        selection->fetch = fetch;
        selection->first_context = contexts;
        contexts += selection->route->contexts.count;
    }
    builder->has_contexts |= contexts > 0;
}

/* Fetches are handled in order, so a repeat can only be the latest dependent. */
static void wait_for(struct builder *builder, struct fetch *fetch, struct fetch *input)
{
    if (input->dependents.count > 0 && input->dependents.items[input->dependents.count - 1] == fetch)
        return;
    VEC_PUSH(builder->arena, input->dependents, fetch);
    fetch->prerequisite_count++;
}

static void find_prerequisites(struct builder *builder, struct fetch *fetch, const struct fetch *like)
{
    selection_list inputs = { 0 };
    VEC_EACH (target, like->targets) {
        /* A target may hold the selections of several parts. */
        struct selection *const *selections = target->selections.items;
        for (uint32_t first = 0, end = 0; first < target->selections.count; first = end) {
            while (end < target->selections.count && selections[end]->subquery == selections[first]->subquery)
                end++;
            schedule_find_inputs(builder->planner, selections[first]->subquery, selections + first,
                                 end - first, &inputs);
        }
    }
    VEC_EACH (input, inputs) {
        wait_for(builder, fetch, input->fetch);
        VEC_EACH (fallback, input->fetch->fallbacks)
            wait_for(builder, fetch, fallback);
    }
}

static const struct ast_selection_set *required_by(const struct selection *selection)
{
    return selection->route->requirement ? selection->route->requirement->field_set : NULL;
}

static bool take_same_inputs(const struct selection *a, const struct selection *b)
{
    const struct route *x = a->route;
    const struct route *y = b->route;
    return required_by(a) == required_by(b) && x->contexts.count == y->contexts.count &&
           (x->contexts.count == 0 ||
            memcmp(x->contexts.items, y->contexts.items, x->contexts.count * sizeof(void *)) == 0);
}

static struct target *new_fallback(struct builder *builder, const struct target *primary, uint32_t nth_key)
{
    struct target *target = new_target(builder, primary->part, nth_key);
    target->branches = primary->branches;
    target->fallback_for = primary;
    return target;
}

/* A copy, since each fetch numbers its own contexts. */
static void add_selection_again(struct builder *builder, struct target *target,
                                const struct selection *selection)
{
    guard_spend(10);
    struct selection *copy = ARENA_NEW(builder->arena, struct selection);
    *copy = *selection;
    add_selection(builder, target, copy);
}

/* One target for each distinct requirement and contexts, and one for the fields that have none. */
static target_list split_by_inputs(struct builder *builder, const struct target *whole)
{
    target_list targets = { 0 };
    VEC_EACH (selection, whole->selections) {
        struct target *target = NULL;
        guard_spend(targets.count);
        VEC_EACH (known, targets)
            if (take_same_inputs(known->selections.items[0], selection))
                target = known;
        if (!target) {
            target = new_fallback(builder, whole, 0);
            VEC_PUSH(builder->arena, targets, target);
        }
        add_selection_again(builder, target, selection);
    }
    return targets;
}

static void attach_fallback(struct builder *builder, struct fetch_plan *plan, struct fetch *origin,
                            struct target *target)
{
    struct fetch *primary = target->fallback_for->fetch;
    struct fetch *fetch = primary->shared_fallback;
    if (!fetch) {
        fetch = add_fetch(builder, plan, origin->subgraph, origin->step);
        fetch->fallback_for = primary;
        fetch->track = origin->track;
        find_prerequisites(builder, fetch, origin);
        VEC_PUSH(builder->arena, origin->fallbacks, fetch);
        primary->shared_fallback = target->part->has_contexts ? NULL : fetch;
    }
    attach(builder, fetch, target);
}

static void fall_back_on_other_keys(struct builder *builder, struct fetch_plan *plan, struct fetch *origin,
                                    const struct target *primary)
{
    for (uint32_t i = 1; i <= primary->part->other_keys.count; i++) {
        struct target *target = new_fallback(builder, primary, i);
        VEC_EACH (selection, primary->selections)
            add_selection_again(builder, target, selection);
        attach_fallback(builder, plan, origin, target);
        primary = target;
    }
}

/* When one input fails, the fields that do without it are still fetched; when a key is null, by the next. */
static void add_fallbacks(struct builder *builder, struct fetch_plan *plan, struct fetch *fetch)
{
    VEC_EACH (whole, fetch->targets) {
        bool has_inputs = whole->requirements.count > 0 || whole->part->has_contexts;
        target_list targets = has_inputs ? split_by_inputs(builder, whole) : (target_list){ 0 };
        if (targets.count < 2) {
            fall_back_on_other_keys(builder, plan, fetch, whole);
            continue;
        }
        VEC_EACH (target, targets) {
            attach_fallback(builder, plan, fetch, target);
            fall_back_on_other_keys(builder, plan, fetch, target);
        }
    }
}

/* What only other fetches need has no order, and comes last. */
static int by_client_order(const void *left, const void *right)
{
    uint32_t a = (*(struct selection *const *)left)->field->order - 1;
    uint32_t b = (*(struct selection *const *)right)->field->order - 1;
    return compare_numbers(a, b);
}

/* `parts` have one subgraph, step and track. */
static void add_requests(struct builder *builder, struct fetch_plan *plan, struct subquery *const *parts,
                         uint32_t count, int step)
{
    uint32_t selection_count = 0;
    for (uint32_t i = 0; i < count; i++)
        selection_count += parts[i]->selections.count;
    selection_list selections = { 0 };
    VEC_RESERVE(builder->arena, selections, selection_count);
    for (uint32_t i = 0; i < count; i++)
        VEC_EACH (selection, parts[i]->selections)
            selections.items[selections.count++] = selection;
    if (planner_keeps_order(builder->planner) && selections.count > 1)
        qsort(selections.items, selections.count, sizeof(void *), by_client_order);
    target_list targets = { 0 };
    VEC_EACH (selection, selections)
        add_selection(builder, target_for(builder, selection, &targets), selection);
    merge_branches(builder, &targets);

    uint32_t first = plan->fetches.count;
    struct fetch *batch = NULL;
    VEC_EACH (target, targets) {
        bool is_batched = schedule_is_batched(builder->planner, target->part);
        struct fetch *fetch =
            is_batched && batch ? batch : add_fetch(builder, plan, parts[0]->source->subgraph, step);
        batch = is_batched ? fetch : batch;
        fetch->track = parts[0]->track;
        attach(builder, fetch, target);
    }
    for (uint32_t i = first, end = plan->fetches.count; i < end; i++) {
        find_prerequisites(builder, plan->fetches.items[i], plan->fetches.items[i]);
        add_fallbacks(builder, plan, plan->fetches.items[i]);
    }
}

/* A mutation field shares the request of the one before it, if nothing had to be fetched in between. */
static bool join_previous_mutation(struct builder *builder, const struct fetch_plan *plan,
                                   const struct subquery *root)
{
    struct fetch *previous = plan->fetches.items[plan->last_root];
    if (plan->last_root + 1 != plan->fetches.count || previous->subgraph != root->source->subgraph)
        return false;
    VEC_EACH (selection, root->selections) {
        selection->fetch = previous;
        VEC_PUSH(builder->arena, previous->targets.items[0]->selections, selection);
    }
    return true;
}

/* Returns the step of the field's own request. */
static int add_later_mutation(struct builder *builder, struct fetch_plan *plan, const struct phase *phase)
{
    if (join_previous_mutation(builder, plan, phase->parts.items[0]))
        return plan->steps;
    uint32_t index = plan->fetches.count;
    add_requests(builder, plan, phase->parts.items, 1, plan->steps + 1);
    struct fetch *fetch = plan->fetches.items[index];
    fetch->earlier_outputs = phase->first_output;
    for (uint32_t i = plan->last_root; i < index; i++)
        if (plan->fetches.items[i]->track == 0)
            wait_for(builder, fetch, plan->fetches.items[i]);
    plan->last_root = index;
    return plan->steps;
}

void fetches_add_phase(struct builder *builder, struct fetch_plan *plan, const struct phase *phase)
{
    struct subquery *const *parts = phase->parts.items;
    uint32_t first = 0;
    int steps_before = 0;
    if (plan->fetches.count > 0 && phase->parts.count > 0) {
        steps_before = add_later_mutation(builder, plan, phase) - 1;
        first = 1;
    }
    for (uint32_t end = first; first < phase->parts.count; first = end) {
        while (end < phase->parts.count && schedule_are_together(parts[end], parts[first]))
            end++;
        add_requests(builder, plan, parts + first, end - first, steps_before + parts[first]->step);
    }
}
