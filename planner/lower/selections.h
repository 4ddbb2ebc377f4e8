/* Prints the selection sets of subgraph operations, and makes the shapes that scan their answers. Nested sets
 * stay references until a request is written, so that one which several fields share is printed once. */
#ifndef PLANNER_LOWER_SELECTIONS_H
#define PLANNER_LOWER_SELECTIONS_H

#include "planner/lower/builder.h"

/* A printed selection set. There is one for each distinct type and text. */
struct printed_set {
    uint32_t id;
    const struct schema_type *type;
    struct str text; /* with braces; SELECTION_MARK and an address stand for each nested set */
    bool deserves_fragment;
    /* While a request is printed. */
    uint32_t mark, uses, fragment;
};

#define SELECTION_MARK '\x02'

typedef VEC(const struct branch *) branch_list;

struct call {
    const struct selection *selection; /* the first of those that it serves */
    uint32_t order;                    /* of that selection */
    struct str name, arguments;
    uint64_t prefix; /* the name's first bytes, which sort as it does */
    uint32_t value;  /* see `tables_value` */
    uint32_t copy;   /* tells apart equal calls that give different values */
    struct str key;
    branch_list branches;
    uint32_t type_count; /* of those branches */
    bool is_direct;      /* asked of the set's own type, not under type conditions */
};

typedef VEC(struct call *) call_list;

/* Sorted, with selections of the same value merged. Their children must have been printed. */
call_list calls_gather(struct builder *builder, struct selection *const *selections, uint32_t count);

/* Gives keys to the calls of one selection set, which `calls_gather` has sorted. */
void calls_assign_keys(struct builder *builder, const call_list *calls);

/* Sorts for that the calls of several sets that stand side by side under different type conditions. */
void calls_sort_together(call_list *calls);

/* In a mutation, puts calls that have their keys in the client's order for the branch, and what only other
 * fetches need after them. */
void calls_restore_order(struct builder *builder, call_list *calls, const struct branch *branch);

/* The fields of a key, as an entity fetch asks for them back, or as the fetches of a shared list all ask
 * for them. By them the executor tells which object is which, in whatever order they come. */
typedef VEC(struct key_field *) key_fields;

struct key_field {
    struct str name;
    struct str key;       /* in the answer */
    struct type_ref type; /* in the subgraph; zero for __typename */
    struct field *field;  /* of a leaf at the top: what was sent */
    key_fields children;
};

/* Empty if the subgraph is trusted, or cannot be asked for all of the key. */
key_fields key_fields_find(struct builder *builder, const struct source *entry, const struct need *key);

/* For a list that more than one fetch fills: a key that all of them can give, or else nothing. */
key_fields key_fields_of_items(struct builder *builder, const struct source *source);

/* For a response cache, which must know the entities in what it stores and in what a mutation returns: prints
 * the fields of their keys that `calls` lack, and returns them. `calls` have their keys. */
key_fields key_fields_print_for_cache(struct builder *builder, const struct source *source,
                                      const call_list *calls, struct buffer *out);

/* Aliases those that would clash in their list, with its `calls` or with the fields in `known`, which this
 * adds to. */
void key_fields_assign_keys(struct builder *builder, const key_fields *fields, const call_list *calls,
                            key_fields *known);

/* Appends each after a space. */
void key_fields_print(const key_fields *fields, struct buffer *out);

/* What these selections ask at `source`, without keys yet. Prints their children, and makes their shapes. */
call_list selections_gather(struct builder *builder, const struct source *source,
                            struct selection *const *selections, uint32_t count);

/* Appends the calls, without braces. */
void selections_print(struct builder *builder, const struct source *source, const call_list *calls,
                      struct buffer *out);

/* Appends `text` with its nested sets written out, followed by the fragments that this takes: a large set
 * that occurs several times is named. */
void selections_expand(struct builder *builder, struct str text, struct buffer *out);

/* The branch whose case serves this one: a subgraph cannot tell apart those that have one @interfaceObject.
 */
uint32_t selections_case(const struct source *source, const struct branch *branch);

/* Whether the answer at this source says what type each object has. */
bool shapes_reads_typename(const struct source *source);

/* Adds the shape that scans the answer, and returns its index. `calls` and `key` have their keys. */
uint32_t shapes_add(struct builder *builder, const struct source *source, const call_list *calls,
                    const key_fields *key);

#endif
