/* Scans the objects of an answer into rows, in one pass that checks every byte.
 *
 * Where a cell is already filled, a leaf is replaced, objects are merged, lists are joined by key or else by
 * position, and a null from either side wins. All of it can be undone through the store's savepoints.
 *
 * Scanners take the first byte of a value and return the byte after it. They return NULL only if the JSON is
 * malformed or memory has run out: a value that merely breaks the schema becomes an invalid cell. */
#ifndef EXECUTOR_SCANNER_H
#define EXECUTOR_SCANNER_H

#include "base/json_scan.h"
#include "executor/rows.h"

/* Zeroed but for the store, `matchers`, the buffers, which are the arena's, and `join_by_key`. It lasts for
 * the whole execution. */
struct scanner {
    struct row_store store;
    struct matcher **matchers; /* by shape; made on demand */
    struct buffer decoded;     /* the last string that had escapes */
    struct buffer open_lists;  /* a stack of the items of lists that have not ended */
    struct buffer typenames;   /* of the objects that the last search for one has passed */
    const struct row *entity;  /* the row that the outermost object is being scanned into */
    struct str entity_type;
    /* `keys_join`: comparing keys needs the execution, which the scanner does not know. */
    const uint32_t *(*join_by_key)(struct scanner *s, const char *at, const struct program_shape *shape,
                                   struct cell_list *list);
    bool found_invalid;
    /* An object that repeats the last one of its shape gets the same row. The caller must undo such a scan if
     * errors point into the answer, or if a repeated key has added to a row. */
    bool shares_rows, has_shared_rows, has_repeated_key;
    bool is_partial;     /* the entity's other fields are yet to be fetched */
    bool key_may_differ; /* the entity's was not spelled as it was sent */
};

/* Adds the object at `at` to a row that exists. */
const char *scanner_scan_entity(struct scanner *s, const char *at, const struct program_target *target,
                                struct row *row);

/* All of the string at `at` if a quote follows the result. */
static ALWAYS_INLINE struct str scanner_short_text(const char *at)
{
    return (struct str){ at + 1, simd_short_length_to(at + 1, '"') };
}

/* NULL if the shape has no such member. `key` is bare and padded. */
const struct program_scan *scanner_find(const struct program *program, const struct program_shape *shape,
                                        struct str key);

/* The same among a scan's `values`. */
static ALWAYS_INLINE const struct program_name *
scanner_find_name(const struct program *program, struct program_range values, struct str text)
{
    const uint32_t *lookup = program->indexes.items + values.first;
    for (uint32_t slot = program_key_hash(text), index;
         (index = lookup[slot & (values.count - 1)]) != PROGRAM_NONE; slot++) {
        const struct program_name *name = &program->names.items[index];
        if (LIKELY(name->text.len == text.len &&
                   simd_starts_with(text.ptr, program->text.ptr + name->text.offset, text.len)))
            return name;
    }
    return NULL;
}

/* executor/leaves.c */

struct scanned_name {
    const char *end;
    const struct program_name *name; /* NULL if the value is not among the scan's */
};

struct scanned_name leaves_scan_any_name(struct scanner *s, const char *at, const struct program_scan *scan);

static ALWAYS_INLINE struct scanned_name leaves_scan_name(struct scanner *s, const char *at,
                                                          const struct program_scan *scan)
{
    if (LIKELY(*at == '"')) {
        struct str text = scanner_short_text(at);
        const struct program_name *name = scanner_find_name(s->store.program, scan->values, text);
        if (LIKELY(name && text.ptr[text.len] == '"'))
            return (struct scanned_name){ text.ptr + text.len + 1, name };
    }
    return leaves_scan_any_name(s, at, scan);
}

/* The value of the __typename of the object at `at`. NULL if it has none before it ends or is malformed. */
const char *leaves_find_typename(struct scanner *s, const char *at);

/* Makes the cell null, or else invalid, and steps over the value. */
const char *leaves_scan_invalid(struct scanner *s, const char *at, struct cell *cell);

/* Any value of a leaf's type, or any that should have been one. */
const char *leaves_scan(struct scanner *s, const char *at, const struct program_scan *scan,
                        struct cell *cell);

static ALWAYS_INLINE const char *leaves_keep_span(struct scanner *s, const char *at, const char *end,
                                                  struct cell *cell)
{
    if (UNLIKELY(end - at >= CELL_TAGGED))
        return rows_box_span(&s->store, CELL_SPAN, (struct str){ at, (size_t)(end - at) }, cell) ? end : NULL;
    *cell = cell_of_span(at, end);
    return end;
}

const char *leaves_scan_compact_items(struct scanner *s, const char *at, const struct program_scan *scan,
                                      struct cell *cell);

/* A list of leaves that the client can get byte for byte. NULL if it is any other. */
static ALWAYS_INLINE const char *leaves_scan_compact_list(struct scanner *s, const char *at,
                                                          const struct program_scan *scan, struct cell *cell)
{
    const char *closing = scan->kind <= SCAN_ID      ? simd_skip_string_list(at)
                          : scan->kind <= SCAN_FLOAT ? simd_skip_number_list(at, scan->kind == SCAN_FLOAT)
                                                     : NULL;
    return LIKELY(closing) ? leaves_keep_span(s, at, closing + 1, cell)
                           : leaves_scan_compact_items(s, at, scan, cell);
}

#endif
