/* Keeps the subqueries that the goals really use, and gives each part its step: the earliest, unless waiting
 * saves a request and delays nothing else. */
#include "planner/passes.h"

#include <stdlib.h>

static void add_top(struct planner *planner, struct selection *top, selection_list *tops)
{
    guard_spend(2);
    if (top->mark != planner->mark)
        VEC_PUSH(planner->arena, *tops, top);
    top->mark = planner->mark;
}

/* Adds the selections in parts that `selection` is, or is nested in, but for those that bear the mark. */
static void add_tops(struct planner *planner, struct selection *selection, selection_list *tops)
{
    if (selection->subquery->source->kind != SOURCE_PARENT)
        add_top(planner, selection, tops);
    VEC_EACH (top, selection->subquery->tops)
        add_top(planner, top, tops);
}

/* The first selection of a subquery makes it live. What that needs in turn joins the phase's goals. */
static void place(struct planner *planner, struct phase *phase, struct selection *selection)
{
    guard_spend(10);
    struct subquery *subquery = selection->subquery;
    VEC_PUSH(planner->arena, subquery->selections, selection);
    if (route_has_inputs(selection->route))
        fields_append(planner, &phase->goals, route_inputs(planner, selection->route));
    if (subquery->selections.count > 1)
        return;

    if (subquery->source->kind != SOURCE_PARENT) {
        VEC_PUSH(planner->arena, phase->parts, subquery);
        fields_append(planner, &phase->goals, subquery->inputs);
        return;
    }
    if (++subquery->source->node->subqueries == 2)
        VEC_PUSH(planner->arena, phase->merged_nodes, subquery->source->node);
    VEC_EACH (parent, subquery->parents)
        place(planner, phase, parent);
    planner->mark++;
    VEC_EACH (parent, subquery->parents)
        add_tops(planner, parent, &subquery->tops);
}

static void add_inputs(struct planner *planner, field_list leaves, selection_list *inputs)
{
    VEC_EACH (leaf, leaves)
        add_tops(planner, leaf->selection, inputs);
}

void schedule_find_leaves(struct planner *planner, const field_list *leaves, selection_list *inputs)
{
    planner->mark++;
    add_inputs(planner, *leaves, inputs);
}

void schedule_find_inputs(struct planner *planner, const struct subquery *part,
                          struct selection *const *selections, uint32_t count, selection_list *inputs)
{
    schedule_find_leaves(planner, &part->inputs, inputs);
    for (uint32_t i = 0; i < count; i++)
        add_inputs(planner, route_inputs(planner, selections[i]->route), inputs);
}

/* A root shares no request: a failure of a non-null field in it would null the other parts too. */
bool schedule_is_batched(const struct planner *planner, const struct subquery *part)
{
    const bool *unbatched = planner->request->options->unbatched_subgraphs;
    return part->source->kind == SOURCE_ENTITIES && !part->has_contexts &&
           !(unbatched && unbatched[part->source->subgraph]);
}

static int compare_parts(const void *left, const void *right)
{
    const struct subquery *a = *(struct subquery *const *)left;
    const struct subquery *b = *(struct subquery *const *)right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    if (a->source->subgraph != b->source->subgraph)
        return a->source->subgraph < b->source->subgraph ? -1 : 1;
    if (a->track != b->track)
        return a->track < b->track ? -1 : 1;
    return (a->mark > b->mark) - (a->mark < b->mark);
}

static void sort_parts(struct phase *phase)
{
    guard_spend(20 * (int64_t)phase->parts.count);
    bool is_sorted = true;
    VEC_EACH (part, phase->parts) {
        part->mark = part_index;
        is_sorted &= part_index == 0 || compare_parts(&phase->parts.items[part_index - 1], &part) < 0;
    }
    if (!is_sorted)
        qsort(phase->parts.items, phase->parts.count, sizeof(void *), compare_parts);
}

/* The chooser's steps are a valid order, but some were only estimates. */
static void start_early(struct planner *planner, struct phase *phase)
{
    selection_list inputs = { 0 };
    sort_parts(phase);
    VEC_EACH (part, phase->parts) {
        inputs.count = 0;
        schedule_find_inputs(planner, part, part->selections.items, part->selections.count, &inputs);
        part->step = 1;
        VEC_EACH (input, inputs) {
            part->step = step_max(part->step, input->subquery->step + 1);
            VEC_PUSH(planner->arena, input->subquery->dependents, part);
        }
    }
    sort_parts(phase);
}

/* Moves the batched ones among `parts`, which are together, into the next request of their subgraph and
 * track. */
static void join_later_request(struct planner *planner, struct subquery **parts, uint32_t count,
                               int *next_request)
{
    bool is_batched = false;
    bool can_wait = *next_request > 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!schedule_is_batched(planner, parts[i]))
            continue;
        is_batched = true;
        VEC_EACH (dependent, parts[i]->dependents)
            can_wait &= dependent->step > *next_request;
    }
    if (is_batched && !can_wait)
        *next_request = parts[0]->step;
    for (uint32_t i = 0; can_wait && i < count; i++)
        if (schedule_is_batched(planner, parts[i]))
            parts[i]->step = *next_request;
}

/* From the last step to the first, so that a part that has moved makes room for its inputs to follow. */
static void merge_requests(struct planner *planner, struct phase *phase)
{
    size_t subgraph_count = planner->schema->subgraphs.count;
    guard_spend((int64_t)(subgraph_count * planner->last_track));
    int *next_request = ARENA_ARRAY(planner->arena, int, subgraph_count *(planner->last_track + 1));
    struct subquery **parts = phase->parts.items;
    for (uint32_t end = phase->parts.count, first; end > 0; end = first) {
        const struct subquery *last = parts[end - 1];
        for (first = end - 1; first > 0 && schedule_are_together(parts[first - 1], last);)
            first--;
        join_later_request(planner, parts + first, end - first,
                           &next_request[last->track * subgraph_count + last->source->subgraph]);
    }
    sort_parts(phase);
}

void schedule_phase(struct planner *planner, struct phase *phase)
{
    VEC_EACH (leaf, phase->goals) {
        if (leaf->selection)
            continue;
        leaf->selection =
            ARENA_COPY(planner->arena,
                       (struct selection){ .field = leaf, .route = leaf->route, .subquery = leaf->subquery });
        place(planner, phase, leaf->selection);
    }
    if (phase->parts.count > 1) {
        start_early(planner, phase);
        merge_requests(planner, phase);
    }
}
