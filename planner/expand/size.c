/* Sizes an operation with its fragments expanded, without expanding them: the same fields select the same
 * wherever they are spread. Fragments that each spread the next twice are then refused for next to nothing.
 */
#include "planner/expand/expander.h"

/* Less than any plan takes for each. Types whose fields are all leaves may share them. */
enum { BYTES_PER_NODE = 1200, BYTES_PER_FIELD = 500 };

struct size {
    size_t bytes;
    const struct size *counted_in; /* the last of the parents, whose types share this child */
};

static void add_bytes(const struct expander *expander, struct size *size, size_t bytes)
{
    size->bytes += bytes;
    if (size->bytes > expander->arena->limit)
        guard_stop(GUARD_OUT_OF_STEPS);
}

static struct size *size_below(struct expander *expander, field_nodes parents);

static void add_groups(struct expander *expander, struct size *size, field_groups groups, bool may_share)
{
    VEC_EACH (group, groups) {
        const struct schema_field *definition = group->nodes.items[0]->field;
        if (!definition->parent || !type_is_composite(definition->type.named))
            continue;
        struct size *child = size_below(expander, group->nodes);
        add_bytes(expander, size, child->counted_in == size ? 0 : child->bytes);
        child->counted_in = size;
        may_share = false;
    }
    add_bytes(expander, size, may_share ? 0 : (size_t)groups.count * BYTES_PER_FIELD);
}

/* Validation has bounded the depth through fragments, and with it this recursion. */
static struct size *size_below(struct expander *expander, field_nodes parents)
{
    static const char scope;
    struct buffer *identity = intern_begin(expander->planner);
    VEC_EACH (parent, parents)
        intern_append_address(identity, parent);
    struct map_entry *entry = intern_finish(expander->planner, &scope);
    if (entry->value)
        return entry->value;

    struct size *size = entry->value = ARENA_COPY(expander->arena, (struct size){ BYTES_PER_NODE, NULL });
    VEC_EACH (type, parents.items[0]->field->type.named->possible_types)
        add_groups(expander, size, collect_subfields(&expander->collector, type, parents), type_index > 0);
    return size;
}

void size_check(struct expander *expander)
{
    add_groups(expander, &(struct size){ 0 }, collect_root_fields(&expander->collector), false);
}
