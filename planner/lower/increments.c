/* Lowers the views that @defer has divided the response into. */
#include "planner/lower/fetches.h"

#include <stdlib.h>

#include "base/json.h"

enum { FIRST_ROUND = 1 };

struct fetch_note {
    fetch_list prerequisites;
    uint32_t round; /* the number, from 1, of the latest increment to need it */
};

struct lowering {
    struct builder *builder;
    struct fetch_note *notes;           /* by fetch */
    VEC(struct increment *) increments; /* each after the one that starts it */
    VEC(struct view *) views;           /* in the order of their branches */
    uint32_t branch_count;
    field_list leaves; /* of the increment in hand */
};

static uint32_t place_view(struct lowering *l, struct view *view)
{
    if (view->first_branch == PROGRAM_NONE) {
        view->first_branch = l->branch_count;
        l->branch_count += view->node->branches.count;
        VEC_PUSH(l->builder->arena, l->views, view);
    }
    return view->first_branch;
}

static uint32_t number_increment(struct lowering *l, struct increment *increment)
{
    if (increment->index == PROGRAM_NONE) {
        increment->index = l->increments.count;
        VEC_PUSH(l->builder->arena, l->increments, increment);
    }
    return increment->index;
}

/* Fields that are never fetched have no selection. */
static void add_leaf(struct lowering *l, struct field *field)
{
    if (field && field->selection)
        VEC_PUSH(l->builder->arena, l->leaves, field);
}

static struct program_output output_for(struct lowering *l, const struct member *member)
{
    if (!member->field)
        return (struct program_output){ .kind = OUTPUT_DEFERRED,
                                        .cell = PROGRAM_NONE,
                                        .table = PROGRAM_NONE,
                                        .increment = number_increment(l, member->increment) };
    struct program_output output = l->builder->outputs.items[member->field->output];
    output.is_shared = output.kind == OUTPUT_OBJECT && member->field->members.count > 1;
    if (output.kind == OUTPUT_OBJECT)
        output.first_branch = place_view(l, member->child);
    else
        add_leaf(l, member->field);
    return output;
}

static void write_view(struct lowering *l, const struct view *view)
{
    struct builder *builder = l->builder;
    add_leaf(l, view->node->presence);
    VEC_EACH (branch, view->node->branches) {
        uint32_t first = builder->outputs.count;
        guard_spend(4 + 8 * (int64_t)view->by_branch[branch_index].count);
        VEC_EACH (member, view->by_branch[branch_index]) {
            struct program_output output = output_for(l, member);
            BUILDER_PUSH(builder, outputs, output);
        }
        BUILDER_PUSH(builder, branches,
                     (struct program_branch){ .outputs = BUILDER_RANGE(builder, outputs, first) });
        if (view->node->needs_types)
            add_leaf(l, branch->typename_field);
    }
}

static void need(struct lowering *l, struct fetch *fetch, fetch_list *needed)
{
    struct fetch_note *note = &l->notes[fetch->index];
    uint32_t round = l->builder->increments.count + 1;
    guard_spend(2);
    if (note->round == FIRST_ROUND || note->round == round)
        return;
    note->round = round;
    VEC_PUSH(l->builder->arena, *needed, fetch);
}

/* The fetches that bring the leaves, with all that those wait for. What the first increment has waited for is
 * left out of the others, or each field of a mutation would list all the fields before it. */
static struct program_range write_fetches(struct lowering *l)
{
    struct builder *builder = l->builder;
    selection_list inputs = { 0 };
    fetch_list needed = { 0 };
    schedule_find_leaves(builder->planner, &l->leaves, &inputs);
    VEC_EACH (input, inputs)
        need(l, input->fetch, &needed);
    uint32_t first = builder->indexes.count;
    VEC_EACH (fetch, needed) {
        VEC_EACH (prerequisite, l->notes[fetch->index].prerequisites)
            need(l, prerequisite, &needed);
        if (!fetch->fallback_for)
            BUILDER_PUSH(builder, indexes, fetch->index);
        VEC_EACH (fallback, fetch->fallbacks)
            BUILDER_PUSH(builder, indexes, fallback->index);
    }
    if (builder->indexes.count - first > 1)
        qsort(builder->indexes.items + first, builder->indexes.count - first, sizeof(uint32_t),
              compare_uint32);
    return BUILDER_RANGE(builder, indexes, first);
}

static struct program_text write_label(struct builder *builder, const struct ast_value *label)
{
    struct buffer json = buffer_in(builder->arena);
    if (label) {
        guard_spend((int64_t)label->text.len / 4);
        json_write_string(&json, label->text);
    }
    return builder_text(builder, buffer_need(&json));
}

void increments_write(struct builder *builder, const fetch_list *fetches)
{
    if (builder->planner->last_track == 0)
        return;
    struct lowering l = { .builder = builder, .branch_count = builder->branches.count };
    l.notes = ARENA_ARRAY(builder->arena, struct fetch_note, fetches->count + 1);
    VEC_EACH (fetch, *fetches)
        VEC_EACH (dependent, fetch->dependents)
            VEC_PUSH(builder->arena, l.notes[dependent->index].prerequisites, fetch);
    number_increment(&l, builder->planner->initial);
    VEC_EACH (increment, l.increments) {
        l.views.count = l.leaves.count = 0;
        struct program_increment lowered = { .label = write_label(builder, increment->label),
                                             .table = increment->anchor->node->table,
                                             .first_branch = place_view(&l, increment->anchor) };
        VEC_EACH (view, l.views)
            write_view(&l, view);
        lowered.fetches = write_fetches(&l);
        BUILDER_PUSH(builder, increments, lowered);
    }
}
