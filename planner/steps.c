#include "planner/steps.h"

#include "planner/needs.h"
#include "planner/nodes.h"

static bool lower(int *step, int candidate)
{
    if (candidate >= *step)
        return false;
    *step = candidate;
    return true;
}

/* A producer serves all of a node's rows, so it waits for its slowest edge. */
void steps_enter(struct node *node)
{
    VEC_EACH (producer, node->producers)
        producer->step = 0;
    VEC_EACH (edge, node->edges) {
        guard_spend(node->producers.count + edge->routes.count);
        VEC_EACH (producer, node->producers)
            producer->edge_step = NEVER;
        VEC_EACH (route, edge->routes)
            if (route->child)
                lower(&route->child->edge_step, route->step);
        VEC_EACH (producer, node->producers)
            producer->step = step_max(producer->step, producer->edge_step);
    }
}

static bool relax_source(struct source *source)
{
    int inputs = source->kind == SOURCE_ROOT ? 0 : NEVER;
    VEC_EACH (key, source->keys)
        lower(&inputs, need_step(key));
    if (source->kind == SOURCE_ENTRY)
        inputs = step_max(inputs, source->node->presence->step);
    if (source->gate)
        inputs = step_max(inputs, source->gate->step);
    return lower(&source->step, inputs + 1);
}

static bool relax_node(struct node *node);

static bool relax_slot(struct slot *slot)
{
    if (!slot)
        return false;
    bool changed = false;
    guard_spend(1 + slot->routes.count);
    VEC_EACH (route, slot->routes) {
        int step = route->source->step;
        if (route->requirement)
            step = step_max(step, need_step(route->requirement) + 1);
        VEC_EACH (context, route->contexts)
            step = step_max(step, need_step(context) + 1);
        changed |= lower(&route->step, step);
        lower(&slot->step, step);
    }
    if (slot->child && slot->child->is_open) {
        steps_enter(slot->child);
        changed |= relax_node(slot->child);
    }
    return changed;
}

static bool relax_node(struct node *node)
{
    bool changed = relax_slot(node->presence);
    VEC_EACH (branch, node->branches) {
        if (node->is_open && !branch->is_excluded && node_excludes(node, branch->type))
            changed = branch->is_excluded = true;
        guard_spend(1 + branch->sources.count);
        changed |= relax_slot(branch->typename_slot);
        VEC_EACH (slot, branch->hidden_slots)
            changed |= relax_slot(slot);
        VEC_EACH (source, branch->sources)
            changed |= relax_source(source);
        VEC_EACH (slot, branch->client_slots)
            if (!slot->is_adopted)
                changed |= relax_slot(slot);
    }
    return changed;
}

void steps_settle(struct node *node)
{
    while (relax_node(node))
        continue;
}
