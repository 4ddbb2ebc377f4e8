#include "executor/response.h"

#include "executor/representations.h"
#include "executor/writer.h"

/* Gives each cell that never arrived the error that is to blame, if there is one. */

struct loss {
    struct execution *e;
    struct field_error *cause; /* NULL makes the cells plain nulls */
    enum cell_blame blame;
};

static void lose_row(const struct loss *loss, const struct program_shape *shape, struct row *row);

static void lose_cell(const struct loss *loss, const struct program_scan *scan, struct cell *cell)
{
    struct cell *value = cell_value(cell);
    if (cell_is_absent(*value)) {
        enum cell_blame blame = value == cell ? loss->blame : BLAME_ELSEWHERE;
        *value = loss->cause ? cell_of_error(loss->cause, blame) : cell_of_number(CELL_NULL, 0, 0);
        if (loss->cause && blame == BLAME_HERE && scan->client_key.len > 0)
            loss->cause->is_blamed = true;
        return;
    }
    if (scan->kind != SCAN_OBJECT)
        return;
    const struct program_shape *shape = &loss->e->program->shapes.items[scan->shape];
    if (cell_row(*value, shape->table))
        lose_row(loss, shape, cell_address(*value));
    struct cell_list *list = cell_list(*value);
    if (list && execution_spend(loss->e, list->count))
        for (uint32_t i = 0; i < list->count; i++)
            lose_cell(loss, scan, &list->items[i]);
}

/* Objects that another fetch has made stay, and lose only this shape's leaves. */
static void lose_row(const struct loss *loss, const struct program_shape *shape, struct row *row)
{
    const struct program *program = loss->e->program;
    uint32_t branch = row_branch(row);
    struct cell *self = cell_value(&row->self);
    if (shape->cases.count > 0 && cell_awaits_type(*self) && loss->cause) {
        *self = cell_of_error(loss->cause, BLAME_HERE);
        loss->cause->is_blamed = true;
    }
    shape = program_shape_for(program, shape, branch);
    if (!execution_spend(loss->e, shape->scans.count))
        return;
    PROGRAM_EACH (scan, program, scans, shape->fields)
        if (program_has_branch(program, scan->branches, branch))
            lose_cell(loss, scan, &row->cells[scan->cell]);
}

/* Whether a reported error in a non-null field makes the whole row null, so that its other fields need none.
 * With @defer they may be in another part, where the error is not. */
static bool is_doomed(const struct program *program, struct row *row)
{
    if (program->increments.count > 0)
        return false;
    struct program_range outputs = row_outputs(program, row);
    PROGRAM_EACH (output, program, outputs, outputs) {
        if ((output->kind != OUTPUT_LEAF && output->kind != OUTPUT_OBJECT) || !(output->non_null & 1))
            continue;
        struct cell *cell = &row->cells[output->cell];
        if (cell_notes(*cell) && cell_is_null(*cell_value(cell)))
            return true;
    }
    return false;
}

/* A fallback fetch settles its cells even without a cause, or the primary one would blame its own on them. */
static void lose(struct execution *e, const struct program_target *target, struct row *row,
                 struct field_error *cause)
{
    if (!cause && target->fallback_for == PROGRAM_NONE)
        return;
    struct loss loss = { e, cause, is_doomed(e->program, row) ? BLAME_ELSEWHERE : BLAME_HERE };
    lose_row(&loss, &e->program->shapes.items[target->shape], row);
}

static void explain_list(struct execution *e, const struct entity_list *list)
{
    for (const struct entity *entity = list->entities; entity < list->entities + list->count; entity++) {
        if ((list->arrived && entity->answer) || entity->is_taken_over)
            continue;
        struct field_error *cause = entity->cause || list->arrived ? entity->cause : list->cause;
        for (const struct occurrence *each = entity->first; each; each = each->next)
            lose(e, each->target, each->row, cause);
    }
}

static void explain_unsent(struct execution *e, const struct program_fetch *fetch,
                           const struct program_target *target, struct row *row)
{
    struct field_error *cause;
    e->scratch.len = 0;
    if (representation_write(e, target, row, &cause))
        representation_write_contexts(e, fetch, row, &cause);
    lose(e, target, row, cause);
}

/* Rows can appear after a fetch has started, if its prerequisite failed and another fetch made them. */
static void explain_target(struct execution *e, const struct program_fetch *fetch,
                           const struct program_target *target)
{
    const struct target_state *state = target_state(e, target);
    for (const struct occurrence *each = state->left_out; each; each = each->next)
        explain_unsent(e, fetch, target, each->row);
    const struct row_table *table = &e->scanner.store.tables[target->table];
    for (uint32_t i = state->rows_seen; i < table->count && target->fallback_for == PROGRAM_NONE; i++)
        if (target_takes(e->program, target, table->rows[i]))
            explain_unsent(e, fetch, target, table->rows[i]);
}

static void explain_fetch(struct execution *e, uint32_t index)
{
    const struct program *program = e->program;
    const struct program_fetch *fetch = &program->fetches.items[index];
    for (uint32_t fallback = e->fetches[index].first_fallback; fallback > 0;
         fallback = e->fetches[fallback].next_fallback)
        explain_fetch(e, fallback);
    for (const struct subgraph_request *request = e->fetches[index].first_request; request;
         request = request->next_of_fetch)
        for (uint32_t i = 0; i < request->list_count; i++)
            explain_list(e, &request->lists[i]);

    PROGRAM_EACH (list, program, lists, fetch->lists)
        PROGRAM_EACH (group, program, groups, list->groups)
            PROGRAM_EACH (target, program, targets, group->targets)
                explain_target(e, fetch, target);
}

/* For a fetch that has ended, with its fallbacks, after those that it waited for. */
static void losses_explain_fetch(struct execution *e, uint32_t index)
{
    if (e->program->fetches.items[index].fallback_for == PROGRAM_NONE && !execution_is_spent(e))
        explain_fetch(e, index);
}

/* The increments of a response with @defer. Each is written once, for all the objects that are owed it, when
 * its fetches have ended and the increment around it has been written. */

static bool is_fetched(struct execution *e, uint32_t index)
{
    struct program_range fetches = e->program->increments.items[index].fetches;
    uint32_t *ended = &e->increments[index].fetches_ended;
    while (*ended < fetches.count && e->fetches[e->program->indexes.items[fetches.first + *ended]].has_ended)
        ++*ended;
    return *ended == fetches.count;
}

static bool is_ready(struct execution *e, uint32_t index)
{
    return e->increments[index].deferred && is_fetched(e, index);
}

bool increments_are_ready(struct execution *e)
{
    if (e->increments_written == 0)
        return is_fetched(e, 0);
    execution_spend(e, e->program->increments.count);
    for (uint32_t i = 1; i < e->program->increments.count; i++)
        if (is_ready(e, i))
            return true;
    return false;
}

static void settle_fetches(struct execution *e, uint32_t index)
{
    PROGRAM_EACH (fetch, e->program, indexes, e->program->increments.items[index].fetches) {
        if (e->has_losses && !e->fetches[*fetch].is_settled)
            losses_explain_fetch(e, *fetch);
        e->fetches[*fetch].is_settled = true;
    }
}

/* What the client has as null stays null. Later fetches may still need it, so it is hidden only meanwhile. */
static void hide_nulled(struct execution *e)
{
    for (struct sent_null *null = e->sent_nulls; null; null = null->next) {
        execution_spend(e, sizeof *null);
        if (!null->cell)
            continue;
        null->saved = *null->cell;
        *null->cell = cell_of_number(CELL_NULL, 0, 0);
    }
}

static void restore_nulled(struct execution *e)
{
    for (const struct sent_null *null = e->sent_nulls; null; null = null->next)
        if (null->cell && !cell_is(null->saved, CELL_NULL))
            *null->cell = null->saved;
}

/* Before the writing of one increment. False if the execution is spent. */
static bool increments_begin(struct execution *e, struct writer *w, uint32_t index)
{
    settle_fetches(e, index);
    hide_nulled(e);
    w->has_parts = true;
    w->reporter.fetches = e->fetches;
    w->reporter.round = ++e->increments_written;
    return !execution_is_spent(e);
}

static void write_place(const struct execution *e, const struct deferred_object *object, struct buffer *out)
{
    struct program_text label = e->program->increments.items[object->increment].label;
    buffer_append(out, STR(",\"path\":["));
    if (object->path.len > 0)
        buffer_append(out, (struct str){ object->path.ptr + 1, object->path.len - 1 });
    buffer_append_char(out, ']');
    if (label.len > 0) {
        buffer_append(out, STR(",\"label\":"));
        buffer_append(out, program_str(e->program, label));
    }
}

static void write_id(const struct deferred_object *object, struct buffer *out)
{
    buffer_append(out, STR("{\"id\":\""));
    buffer_append_decimal(out, object->id);
    buffer_append_char(out, '"');
}

static void announce(struct execution *e, struct writer *w)
{
    for (uint32_t i = 1; i < e->program->increments.count && execution_spend(e, 1); i++) {
        struct increment_state *state = &e->increments[i];
        for (struct deferred_object *object = state->is_announced ? NULL : state->deferred; object;
             object = object->next) {
            object->id = e->announced_count++;
            buffer_append_char(&w->pending, ',');
            write_id(object, &w->pending);
            write_place(e, object, &w->pending);
            buffer_append_char(&w->pending, '}');
            state->is_announced = true;
        }
    }
}

static void increments_end(struct execution *e, struct writer *w, uint32_t index)
{
    restore_nulled(e);
    /* Taking the newest first, and putting each first, restores the order of the response. */
    for (struct deferred_object *object = w->deferred, *next; object; object = next) {
        struct increment_state *state = &e->increments[object->increment];
        next = object->next;
        e->increments_owed += !state->deferred;
        object->next = state->deferred;
        state->deferred = object;
    }
    for (struct sent_null *null = w->sent_nulls, *next; null; null = next) {
        next = null->next;
        /* No deferred object can lie below what the first part has nulled. */
        null->path.len = index == 0 ? 0 : null->path.len;
        null->next = e->sent_nulls;
        e->sent_nulls = null;
    }
    w->deferred = NULL;
    w->sent_nulls = NULL;
    if (e->announces_increments)
        announce(e, w);
}

/* Whether an increment has nulled the object, or one above it, since it was noted. */
static bool is_nulled_since(struct execution *e, const struct deferred_object *object)
{
    for (const struct sent_null *null = e->sent_nulls; null && null->path.len > 0; null = null->next) {
        size_t len = null->path.len;
        execution_spend(e, len);
        if (str_starts_with(object->path, null->path) &&
            (object->path.len == len || object->path.ptr[len] == ','))
            return true;
    }
    return false;
}

/* A fragment that a null has nulled has no item, and is completed with its errors. */
static void complete(struct execution *e, struct writer *w, const struct deferred_object *object,
                     bool has_failed)
{
    buffer_append_char(&w->completed, ',');
    write_id(object, &w->completed);
    if (has_failed)
        e->has_reported |= writer_flush_list(&w->completed, STR(",\"errors\":["), &w->reporter.text);
    buffer_append_char(&w->completed, '}');
}

static bool write_item(struct execution *e, struct writer *w, const struct deferred_object *object)
{
    const struct program_increment *increment = &e->program->increments.items[object->increment];
    struct buffer *out = w->out;
    size_t start = out->len;
    w->reporter.path = object->path;
    if (e->announces_increments)
        write_id(object, out);
    buffer_append(out, e->announces_increments ? STR(",\"data\":") : STR("{\"data\":"));
    size_t data = out->len;
    if (cell_notes(object->row->self))
        reporter_add_notes(&w->reporter, cell_notes(object->row->self), NULL);
    if (!writer_write(w, object->row, increment->first_branch + object->branch, NULL))
        return false;
    w->reporter.path = STR("");
    if (object == e->increments[object->increment].deferred || !object->next)
        reporter_finish(&w->reporter, e);
    bool has_failed = e->announces_increments && out->data[data] != '{';
    if (e->announces_increments)
        complete(e, w, object, has_failed);
    else
        write_place(e, object, out);
    e->has_reported |= writer_flush_errors(w);
    buffer_append(out, STR("},"));
    out->len = has_failed ? start : out->len;
    return true;
}

static bool write_increment(struct execution *e, struct writer *w, uint32_t index)
{
    bool is_written = increments_begin(e, w, index);
    for (const struct deferred_object *object = e->increments[index].deferred; object && is_written;
         object = object->next) {
        if (!is_nulled_since(e, object))
            is_written = write_item(e, w, object);
        else if (e->announces_increments)
            complete(e, w, object, false);
        is_written &= !execution_is_spent(e);
    }
    e->increments[index].deferred = NULL;
    e->increments_owed--;
    increments_end(e, w, index);
    return is_written;
}

/* Opens a part, with all that are ready. False if it is too large, or memory ran out. */
static bool increments_write_ready(struct execution *e, struct writer *w)
{
    struct buffer *out = w->out;
    size_t opening = out->len;
    buffer_append(out, STR("{\"incremental\":["));
    size_t start = out->len;
    for (uint32_t i = 1; i < e->program->increments.count; i++)
        if (is_ready(e, i) && !write_increment(e, w, i))
            return false;
    bool has_items = out->len > start;
    out->len -= has_items;
    buffer_append_char(out, ']');
    if (!has_items && w->completed.len > 0) {
        out->len = opening;
        writer_flush_list(out, STR("{\"completed\":["), &w->completed);
    }
    return !execution_is_spent(e);
}

/* Appends the last members of any part. */
static void increments_close_part(struct execution *e, struct writer *w)
{
    writer_flush_list(w->out, STR(",\"pending\":["), &w->pending);
    writer_flush_list(w->out, STR(",\"completed\":["), &w->completed);
    buffer_append(w->out, e->increments_owed > 0 ? STR(",\"hasNext\":true") : STR(",\"hasNext\":false"));
}

/* The response as a whole. */

/* At most `count` of the root's outputs, from `first` on. */
static bool write_root(struct execution *e, struct writer *w, uint32_t first, uint32_t count)
{
    struct program_range all = program_root_outputs(e->program);
    struct program_range outputs = { all.first + first,
                                     all.count - first < count ? all.count - first : count };
    return writer_write(w, e->root, 0, &outputs);
}

bool response_nulls_data(struct execution *e, uint32_t first, uint32_t count)
{
    e->scratch.len = 0;
    struct writer w = writer_start(e, &e->scratch);
    w.reporter = (struct reporter){ 0 };
    return !write_root(e, &w, first, count) || e->scratch.data[0] != '{';
}

static bool write_data(struct execution *e, struct writer *w)
{
    enum { SPARE = 1024 }; /* the writer asks for more room than it uses */
    buffer_reserve(w->out, (e->answer_bytes < e->bytes_left ? e->answer_bytes : e->bytes_left) + SPARE);
    buffer_append(w->out, STR("{\"data\":"));
    if (cell_notes(e->root->self))
        reporter_add_notes(&w->reporter, cell_notes(e->root->self), NULL);
    if (!write_root(e, w, 0, e->root_outputs))
        return false;
    if (e->options->denials == DENIALS_IN_ERRORS)
        reporter_list_denials(&w->reporter);
    reporter_finish(&w->reporter, e);
    e->has_reported |= writer_flush_errors(w);
    return true;
}

static const struct str extensions_opening = STR_INIT(",\"extensions\":{");

void extensions_open(struct buffer *out)
{
    buffer_append(out, extensions_opening);
}

/* No value ends with an opening brace. */
static bool lacks_extensions(const struct buffer *out)
{
    return !out->failed && out->data[out->len - 1] == '{';
}

void extensions_add(struct buffer *out, struct str key)
{
    buffer_append(out, lacks_extensions(out) ? STR("\"") : STR(",\""));
    buffer_append(out, key);
    buffer_append(out, STR("\":"));
}

void extensions_close(struct buffer *out)
{
    if (lacks_extensions(out))
        out->len -= extensions_opening.len;
    else
        buffer_append_char(out, '}');
    buffer_append_char(out, '}');
}

size_t execution_extensions_start(const struct execution *e)
{
    return e->extensions_start;
}

void execution_write_denials(const struct program *program, const struct execution_options *options,
                             struct buffer *out)
{
    size_t start = out->len;
    buffer_append_char(out, '[');
    for (uint32_t i = 0; i < program->denials.count; i++) {
        if ((options->max_errors > 0 && i == options->max_errors) ||
            (options->max_response_bytes > 0 && i > 0 && out->len - start > options->max_response_bytes / 2))
            break;
        buffer_append(out, i > 0 ? STR(",") : STR(""));
        buffer_append(out, STR("{\"message\":" DENIAL_MESSAGE ",\"path\":"));
        buffer_append(out, program_str(program, program->denials.items[i]));
        buffer_append(out, STR(",\"extensions\":" DENIAL_EXTENSIONS "}"));
    }
    buffer_append_char(out, ']');
}

static void write_extensions(struct execution *e, struct writer *w, bool is_first_part)
{
    extensions_open(w->out);
    e->extensions_start = w->out->len;
    if (is_first_part && e->options->denials == DENIALS_IN_EXTENSIONS && e->program->denials.count > 0) {
        extensions_add(w->out, STR("authorizationErrors"));
        execution_write_denials(e->program, e->options, w->out);
    }
    if (w->reporter.violations.len > 0) {
        extensions_add(w->out, STR("valueCompletion"));
        writer_flush_list(w->out, STR("["), &w->reporter.violations);
    }
}

static bool write_whole(struct execution *e, struct writer *w)
{
    /* Fetches come after their prerequisites, so the blame flows from inputs to what depends on them. */
    for (uint32_t i = 0; e->has_losses && i < e->program->fetches.count; i++)
        losses_explain_fetch(e, i);
    return !execution_is_spent(e) && write_data(e, w);
}

static bool write_first_part(struct execution *e, struct writer *w)
{
    if (!increments_begin(e, w, 0) || !write_data(e, w))
        return false;
    increments_end(e, w, 0);
    return true;
}

enum execution_outcome execution_write(struct execution *e, struct buffer *out)
{
    size_t start = out->len;
    bool had_failed = out->failed;
    struct writer w = writer_start(e, out);
    bool is_first_part = e->increments_written == 0;
    bool has_parts = e->program->increments.count > 0;
    bool is_written = !has_parts      ? write_whole(e, &w)
                      : is_first_part ? write_first_part(e, &w)
                                      : increments_write_ready(e, &w);
    if (has_parts)
        increments_close_part(e, &w);
    write_extensions(e, &w, is_first_part);
    size_t closed_size = out->len - start + (lacks_extensions(out) ? 1 - extensions_opening.len : 2);
    bool is_out_of_memory = e->arena->failed || out->failed;
    if (is_written && !is_out_of_memory && closed_size <= e->bytes_left) {
        e->bytes_left -= closed_size;
        e->errors_left = w.reporter.errors_left;
        return e->has_reported ? EXECUTION_WITH_ERRORS : EXECUTION_CLEAN;
    }
    out->len = start;
    out->failed = had_failed;
    e->increments_owed = 0;
    return is_out_of_memory ? EXECUTION_OUT_OF_MEMORY : EXECUTION_TOO_LARGE;
}
