/* A program while it is being written. Each range must be pushed in one go, after whatever it refers to. */
#ifndef PLANNER_LOWER_BUILDER_H
#define PLANNER_LOWER_BUILDER_H

#include "planner/graph.h"

/* What is known of a table before it can be written. */
struct table_draft {
    struct node *node;
    struct program_range types;
    uint32_t origin_cell; /* PROGRAM_NONE until it has one */
    bool is_taken;
    VEC(uint64_t) * used_cells; /* a set of bits for each branch, if it has several */
};

struct builder {
    struct planner *planner;
    struct arena *arena;
#define BUILDER_DECLARE_ARRAY(type, name) VEC(type) name;
    PROGRAM_ARRAYS(BUILDER_DECLARE_ARRAY)
#undef BUILDER_DECLARE_ARRAY
    struct buffer text;
    VEC(struct table_draft *) table_drafts; /* by table index */
    uint32_t table_branch_count;
    uint32_t selection_count;
    bool has_contexts;
};

#define BUILDER_PUSH(builder, array, ...) VEC_PUSH((builder)->arena, (builder)->array, __VA_ARGS__)

/* The items pushed since `array` had `first` of them. */
#define BUILDER_RANGE(builder, array, first)                                                                 \
    ((struct program_range){ first, (builder)->array.count - (first) })

void builder_grow_text(struct builder *builder, size_t extra);

/* Adds the three pieces as one text. */
__attribute__((always_inline)) static inline struct program_text
builder_join(struct builder *builder, struct str prefix, struct str text, struct str suffix)
{
    struct buffer *pool = &builder->text;
    size_t start = pool->len;
    size_t length = prefix.len + text.len + suffix.len;
    if (length >= pool->capacity - start)
        builder_grow_text(builder, length);
    pool->len += length;
    str_copy(str_copy(str_copy(pool->data + start, prefix), text), suffix);
    return (struct program_text){ (uint32_t)start, (uint32_t)length };
}

struct program_text builder_text(struct builder *builder, struct str text);

/* `,"name":` */
struct program_text builder_member_key(struct builder *builder, struct str name);

/* "stem_7". */
struct str builder_numbered(struct builder *builder, struct str stem, uint32_t number);

/* A node becomes a table. Gives the index, and assigns it on first use. The root must be asked for first. */
uint32_t tables_index(struct builder *builder, struct node *node);

static inline struct table_draft *tables_draft(struct builder *builder, struct node *node)
{
    uint32_t index = tables_index(builder, node);
    return builder->table_drafts.items[index];
}

/* Equal for fields of a node's branches that hold the same value. */
uint32_t tables_value(struct builder *builder, struct field *field);

/* Where that value lies in a row. Values that no branch has together may share one. */
uint32_t tables_cell(struct builder *builder, struct field *field);

/* Whether all rows have the cell, which the field must have by now, whatever their type and before it is
 * known. */
bool tables_is_common(const struct field *field);

/* One that all rows have. */
uint32_t tables_origin_cell(struct builder *builder, struct node *node);

/* As a range of `indexes`, for `program_has_branch`. */
struct program_range tables_branches(struct builder *builder, const struct branch *const *branches,
                                     uint32_t count);

/* Pieces are first written as text with control bytes, which JSON never holds, for their holes. The first two
 * enclose what is repeated for each instance of a fetch with contexts. Like COERCION_HOLE, the last two
 * enclose a number. */
enum { BEGIN_MARK = 4, END_MARK = 5, CONTEXT_HOLE = 6, LIST_HOLE = 7 };

/* In an argument's text, it stands for the instance's number in a fetch with contexts. */
#define INSTANCE_MARK '\x03'

void pieces_append_hole(struct buffer *out, char mark, uint32_t index);
/* `text` is a buffer's. */
struct program_range pieces_add(struct builder *builder, struct str text);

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
