/* Sorts rows into entities: those with equal representations become one. Each new entity's text is appended
 * to the execution's `scratch`, with a comma after it. A row whose inputs are not there is left out. */
#ifndef EXECUTOR_SORTER_H
#define EXECUTOR_SORTER_H

#include "executor/state.h"

/* The caller sets `e`, `entities`, `max_count` and `keeps_repeats`. */
struct sorter {
    struct execution *e;
    struct entity *entities;
    uint32_t count, max_count, row_count;
    uint32_t group_first, group_rows;
    uint32_t shared_len; /* of the opening that all of the group's texts have, and that is not compared */
    bool is_distinct;    /* it is known that no two are equal */
    bool keeps_repeats;  /* below a mutation, where each occurrence may have its own effect */
    struct entity *previous;
    struct hash_slot *slots; /* NULL until they are needed */
    uint32_t slot_mask;
};

/* Takes the occurrences of `rows`. They are compared only with each other. */
void sorter_add_group(struct sorter *sorter, const struct entity *rows);

/* The same, but by the values of the fetch's contexts. */
void sorter_add_instances(struct sorter *sorter, const struct entity *rows,
                          const struct program_fetch *fetch);

/* Adds a part of a chain, from `first` to `last`. */
static inline void add_occurrences(struct entity *entity, struct occurrence *first, struct occurrence *last,
                                   uint32_t count)
{
    last->next = NULL;
    *(entity->last ? &entity->last->next : &entity->first) = first;
    entity->last = last;
    entity->row_count += count;
}

/* The cell of a representation's first member, mostly its only one. PROGRAM_NONE if that is no leaf. */
static inline uint32_t key_cell(const struct program *program, const struct program_target *target)
{
    if (target->members.count == 0 || program->members.items[target->members.first].kind != MEMBER_LEAF)
        return PROGRAM_NONE;
    return program->members.items[target->members.first].cell;
}

static ALWAYS_INLINE void prefetch_key_text(const struct row *row, uint32_t key)
{
    if (key == PROGRAM_NONE)
        return;
    uintptr_t text = cell_number(row->cells[key]); /* 0 if it is absent */
    simd_prefetch_line((const void *)text);
    simd_prefetch_line((const void *)(text + SIMD_PADDING - 1));
}

static inline bool is_cached(const struct execution *e, const struct program_target *target)
{
    return e->scanner.store.tables[target->table].count <= CACHED_ROWS;
}

#endif
