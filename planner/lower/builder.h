/* A program while it is being written. Each range must be pushed in one go, after whatever it refers to. */
#ifndef PLANNER_LOWER_BUILDER_H
#define PLANNER_LOWER_BUILDER_H

#include "planner/graph.h"

struct builder {
    struct planner *planner;
    struct arena *arena;
#define BUILDER_DECLARE_ARRAY(type, name) VEC(type) name;
    PROGRAM_ARRAYS(BUILDER_DECLARE_ARRAY)
#undef BUILDER_DECLARE_ARRAY
    struct buffer text;
    node_list table_nodes; /* by table index */
    uint32_t table_branch_count;
    uint32_t selection_count;
    bool has_contexts;
};

#define BUILDER_PUSH(builder, array, ...) VEC_PUSH((builder)->arena, (builder)->array, __VA_ARGS__)

/* The items pushed since `array` had `first` of them. */
#define BUILDER_RANGE(builder, array, first)                                                                 \
    ((struct program_range){ first, (builder)->array.count - (first) })

/* Adds the three pieces as one text. */
struct program_text builder_join(struct builder *builder, struct str prefix, struct str text,
                                 struct str suffix);

static inline struct program_text builder_text(struct builder *builder, struct str text)
{
    return builder_join(builder, STR(""), text, STR(""));
}

/* `,"name":` */
static inline struct program_text builder_member_key(struct builder *builder, struct str name)
{
    return builder_join(builder, STR(",\""), name, STR("\":"));
}

/* A node becomes a table, and a field a cell. Both give the index, and assign it on first use. The root must
 * be asked for first. */
uint32_t tables_index(struct builder *builder, struct node *node);
uint32_t tables_cell(struct builder *builder, struct field *field);

/* Writes the tables and their outputs, once no further cell will be asked for. */
void tables_write(struct builder *builder);

/* The members that follow a representation's __typename: the key's, and then the rest. Repeats are merged. */
struct program_range representations_add_members(struct builder *builder, const struct node *node,
                                                 const need_fields *inputs, const need_fields *key,
                                                 bool skips_null_key);

/* Adds the context that `need` selects, for rows of `node`. */
struct program_context representations_context(struct builder *builder, const struct node *node,
                                               const struct need *need);

#endif
