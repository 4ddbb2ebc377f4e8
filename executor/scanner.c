#include "executor/scanner.h"

/* Where a value goes: into the member `scan` of `row`. */
struct slot {
    const struct program_scan *scan;
    struct row *row;
};

static const char *scan_in_order(struct scanner *s, const char *at, const struct program_shape *shape,
                                 struct row *row, const struct program_scan *scan);
static const char *scan_in_any_order(struct scanner *s, const char *at, const struct program_shape *shape,
                                     struct row *row, const struct program_scan *next);
static const char *scan_list(struct scanner *s, const char *at, struct slot slot, uint32_t depth,
                             struct cell *cell);

static ALWAYS_INLINE const struct program_scan *first_scan(const struct scanner *s,
                                                           const struct program_shape *shape)
{
    return s->store.program->scans.items + shape->scans.first;
}

static ALWAYS_INLINE const struct program_shape *shape_below(const struct scanner *s,
                                                             const struct program_scan *scan)
{
    return &s->store.program->shapes.items[scan->shape];
}

/* Whether the object at `at` opens with this member, without white space. */
static ALWAYS_INLINE bool opens_with(const struct scanner *s, const char *at, const struct program_scan *scan)
{
    return simd_starts_with(at + 1, s->store.program->text.ptr + scan->key.offset + 1, scan->key.len - 1);
}

static ALWAYS_INLINE const char *scan_members(struct scanner *s, const char *at,
                                              const struct program_shape *shape, struct row *row)
{
    const struct program_scan *scan = first_scan(s, shape);
    return LIKELY(opens_with(s, at, scan)) ? scan_in_order(s, at, shape, row, scan)
                                           : scan_in_any_order(s, at, shape, row, NULL);
}

static struct cell cell_of_fault(struct scanner *s, enum cell_fault fault)
{
    s->found_invalid = true;
    return cell_of_number(CELL_INVALID, fault, s->store.scan.stamp);
}

/* `name` is NULL if the subgraph named no possible type. */
static struct cell cell_of_name(struct scanner *s, const struct program_name *name)
{
    if (!name)
        return cell_of_fault(s, FAULT_UNKNOWN_TYPE);
    return name->is_interface_object ? cell_of_address(CELL_INTERFACE_OBJECT, 0, name) : cell_of_type(name);
}

static bool overwrite(struct scanner *s, struct cell *value, struct cell with)
{
    if (!rows_remember_cell(&s->store, value))
        return false;
    *value = with;
    return true;
}

/* An entity keeps the type that it was sent with. */
static bool set_type(struct scanner *s, struct row *row, const struct program_name *name)
{
    struct cell *self = cell_value(&row->self);
    if (name && name->is_interface_object && self->bits != 0)
        return true;
    if (!cell_awaits_type(*self) && (!cell_is_type(*self) || cell_name(*self) == name || row == s->entity))
        return true;
    s->store.changes++;
    return overwrite(
        s, self, name && cell_is_type(*self) ? cell_of_fault(s, FAULT_DISAGREEMENT) : cell_of_name(s, name));
}

static const struct program_name *find_type(struct scanner *s, const char *at,
                                            const struct program_shape *shape)
{
    const char *value = leaves_find_typename(s, at);
    return value ? leaves_scan_name(s, value, first_scan(s, shape)).name : NULL;
}

/* A row whose type stays unknown has room for any. */
NEVER_INLINE static const char *scan_unusual_abstract(struct scanner *s, const char *at,
                                                      const struct program_shape *shape, struct row *parent,
                                                      struct cell *cell)
{
    const struct program_name *name = find_type(s, at, shape);
    const struct program_shape *own = name ? program_shape_for(s->store.program, shape, name->branch) : NULL;
    struct row *row =
        rows_add(&s->store, own && !name->is_interface_object ? own : shape, cell_of_name(s, name), parent);
    if (!row)
        return NULL;
    *cell = cell_of_address(CELL_ROW, 0, row);
    return own ? scan_members(s, at, own, row) : json_scan_value(at);
}

NEVER_INLINE static const char *scan_abstract(struct scanner *s, const char *at,
                                              const struct program_shape *shape, struct row *parent,
                                              struct cell *cell)
{
    const struct program *program = s->store.program;
    const struct program_scan *scan = first_scan(s, shape);
    struct scanned_name type = { 0 };
    if (LIKELY(opens_with(s, at, scan)))
        type = leaves_scan_name(s, at + scan->key.len, scan);
    if (UNLIKELY(!type.name || type.name->is_interface_object))
        return scan_unusual_abstract(s, at, shape, parent, cell);
    shape = program_shape_for(program, shape, type.name->branch);
    struct row *row = rows_add(&s->store, shape, cell_of_type(type.name), parent);
    if (UNLIKELY(!row))
        return NULL;
    *cell = cell_of_address(CELL_ROW, 0, row);
    scan = first_scan(s, shape) + 1;
    if (LIKELY(shape->scans.count > 1 &&
               simd_starts_with(type.end, program->text.ptr + scan->key.offset, scan->key.len)))
        return scan_in_order(s, type.end, shape, row, scan);
    return scan_in_any_order(s, type.end, shape, row, scan);
}

static ALWAYS_INLINE const char *scan_object(struct scanner *s, const char *at,
                                             const struct program_shape *shape, struct row *parent,
                                             struct cell *cell)
{
    if (shape->cases.count > 0)
        return scan_abstract(s, at, shape, parent, cell);
    struct cell self = { 0 };
    if (LIKELY(shape->type != PROGRAM_NONE))
        self = cell_of_type(&s->store.program->names.items[shape->type]);
    struct row *row = rows_add(&s->store, shape, self, parent);
    if (UNLIKELY(!row))
        return NULL;
    *cell = cell_of_address(CELL_ROW, 0, row);
    return scan_members(s, at, shape, row);
}

/* Fills a cell whatever it held. `depth` is the number of lists that are still to open. */
NEVER_INLINE static const char *scan_value(struct scanner *s, const char *at, struct slot slot,
                                           uint32_t depth, struct cell *cell)
{
    if (depth > 0)
        return *at == '[' ? scan_list(s, at, slot, depth - 1, cell) : leaves_scan_misfit(s, at, cell);
    if (slot.scan->kind != SCAN_OBJECT)
        return leaves_scan(s, at, slot.scan, cell);
    return *at == '{' ? scan_object(s, at, shape_below(s, slot.scan), slot.row, cell)
                      : leaves_scan_misfit(s, at, cell);
}

static struct cell_list *new_list(struct scanner *s, size_t count)
{
    struct cell_list *list = arena_alloc(s->store.arena, sizeof *list + count * sizeof(struct cell));
    if (list)
        *list = (struct cell_list){ .count = (uint32_t)count, .stamp = s->store.scan.stamp };
    return list;
}

NEVER_INLINE static const char *scan_items(struct scanner *s, const char *at, struct slot slot,
                                           uint32_t depth, struct cell *cell)
{
    struct buffer *stack = &s->open_lists;
    size_t base = stack->len;
    bool holds_rows = depth == 0 && slot.scan->kind == SCAN_OBJECT;
    const struct program_shape *shape = holds_rows ? shape_below(s, slot.scan) : NULL;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        /* The list's own cell holds each item for a moment, since the stack may move. */
        const char *start = at;
        at = shape && *at == '{' ? scan_object(s, at, shape, slot.row, cell)
                                 : scan_value(s, at, slot, depth, cell);
        if (UNLIKELY(!at || !buffer_reserve(stack, sizeof *cell)))
            return NULL;
        if (shape && UNLIKELY(shape->origin_cell != PROGRAM_NONE) && cell_is(*cell, CELL_ROW))
            rows_box_span(&s->store, CELL_ORIGIN, (struct str){ start, slot.scan->shape },
                          &cell_row(*cell, shape->table)->cells[shape->origin_cell]);
        memcpy(stack->data + stack->len, cell, sizeof *cell);
        stack->len += sizeof *cell;
    }
    size_t size = stack->len - base;
    stack->len = base;
    struct cell_list *list = at ? new_list(s, size / sizeof *cell) : NULL;
    if (!list)
        return NULL;
    if (size > 0)
        memcpy(list->items, stack->data + base, size);
    *cell = cell_of_address(CELL_LIST, 0, list);
    return at;
}

static const char *scan_list(struct scanner *s, const char *at, struct slot slot, uint32_t depth,
                             struct cell *cell)
{
    const char *end = depth == 0 && slot.scan->kind != SCAN_OBJECT
                          ? leaves_scan_compact_list(s, at, slot.scan, cell)
                          : NULL;
    return end ? end : scan_items(s, at, slot, depth, cell);
}

/* Adding to rows that exist. */

static const char *merge_value(struct scanner *s, const char *at, struct slot slot, uint32_t depth,
                               struct cell *cell);

static const char *disagree(struct scanner *s, const char *end, struct cell *value)
{
    return overwrite(s, value, cell_of_fault(s, FAULT_DISAGREEMENT)) ? end : NULL;
}

/* Items that are joined by key take the new answer's order, which the paths of its errors refer to. With
 * @defer the client may have the old one already. */
static const char *merge_list(struct scanner *s, const char *at, struct slot slot, uint32_t depth,
                              struct cell *value)
{
    const struct program_shape *shape = shape_below(s, slot.scan);
    struct cell_list *list = cell_list(*value);
    const uint32_t *places = NULL;
    if (depth == 0 && shape->origin_cell != PROGRAM_NONE && !(places = s->join_by_key(s, at, shape, list)))
        return disagree(s, json_scan_value(at), value);
    if (places && s->store.program->increments.count == 0) {
        struct cell_list *sorted = new_list(s, list->count);
        if (!sorted || !overwrite(s, value, cell_of_address(CELL_LIST, 0, sorted)))
            return NULL;
        for (uint32_t i = 0; i < list->count; i++)
            sorted->items[i] = list->items[places[i]];
        list = sorted;
        places = NULL;
    }

    size_t count = 0;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), count++)
        at = count < list->count
                 ? merge_value(s, at, slot, depth, &list->items[places ? places[count] : count])
                 : json_scan_value(at);
    return count == list->count ? at : disagree(s, at, value);
}

/* The row's own type chooses the case, since it has no other's cells. */
NEVER_INLINE static const char *merge_abstract(struct scanner *s, const char *at,
                                               const struct program_shape *shape, struct row *row)
{
    const struct cell *self = cell_value(&row->self);
    uint32_t branch = row_branch(row);
    if (cell_awaits_type(*self)) {
        const struct program_name *name = find_type(s, at, shape);
        if (!set_type(s, row, name))
            return NULL;
        branch = name ? name->branch : PROGRAM_NONE;
    }
    if (branch != PROGRAM_NONE)
        return scan_members(s, at, program_shape_for(s->store.program, shape, branch), row);
    s->doubts_key = true;
    return json_scan_value(at);
}

static const char *merge_object(struct scanner *s, const char *at, const struct program_shape *shape,
                                struct row *row)
{
    if (!rows_remember_row(&s->store, row))
        return NULL;
    if (shape->cases.count > 0)
        return merge_abstract(s, at, shape, row);
    if (shape->type == PROGRAM_NONE)
        return scan_members(s, at, shape, row);
    const struct program_name *type = &s->store.program->names.items[shape->type];
    if (!set_type(s, row, type))
        return NULL;
    return row_branch(row) == type->branch ? scan_members(s, at, shape, row) : json_scan_value(at);
}

static const char *merge_value(struct scanner *s, const char *at, struct slot slot, uint32_t depth,
                               struct cell *cell)
{
    struct cell *value = cell_value(cell);
    if (cell_is_absent(*value))
        return scan_value(s, at, slot, depth, value);
    if (cell_is_null(*value))
        return json_scan_value(at);
    if (slot.scan->kind == SCAN_OBJECT) {
        const struct program_shape *shape = shape_below(s, slot.scan);
        if (depth > 0 && *at == '[' && cell_list(*value))
            return merge_list(s, at, slot, depth - 1, value);
        if (depth == 0 && *at == '{' && cell_row(*value, shape->table))
            return merge_object(s, at, shape, cell_address(*value));
    }
    return rows_remember_cell(&s->store, value) ? scan_value(s, at, slot, depth, value) : NULL;
}

/* Members. */

/* Nearly always a key comes back byte for byte. Any other case is left to executor/keys.h. */
static ALWAYS_INLINE const char *scan_key(struct scanner *s, const char *at, const struct program_scan *scan,
                                          struct row *row)
{
    if (LIKELY(scan->cell != PROGRAM_NONE)) {
        struct cell cell = row->cells[scan->cell];
        if (LIKELY(cell_is_plain(cell) || cell_state(cell) == CELL_INTEGER_ID)) {
            struct str sent = cell_span(cell);
            if (LIKELY(simd_starts_with(at, sent.ptr, sent.len) &&
                       (at[sent.len] == '}' || at[sent.len] == ',')))
                return at + sent.len;
        }
    } else if (*at == '"' &&
               simd_starts_with(at + 1, s->store.program->text.ptr + s->entity_type.offset,
                                s->entity_type.len) &&
               at[s->entity_type.len + 1] == '"') {
        return at + s->entity_type.len + 2;
    }
    s->doubts_key = true;
    return json_scan_value(at);
}

NEVER_INLINE static const char *scan_any_member(struct scanner *s, const char *at,
                                                const struct program_scan *scan, struct row *row)
{
    at = json_scan_space(at);
    if (scan_has_cell(scan))
        return merge_value(s, at, (struct slot){ scan, row }, scan->list_depth, &row->cells[scan->cell]);
    if (scan->kind == SCAN_KEY)
        return scan_key(s, at, scan, row);
    if (scan->kind == SCAN_IGNORE)
        return json_scan_value(at);
    struct scanned_name type = leaves_scan_name(s, at, scan);
    return type.end && set_type(s, row, type.name) ? type.end : NULL;
}

/* All but the shortest leaves. What is usual gets there with a jump. */
NEVER_INLINE static const char *scan_other_member(struct scanner *s, const char *at,
                                                  const struct program_scan *scan, struct row *row)
{
    if (scan->kind == SCAN_KEY && (uint8_t)*at > ' ')
        return scan_key(s, at, scan, row);
    if (UNLIKELY(!scan_has_cell(scan) || row->cells[scan->cell].bits != 0 || (uint8_t)*at <= ' '))
        return scan_any_member(s, at, scan, row);
    struct cell *cell = &row->cells[scan->cell];
    if (json_starts_null(at)) {
        *cell = cell_of_number(CELL_NULL, 0, s->store.scan.stamp);
        return at + 4;
    }
    if (scan->list_depth == 0 && scan->kind != SCAN_OBJECT)
        return leaves_scan(s, at, scan, cell);
    return scan_value(s, at, (struct slot){ scan, row }, scan->list_depth, cell);
}

/* Tells the kinds of lists from all others, so that one comparison does for both. */
static ALWAYS_INLINE uint64_t kind_with_depth(const struct program_scan *scan)
{
    return scan->kind | (uint64_t)scan->list_depth << 32;
}

/* The end of a leaf that is short and plainly right as it stands, or NULL. */
static ALWAYS_INLINE const char *scan_short_leaf(const char *at, uint64_t kind)
{
    if (kind == SCAN_INT)
        return json_scan_short_number(at, false);
    return kind == SCAN_FLOAT ? json_scan_short_number(at, true) : json_scan_boolean(at);
}

/* `at` follows the key's colon. */
static ALWAYS_INLINE const char *scan_member(struct scanner *s, const char *at,
                                             const struct program_scan *scan, struct row *row)
{
    uint64_t kind = kind_with_depth(scan);
    if (LIKELY(kind <= SCAN_ID)) {
        struct cell *cell = &row->cells[scan->cell];
        if (LIKELY(*at == '"' && cell->bits == 0)) {
            const char *end = simd_skip_short_plain(at + 1);
            if (UNLIKELY(*end != '"'))
                return (end = json_scan_string_rest(end)) ? leaves_keep_span(s, at, end, cell) : NULL;
            *cell = cell_of_span(at, end + 1);
            return end + 1;
        }
    } else if (LIKELY(kind <= SCAN_BOOLEAN)) {
        struct cell *cell = &row->cells[scan->cell];
        const char *end = scan_short_leaf(at, kind);
        if (LIKELY(end && cell->bits == 0)) {
            *cell = cell_of_span(at, end);
            return end;
        }
    }
    return scan_other_member(s, at, scan, row);
}

/* The hot loop. Subgraphs mostly answer in the order in which they were asked, and without white space, so
 * all that lies between two values is compared at once. `at` is at the bracket or comma before the key of
 * `scan`, which has been seen to follow. */
static const char *scan_in_order(struct scanner *s, const char *at, const struct program_shape *shape,
                                 struct row *row, const struct program_scan *scan)
{
    const char *text = s->store.program->text.ptr;
    const struct program_scan *end = first_scan(s, shape) + shape->scans.count;
    do {
        if (UNLIKELY(!(at = scan_member(s, at + scan->key.len, scan, row))))
            return NULL;
        if (++scan == end && LIKELY(*at == '}'))
            return at + 1;
    } while (LIKELY(scan < end && simd_starts_with(at, text + scan->key.offset, scan->key.len)));
    return scan_in_any_order(s, at, shape, row, scan);
}

NEVER_INLINE static void mark_missing(struct scanner *s, const struct program_shape *shape, struct row *row)
{
    PROGRAM_EACH (scan, s->store.program, scans, shape->fields) {
        struct cell *value = cell_value(&row->cells[scan->cell]);
        if (cell_is_absent(*value))
            *value = cell_of_fault(s, FAULT_MISSING);
    }
}

struct found_member {
    const char *value;               /* NULL if the key is malformed */
    const struct program_scan *scan; /* NULL if it is unknown */
};

NEVER_INLINE static struct found_member find_any_member(struct scanner *s, const char *at,
                                                        const struct program_shape *shape)
{
    struct str key;
    at = json_scan_key(at, &s->decoded, &key);
    return (struct found_member){ at, at ? scanner_find(s->store.program, shape, key) : NULL };
}

/* Perl sends keys in any order, so a key without escapes gets a path that calls nothing. */
static ALWAYS_INLINE struct found_member find_member(struct scanner *s, const char *at,
                                                     const struct program_shape *shape)
{
    if (LIKELY(*at == '"')) {
        struct str key = scanner_short_text(at);
        const struct program_scan *scan = scanner_find(s->store.program, shape, key);
        if (LIKELY(scan && key.ptr[key.len] == '"'))
            return (struct found_member){ json_scan_colon(key.ptr + key.len + 1), scan };
    }
    return find_any_member(s, at, shape);
}

/* `at` follows a value, and all scans before `next` have come. If that is NULL, it is at the bracket. */
NEVER_INLINE static const char *scan_in_any_order(struct scanner *s, const char *at,
                                                  const struct program_shape *shape, struct row *row,
                                                  const struct program_scan *next)
{
    const struct program_scan *fields = s->store.program->scans.items + shape->fields.first;
    /* Only filling a cell counts, so a repeated key cannot stand in for a missing one. */
    ptrdiff_t missing = shape->fields.count - (next && next > fields ? next - fields : 0);
    for (bool more = next ? json_scan_next(&at, '}') : json_scan_enter(&at, '}'); more;
         more = json_scan_next(&at, '}')) {
        struct found_member found = find_member(s, at, shape);
        if (UNLIKELY(!found.value))
            return NULL;
        if (UNLIKELY(!found.scan)) {
            at = json_scan_value(found.value);
            continue;
        }
        missing -= scan_has_cell(found.scan) && row->cells[found.scan->cell].bits == 0;
        at = scan_member(s, found.value, found.scan, row);
    }
    if (missing > 0 && at)
        mark_missing(s, shape, row);
    return at;
}

const char *scanner_scan_entity(struct scanner *s, const char *at, const struct program_target *target,
                                struct row *row)
{
    const struct program_shape *shape = &s->store.program->shapes.items[target->shape];
    s->entity = row;
    s->entity_type = target->type_name;
    s->doubts_key = false;
    s->open_lists.len = s->typenames.len = 0;
    return shape->cases.count > 0 ? merge_abstract(s, at, shape, row) : scan_members(s, at, shape, row);
}
