#include "planner/graph.h"

bool need_is_nullable(const need_fields *fields)
{
    guard_spend(fields->count);
    VEC_EACH (field, *fields) {
        if (field->field && field->field->kind == FIELD_PLAIN &&
            !type_ref_is_non_null(field->field->definition->type))
            return true;
        for (uint32_t i = 0; field->by_branch && i < field->field->child->branches.count; i++)
            if (need_is_nullable(&field->by_branch[i]))
                return true;
    }
    return false;
}

static void gather_leaves(struct planner *planner, const need_fields *fields, field_list *leaves)
{
    guard_spend(fields->count);
    VEC_EACH (field, *fields) {
        if (!field->by_branch) {
            if (field->field)
                VEC_PUSH(planner->arena, *leaves, field->field);
            continue;
        }
        const struct node *child = field->field->child;
        VEC_PUSH(planner->arena, *leaves, child->presence);
        VEC_EACH (branch, child->branches)
            if (!branch->is_excluded)
                gather_leaves(planner, &field->by_branch[branch->index], leaves);
    }
}

const field_list *need_gather_leaves(struct planner *planner, struct need *need)
{
    static struct field never = { .step = NEVER }, *just_never = &never;
    static const field_list unreachable = { &just_never, 1, 1 };
    if (!need->is_filled)
        return &unreachable;
    need->exclusions = planner->exclusions;
    need->leaves.count = 0;
    gather_leaves(planner, &need->fields, &need->leaves);
    /* A key of nothing but __typename still has to wait for the rows. */
    if (need->leaves.count == 0 && need->branch->node->presence)
        VEC_PUSH(planner->arena, need->leaves, need->branch->node->presence);
    return &need->leaves;
}

field_list route_gather_inputs(struct planner *planner, const struct route *route)
{
    field_list inputs = route->requirement ? *need_leaves(planner, route->requirement) : (field_list){ 0 };
    inputs.capacity = inputs.count; /* so that a push leaves the need's list alone */
    VEC_EACH (context, route->contexts)
        fields_append(planner, &inputs, *need_leaves(planner, context));
    return inputs;
}

void fields_append(struct planner *planner, field_list *list, field_list more)
{
    guard_spend(more.count);
    VEC_EACH (field, more)
        VEC_PUSH(planner->arena, *list, field);
}
