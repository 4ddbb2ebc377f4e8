/* Memory with one lifetime, freed at once. A zeroed arena is empty and ready.
 *
 * Threads: one at a time. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/guard.h"
#include "base/memory.h"
#include "base/str.h"

enum { ARENA_ALIGNMENT = 8 };

struct arena {
    char *next;
    size_t room;
    struct arena_chunk *chunks;
    size_t size;       /* bytes charged to the budget */
    size_t limit;      /* of `size`, if it is not 0 */
    bool fills_chunks; /* so the pages of a large one are mapped in one go, not one fault at a time */
    bool failed;       /* sticky: an allocation was refused */
    bool is_full;      /* sticky: for the sake of `limit` */
};

void *arena_alloc_slowly(struct arena *arena, size_t size);

/* Not zeroed. NULL, with `failed` set, past the memory budget. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
#ifndef MEMORY_ADDRESS_SANITIZER
    /* `room` is a multiple of the alignment, so the rounded size fits too. */
    if (LIKELY(size < arena->room)) {
        size = (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
        void *memory = arena->next;
        arena->next += size;
        arena->room -= size;
        return memory;
    }
#endif
    return arena_alloc_slowly(arena, size);
}

/* The same for the first allocation of an arena that may stay small, and be one of very many. */
void *arena_start_small(struct arena *arena, size_t size);

/* Followed by a NUL. `ptr` is NULL, with `failed` set, past the memory budget. */
struct str arena_try_copy(struct arena *arena, struct str text);

/* Frees everything, and leaves the arena empty and ready. The arena itself may lie in that memory. */
void arena_free(struct arena *arena);

/* The rest may only be called under a guard, which they stop when memory runs out. */

/* Not zeroed. */
static inline void *arena_take(struct arena *arena, size_t count, size_t item_size)
{
    size_t size;
    void *memory = __builtin_mul_overflow(count, item_size, &size) ? NULL : arena_alloc(arena, size);
    if (!memory)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return memory;
}

/* Zeroed room for `count` items. */
static inline void *arena_need(struct arena *arena, size_t count, size_t item_size)
{
    return memset(arena_take(arena, count, item_size), 0, count * item_size);
}

#define ARENA_NEW(arena, type) ((type *)arena_need(arena, 1, sizeof(type)))
/* A new struct with that value. */
#define ARENA_COPY(arena, ...)                                                                               \
    __extension__({                                                                                          \
        __typeof__(((void)0, __VA_ARGS__)) *copy_ = arena_take(arena, 1, sizeof *copy_);                     \
        *copy_ = (__VA_ARGS__);                                                                              \
        copy_;                                                                                               \
    })
#define ARENA_ARRAY(arena, type, count) ((type *)arena_need(arena, count, sizeof(type)))

/* Moves a full array to one of twice its capacity. */
void *arena_grow(struct arena *arena, void *items, uint32_t *capacity, size_t item_size);

/* Both results are followed by a NUL. */
struct str arena_copy(struct arena *arena, struct str text);
struct str arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

#endif
