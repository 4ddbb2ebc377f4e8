#include "executor/rows.h"

enum { FIRST_CAPACITY = 8, FAST_GROWTH_UNTIL = 2048, FIRST_SLAB = 256, MAX_SLAB = 1024 };

/* Either a cell with what it held, or a row to sweep. */
struct journal_entry {
    struct cell *cell;
    struct cell before;
    struct row *row;
    struct journal_entry *previous;
};

struct sorted_rows {
    uint32_t count, changes; /* the table's and the store's, when it was sorted */
    struct row **rows;
    uint32_t ends[]; /* by branch */
};

struct cell *row_cell(const struct program *program, struct row *row, const struct program_scan *scan)
{
    bool is_own = scan_has_cell(scan) && (cell_awaits_type(*cell_value(&row->self)) ||
                                          program_has_branch(program, scan->branches, row_branch(row)));
    return is_own ? &row->cells[scan->cell] : NULL;
}

/* The sanitizer gets a slab for each row, so that it sees a cell that the row lacks. */
bool rows_add_slab(struct row_store *store, size_t size)
{
#ifndef MEMORY_ADDRESS_SANITIZER
    store->slab_size = store->slab_size == 0         ? FIRST_SLAB
                       : store->slab_size < MAX_SLAB ? 2 * store->slab_size
                                                     : MAX_SLAB;
    size *= store->slab_size / size + 1;
#endif
    char *slab = arena_alloc(store->arena, size);
    if (!slab)
        return false;
    store->next = memset(slab, 0, size);
    store->end = slab + size;
    return true;
}

struct row_pattern rows_pattern(const struct row_store *store, const struct program_shape *shape)
{
    return (struct row_pattern){
        .size = sizeof(struct row) + shape->row_cells * sizeof(struct cell),
        .self = shape->type == PROGRAM_NONE ? (struct cell){ 0 }
                                            : cell_of_type(&store->program->names.items[shape->type]),
        .table = shape->table,
        .taken = shape->is_taken ? &store->tables[shape->table] : NULL,
    };
}

struct row *rows_add_alone(struct row_store *store, uint32_t table, struct cell self)
{
    const struct row_pattern pattern = {
        .size = sizeof(struct row) + store->program->tables.items[table].cell_count * sizeof(struct cell),
        .table = table,
        .taken = table == PROGRAM_ROOT_TABLE ? &store->tables[table] : NULL,
    };
    return rows_add(store, &pattern, self, NULL);
}

bool rows_grow(struct row_store *store, struct row_table *table)
{
    size_t growth = table->capacity < FAST_GROWTH_UNTIL ? 4 : 2;
    size_t capacity = table->capacity ? table->capacity * growth : FIRST_CAPACITY;
    struct row **rows = arena_alloc(store->arena, capacity * sizeof(struct row *));
    if (!rows)
        return false;
    if (table->count > 0)
        memcpy(rows, table->rows, table->count * sizeof(struct row *));
    table->rows = rows;
    table->capacity = (uint32_t)capacity;
    return true;
}

static struct sorted_rows *sort_by_branch(struct row_store *store, const struct row_table *table,
                                          uint32_t branch_count)
{
    size_t size = sizeof(struct sorted_rows) + branch_count * sizeof(uint32_t);
    struct sorted_rows *sorted = arena_alloc(store->arena, size);
    struct row **rows = arena_alloc(store->arena, table->count * sizeof *rows);
    uint32_t *branches = arena_alloc(store->arena, table->count * sizeof *branches);
    if (!sorted || !rows || !branches)
        return NULL;
    memset(sorted, 0, size);
    *sorted = (struct sorted_rows){ .count = table->count, .changes = store->changes, .rows = rows };
    for (uint32_t i = 0; i < table->count; i++) {
        if (i + 2 * ROWS_AHEAD < table->count)
            simd_prefetch_line(&table->rows[i + 2 * ROWS_AHEAD]->self);
        if ((branches[i] = row_branch(table->rows[i])) != PROGRAM_NONE)
            sorted->ends[branches[i]]++;
    }
    for (uint32_t branch = 0, start = 0; branch < branch_count; branch++) {
        uint32_t count = sorted->ends[branch];
        sorted->ends[branch] = start;
        start += count;
    }
    for (uint32_t i = 0; i < table->count; i++)
        if (branches[i] != PROGRAM_NONE)
            rows[sorted->ends[branches[i]]++] = table->rows[i];
    return sorted;
}

struct row_list rows_of_branch(struct row_store *store, uint32_t index, uint32_t branch)
{
    struct row_table *table = &store->tables[index];
    if (!table->sorted || table->sorted->count != table->count || table->sorted->changes != store->changes)
        table->sorted = sort_by_branch(store, table, store->program->tables.items[index].branches.count);
    if (!table->sorted)
        return (struct row_list){ 0 };
    uint32_t start = branch > 0 ? table->sorted->ends[branch - 1] : 0;
    return (struct row_list){ table->sorted->rows + start, table->sorted->ends[branch] - start };
}

bool rows_box_span(struct row_store *store, enum cell_state state, struct str span, struct cell *cell)
{
    struct boxed_span *box = arena_alloc(store->arena, sizeof *box);
    if (!box)
        return false;
    *box = (struct boxed_span){ span, store->scan.stamp };
    *cell = cell_of_address(state, 0, box);
    return true;
}

void rows_set_absent(const struct program *program, const struct program_shape *shape, struct row *row,
                     struct cell absent)
{
    PROGRAM_EACH (scan, program, scans, program_shape_for(program, shape, row_branch(row))->scans) {
        struct cell *cell = row_cell(program, row, scan);
        if (cell && cell_is_absent(*cell_value(cell)))
            *cell_value(cell) = absent;
    }
}

bool rows_add_note(struct row_store *store, struct cell *cell, const struct note *note)
{
    struct note *copy = arena_alloc(store->arena, sizeof *copy);
    if (!copy)
        return false;
    *copy = *note;
    copy->next = NULL;
    struct noted_cell *noted = cell_notes(*cell);
    if (noted) {
        noted->last->next = copy;
        noted->last = copy;
        return true;
    }
    if (!(noted = arena_alloc(store->arena, sizeof *noted)))
        return false;
    *noted = (struct noted_cell){ *cell, copy, copy };
    *cell = cell_of_address(CELL_NOTED, 0, noted);
    return true;
}

struct row_savepoint rows_savepoint(struct row_store *store, struct str text)
{
    /* Stamps run out only after gigabytes of requests. */
    store->arena->failed |= store->scan.stamp >= INT32_MAX;
    return store->scan = (struct row_savepoint){ store->scan.stamp + 1, text, store->journal };
}

bool rows_other_is_since(struct cell value, const struct row_savepoint *savepoint)
{
    enum cell_state state = cell_state(value);
    if (state == CELL_ROW)
        return ((const struct row *)cell_address(value))->stamp >= savepoint->stamp;
    if (state == CELL_LIST)
        return cell_list(value)->stamp >= savepoint->stamp;
    if (state == CELL_NULL || state == CELL_INVALID)
        return cell_number(value) >= savepoint->stamp;
    if (state == CELL_ABSENT || state > CELL_ORIGIN)
        return false;
    if (cell_is_boxed(value))
        return ((const struct boxed_span *)cell_address(value))->stamp >= savepoint->stamp;
    return cell_number(value) - (uintptr_t)savepoint->text.ptr < savepoint->text.len;
}

static bool remember(struct row_store *store, struct journal_entry entry)
{
    struct journal_entry *copy = arena_alloc(store->arena, sizeof *copy);
    if (!copy)
        return false;
    *copy = entry;
    copy->previous = store->journal;
    store->journal = copy;
    return true;
}

bool rows_remember_cell(struct row_store *store, struct cell *value)
{
    return rows_is_since(*value, &store->scan) ||
           remember(store, (struct journal_entry){ .cell = value, .before = *value });
}

bool rows_remember_row(struct row_store *store, struct row *row)
{
    return row->stamp == store->scan.stamp || remember(store, (struct journal_entry){ .row = row });
}

/* A row whose type has turned out wrong is never written, so its cells do not matter. */
void rows_sweep(const struct row_store *store, struct row *row, const struct row_savepoint *savepoint)
{
    const struct program_table *table = &store->program->tables.items[row->table];
    uint32_t count = cell_awaits_type(*cell_value(&row->self)) ? table->cell_count : 0;
    if (row_branch(row) != PROGRAM_NONE)
        count = store->program->branches.items[table->branches.first + row_branch(row)].cell_count;
    for (uint32_t i = 0; i < count; i++)
        if (rows_is_since(*cell_value(&row->cells[i]), savepoint))
            cell_value(&row->cells[i])->bits = 0;
}

void rows_roll_back(struct row_store *store, const struct row_savepoint *savepoint)
{
    for (; store->journal != savepoint->journal; store->journal = store->journal->previous) {
        const struct journal_entry *entry = store->journal;
        if (entry->row)
            rows_sweep(store, entry->row, savepoint);
        else
            *entry->cell = entry->before;
    }
    for (uint32_t i = 0; i < store->program->tables.count; i++) {
        struct row_table *table = &store->tables[i];
        while (table->count > 0 && table->rows[table->count - 1]->stamp >= savepoint->stamp)
            table->count--;
    }
    store->changes++;
}
