#include "base/vec.h"

enum { FIRST_BYTES = 32 };

void *vec_grow(struct arena *arena, void *items, uint32_t *capacity, size_t item_size)
{
    size_t grown = *capacity ? (size_t)*capacity * 2 : (FIRST_BYTES + item_size - 1) / item_size;
    void *moved = grown > UINT32_MAX ? NULL : arena_alloc(arena, grown * item_size);
    if (!moved)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (*capacity)
        memcpy(moved, items, *capacity * item_size);
    *capacity = (uint32_t)grown;
    return moved;
}
