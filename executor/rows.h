/* What the subgraphs have answered so far: a row for each object, and a cell for each of its fields.
 *
 * Ownership: all of it lives in the request's arena; spans point into answers. When memory runs out, a
 * function here returns NULL or false, and the arena's `failed` flag is set. */
#ifndef EXECUTOR_ROWS_H
#define EXECUTOR_ROWS_H

#include "base/arena.h"
#include "executor/cells.h"

/* One that is made with a type has its branch's cells, and any other has its table's. */
struct row {
    struct row *parent; /* the first, if it is shared */
    uint32_t table;
    uint32_t stamp : 31;
    bool is_shared : 1; /* by several objects of one answer, which had the same bytes */
    struct cell self;   /* its type, or why it has none; notes on the object as a whole */
    struct cell cells[];
};

/* The rows of a table that a fetch takes. */
struct row_table {
    struct row **rows;
    uint32_t count, capacity;
    uint32_t distinct_count, distinct_cell; /* this many first rows were seen to differ in this cell */
    struct sorted_rows *sorted;
};

/* Each scan has a higher stamp than the last, so that what it wrote can be found and undone. A short span has
 * no room for one, and is known by the text that it lies in. */
struct row_savepoint {
    uint32_t stamp;
    struct str text;
    const struct journal_entry *journal;
};

struct row_store {
    struct arena *arena;
    const struct program *program;
    struct row_table *tables;
    char *next, *end; /* zeroed room for rows, which so lie side by side */
    size_t slab_size;
    struct row_savepoint scan; /* the latest */
    struct journal_entry *journal;
    uint32_t changes; /* rises when rows change their types, or go */
};

/* The row in a cell, or NULL. A saved program may be wrong, so the table is never assumed. */
static ALWAYS_INLINE struct row *cell_row(struct cell value, uint32_t table)
{
    struct row *row = cell_address(value);
    return cell_is(value, CELL_ROW) && row->table == table ? row : NULL;
}

/* PROGRAM_NONE if the row has no type. */
static inline uint32_t row_branch(struct row *row)
{
    struct cell self = *cell_value(&row->self);
    return cell_is_type(self) ? cell_name(self)->branch : PROGRAM_NONE;
}

/* What the row's table writes of it, which is nothing if it lacks a type that it needs. */
static inline struct program_range row_outputs(const struct program *program, struct row *row)
{
    const struct program_table *table = &program->tables.items[row->table];
    uint32_t branch = row_branch(row) == PROGRAM_NONE ? table->untyped_branch : row_branch(row);
    return branch == PROGRAM_NONE ? (struct program_range){ 0 }
                                  : program->branches.items[table->branches.first + branch].outputs;
}

/* Where the scan's value goes. NULL if it has none, or is for rows of other types, whose cells these are not.
 */
struct cell *row_cell(const struct program *program, struct row *row, const struct program_scan *scan);

/* Rows go cold while other requests are served, so a pass over them asks for each one this many rows ahead.
 */
enum { ROWS_AHEAD = 8, CACHED_ROWS = 2048 /* this many, with their values, fit in the cache */ };

static ALWAYS_INLINE void row_prefetch(const struct row *row)
{
    simd_prefetch_line(row);
    simd_prefetch_line((const char *)row + SIMD_CACHE_LINE);
    simd_prefetch_line((const char *)row + 2 * SIMD_CACHE_LINE);
}

bool rows_add_slab(struct row_store *store, size_t size);
bool rows_grow(struct row_store *store, struct row_table *table);

/* How the rows of a shape are made. */
struct row_pattern {
    size_t size;
    struct cell self;
    uint32_t table;
    struct row_table *taken; /* NULL unless a target takes them */
};

struct row_pattern rows_pattern(const struct row_store *store, const struct program_shape *shape);

/* Its cells are absent. */
static ALWAYS_INLINE struct row *rows_add(struct row_store *store, const struct row_pattern *pattern,
                                          struct cell self, struct row *parent)
{
    if (UNLIKELY((uintptr_t)store->next + pattern->size > (uintptr_t)store->end) &&
        !rows_add_slab(store, pattern->size))
        return NULL;
    struct row *row = (struct row *)(void *)store->next;
    store->next += pattern->size;
    *row = (struct row){ parent, pattern->table, store->scan.stamp, false, self };
    struct row_table *table = pattern->taken;
    if (!table)
        return row;
    if (UNLIKELY(table->count == table->capacity) && !rows_grow(store, table))
        return NULL;
    table->rows[table->count++] = row;
    return row;
}

/* One without a parent, which has all of the table's cells. */
struct row *rows_add_alone(struct row_store *store, uint32_t table, struct cell self);

struct row_list {
    struct row *const *rows;
    uint32_t count;
};

/* Those of the table's rows that are in the branch, in their order. The table is sorted once for all. */
struct row_list rows_of_branch(struct row_store *store, uint32_t index, uint32_t branch);

/* Makes a cell of a span that is long, is not plain, or lies outside the text that is being scanned. */
bool rows_box_span(struct row_store *store, enum cell_state state, struct str span, struct cell *cell);

/* Sets those of the shape's cells that are absent to CELL_NOT_FOUND, or back to zero. */
void rows_set_absent(const struct program *program, const struct program_shape *shape, struct row *row,
                     struct cell absent);

/* Copies the note to the end of the cell's. */
bool rows_add_note(struct row_store *store, struct cell *cell, const struct note *note);

/* Starts a new stamp, for a scan within `text`. */
struct row_savepoint rows_savepoint(struct row_store *store, struct str text);

bool rows_other_is_since(struct cell value, const struct row_savepoint *savepoint);

/* Whether the value was scanned since the savepoint. */
static ALWAYS_INLINE bool rows_is_since(struct cell value, const struct row_savepoint *savepoint)
{
    return cell_is_plain(value) ? cell_number(value) - (uintptr_t)savepoint->text.ptr < savepoint->text.len
                                : rows_other_is_since(value, savepoint);
}

/* To be called before a cell that is not absent is overwritten, or an older row's `self` is. */
bool rows_remember_cell(struct row_store *store, struct cell *value);
/* To be called before a row that an earlier scan made is added to, unless the caller will sweep it. */
bool rows_remember_row(struct row_store *store, struct row *row);

/* Undoes what was written since the savepoint, but for the rows that the caller must then sweep. */
void rows_roll_back(struct row_store *store, const struct row_savepoint *savepoint);
void rows_sweep(const struct row_store *store, struct row *row, const struct row_savepoint *savepoint);

#endif
