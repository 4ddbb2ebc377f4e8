/* Sizes an operation with its fragments expanded, without expanding them: the same fields select the same
 * wherever they are spread. Fragments that each spread the next twice are then refused cheaply. */
#include "planner/expand/expander.h"

/* Less than any plan takes for each. Types whose fields are all leaves may share them. */
enum { BYTES_PER_NODE = 1200, BYTES_PER_FIELD = 500 };

struct size {
    size_t bytes;
    const struct size *counted_in; /* the last of the parents, whose types share this child */
};

typedef VEC(struct size *) size_list;

static struct size *size_below(struct expander *expander, field_nodes parents);

/* Lists the children of one type's fields, and returns the bytes of the fields themselves. */
static size_t size_fields(struct expander *expander, field_groups groups, bool may_share, size_list *children)
{
    VEC_EACH (group, groups) {
        const struct schema_field *definition = group->nodes.items[0]->field;
        if (!definition->parent || !type_is_composite(definition->type.named))
            continue;
        VEC_PUSH(expander->arena, *children, size_below(expander, group->nodes));
        may_share = false;
    }
    return may_share ? 0 : (size_t)groups.count * BYTES_PER_FIELD;
}

static void add_children(struct expander *expander, struct size *size, size_list children)
{
    VEC_EACH (child, children) {
        size->bytes += child->counted_in == size ? 0 : child->bytes;
        child->counted_in = size;
        expander->arena->is_full |= size->bytes > expander->arena->limit;
    }
    if (expander->arena->is_full)
        guard_stop(GUARD_OUT_OF_MEMORY);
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
    size_list children = { 0 };
    VEC_EACH (type, parents.items[0]->field->type.named->possible_types)
        size->bytes += size_fields(expander, collect_subfields(&expander->collector, type, parents),
                                   type_index > 0, &children);
    add_children(expander, size, children);
    return size;
}

void size_check(struct expander *expander)
{
    size_list children = { 0 };
    struct size root = { size_fields(expander, collect_root_fields(&expander->collector), false, &children),
                         NULL };
    add_children(expander, &root, children);
}
