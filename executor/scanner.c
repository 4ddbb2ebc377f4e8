#include "executor/scanner.h"

#include "executor/matchers.h"

/* The processor's own prefetching stops at each page of an answer. */
enum { BYTES_AHEAD = 1024 };

static const char *scan_into(struct scanner *s, const char *at, const struct program_shape *shape,
                             struct row *row);
static const char *scan_object(struct scanner *s, const char *at, struct matcher *matcher, struct row *parent,
                               struct cell *cell);
static const char *scan_or_share(struct scanner *s, const char *at, struct matcher *matcher,
                                 struct row *parent, struct cell *cell);
WITH_AVX2 static const char *scan_object_with_avx2(struct scanner *s, const char *at, struct matcher *matcher,
                                                   struct row *parent, struct cell *cell);
static const char *scan_rows(struct scanner *s, const char *at, struct matcher *matcher, struct row *parent,
                             struct cell *cell);
static const char *scan_value(struct scanner *s, const char *at, const struct program_scan *scan,
                              struct row *row, uint32_t depth, struct cell *cell);

/* NULL if memory ran out. */
static ALWAYS_INLINE struct matcher *matcher_of(struct scanner *s, uint32_t shape)
{
    return LIKELY(s->matchers[shape]) ? s->matchers[shape]
                                      : (s->matchers[shape] = matcher_make(&s->store, shape));
}

static const struct program_shape *shape_below(const struct scanner *s, const struct program_scan *scan)
{
    return &s->store.program->shapes.items[scan->shape];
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
    return value ? leaves_scan_name(s, value, &s->store.program->scans.items[shape->scans.first]).name : NULL;
}

static struct cell_list *new_list(struct scanner *s, size_t count)
{
    struct cell_list *list = arena_alloc(s->store.arena, sizeof *list + count * sizeof(struct cell));
    if (list)
        *list = (struct cell_list){ .count = (uint32_t)count, .stamp = s->store.scan.stamp };
    return list;
}

/* Adding to rows that exist. */

static const char *merge_value(struct scanner *s, const char *at, const struct program_scan *scan,
                               struct row *row, uint32_t depth, struct cell *cell);

static const char *disagree(struct scanner *s, const char *end, struct cell *value)
{
    return overwrite(s, value, cell_of_fault(s, FAULT_DISAGREEMENT)) ? end : NULL;
}

/* Items that are joined by key take the new answer's order, which the paths of its errors refer to. With
 * @defer the client may have the old one already. */
static const char *merge_list(struct scanner *s, const char *at, const struct program_scan *scan,
                              struct row *row, uint32_t depth, struct cell *value)
{
    const struct program_shape *shape = shape_below(s, scan);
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
                 ? merge_value(s, at, scan, row, depth, &list->items[places ? places[count] : count])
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
        return scan_into(s, at, program_shape_for(s->store.program, shape, branch), row);
    s->key_may_differ = true;
    return json_scan_value(at);
}

static const char *merge_object(struct scanner *s, const char *at, const struct program_shape *shape,
                                struct row *row)
{
    s->has_repeated_key |= shape->shares_rows;
    if (!rows_remember_row(&s->store, row))
        return NULL;
    if (shape->cases.count > 0)
        return merge_abstract(s, at, shape, row);
    if (shape->type == PROGRAM_NONE)
        return scan_into(s, at, shape, row);
    const struct program_name *type = &s->store.program->names.items[shape->type];
    if (!set_type(s, row, type))
        return NULL;
    return row_branch(row) == type->branch ? scan_into(s, at, shape, row) : json_scan_value(at);
}

static const char *merge_value(struct scanner *s, const char *at, const struct program_scan *scan,
                               struct row *row, uint32_t depth, struct cell *cell)
{
    struct cell *value = cell_value(cell);
    if (cell_is_absent(*value))
        return scan_value(s, at, scan, row, depth, value);
    if (cell_is_null(*value))
        return json_scan_value(at);
    if (scan->kind == SCAN_OBJECT) {
        const struct program_shape *shape = shape_below(s, scan);
        if (depth > 0 && *at == '[' && cell_list(*value))
            return merge_list(s, at, scan, row, depth - 1, value);
        if (depth == 0 && *at == '{' && cell_row(*value, shape->table))
            return merge_object(s, at, shape, cell_address(*value));
    }
    return rows_remember_cell(&s->store, value) ? scan_value(s, at, scan, row, depth, value) : NULL;
}

/* Members. */

/* Nearly always a key comes back byte for byte. Any other case is left to executor/keys.h. */
static ALWAYS_INLINE const char *scan_key(struct scanner *s, const char *at, const struct program_scan *scan,
                                          struct row *row)
{
    if (LIKELY(scan->cell != PROGRAM_NONE)) {
        struct cell cell = row->cells[scan->cell];
        if (LIKELY(cell_is_plain(cell) || cell_is_short_id(cell))) {
            struct str sent = cell_span(cell);
            if (LIKELY(simd_starts_with(at, sent.ptr, sent.len) &&
                       (at[sent.len] == '}' || at[sent.len] == ',')))
                return at + sent.len;
        }
    } else if (*at == '"' && simd_starts_with(at + 1, s->entity_type.ptr, s->entity_type.len) &&
               at[s->entity_type.len + 1] == '"') {
        return at + s->entity_type.len + 2;
    }
    s->key_may_differ = true;
    return json_scan_value(at);
}

NEVER_INLINE static const char *scan_any_member(struct scanner *s, const char *at,
                                                const struct program_scan *scan, struct row *row)
{
    at = json_scan_space(at);
    if (scan_has_cell(scan))
        return merge_value(s, at, scan, row, scan->list_depth, &row->cells[scan->cell]);
    if (scan->kind == SCAN_KEY)
        return scan_key(s, at, scan, row);
    if (scan->kind == SCAN_IGNORE)
        return json_scan_value(at);
    struct scanned_name type = leaves_scan_name(s, at, scan);
    return type.end && set_type(s, row, type.name) ? type.end : NULL;
}

static ALWAYS_INLINE const char *fill(struct cell *cell, struct cell value, const char *end)
{
    *cell = value;
    return end;
}

static ALWAYS_INLINE const char *scan_string(struct scanner *s, const char *at, struct step *step,
                                             struct cell *cell, bool with_avx2)
{
    const char *end = with_avx2 ? simd_skip_short_wide_plain(at + 1) : simd_skip_short_plain(at + 1);
    size_t len = json_foresee_length((size_t)(end - (at + 1)), &step->length);
    if (LIKELY(at[len + 1] == '"'))
        return fill(cell, cell_of_span(at, at + len + 2), at + len + 2);
    end = at + 1 + len;
    if (len == SIMD_PADDING &&
        LIKELY(*(end = with_avx2 ? simd_skip_wide_plain(end) : simd_skip_long_plain(end)) == '"'))
        return leaves_keep_span(s, at, end + 1, cell);
    return (end = json_scan_string_rest(end)) ? leaves_keep_span(s, at, end, cell) : NULL;
}

static ALWAYS_INLINE struct matcher *inner_of(struct scanner *s, struct step *step)
{
    return LIKELY(step->inner) ? step->inner : (step->inner = matcher_of(s, step->scan->shape));
}

/* For a step whose cell is absent, unless this object has filled it: a field that is asked for twice, with
 * two selections, is merged. `at` follows the key's colon. */
static ALWAYS_INLINE const char *scan_field(struct scanner *s, const char *at, struct step *step,
                                            unsigned kind, struct row *row, struct cell *cell, bool with_avx2)
{
    const char *end;
    if (LIKELY(kind <= SCAN_ID)) {
        if (LIKELY(*at == '"'))
            return scan_string(s, at, step, cell, with_avx2);
        if (kind == SCAN_ID && (end = json_scan_number_within(at, SIMD_WIDTH - 1, false)))
            return fill(cell, cell_of_address(CELL_INTEGER_ID, (unsigned)(end - at), at), end);
    } else if (kind == SCAN_INT) {
        /* A Unix time has one digit more. */
        if (LIKELY(end = json_scan_short_number(at, false)) ||
            (*at == '1' && (end = json_scan_number_within(at, JSON_SCAN_SHORT_DIGITS + 1, false))))
            return fill(cell, cell_of_span(at, end), end);
    } else if (kind == SCAN_FLOAT) {
        if (LIKELY(end = json_scan_short_number(at, true)))
            return leaves_keep_span(s, at, end, cell);
    } else if (kind == SCAN_BOOLEAN) {
        if (LIKELY(end = json_scan_boolean(at)))
            return fill(cell, cell_of_span(at, end), end);
    } else if (kind == SCAN_OBJECT) {
        if (LIKELY(*at == '{' && cell->bits == 0))
            return !inner_of(s, step) ? NULL
                   : step->inner->tries
                       ? scan_or_share(s, at, step->inner, row, cell)
                       : (with_avx2 ? scan_object_with_avx2 : scan_object)(s, at, step->inner, row, cell);
    } else if (kind == STEP_ROWS) {
        if (LIKELY(*at == '[' && cell->bits == 0))
            return inner_of(s, step) ? scan_rows(s, at, step->inner, row, cell) : NULL;
    } else if (kind == STEP_LEAVES) {
        if (LIKELY(*at == '[' && (end = leaves_scan_compact_list(s, at, step->scan, cell))))
            return end;
        cell->bits = 0;
    } else if (kind == SCAN_CUSTOM && *at == '"') {
        return scan_string(s, at, step, cell, with_avx2);
    }
    if (json_starts_null(at))
        return fill(cell, cell_of_number(CELL_NULL, 0, s->store.scan.stamp), at + 4);
    if (kind <= SCAN_CUSTOM && (uint8_t)*at > ' ')
        return leaves_scan(s, at, step->scan, cell);
    return scan_any_member(s, at, step->scan, row);
}

static ALWAYS_INLINE struct cell *cell_of_step(struct row *row, const struct step *step)
{
    return (struct cell *)(void *)((char *)row + step->offset);
}

/* But for its first byte. */
static ALWAYS_INLINE bool has_lead(const char *at, const struct step *step)
{
    return simd_agree(simd_differences(at, step->lead, true), step->places);
}

static ALWAYS_INLINE bool has_long_key(const struct scanner *s, const char *at, const struct step *step)
{
    return simd_starts_with(at + SIMD_WIDTH, s->store.program->text.ptr + step->scan->key.offset + SIMD_WIDTH,
                            step->lead_len - SIMD_WIDTH);
}

NEVER_INLINE static void mark_missing(struct scanner *s, const struct program_shape *shape, struct row *row)
{
    if (s->is_partial && row == s->entity)
        return;
    PROGRAM_EACH (scan, s->store.program, scans, shape->fields) {
        struct cell *value = cell_value(&row->cells[scan->cell]);
        if (cell_is_absent(*value))
            *value = cell_of_fault(s, FAULT_MISSING);
    }
}

static ALWAYS_INLINE bool has_key(const struct program *program, const struct program_scan *scan,
                                  struct str key)
{
    struct str own = program_bare_key(program, scan->key);
    return own.len == key.len && simd_starts_with(key.ptr, own.ptr, key.len);
}

const struct program_scan *scanner_find(const struct program *program, const struct program_shape *shape,
                                        struct str key)
{
    if (shape->lookup.count == 0) {
        PROGRAM_EACH (scan, program, scans, shape->scans)
            if (has_key(program, scan, key))
                return scan;
        return NULL;
    }
    const uint32_t *lookup = program->indexes.items + shape->lookup.first;
    for (uint32_t slot = program_key_hash(key), index;
         (index = lookup[slot & (shape->lookup.count - 1)]) != PROGRAM_NONE; slot++)
        if (has_key(program, &program->scans.items[shape->scans.first + index], key))
            return &program->scans.items[shape->scans.first + index];
    return NULL;
}

struct found_member {
    const char *value; /* NULL if the key is malformed */
    struct step *step; /* NULL if it is unknown */
};

NEVER_INLINE static struct found_member find_member(struct scanner *s, const char *at,
                                                    struct matcher *matcher)
{
    const struct program *program = s->store.program;
    struct str key;
    at = json_scan_key(at, &s->decoded, &key);
    const struct program_scan *scan = at ? scanner_find(program, matcher->shape, key) : NULL;
    return (struct found_member){ at, scan ? &matcher->steps[scan - matcher->steps->scan] : NULL };
}

/* For Perl, and for white space. `at` follows a value, and the first `done` scans have come. If that is 0, it
 * is at the bracket. */
NEVER_INLINE static const char *scan_in_any_order(struct scanner *s, const char *at, struct matcher *matcher,
                                                  struct row *row, ptrdiff_t done)
{
    const struct program_shape *shape = matcher->shape;
    if (UNLIKELY(!matcher->has_guesses))
        matcher_make_guesses(matcher);
    /* Only filling a cell counts, so a repeated key cannot stand in for a missing one. */
    ptrdiff_t passed = done - ((ptrdiff_t)shape->fields.first - shape->scans.first);
    ptrdiff_t missing = shape->fields.count - (passed > 0 ? passed : 0);
    for (bool more = done > 0 ? json_scan_next(&at, '}') : json_scan_enter(&at, '}'); more;
         more = json_scan_next(&at, '}')) {
        struct step *step = &matcher->steps[matcher->guesses[matcher_guess_place(at + 1)]];
        if (LIKELY(has_lead(at - 1, step) &&
                   (step->kind != STEP_LONG_KEY || has_long_key(s, at - 1, step)))) {
            at = json_scan_space(at - 1 + step->lead_len);
        } else {
            struct found_member found = find_member(s, at, matcher);
            at = found.value;
            if (!(step = found.step)) {
                at = at ? json_scan_value(at) : NULL;
                continue;
            }
        }
        if (LIKELY(step->value_kind < STEP_KEY && cell_of_step(row, step)->bits == 0)) {
            missing--;
            at = scan_field(s, at, step, step->value_kind, row, cell_of_step(row, step), false);
        } else {
            at = scan_any_member(s, at, step->scan, row);
        }
    }
    if (missing > 0 && at)
        mark_missing(s, shape, row);
    return at;
}

/* The hot loop. Subgraphs mostly answer in the order in which they were asked, and without white space, so
 * all that lies between two values is compared at once. `at` is at the step's lead, whose first byte is known
 * to be right. The cells of a row that `is_new` are known to be absent. */
static ALWAYS_INLINE const char *scan_steps(struct scanner *s, const char *at, struct matcher *matcher,
                                            struct row *row, struct step *step, bool is_new, bool with_avx2)
{
    for (simd_mask differences = simd_differences(at, step->lead, true);;
         differences = simd_differences(at, (++step)->lead, false)) {
        simd_prefetch_line(at + BYTES_AHEAD);
        if (simd_agree(differences, step->string_places) &&
            LIKELY(is_new || cell_of_step(row, step)->bits == 0)) {
            if (UNLIKELY(
                    !(at = scan_string(s, at + step->lead_len, step, cell_of_step(row, step), with_avx2))))
                return NULL;
            continue;
        }
        if (UNLIKELY(!simd_agree(differences, step->places)))
            break;
        unsigned kind = step->kind;
        if (UNLIKELY(kind >= STEP_KEY)) {
            if (kind == STEP_END)
                return at + 1;
            if (kind == STEP_LONG_KEY && !has_long_key(s, at, step))
                break;
            kind = step->value_kind;
        }
        at += step->lead_len;
        if (LIKELY(kind < STEP_KEY && (is_new || cell_of_step(row, step)->bits == 0)))
            at = scan_field(s, at, step, kind, row, cell_of_step(row, step), with_avx2);
        else if (!is_new && kind == STEP_KEY && (uint8_t)*at > ' ')
            at = scan_key(s, at, step->scan, row);
        else
            at = scan_any_member(s, at, step->scan, row);
        if (UNLIKELY(!at))
            return NULL;
    }
    return scan_in_any_order(s, at, matcher, row, step - matcher->steps);
}

static const char *scan_into(struct scanner *s, const char *at, const struct program_shape *shape,
                             struct row *row)
{
    struct matcher *matcher = matcher_of(s, (uint32_t)(shape - s->store.program->shapes.items));
    return matcher ? scan_in_any_order(s, at, matcher, row, 0) : NULL;
}

/* New rows. */

static ALWAYS_INLINE struct matcher *case_of(struct scanner *s, const struct matcher *matcher,
                                             const struct program_name *type)
{
    return matcher_of(s, s->store.program->indexes.items[matcher->shape->cases.first + type->branch]);
}

/* A row whose type stays unknown has room for any. */
NEVER_INLINE static const char *scan_unusual_abstract(struct scanner *s, const char *at,
                                                      struct matcher *matcher, struct row *parent,
                                                      struct cell *cell)
{
    const struct program_name *name = find_type(s, at, matcher->shape);
    struct matcher *own = name ? case_of(s, matcher, name) : NULL;
    struct row *row = rows_add(&s->store, own && !name->is_interface_object ? &own->row : &matcher->row,
                               cell_of_name(s, name), parent);
    if (!row || (name && !own))
        return NULL;
    *cell = cell_of_address(CELL_ROW, 0, row);
    return own ? scan_in_any_order(s, at, own, row, 0) : json_scan_value(at);
}

static ALWAYS_INLINE const char *scan_new_row(struct scanner *s, const char *at, struct matcher *matcher,
                                              struct row *parent, struct cell *cell, bool with_avx2)
{
    struct step *step = matcher->steps;
    struct cell self = matcher->row.self;
    if (matcher->has_cases) {
        struct scanned_name type = { 0 };
        if (LIKELY(has_lead(at, step) && step->kind != STEP_LONG_KEY))
            type = leaves_scan_name(s, at + step->lead_len, step->scan);
        struct matcher *own =
            type.name && !type.name->is_interface_object ? case_of(s, matcher, type.name) : NULL;
        if (UNLIKELY(!own || *type.end != own->steps[1].lead[0]))
            return scan_unusual_abstract(s, at, matcher, parent, cell);
        matcher = own;
        self = cell_of_type(type.name);
        at = type.end;
        step = matcher->steps + 1;
    }
    struct row *row = rows_add(&s->store, &matcher->row, self, parent);
    if (UNLIKELY(!row))
        return NULL;
    *cell = cell_of_address(CELL_ROW, 0, row);
    return scan_steps(s, at, matcher, row, step, true, with_avx2);
}

NEVER_INLINE WITH_AVX2 static const char *scan_object_with_avx2(struct scanner *s, const char *at,
                                                                struct matcher *matcher, struct row *parent,
                                                                struct cell *cell)
{
    return scan_new_row(s, at, matcher, parent, cell, true);
}

NEVER_INLINE static const char *scan_object(struct scanner *s, const char *at, struct matcher *matcher,
                                            struct row *parent, struct cell *cell)
{
    return scan_new_row(s, at, matcher, parent, cell, false);
}

static bool repeats(const struct row_store *store, const char *at, const struct scanned_object *last)
{
    return last->row && last->row->stamp == store->scan.stamp && last->changes == store->changes &&
           last->text.len <= (size_t)(store->scan.text.ptr + store->scan.text.len - at) &&
           memcmp(at, last->text.ptr, last->text.len) == 0;
}

/* The posts of one author, or the items of one shop, each bring the same object, with all that is below it.
 */
NEVER_INLINE static const char *scan_or_share(struct scanner *s, const char *at, struct matcher *matcher,
                                              struct row *parent, struct cell *cell)
{
    struct scanned_object *last = &matcher->last;
    if (s->shares_rows && repeats(&s->store, at, last)) {
        matcher->tries = TRIES_AFTER_REPEAT;
        s->has_shared_rows = last->row->is_shared = true;
        return fill(cell, cell_of_address(CELL_ROW, 0, last->row), at + last->text.len);
    }
    matcher->tries--;
    const char *end = scan_object(s, at, matcher, parent, cell);
    if (end)
        *last = (struct scanned_object){ { at, (size_t)(end - at) }, cell_address(*cell), s->store.changes };
    return end;
}

/* Lists. Their items wait on a stack, which may move, so the list's own cell holds each for a moment. */

static ALWAYS_INLINE bool push_item(struct scanner *s, struct cell item)
{
    size_t len = s->open_lists.len;
    if (UNLIKELY(!buffer_reserve(&s->open_lists, sizeof item)))
        return false;
    s->open_lists.len = len + sizeof item;
    *(struct cell *)(void *)(s->open_lists.data + len) = item;
    return true;
}

static const char *close_list(struct scanner *s, const char *end, size_t base, struct cell *cell)
{
    size_t size = s->open_lists.len - base;
    struct cell_list *list = end ? new_list(s, size / sizeof *cell) : NULL;
    if (!list)
        return NULL;
    if (size > 0)
        memcpy(list->items, s->open_lists.data + base, size);
    s->open_lists.len = base;
    *cell = cell_of_address(CELL_LIST, 0, list);
    return end;
}

static ALWAYS_INLINE const char *scan_each_row(struct scanner *s, const char *at, struct matcher *matcher,
                                               struct row *parent, struct cell *cell, bool with_avx2)
{
    size_t base = s->open_lists.len;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        at = UNLIKELY(*at != '{')       ? leaves_scan_invalid(s, at, cell)
             : UNLIKELY(matcher->tries) ? scan_or_share(s, at, matcher, parent, cell)
                                        : scan_new_row(s, at, matcher, parent, cell, with_avx2);
        if (UNLIKELY(!at || !push_item(s, *cell)))
            return NULL;
    }
    return close_list(s, at, base, cell);
}

WITH_AVX2 static const char *scan_rows_with_avx2(struct scanner *s, const char *at, struct matcher *matcher,
                                                 struct row *parent, struct cell *cell)
{
    return scan_each_row(s, at, matcher, parent, cell, true);
}

NEVER_INLINE static const char *scan_rows(struct scanner *s, const char *at, struct matcher *matcher,
                                          struct row *parent, struct cell *cell)
{
    return simd_has_avx2() ? scan_rows_with_avx2(s, at, matcher, parent, cell)
                           : scan_each_row(s, at, matcher, parent, cell, false);
}

NEVER_INLINE static const char *scan_items(struct scanner *s, const char *at, const struct program_scan *scan,
                                           struct row *row, uint32_t depth, struct cell *cell)
{
    size_t base = s->open_lists.len;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        struct str origin = { at, scan->shape };
        if (!(at = scan_value(s, at, scan, row, depth, cell)) || !push_item(s, *cell))
            return NULL;
        uint32_t origin_cell =
            depth == 0 && cell_is(*cell, CELL_ROW) ? shape_below(s, scan)->origin_cell : PROGRAM_NONE;
        if (origin_cell != PROGRAM_NONE &&
            !rows_box_span(&s->store, CELL_ORIGIN, origin,
                           &((struct row *)cell_address(*cell))->cells[origin_cell]))
            return NULL;
    }
    return close_list(s, at, base, cell);
}

/* Fills a cell whatever it held. `depth` is the number of lists that are still to open. */
static const char *scan_value(struct scanner *s, const char *at, const struct program_scan *scan,
                              struct row *row, uint32_t depth, struct cell *cell)
{
    bool is_leaf = scan->kind != SCAN_OBJECT;
    if (depth == 0 && is_leaf)
        return leaves_scan(s, at, scan, cell);
    if (*at != (depth > 0 ? '[' : '{'))
        return leaves_scan_invalid(s, at, cell);
    if (depth == 0)
        return matcher_of(s, scan->shape) ? scan_object(s, at, s->matchers[scan->shape], row, cell) : NULL;
    const char *end = depth == 1 && is_leaf ? leaves_scan_compact_list(s, at, scan, cell) : NULL;
    return end ? end : scan_items(s, at, scan, row, depth - 1, cell);
}

const char *scanner_scan_entity(struct scanner *s, const char *at, const struct program_target *target,
                                struct row *row)
{
    struct matcher *matcher = matcher_of(s, target->shape);
    s->entity = row;
    s->entity_type = program_str(s->store.program, target->type_name);
    s->key_may_differ = false;
    s->open_lists.len = s->typenames.len = 0;
    if (UNLIKELY(!matcher || matcher->has_cases))
        return matcher ? merge_abstract(s, at, matcher->shape, row) : NULL;
    return scan_steps(s, at, matcher, row, matcher->steps, false, false);
}
