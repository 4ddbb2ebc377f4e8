#include "executor/subgraph_errors.h"

#include "executor/requests.h"
#include "executor/scanner.h"

enum { MAX_INDEX_DIGITS = 9, WORK_PER_ROW = 64 };

/* Follows one path from one row. Cells may end before the path does, below a null. */
struct trail {
    struct execution *e;
    const struct program_shape *shape; /* of the object at or below here; NULL for leaves */
    uint32_t depth;                    /* lists still to enter */
    struct row *row;                   /* the object here, if there is one */
    struct cell *cell;                 /* the cell here, if there is one */
    struct cell *deepest;
    struct cell *anchor; /* the deepest cell that the client asked for; `scratch` has the rest of its path */
    bool is_hidden;      /* the path has left the client's operation */
};

enum step_result { STEP_TAKEN, STEP_ENDS_PATH, STEP_IS_NONSENSE };

static const char *read_index(const char *at, uint32_t *index)
{
    const char *end = json_is_digit(*at) ? json_scan_integer(at) : NULL;
    if (!end || end - at > MAX_INDEX_DIGITS || json_scan_number(at) != end)
        return NULL;
    for (*index = 0; at < end; at++)
        *index = *index * 10 + (uint32_t)(*at - '0');
    return end;
}

static const char *read_name(struct execution *e, const char *at, struct str *name)
{
    return *at == '"' ? json_scan_text(at, &e->scanner.decoded, name) : NULL;
}

static void arrive(struct trail *trail, struct cell *cell)
{
    trail->cell = cell;
    trail->row = NULL;
    if (!cell)
        return;
    trail->deepest = cell;
    if (!trail->is_hidden)
        trail->anchor = cell;
    if (trail->shape && trail->depth == 0)
        trail->row = cell_row(cell_value(cell), trail->shape->table);
}

static enum step_result step_to_member(struct trail *trail, const char **at)
{
    const struct program *program = trail->e->program;
    struct str key;
    *at = read_name(trail->e, *at, &key);
    const struct program_scan *scan = *at ? scanner_find(program, trail->shape, key) : NULL;
    if (!scan)
        return STEP_IS_NONSENSE;
    if (!scan_has_cell(scan))
        return STEP_ENDS_PATH;
    trail->is_hidden |= scan->client_key.len == 0;
    trail->depth = scan->list_depth;
    trail->shape = scan->kind == SCAN_OBJECT ? &program->shapes.items[scan->shape] : NULL;
    if (!trail->row && !trail->is_hidden)
        buffer_format(&trail->e->scratch, ",\"%.*s\"", STR_ARG(program_str(program, scan->client_key)));
    arrive(trail, trail->row ? &trail->row->cells[scan->cell] : NULL);
    return STEP_TAKEN;
}

static bool span_has_item(struct execution *e, const struct cell *list, uint32_t index)
{
    const char *at = list->span;
    if (*at != '[' || !execution_spend(e, list->len))
        return false;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        if (index-- == 0)
            return true;
        at = json_scan_value(at);
    }
    return false;
}

static enum step_result step_to_item(struct trail *trail, const char **at)
{
    uint32_t index;
    *at = read_index(*at, &index);
    if (!*at)
        return STEP_IS_NONSENSE;
    const struct cell *list = trail->cell ? cell_value(trail->cell) : NULL;
    enum cell_state state = list ? cell_state(list) : CELL_ABSENT;
    if (state == CELL_LIST ? index >= list->len : state == CELL_SPAN && !span_has_item(trail->e, list, index))
        return STEP_IS_NONSENSE;
    trail->depth--;
    if (state != CELL_LIST && !trail->is_hidden)
        buffer_format(&trail->e->scratch, ",%u", index);
    arrive(trail, state == CELL_LIST ? &list->items[index] : NULL);
    return STEP_TAKEN;
}

/* `at` is at the next segment, or NULL if there is none. What lies within a custom scalar is cut off. */
static bool follow(struct trail *trail, const char *at)
{
    trail->e->scratch.len = 0;
    for (bool more = at != NULL; more && (trail->depth > 0 || trail->shape);
         more = json_scan_next(&at, ']')) {
        const char *segment = at;
        enum step_result result = trail->depth > 0 ? step_to_item(trail, &at) : step_to_member(trail, &at);
        if (at)
            execution_spend(trail->e, (size_t)(at - segment));
        if (result != STEP_TAKEN)
            return result == STEP_ENDS_PATH;
    }
    return true;
}

static void add_note(struct execution *e, struct cell *cell, struct note note)
{
    /* Rows that share their children lead to the same cell. */
    if (cell_state(cell) == CELL_NOTED && cell->noted->last->error == note.error)
        return;
    if (note.error == e->dropped_error || e->notes == execution_max_errors(e)) {
        e->dropped_errors = true;
        return;
    }
    e->notes++;
    struct buffer rest = buffer_in(e->arena);
    buffer_append(&rest, buffer_str(&e->scratch));
    note.rest = buffer_str(&rest);
    rows_add_note(&e->scanner.store, cell, &note);
}

static bool place_at_row(struct execution *e, const struct occurrence *occurrence, const char *path,
                         struct field_error *error)
{
    struct trail trail = { .e = e,
                           .shape = &e->program->shapes.items[occurrence->target->shape],
                           .row = occurrence->row };
    bool makes_sense = execution_spend(e, WORK_PER_ROW) && follow(&trail, path);
    if (trail.is_hidden)
        field_error_redact(error);
    if (!makes_sense)
        return false;
    if (trail.deepest && cell_state(cell_value(trail.deepest)) == CELL_NULL)
        *cell_value(trail.deepest) = cell_of_error(error, BLAME_ELSEWHERE);
    bool yields = !trail.anchor || (trail.is_hidden && !cell_is_null(cell_value(trail.anchor)));
    add_note(e, trail.anchor ? trail.anchor : &occurrence->row->self,
             (struct note){ .error = error, .yields = yields });
    return true;
}

/* Steps over the list and the index, and leaves `path` at the next segment, or NULL. */
static struct entity *find_entity(struct execution *e, const struct request *request, const char **path,
                                  struct field_error *error)
{
    struct batch *batch = request->batches;
    bool is_root = request_fetch(e, request)->root_target != PROGRAM_NONE;
    const char *at = *path;
    if (!is_root) {
        struct str key;
        at = read_name(e, at, &key);
        batch = at ? requests_find_batch(e, request, key) : NULL;
        if (!batch)
            return NULL;
    }
    if (!batch->cause)
        batch->cause = error;
    uint32_t index = 0;
    if (!is_root) {
        if (!json_scan_next(&at, ']') || !(at = read_index(at, &index)) || index >= batch->count)
            return NULL;
        *path = json_scan_next(&at, ']') ? at : NULL;
    }
    return &batch->entities[index];
}

static bool place(struct execution *e, const struct request *request, const char *path,
                  struct field_error *error)
{
    if (!path || *path != '[' || !json_scan_enter(&path, ']'))
        return false;
    struct entity *entity = find_entity(e, request, &path, error);
    if (!entity)
        return false;
    if (!entity->cause)
        entity->cause = error;
    bool is_placed = false;
    for (const struct occurrence *each = entity->first; each && !execution_is_spent(e); each = each->next)
        is_placed |= place_at_row(e, each, path, error);
    return is_placed;
}

/* Errors past the limit are not kept, but the nulls that they caused must still not pass for real ones. */
static struct field_error *keep(struct execution *e, const struct request *request, const char *message,
                                const char *extensions)
{
    struct error_source source = request_error_source(e, request);
    if (e->kept_errors < execution_max_errors(e)) {
        e->kept_errors++;
        return field_error_of_subgraph(&source, message, extensions);
    }
    e->dropped_errors = true;
    if (!e->dropped_error && (e->dropped_error = field_error_of_subgraph(&source, NULL, NULL)))
        field_error_redact(e->dropped_error);
    return e->dropped_error;
}

static const char *read_error(struct execution *e, struct request *request, const char *at)
{
    const char *message = at;
    const char *path = NULL;
    const char *extensions = NULL;
    if (*at != '{') {
        at = json_scan_value(at);
    } else {
        for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
            struct str key;
            at = json_scan_key(at, &e->scanner.decoded, &key);
            if (!at)
                return NULL;
            message = str_equal(key, STR("message")) ? at : message;
            path = str_equal(key, STR("path")) ? at : path;
            extensions = str_equal(key, STR("extensions")) ? at : extensions;
            at = json_scan_value(at);
        }
    }
    struct field_error *error = keep(e, request, message, extensions);
    if (!error)
        return NULL;
    if (!request->cause)
        request->cause = error;
    if (!place(e, request, path, error) && error != e->dropped_error) {
        *(e->last_unplaced ? &e->last_unplaced->next : &e->first_unplaced) = error;
        e->last_unplaced = error;
    }
    return execution_is_spent(e) ? NULL : at;
}

void subgraph_errors_place(struct execution *e, struct request *request, const char *errors)
{
    e->has_losses = true;
    if (*errors != '[') {
        read_error(e, request, errors);
        return;
    }
    for (bool more = json_scan_enter(&errors, ']'); more; more = json_scan_next(&errors, ']'))
        errors = read_error(e, request, errors);
}
