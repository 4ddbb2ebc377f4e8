/* Writes a subgraph request's JSON as pieces: fixed text, and holes that the executor fills. */
#ifndef PLANNER_BODY_H
#define PLANNER_BODY_H

#include "planner/fetches.h"

struct body_outline {
    const struct fetch *fetch;
    enum operation_kind kind;
    struct str selection; /* with braces, and with references to nested selections */
    uint32_t list_count;
    VEC(struct str) context_types;
};

/* Appends the key of an `_entities` list in `data`. With contexts, the instance's number is to follow. */
void body_append_list_key(struct buffer *out, uint32_t list);

/* Appends the list's field up to its selection set. */
void body_append_list_field(struct buffer *out, uint32_t list, bool has_contexts);

/* Marks text that is repeated for each instance of a fetch with contexts. */
void body_begin_instances(struct buffer *out);
void body_end_instances(struct buffer *out);

struct program_range body_add(struct builder *builder, const struct body_outline *outline);

#endif
