/* A named type with its list and non-null wrappers, passed by value. */
#ifndef SCHEMA_TYPE_REF_H
#define SCHEMA_TYPE_REF_H

#include <stdbool.h>
#include <stdint.h>

struct schema_type;

/* `[[T!]]!` has list_depth 2 and non_null 0b101: bit 0 is the outermost level, bit `list_depth` is T. */
struct type_ref {
    const struct schema_type *named;
    uint32_t list_depth;
    uint32_t non_null;
};

static inline bool type_ref_is_non_null(struct type_ref type)
{
    return type.non_null & 1;
}

/* The item type of a list. */
static inline struct type_ref type_ref_item(struct type_ref list)
{
    return (struct type_ref){ list.named, list.list_depth - 1, list.non_null >> 1 };
}

static inline bool type_ref_equal(struct type_ref a, struct type_ref b)
{
    return a.named == b.named && a.list_depth == b.list_depth && a.non_null == b.non_null;
}

#endif
