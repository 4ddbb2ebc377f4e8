#include "executor/writer.h"

/* The functions here take the place to write at and return the next, or NULL to give up: the response is
 * too large, or memory has run out. A value that is null where it may not be counts in `violations`,
 * until the list or object around it has become null. */
static char *write_cell(struct writer *w, char *at, struct cell *cell, const struct position *position);
static ALWAYS_INLINE char *write_row(struct writer *w, char *at, struct row *row,
                                     const struct position *position);
static char *write_list(struct writer *w, char *at, struct cell *cell, const struct position *up);

static const struct str null = { (const char[SIMD_PADDING]){ "null" }, 4 };

/* A key or a value of up to SHORT bytes is copied in one go, and two of them fit in the buffer's padding. */
enum { SHORT = SIMD_PADDING };
_Static_assert(2 * SHORT <= BUFFER_PADDING, "a short member needs no room of its own");

static void set_end(struct writer *w)
{
    w->data = w->out->data;
    w->end = w->data + (w->out->capacity < w->max_len ? w->out->capacity : w->max_len);
}

NEVER_INLINE static char *grow(struct writer *w, const char *at, size_t size)
{
    struct buffer *out = w->out;
    size_t len = (size_t)(at - w->data);
    if (len + size > w->max_len)
        return NULL;
    /* A buffer does not take its padding along. */
    char overhang[BUFFER_PADDING];
    out->len = len < out->capacity ? len : out->capacity;
    memcpy(overhang, out->data + out->len, len - out->len);
    if (!buffer_reserve(out, len - out->len + size))
        return NULL;
    memcpy(out->data + out->len, overhang, len - out->len);
    set_end(w);
    return w->data + len;
}

/* Where to write `size` bytes, which is elsewhere if the buffer has moved. */
static ALWAYS_INLINE char *make_room(struct writer *w, char *at, size_t size)
{
    return LIKELY((uintptr_t)at + size <= (uintptr_t)w->end) ? at : grow(w, at, size);
}

static ALWAYS_INLINE char *write_padded(struct writer *w, char *at, struct str text)
{
    return LIKELY(at = make_room(w, at, text.len)) ? simd_copy(at, text.ptr, text.len) : NULL;
}

static ALWAYS_INLINE char *write_char(struct writer *w, char *at, char c)
{
    if (LIKELY(at = make_room(w, at, 1)))
        *at++ = c;
    return at;
}

static ALWAYS_INLINE char *write_quoted(struct writer *w, char *at, struct str text)
{
    if (UNLIKELY(!(at = make_room(w, at, text.len + 2))))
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

/* Each member or item was written after a comma; the first comma becomes the opening bracket. */
static ALWAYS_INLINE char *close_container(struct writer *w, char *at, size_t start, const char brackets[2])
{
    if (UNLIKELY(at == w->data + start) && !(at = write_char(w, at, ',')))
        return NULL;
    w->data[start] = brackets[0];
    return write_char(w, at, brackets[1]);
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

/* An output without a cell gets the row's `self`, which is neither a span nor a row nor a list. */
static ALWAYS_INLINE struct cell *cell_of_output(struct row *row, const struct program_output *output)
{
    _Static_assert((int32_t)PROGRAM_NONE == -1, "`self` lies before the first cell");
    return (struct cell *)(void *)((char *)row + offsetof(struct row, cells)) + (int32_t)output->cell;
}

/* All but a plain leaf. */
NEVER_INLINE static char *write_member(struct writer *w, char *at, struct row *row,
                                       const struct position *position)
{
    const struct program_output *output = position->output;
    struct cell *cell = cell_of_output(row, output);
    if (UNLIKELY(!(at = write_padded(w, at, program_str(w->program, output->key)))))
        return NULL;
    if (output->kind == OUTPUT_OBJECT) {
        if (output->list_depth == 0 && cell_row(*cell, output->table))
            return write_row(w, at, cell_address(*cell), position);
        if (output->list_depth > 0 && cell_list(*cell))
            return write_list(w, at, cell, position);
    } else if (output->kind == OUTPUT_LEAF && cell_state(*cell) == CELL_INTEGER_ID) {
        return write_quoted(w, at, cell_span(*cell));
    } else if (output->kind == OUTPUT_TYPENAME && cell_is(*cell, CELL_TYPE)) {
        return write_quoted(w, at, program_str(w->program, cell_name(*cell)->text));
    }
    if (cell_is(*cell, CELL_NULL) && output->kind <= OUTPUT_OBJECT && !(output->non_null & 1) &&
        !w->has_parts)
        return write_padded(w, at, null);
    return write_output(w, at, row, position);
}

/* The hot loop. It goes on after a null that will null the object, to report the errors in the rest. */
static ALWAYS_INLINE char *write_members(struct writer *w, char *at, struct row *row,
                                         struct program_range outputs, struct position *position)
{
    const char *text = w->program->text.ptr;
    const struct program_output *output = w->program->outputs.items + outputs.first;
    size_t start = (size_t)(at - w->data);
    size_t violations = w->violations;
    for (const struct program_output *end = output + outputs.count; output < end; output++) {
        struct cell cell = *cell_of_output(row, output);
        size_t key_len = output->key.len, len = cell_tag(cell);
        const char *key = text + output->key.offset;
        if (LIKELY(len - 1 < SHORT && key_len <= SHORT && at <= w->end)) {
            memcpy(at, key, SHORT);
            memcpy(at + key_len, cell_address(cell), SHORT);
            at += key_len + len;
        } else if (cell_is_plain(cell) && (uintptr_t)at + key_len + len <= (uintptr_t)w->end) {
            at = simd_copy(simd_copy(at, key, key_len), cell_address(cell), len);
        } else {
            position->output = output;
            if (UNLIKELY(!(at = write_member(w, at, row, position))))
                return NULL;
        }
    }
    if (UNLIKELY(w->violations != violations))
        return rewind_to_null(w, at, start, violations, &row->self, position->up);
    return close_container(w, at, start, "{}");
}

NEVER_INLINE static char *write_outputs(struct writer *w, char *at, struct row *row,
                                        struct program_range outputs, const struct position *up)
{
    return write_members(w, at, row, outputs, &(struct position){ .up = up });
}

static ALWAYS_INLINE struct program_range outputs_of(const struct program *program,
                                                     const struct program_output *output, uint32_t branch)
{
    return program->branches.items[output->first_branch + branch].outputs;
}

NEVER_INLINE static char *write_unusual_row(struct writer *w, char *at, struct row *row,
                                            const struct position *position)
{
    struct cell self = *cell_value(&row->self);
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
    return write_outputs(w, at, row, outputs_of(w->program, position->output, branch), position);
}

static ALWAYS_INLINE char *write_row(struct writer *w, char *at, struct row *row,
                                     const struct position *position)
{
    if (UNLIKELY(!cell_is(row->self, CELL_TYPE)))
        return write_unusual_row(w, at, row, position);
    return write_outputs(w, at, row, outputs_of(w->program, position->output, cell_name(row->self)->branch),
                         position);
}

NEVER_INLINE static char *write_list(struct writer *w, char *at, struct cell *cell, const struct position *up)
{
    const struct program_output *output = up->output;
    struct cell_list *list = cell_address(*cell);
    struct position position = { .up = up, .output = output, .level = up->level + 1 };
    bool holds_rows = output->kind == OUTPUT_OBJECT && position.level == output->list_depth;
    uint32_t table = holds_rows ? output->table : PROGRAM_NONE;
    size_t start = (size_t)(at - w->data);
    size_t violations = w->violations;
    for (struct cell *item = list->items, *end = item + list->count; item < end; item++, position.index++) {
        if (end - item > ROWS_AHEAD)
            row_prefetch(cell_address(item[ROWS_AHEAD]));
        if (UNLIKELY(!(at = write_char(w, at, ','))))
            return NULL;
        at = LIKELY(cell_row(*item, table)) ? write_row(w, at, cell_address(*item), &position)
                                            : write_cell(w, at, item, &position);
        if (UNLIKELY(!at))
            return NULL;
    }
    if (UNLIKELY(w->violations != violations))
        return rewind_to_null(w, at, start, violations, cell, up);
    return close_container(w, at, start, "[]");
}

NEVER_INLINE static char *write_noted(struct writer *w, char *at, struct noted_cell *noted,
                                      const struct position *position)
{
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
    return (struct writer){
        .e = e,
        .program = e->program,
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

bool writer_write(struct writer *w, struct row *row, struct program_range outputs)
{
    if (!buffer_reserve(w->out, 0))
        return false;
    set_end(w);
    char *at = write_outputs(w, w->data + w->out->len, row, outputs, NULL);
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
