#include "executor/writer.h"

/* The functions here take the place to write at and return the next, or NULL to give up: the response is
 * too large, or memory has run out. A value that is null where it may not be counts in `violations`,
 * until the list or object around it has become null. */
static char *write_cell(struct writer *w, char *at, struct cell *cell, const struct position *position);
static char *write_row(struct writer *w, char *at, struct row *row, const struct position *up);
static char *write_list(struct writer *w, char *at, struct cell *cell, const struct position *up);

static const struct str null = { (const char[SIMD_PADDING]){ "null" }, 4 };

/* A key or a value of up to SHORT bytes is copied in one go. */
enum { SHORT = SIMD_PADDING };

struct member_layout {
    char key[SHORT]; /* after its comma or bracket; in the last, which has no output, the closing bracket */
    size_t key_len;
    ptrdiff_t offset; /* of its cell in the row; that of `self`, which is no span, if it has none */
    const struct program_output *output;
    struct cell inner_type;   /* of the first object that it had */
    struct row_layout *inner; /* of that type, until one has more than short leaves */
};

/* Its text can be copied for as long as the execution's `write_epoch` stays. */
struct written_row {
    const struct row *row;
    size_t start, len;
    uint64_t epoch;
};

/* A branch's outputs made ready for the writer's loop, when an execution first writes such a row. */
struct row_layout {
    struct written_row last_shared;
    size_t room; /* for all members, if their values are short */
    struct member_layout members[];
};

static struct row_layout *make_layout(struct writer *w, struct program_range outputs)
{
    struct row_layout *layout =
        arena_alloc(w->e->arena, sizeof *layout + ((size_t)outputs.count + 1) * sizeof(struct member_layout));
    if (!layout)
        return NULL;
    layout->last_shared.row = NULL;
    struct member_layout *member = layout->members;
    size_t keys_len = 0;
    PROGRAM_EACH (output, w->program, outputs, outputs) {
        bool is_quick = output->cell != PROGRAM_NONE && output->key.len <= SHORT;
        memcpy(member->key, w->program->text.ptr + output->key.offset, SHORT);
        member->key[0] = keys_len == 0 ? '{' : ',';
        member->key_len = output->key.len;
        member->offset = is_quick ? offsetof(struct row, cells) + output->cell * sizeof(struct cell)
                                  : offsetof(struct row, self);
        member->output = output;
        member->inner_type.bits = 0;
        member->inner = NULL;
        keys_len += member++->key_len;
    }
    *member = (struct member_layout){ .key = "{}",
                                      .key_len = keys_len == 0 ? 2 : 1,
                                      .offset = offsetof(struct row, self) };
    member->key[0] = keys_len == 0 ? '{' : '}';
    layout->room = keys_len + ((size_t)outputs.count + 1) * SHORT;
    return layout;
}

static ALWAYS_INLINE struct row_layout *layout_of(struct writer *w, uint32_t branch)
{
    if (UNLIKELY(!w->layouts[branch]))
        w->layouts[branch] = make_layout(w, w->program->branches.items[branch].outputs);
    return w->layouts[branch];
}

static void set_end(struct writer *w)
{
    w->data = w->out->data;
    w->end = w->data + (w->out->capacity < w->max_len ? w->out->capacity : w->max_len);
}

NEVER_INLINE static char *grow(struct writer *w, const char *at, size_t size, size_t spare)
{
    struct buffer *out = w->out;
    out->len = (size_t)(at - w->data);
    if (out->len + size > w->max_len || !buffer_reserve(out, size + spare))
        return NULL;
    set_end(w);
    return w->data + out->len;
}

/* For `size` bytes, and perhaps `spare` more. Moves `at` if the buffer does. */
static ALWAYS_INLINE bool make_room(struct writer *w, char **at, size_t size, size_t spare)
{
    return LIKELY((uintptr_t)*at + size + spare <= (uintptr_t)w->end) || (*at = grow(w, *at, size, spare));
}

static ALWAYS_INLINE char *write_padded(struct writer *w, char *at, struct str text)
{
    return make_room(w, &at, text.len, 0) ? simd_copy(at, text.ptr, text.len) : NULL;
}

static char *write_char(struct writer *w, char *at, char c)
{
    if (make_room(w, &at, 1, 0))
        *at++ = c;
    return at;
}

static ALWAYS_INLINE char *write_quoted(struct writer *w, char *at, struct str text)
{
    if (!make_room(w, &at, text.len + 2, 0))
        return NULL;
    *at = '"';
    at = simd_copy(at + 1, text.ptr, text.len);
    *at = '"';
    return at + 1;
}

static bool is_non_null(const struct position *position)
{
    return position && (position->output->non_null >> position->level & 1);
}

static struct str keep_path(struct writer *w, const struct position *position)
{
    enum { WORK_PER_PATH = 64 };
    struct execution *e = w->e;
    e->scratch.len = 0;
    reporter_write_path(&w->reporter, position, &e->scratch);
    char *copy = e->scratch.len > 0 ? arena_alloc(e->arena, e->scratch.len) : NULL;
    execution_spend(e, WORK_PER_PATH + e->scratch.len);
    return copy ? (struct str){ memcpy(copy, e->scratch.data, e->scratch.len), e->scratch.len } : STR("");
}

static bool note_deferred(struct writer *w, const char *at, struct row *row, const struct position *position)
{
    struct deferred_object *object = arena_alloc(w->e->arena, sizeof *object);
    if (!object)
        return false;
    uint32_t branch = row_branch(row);
    *object = (struct deferred_object){
        .row = row,
        .branch = branch == PROGRAM_NONE ? 0 : branch,
        .increment = position->output->increment,
        .path = keep_path(w, position->up),
        .offset = (size_t)(at - w->data),
        .next = w->deferred,
    };
    w->deferred = object;
    return !execution_is_spent(w->e);
}

NEVER_INLINE static bool note_null(struct writer *w, const char *at, const struct position *position)
{
    struct cell *cell = w->rewound;
    w->rewound = NULL;
    if (!position || !position->output->is_shared)
        return true;
    struct sent_null *sent = arena_alloc(w->e->arena, sizeof *sent);
    if (!sent)
        return false;
    *sent = (struct sent_null){
        .cell = cell, .path = keep_path(w, position), .offset = (size_t)(at - w->data), .next = w->sent_nulls
    };
    w->sent_nulls = sent;
    return !execution_is_spent(w->e);
}

/* For a null that an error explains. */
static ALWAYS_INLINE char *write_null(struct writer *w, char *at, const struct position *position)
{
    w->e->write_epoch++;
    if (w->has_parts && !note_null(w, at, position))
        return NULL;
    w->violations += is_non_null(position);
    return write_padded(w, at, null);
}

static char *write_complaint(struct writer *w, char *at, enum complaint complaint,
                             const struct position *position)
{
    reporter_complain(&w->reporter, complaint, position);
    return write_null(w, at, position);
}

static char *write_plain_null(struct writer *w, char *at, const struct position *position)
{
    if (is_non_null(position))
        return write_complaint(w, at, COMPLAINT_NULL, position);
    return write_null(w, at, position);
}

static char *write_failure(struct writer *w, char *at, struct cell value, const struct position *position)
{
    static const enum complaint complaints[] = {
        [FAULT_WRONG_VALUE] = COMPLAINT_WRONG_VALUE,
        [FAULT_MISSING] = COMPLAINT_MISSING,
        [FAULT_UNKNOWN_TYPE] = COMPLAINT_UNKNOWN_TYPE,
        [FAULT_DISAGREEMENT] = COMPLAINT_DISAGREEMENT,
    };
    if (cell_state(value) == CELL_INVALID)
        return write_complaint(w, at, complaints[cell_detail(value)], position);
    if (cell_detail(value) == BLAME_HERE)
        reporter_add(&w->reporter, cell_address(value), position, (struct str){ 0 });
    return write_null(w, at, position);
}

static char *write_untyped(struct writer *w, char *at, struct cell self, const struct position *position)
{
    if (cell_awaits_type(self))
        return write_complaint(w, at, COMPLAINT_UNKNOWN_TYPE, position);
    return write_failure(w, at, self, position);
}

/* Replaces a list or an object that began at the offset `start` by null. */
NEVER_INLINE static char *rewind_to_null(struct writer *w, const char *at, size_t start, size_t violations,
                                         struct cell *container, const struct position *position)
{
    while (w->deferred && w->deferred->offset >= start)
        w->deferred = w->deferred->next;
    while (w->sent_nulls && w->sent_nulls->offset >= start)
        w->sent_nulls = w->sent_nulls->next;
    w->rewound = container;
    w->violations = violations;
    size_t wasted = (size_t)(at - w->data) - start;
    w->max_len = w->max_len > wasted ? w->max_len - wasted : 0;
    set_end(w);
    return write_null(w, w->data + start, position);
}

NEVER_INLINE static char *write_output(struct writer *w, char *at, struct row *row,
                                       const struct position *position)
{
    const struct program_output *output = position->output;
    switch (output->kind) {
    case OUTPUT_LEAF:
    case OUTPUT_OBJECT:
        return write_cell(w, at, &row->cells[output->cell], position);
    case OUTPUT_TYPENAME: {
        struct cell self = *cell_value(&row->self);
        if (cell_is_type(self))
            return write_quoted(w, at, program_str(w->program, cell_name(self)->text));
        return write_untyped(w, at, self, position);
    }
    case OUTPUT_CONSTANT:
        return write_padded(w, at, program_str(w->program, output->text));
    case OUTPUT_ERROR:
        reporter_add_planned(&w->reporter, position);
        return write_null(w, at, position);
    case OUTPUT_DENIED:
        reporter_add_denial(&w->reporter, position);
        return write_null(w, at, position);
    case OUTPUT_DEFERRED:
        return !w->has_parts || note_deferred(w, at, row, position) ? at : NULL;
    case OUTPUT_NULL:
        break;
    }
    return write_plain_null(w, at, position);
}

/* The general way, from the key on. */
NEVER_INLINE static char *write_member(struct writer *w, char *at, struct row *row,
                                       const struct member_layout *member, const struct position *position)
{
    if (!(at = write_padded(w, at, program_str(w->program, member->output->key))))
        return NULL;
    if (member->key_len > 0)
        at[-(ptrdiff_t)member->key_len] = member->key[0];
    return write_output(w, at, row, position);
}

static ALWAYS_INLINE struct cell *cell_of_member(struct row *row, const struct member_layout *member)
{
    return (struct cell *)(void *)((char *)row + member->offset);
}

/* The hot loop. It stops after the key of the first member that is no short leaf, which may be the closing
 * bracket. The layout's room is there. */
static ALWAYS_INLINE struct member_layout *write_short_members(char **at, struct row *row,
                                                               struct member_layout *member, bool with_avx2)
{
    for (;; member++) {
        struct cell value = *cell_of_member(row, member);
        size_t len = cell_tag(value);
        simd_copy_short(*at, member->key, with_avx2);
        *at += member->key_len;
        if (UNLIKELY(len - 1 >= SHORT))
            return member;
        simd_copy_short(*at, cell_address(value), with_avx2);
        *at += len;
    }
}

/* Most objects within others hold only short leaves, and can do without a call and a position. */
static ALWAYS_INLINE char *write_object(struct writer *w, char *at, struct row *row,
                                        struct member_layout *member, const struct position *position,
                                        bool with_avx2)
{
    struct row_layout *inner = member->inner;
    if (inner && row->self.bits == member->inner_type.bits &&
        (uintptr_t)at + inner->room <= (uintptr_t)w->end) {
        char *end = at;
        if (LIKELY(!write_short_members(&end, row, inner->members, with_avx2)->output))
            return end;
        member->inner = NULL;
    } else if (UNLIKELY(member->inner_type.bits == 0 && cell_is(row->self, CELL_TYPE))) {
        member->inner_type = row->self;
        member->inner = layout_of(w, member->output->first_branch + cell_name(row->self)->branch);
    }
    return write_row(w, at, row, position);
}

/* What is usual but for a plain leaf. `at` follows the key. */
static ALWAYS_INLINE char *write_longer(struct writer *w, char *at, struct row *row,
                                        struct member_layout *member, struct position *position,
                                        bool with_avx2)
{
    const struct program_output *output = position->output = member->output;
    struct cell *cell = cell_of_member(row, member);
    if (cell_row(*cell, output->table) && output->list_depth == 0)
        return write_object(w, at, cell_address(*cell), member, position, with_avx2);
    if (cell_is_short_id(*cell))
        return write_quoted(w, at, (struct str){ cell_address(*cell), cell_detail(*cell) });
    if (cell_is(*cell, CELL_LIST) && output->list_depth > 0)
        return write_list(w, at, cell, position);
    if (cell_is(*cell, CELL_NULL) && cell != &row->self && !(output->non_null & 1) && !w->has_parts)
        return (char *)memcpy(at, null.ptr, null.len) + null.len;
    if (cell_is(*cell, CELL_TYPE) && output->kind == OUTPUT_TYPENAME && member->key_len <= SHORT)
        return write_quoted(w, at, program_str(w->program, cell_name(*cell)->text));
    return write_member(w, at - member->key_len, row, member, position);
}

/* It goes on after a null that will null the object, to report the errors in the rest. */
static ALWAYS_INLINE char *write_members(struct writer *w, char *at, struct row *row,
                                         struct row_layout *layout, struct position *position, bool with_avx2)
{
    size_t start = (size_t)(at - w->data);
    size_t violations = w->violations;
    if (UNLIKELY(!layout || !make_room(w, &at, 0, layout->room)))
        return NULL;
    for (struct member_layout *member = layout->members;
         (member = write_short_members(&at, row, member, with_avx2))->output; member++) {
        struct cell value = *cell_of_member(row, member);
        if (cell_is_plain(value) && (uintptr_t)at + cell_tag(value) + layout->room <= (uintptr_t)w->end)
            at = simd_copy_long(at, cell_address(value), cell_tag(value), with_avx2);
        else if (UNLIKELY(!(at = write_longer(w, at, row, member, position, with_avx2)) ||
                          !make_room(w, &at, 0, layout->room)))
            return NULL;
    }
    if (UNLIKELY(w->violations != violations))
        return rewind_to_null(w, at, start, violations, &row->self, position->up);
    return at;
}

NEVER_INLINE static char *write_outputs(struct writer *w, char *at, struct row *row,
                                        struct row_layout *layout, const struct position *up)
{
    return write_members(w, at, row, layout, &(struct position){ .up = up }, false);
}

NEVER_INLINE static char *write_unusual_row(struct writer *w, char *at, struct row *row,
                                            const struct position *position)
{
    struct cell self = *cell_value(&row->self);
    w->e->write_epoch += cell_notes(row->self) != NULL;
    if (cell_is(self, CELL_NULL)) /* an earlier part has nulled it */
        return write_null(w, at, position);
    if (cell_is(self, CELL_HIDDEN_TYPE))
        return write_complaint(w, at, COMPLAINT_HIDDEN, position);
    if (cell_notes(row->self))
        reporter_add_notes(&w->reporter, cell_notes(row->self), position);
    uint32_t branch =
        cell_is_type(self) ? cell_name(self)->branch : w->program->tables.items[row->table].untyped_branch;
    if (branch == PROGRAM_NONE || cell_state(self) == CELL_INVALID)
        return write_untyped(w, at, self, position);
    return write_outputs(w, at, row, layout_of(w, position->output->first_branch + branch), position);
}

NEVER_INLINE static char *write_shared_row(struct writer *w, char *at, struct row *row,
                                           struct row_layout *layout, const struct position *up)
{
    if (!layout)
        return NULL;
    struct written_row *last = &layout->last_shared;
    if (last->row == row && last->epoch == w->e->write_epoch)
        return make_room(w, &at, last->len, 0) ? simd_copy(at, w->data + last->start, last->len) : NULL;
    struct written_row written = { row, (size_t)(at - w->data), 0, w->e->write_epoch };
    if ((at = write_outputs(w, at, row, layout, up))) {
        written.len = (size_t)(at - w->data) - written.start;
        *last = written;
    }
    return at;
}

NEVER_INLINE NO_STACK_GUARD static char *write_row(struct writer *w, char *at, struct row *row,
                                                   const struct position *up)
{
    if (UNLIKELY(!cell_is(row->self, CELL_TYPE)))
        return write_unusual_row(w, at, row, up);
    struct row_layout *layout = layout_of(w, up->output->first_branch + cell_name(row->self)->branch);
    if (row->is_shared)
        return write_shared_row(w, at, row, layout, up);
    return write_members(w, at, row, layout, &(struct position){ .up = up }, false);
}

/* The processor's own prefetching stops at each page, of each answer. */
NEVER_INLINE static void prefetch_values(const struct writer *w, struct cell item,
                                         const struct program_output *output, const char *at)
{
    enum { OUTPUT_AHEAD = 2048, OUTPUT_LINES = 8, MEMBER_STRIDE = 2 };
    simd_prefetch(at + OUTPUT_AHEAD, OUTPUT_LINES * SIMD_CACHE_LINE);
    struct row *row = cell_row(item, output->table);
    if (!row || !cell_is(row->self, CELL_TYPE))
        return;
    simd_prefetch((const char *)row + OUTPUT_AHEAD, MEMBER_STRIDE * SIMD_CACHE_LINE);
    uint32_t count =
        w->program->branches
            .items[w->program->tables.items[row->table].branches.first + cell_name(row->self)->branch]
            .cell_count;
    for (uint32_t i = 0; i < count; i += MEMBER_STRIDE)
        simd_prefetch_line(cell_address(row->cells[i]));
}

static ALWAYS_INLINE char *write_items(struct writer *w, char *at, struct cell *cell,
                                       const struct position *up, bool with_avx2)
{
    const struct program_output *output = up->output;
    struct cell_list *list = cell_address(*cell);
    struct position position = { .up = up, .output = output, .level = up->level + 1 };
    struct position inner = { .up = &position };
    bool holds_rows = output->kind == OUTPUT_OBJECT && position.level == output->list_depth;
    uint32_t table = holds_rows ? output->table : PROGRAM_NONE;
    size_t start = (size_t)(at - w->data);
    size_t violations = w->violations;
    uint32_t cold_count = list->count > CACHED_ROWS ? list->count : 0;
    struct row_layout *layout = NULL;
    struct cell type = { UINT64_MAX }; /* whose layout that is */
    for (; position.index < list->count; position.index++) {
        struct row *row = cell_row(list->items[position.index], table);
        if (position.index + ROWS_AHEAD < cold_count)
            prefetch_values(w, list->items[position.index + ROWS_AHEAD], output, at);
        if (UNLIKELY(!make_room(w, &at, 1, 0)))
            return NULL;
        *at++ = ',';
        if (row && UNLIKELY(row->self.bits != type.bits) && cell_is(row->self, CELL_TYPE))
            layout = layout_of(w, output->first_branch + cell_name(type = row->self)->branch);
        if (LIKELY(row && row->self.bits == type.bits && !row->is_shared))
            at = write_members(w, at, row, layout, &inner, with_avx2);
        else
            at = write_cell(w, at, &list->items[position.index], &position);
        if (UNLIKELY(!at))
            return NULL;
    }
    if (UNLIKELY(w->violations != violations))
        return rewind_to_null(w, at, start, violations, cell, up);
    /* Each item was written after a comma, and the first of those becomes the opening bracket. */
    if (list->count == 0 && !(at = write_char(w, at, ',')))
        return NULL;
    w->data[start] = '[';
    return write_char(w, at, ']');
}

NO_STACK_GUARD WITH_AVX2 static char *write_list_with_avx2(struct writer *w, char *at, struct cell *cell,
                                                           const struct position *up)
{
    return write_items(w, at, cell, up, true);
}

NEVER_INLINE NO_STACK_GUARD static char *write_list(struct writer *w, char *at, struct cell *cell,
                                                    const struct position *up)
{
    /* Wide copies are the slower ones from memory that has left the cache. */
    return simd_has_avx2() && ((struct cell_list *)cell_address(*cell))->count <= CACHED_ROWS
               ? write_list_with_avx2(w, at, cell, up)
               : write_items(w, at, cell, up, false);
}

NEVER_INLINE static char *write_noted(struct writer *w, char *at, struct noted_cell *noted,
                                      const struct position *position)
{
    w->e->write_epoch++;
    if (reporter_add_notes(&w->reporter, noted, position) && cell_is_null(noted->value))
        return write_null(w, at, position);
    return write_cell(w, at, &noted->value, position);
}

static char *write_cell(struct writer *w, char *at, struct cell *cell, const struct position *position)
{
    const struct program_output *output = position->output;
    switch (cell_state(*cell)) {
    case CELL_SPAN:
        return write_padded(w, at, cell_span(*cell));
    case CELL_INTEGER_ID:
        return write_quoted(w, at, cell_span(*cell));
    case CELL_ROW:
        if (output->kind == OUTPUT_OBJECT && position->level == output->list_depth &&
            cell_row(*cell, output->table))
            return write_row(w, at, cell_address(*cell), position);
        break;
    case CELL_LIST:
        if (position->level < output->list_depth)
            return write_list(w, at, cell, position);
        break;
    case CELL_ABSENT:
    case CELL_NULL:
        return write_plain_null(w, at, position);
    case CELL_INVALID:
    case CELL_FAILED:
        return write_failure(w, at, *cell, position);
    case CELL_NOTED:
        return write_noted(w, at, cell_notes(*cell), position);
    case CELL_HIDDEN:
        return write_complaint(w, at, COMPLAINT_HIDDEN, position);
    case CELL_TYPE:
    case CELL_HIDDEN_TYPE:
    case CELL_INTERFACE_OBJECT:
    case CELL_ORIGIN:
        break;
    }
    return write_complaint(w, at, COMPLAINT_WRONG_VALUE, position);
}

struct writer writer_start(struct execution *e, struct buffer *out)
{
    e->write_epoch++;
    return (struct writer){
        .e = e,
        .program = e->program,
        .layouts = e->layouts,
        .out = out,
        .max_len = out->len + e->bytes_left,
        .pending = buffer_in(e->arena),
        .completed = buffer_in(e->arena),
        .reporter = { .program = e->program,
                      .text = buffer_in(e->arena),
                      .violations = buffer_in(e->arena),
                      .hides_violations = e->options->hides_violations,
                      .errors_left = e->errors_left,
                      .violations_left = execution_max_errors(e),
                      .max_bytes = e->bytes_left,
                      .denials = e->options->denials,
                      .round = 1 },
    };
}

bool writer_write(struct writer *w, struct row *row, uint32_t branch, const struct program_range *outputs)
{
    if (!buffer_reserve(w->out, 0))
        return false;
    struct row_layout *layout = outputs ? make_layout(w, *outputs) : layout_of(w, branch);
    set_end(w);
    char *at = write_outputs(w, w->data + w->out->len, row, layout, NULL);
    if (at)
        w->out->len = (size_t)(at - w->data);
    return at != NULL;
}

bool writer_flush_list(struct buffer *out, struct str opening, struct buffer *items)
{
    if (items->len == 0)
        return false;
    buffer_append(out, opening);
    buffer_append(out, (struct str){ items->data + 1, items->len - 1 });
    buffer_append_char(out, ']');
    items->len = 0;
    return true;
}

bool writer_flush_errors(struct writer *w)
{
    return writer_flush_list(w->out, STR(",\"errors\":["), &w->reporter.text);
}
