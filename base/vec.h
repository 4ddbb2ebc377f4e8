/* Growing arrays in an arena, for use under a guard. A zeroed vector is empty. Growth moves the items, so
 * keep indexes, or vectors of pointers. The macros evaluate `vec` more than once. */
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include "base/arena.h"

#define VEC(type)                                                                                            \
    struct {                                                                                                 \
        type *items;                                                                                         \
        uint32_t count, capacity;                                                                            \
    }

/* The item is evaluated first, so computing it may push to the same vector. */
#define VEC_PUSH(arena, vec, ...)                                                                            \
    do {                                                                                                     \
        __typeof__((vec).items[0]) pushed_ = (__VA_ARGS__);                                                  \
        if ((vec).count == (vec).capacity)                                                                   \
            (vec).items = arena_grow(arena, (vec).items, &(vec).capacity, sizeof(__typeof__(pushed_)));      \
        (vec).items[(vec).count++] = pushed_;                                                                \
    } while (0)

/* Gives an empty vector room for just `size` items, where most stay that small or the size is known. */
#define VEC_RESERVE(arena, vec, size)                                                                        \
    ((vec).items = arena_take(arena, size, sizeof(__typeof__((vec).items[0]))), (vec).capacity = (size))

/* Declares `item` as a copy of each item in turn, also of those pushed meanwhile. Works on anything with
 * `items` and `count`; `break` and `continue` do as usual. */
#define VEC_EACH(item, vec)                                                                                  \
    for (uint32_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0)                           \
        for (__typeof__(((void)0, (vec).items[0])) item;                                                     \
             item##_index < (vec).count && ((item) = (vec).items[item##_index], true); item##_index++)

/* The order of two numbers, for a comparator to return. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* The comparator with which `qsort` puts indexes or offsets in rising order. */
static inline int compare_uint32(const void *a, const void *b)
{
    return compare_numbers(*(const uint32_t *)a, *(const uint32_t *)b);
}

#endif
