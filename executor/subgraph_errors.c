#include "executor/subgraph_errors.h"

#include "base/json.h"
#include "executor/subgraph_request.h"

#define REDACTED_MESSAGE "\"Subgraph errors redacted\""

struct error_source {
    struct arena *arena;
    struct str service;
    const struct error_policy *policy;
    uint32_t fetch;
    int http_status; /* for `extensions.http`, unless it is 0 */
};

static struct error_source error_source_of(const struct execution *e, const struct subgraph_request *request,
                                           int http_status)
{
    return (struct error_source){ e->arena, program_str(e->program, fetch_of(e, request)->subgraph_name),
                                  &e->options->error_policies[request->subgraph], request->fetch,
                                  http_status };
}

static bool shows_extension(const struct error_policy *policy, struct str key)
{
    for (uint32_t i = 0; i < policy->extension_key_count; i++)
        if (str_equal(policy->extension_keys[i], key))
            return !policy->shows_extensions;
    return policy->shows_extensions;
}

static void append_key(struct buffer *object, struct str key)
{
    buffer_append_char(object, object->len == 0 ? '{' : ',');
    json_write_string(object, key);
    buffer_append_char(object, ':');
}

static void append_if_shown(struct buffer *object, const struct error_policy *policy, struct str key,
                            struct str text)
{
    if (shows_extension(policy, key)) {
        append_key(object, key);
        json_write_string(object, text);
    }
}

static struct field_error *make_error(const struct error_source *source, struct str message,
                                      struct buffer *extensions)
{
    struct str object = { 0 };
    if (source->http_status && shows_extension(source->policy, STR("http"))) {
        append_key(extensions, STR("http"));
        buffer_format(extensions, "{\"status\":%d}", source->http_status);
    }
    if (extensions->len > 0) {
        buffer_append_char(extensions, '}');
        if (buffer_terminate(extensions))
            object = json_drop_repeats(source->arena, buffer_str(extensions));
    }
    struct field_error *error = arena_alloc(source->arena, sizeof *error);
    if (!error || source->arena->failed)
        return NULL;
    *error = (struct field_error){
        .message = source->policy->shows_message ? message : STR(REDACTED_MESSAGE),
        .extensions = object,
        .fetch = source->fetch,
    };
    return error;
}

struct field_error *subgraph_errors_make(struct execution *e, const struct subgraph_request *request,
                                         int http_status, const char *code, struct str reason)
{
    const struct error_source source = error_source_of(e, request, http_status);
    e->has_losses = true;
    struct buffer message = buffer_in(source.arena);
    struct buffer extensions = buffer_in(source.arena);
    append_key(&extensions, STR("code"));
    json_write_string(&extensions, str_from(code));
    append_if_shown(&extensions, source.policy, STR("service"), source.service);
    if (source.policy->shows_message) {
        append_if_shown(&extensions, source.policy, STR("reason"), reason);
        buffer_append(&message, STR("\"Fetch from subgraph \\\""));
        json_write_escaped(&message, source.service);
        buffer_append(&message, STR("\\\" failed: "));
        json_write_escaped(&message, reason);
        buffer_append_char(&message, '"');
    }
    return make_error(&source, buffer_str(&message), &extensions);
}

/* Returns whether the subgraph has its own `service`. */
static bool copy_extensions(const struct error_source *source, const char *at, struct buffer *out)
{
    bool has_service = false;
    struct buffer decoded = buffer_in(source->arena);
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &decoded, &key);
        if (!value)
            break;
        at = json_scan_value(value);
        if (!shows_extension(source->policy, key))
            continue;
        has_service |= str_equal(key, STR("service"));
        append_key(out, key);
        json_write_compact(out, (struct str){ value, (size_t)(at - value) });
    }
    return has_service;
}

/* Servers give that one code to whatever was raised and not caught. The last of repeated keys counts. */
static bool is_meant_to_show(const struct error_source *source, const char *extensions)
{
    struct buffer scratch = buffer_in(source->arena);
    bool is_meant = false;
    for (struct json_members members = { extensions, .scratch = &scratch }; json_next_member(&members);) {
        struct str code;
        if (str_equal(members.key, STR("code")))
            is_meant = members.json.ptr[0] == '"' && json_scan_text(members.json.ptr, &scratch, &code) &&
                       code.len > 0 && !str_equal_ignoring_case(code, STR("INTERNAL_SERVER_ERROR"));
    }
    return is_meant;
}

/* The policy for one of the subgraph's own errors. */
static struct error_policy policy_for(const struct error_source *source, const char *extensions)
{
    static const struct str code = STR_INIT("code");
    struct error_policy policy = *source->policy;
    if (!policy.shows_coded)
        return policy;
    policy.shows_message = extensions && is_meant_to_show(source, extensions);
    return policy.shows_message
               ? policy
               : (struct error_policy){ .extension_keys = &code,
                                        .extension_key_count = shows_extension(&policy, code) };
}

/* A subgraph's own. `message` and `extensions` point at checked JSON of any kind, or are NULL. */
static struct field_error *field_error_of_subgraph(const struct error_source *any, const char *message,
                                                   const char *extensions)
{
    const struct error_policy policy = policy_for(any, extensions);
    const struct error_source *source =
        &(struct error_source){ any->arena, any->service, &policy, any->fetch, any->http_status };
    struct buffer shown = buffer_in(source->arena);
    if (!extensions || *extensions != '{' || !copy_extensions(source, extensions, &shown))
        append_if_shown(&shown, source->policy, STR("service"), source->service);
    struct str text = STR("\"The subgraph reported an error without a message.\"");
    if (message && *message == '"')
        text = (struct str){ message, (size_t)(json_scan_string(message) - message) };
    return make_error(source, text, &shown);
}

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
    bool is_protected, is_key;
    bool is_spare_key;               /* of an object below the entity, which only a response cache wants */
    const struct program_scan *scan; /* of the last field */
    bool is_nulled;                  /* the object here, or one above it, has not arrived */
    bool has_lost_others;            /* such an object has fields beside the path */
    bool is_in_list;                 /* one of the client's, that has arrived */
};

enum step_result { STEP_TAKEN, STEP_ENDS_PATH, STEP_IS_INVALID };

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
        trail->row = cell_row(*cell_value(cell), trail->shape->table);
}

/* Below the entity, only the client's fields count. */
static bool has_other_fields(const struct trail *trail, const struct program_scan *own)
{
    execution_spend(trail->e, trail->shape->scans.count);
    PROGRAM_EACH (scan, trail->e->program, scans, trail->shape->fields)
        if (scan != own && (scan->client_key.len > 0 || !trail->scan))
            return true;
    return false;
}

static enum step_result step_to_member(struct trail *trail, const char **at)
{
    const struct program *program = trail->e->program;
    struct str key;
    *at = read_name(trail->e, *at, &key);
    const struct program_scan *scan = *at ? scanner_find(program, trail->shape, key) : NULL;
    if (!scan)
        return STEP_IS_INVALID;
    trail->is_nulled |= !trail->row;
    trail->has_lost_others |= trail->is_nulled && !trail->is_hidden && has_other_fields(trail, scan);
    trail->is_key = scan->kind == SCAN_KEY && !trail->scan;
    trail->is_spare_key = scan->kind == SCAN_KEY && trail->scan && trail->shape->origin_cell == PROGRAM_NONE;
    trail->scan = scan;
    if (!scan_has_cell(scan))
        return STEP_ENDS_PATH;
    trail->is_protected |= scan->is_protected;
    trail->is_hidden |= scan->client_key.len == 0;
    trail->depth = scan->list_depth;
    trail->shape = scan->kind == SCAN_OBJECT ? &program->shapes.items[scan->shape] : NULL;
    struct cell *cell = trail->row ? row_cell(program, trail->row, scan) : NULL;
    if (!cell && !trail->is_hidden)
        buffer_format(&trail->e->scratch, ",\"%.*s\"", STR_ARG(program_str(program, scan->client_key)));
    arrive(trail, cell);
    return STEP_TAKEN;
}

static bool span_has_item(struct execution *e, struct str list, uint32_t index)
{
    const char *at = list.ptr;
    if (*at != '[' || !execution_spend(e, list.len))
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
        return STEP_IS_INVALID;
    struct cell value = trail->cell ? *cell_value(trail->cell) : (struct cell){ 0 };
    struct cell_list *list = cell_list(value);
    if (list ? index >= list->count
             : cell_state(value) == CELL_SPAN && !span_has_item(trail->e, cell_span(value), index))
        return STEP_IS_INVALID;
    trail->depth--;
    trail->is_in_list |= list && !trail->is_hidden;
    if (!list && !trail->is_hidden)
        buffer_format(&trail->e->scratch, ",%u", index);
    arrive(trail, list ? &list->items[index] : NULL);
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
    if (cell_notes(*cell) && cell_notes(*cell)->last->error == note.error)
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

static struct trail start_trail(struct execution *e, const struct occurrence *occurrence)
{
    execution_spend(e, WORK_PER_ROW);
    return (struct trail){ .e = e,
                           .shape = &e->program->shapes.items[occurrence->target->shape],
                           .row = occurrence->row };
}

static void place_at_end(const struct trail *trail, struct row *row, struct field_error *error)
{
    if (trail->deepest && cell_is(*cell_value(trail->deepest), CELL_NULL))
        *cell_value(trail->deepest) = cell_of_error(error, BLAME_ELSEWHERE);
    bool yields = !trail->anchor || (trail->is_hidden && !cell_is_null(*cell_value(trail->anchor)));
    add_note(trail->e, trail->anchor ? trail->anchor : &row->self,
             (struct note){ .error = error, .yields = yields });
}

/* An error at an object or list that did arrive may be behind any null that the same answer has below it. */
static void blame_nulls(struct execution *e, struct cell *cell, const struct program_shape *shape,
                        uint32_t stamp, struct field_error *error)
{
    const struct program *program = e->program;
    struct cell *value = cell_value(cell);
    if (!execution_spend(e, sizeof *cell))
        return;
    if (cell_is(*value, CELL_NULL) && cell_number(*value) >= stamp)
        *value = cell_of_error(error, BLAME_ELSEWHERE);
    struct cell_list *list = cell_list(*value);
    for (uint32_t i = 0; list && i < list->count; i++)
        blame_nulls(e, &list->items[i], shape, stamp, error);
    struct row *row = shape ? cell_row(*value, shape->table) : NULL;
    if (!row)
        return;
    PROGRAM_EACH (scan, program, scans, program_shape_for(program, shape, row_branch(row))->fields)
        if ((cell = row_cell(program, row, scan)))
            blame_nulls(e, cell, scan->kind == SCAN_OBJECT ? &program->shapes.items[scan->shape] : NULL,
                        stamp, error);
}

void subgraph_errors_place_earlier(struct execution *e, const struct entity *entity)
{
    for (const struct occurrence *each = entity->first; each && !execution_is_spent(e); each = each->next) {
        struct trail trail = start_trail(e, each);
        struct cell *value =
            follow(&trail, entity->failed_input->path) && trail.deepest ? cell_value(trail.deepest) : NULL;
        if (value && cell_state(*value) == CELL_INVALID && cell_detail(*value) == FAULT_MISSING) {
            *value = cell_of_number(CELL_NULL, 0, 0);
            place_at_end(&trail, each->row, entity->failed_input->error);
        }
    }
}

/* Steps over the list and the index. */
static void find_entity(struct execution *e, const struct subgraph_request *request, const char *at,
                        struct error_place *place)
{
    if (fetch_of(e, request)->root_target != PROGRAM_NONE) {
        *place =
            (struct error_place){ .list = request->lists, .entity = request->lists->entities, .rest = at };
        return;
    }
    struct str key;
    uint32_t index;
    at = read_name(e, at, &key);
    const struct entity_list *list = place->list = at ? subgraph_request_list(e, request, key) : NULL;
    if (!list || !json_scan_next(&at, ']') || !(at = read_index(at, &index)) ||
        index >= (list->owners ? list->owner_count : list->count))
        return;
    place->entity = list->owners ? list->owners[index] : &list->entities[index];
    place->rest = json_scan_next(&at, ']') ? at : NULL;
}

struct error_place subgraph_errors_trace(struct execution *e, const struct subgraph_request *request,
                                         const struct reported_error *error)
{
    struct error_place place = { 0 };
    const char *path = error->path;
    if (path && *path == '[' && json_scan_enter(&path, ']'))
        find_entity(e, request, path, &place);
    if (!place.entity)
        return place;
    struct trail trail = start_trail(e, place.entity->first);
    trail.is_nulled = !place.entity->answer;
    bool makes_sense = follow(&trail, place.rest);
    place.is_protected = trail.is_protected;
    if (!makes_sense) {
        place.entity = NULL;
        return place;
    }
    place.scan = trail.scan;
    place.is_key = trail.is_key;
    /* In a list, the other items would lose the field too if it were left out. */
    place.has_cost_more =
        trail.has_lost_others && (trail.is_spare_key || (trail.is_hidden && !trail.is_in_list));
    return place;
}

/* Errors past the limit are not kept, but the nulls that they caused must still not pass for real ones. */
struct field_error *subgraph_errors_keep(struct execution *e, const struct subgraph_request *request,
                                         const struct reported_error *error, const struct error_place *place)
{
    struct error_source source = error_source_of(e, request, request->explained_status);
    bool has_room = e->kept_errors < execution_max_errors(e);
    e->kept_errors += has_room;
    e->dropped_errors |= !has_room;
    if (!has_room && e->dropped_error)
        return e->dropped_error;
    struct field_error *kept = field_error_of_subgraph(&source, error->message, error->extensions);
    if (kept && (!has_room || place->is_protected))
        *kept = (struct field_error){ .message = STR(REDACTED_MESSAGE), .fetch = request->fetch };
    return has_room ? kept : (e->dropped_error = kept);
}

/* Appends the indexes that lead from the cell to the row. */
static bool find_row(struct execution *e, struct cell *cell, const struct row *row, struct buffer *path)
{
    struct cell_list *list = cell_list(*cell_value(cell));
    size_t start = path->len;
    for (uint32_t i = 0; list && i < list->count && execution_spend(e, sizeof *cell); i++) {
        buffer_append_char(path, ',');
        buffer_append_decimal(path, i);
        if (find_row(e, &list->items[i], row, path))
            return true;
        path->len = start;
    }
    return cell_row(*cell_value(cell), row->table) == row;
}

/* Appends the client's path to the row, or to the first list above it if it is one of several. Returns
 * whether it got all the way. */
static bool write_position(struct execution *e, struct row *row, bool is_alone, struct buffer *path)
{
    if (!row->parent || !write_position(e, row->parent, is_alone, path))
        return !row->parent;
    const struct program *program = e->program;
    struct program_range outputs = row_outputs(program, row->parent);
    size_t start = path->len;
    PROGRAM_EACH (output, program, outputs, outputs) {
        if (output->kind != OUTPUT_OBJECT || output->table != row->table)
            continue;
        buffer_append(path, (struct str){ program->text.ptr + output->key.offset, output->key.len - 1 });
        size_t at_field = path->len;
        if (find_row(e, &row->parent->cells[output->cell], row, path)) {
            path->len = is_alone ? path->len : at_field;
            return is_alone || output->list_depth == 0;
        }
        path->len = start;
    }
    return false;
}

/* Of a root's fields, the only one, or else the first that is null. */
static void write_root_field(const struct execution *e, const struct entity *data, struct buffer *path)
{
    struct program_range scans = entity_shape(e, data)->scans;
    PROGRAM_EACH (scan, e->program, scans, scans) {
        if (scan_has_cell(scan) && scan->client_key.len > 0 &&
            (scans.count == 1 || cell_is_null(*cell_value(&data->first->row->cells[scan->cell])))) {
            buffer_format(path, ",\"%.*s\"", STR_ARG(program_str(e->program, scan->client_key)));
            return;
        }
    }
}

static struct str position_of(struct execution *e, const struct subgraph_request *request)
{
    const struct entity *first = request->lists->entities;
    struct buffer path = buffer_in(e->arena);
    bool is_alone = request->row_count <= 1 && first->row_count == 1;
    for (const struct row *row = first->first->row; row; row = row->parent)
        is_alone &= !row->is_shared;
    if (write_position(e, first->first->row, is_alone, &path) && request->entity_count == 0)
        write_root_field(e, first, &path);
    return buffer_str(&path);
}

void subgraph_errors_add_pathless(struct execution *e, struct subgraph_request *request,
                                  struct field_error *error)
{
    if (!request->pathless_error) {
        request->pathless_error = error;
        request->next_with_pathless = e->first_with_pathless;
        e->first_with_pathless = request;
        error->position = position_of(e, request);
    }
    if (error == e->dropped_error)
        return;
    error->position = request->pathless_error->position;
    *(e->last_pathless ? &e->last_pathless->next : &e->first_pathless) = error;
    e->last_pathless = error;
}

struct error_reader subgraph_errors_open(const char *errors)
{
    struct error_reader reader = { errors, *errors == '[', true };
    if (reader.is_list)
        reader.has_more = json_scan_enter(&reader.at, ']');
    return reader;
}

bool subgraph_errors_next(struct execution *e, struct error_reader *reader, struct reported_error *error)
{
    const char *at = reader->at;
    if (!reader->has_more || execution_is_spent(e))
        return false;
    *error = (struct reported_error){ .message = at };
    if (*at != '{')
        at = json_scan_value(at);
    for (bool more = *error->message == '{' && json_scan_enter(&at, '}'); more;
         more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &e->scanner.decoded, &key);
        if (!at)
            return false;
        error->message = str_equal(key, STR("message")) ? at : error->message;
        error->path = str_equal(key, STR("path")) ? at : error->path;
        error->extensions = str_equal(key, STR("extensions")) ? at : error->extensions;
        at = json_scan_value(at);
    }
    reader->at = at;
    reader->has_more = reader->is_list && json_scan_next(&reader->at, ']');
    return true;
}

static bool is_reported(const struct subgraph_request *request, const struct error_place *place)
{
    if (place->entity)
        return !place->entity->is_taken_over && !(place->is_key && place->entity->answer);
    return !request->blames_key &&
           !(place->list && !place->list->arrived && place->list->entities->is_taken_over);
}

void subgraph_errors_place(struct execution *e, struct subgraph_request *request, const char *errors)
{
    struct reported_error reported;
    for (struct error_reader reader = subgraph_errors_open(errors);
         subgraph_errors_next(e, &reader, &reported);) {
        struct error_place place = subgraph_errors_trace(e, request, &reported);
        struct field_error *error =
            is_reported(request, &place) ? subgraph_errors_keep(e, request, &reported, &place) : NULL;
        if (!error)
            continue;
        request->cause = request->cause ? request->cause : error;
        if (place.list && !place.list->cause)
            place.list->cause = error;
        if (!place.entity) {
            subgraph_errors_add_pathless(e, request, error);
            continue;
        }
        place.entity->cause = place.entity->cause ? place.entity->cause : error;
        for (const struct occurrence *each = place.entity->first; each && !execution_is_spent(e);
             each = each->next) {
            struct trail trail = start_trail(e, each);
            if (!follow(&trail, place.rest))
                continue;
            place_at_end(&trail, each->row, error);
            struct cell whole = cell_of_address(CELL_ROW, 0, each->row);
            struct cell *end = !trail.scan ? &whole : scan_has_cell(trail.scan) ? trail.cell : NULL;
            if (end)
                blame_nulls(e, end, trail.shape, request->first_stamp, error);
        }
    }
}
