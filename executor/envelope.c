#include "executor/envelope.h"

#include <stdio.h>

#include "base/utf8.h"
#include "executor/keys.h"
#include "executor/retries.h"
#include "executor/subgraph_errors.h"
#include "executor/subgraph_request.h"

enum { MAX_REASON = 128, WORK_PER_MATCHED_ENTITY = 64 };

struct reader {
    struct execution *e;
    struct subgraph_request *request;
    int status;
    const char *data, *errors; /* where their values start */
    bool has_data_entry, has_empty_data;
    bool is_ill_fitting;
    bool has_null_entity;
    bool is_by_position; /* the list in hand is still taken to be in order */
};

void envelope_fail_by(struct execution *e, struct subgraph_request *request, struct field_error *cause)
{
    e->has_losses = true;
    request->cause = cause;
    subgraph_request_close_gaps(request);
    for (uint32_t i = 0; i < request->list_count; i++) {
        request->lists[i].arrived = false;
        request->lists[i].cause = cause;
        for (uint32_t j = 0; j < request->lists[i].count; j++)
            request->lists[i].entities[j].cause = NULL;
    }
}

void envelope_fail(struct execution *e, struct subgraph_request *request, const char *code, struct str reason)
{
    envelope_fail_by(e, request, subgraph_errors_make(e, request, 0, code, reason));
}

static struct field_error *malformed_answer(struct reader *r, struct str reason)
{
    r->is_ill_fitting = true;
    return subgraph_errors_make(r->e, r->request, 0, CODE_MALFORMED_RESPONSE, reason);
}

/* Whether rows with equal representations can have the very cells that this scan has given `from`. */
static bool may_copy(const struct execution *e, const struct program_target *target, const struct row *from)
{
    const struct program_shape *shape = &e->program->shapes.items[target->shape];
    if (shape->cases.count > 0)
        return false;
    PROGRAM_EACH (scan, e->program, scans, shape->fields)
        if ((scan->kind == SCAN_OBJECT && !target->shares_children) ||
            !rows_is_since(from->cells[scan->cell], &e->scanner.store.scan))
            return false;
    return true;
}

/* Copies the cells of the row of `source` to the rows that follow it, for as long as those have the same
 * target and lack them all. Returns the last occurrence that has them. */
static const struct occurrence *copy_to_followers(const struct program *program,
                                                  const struct occurrence *source)
{
    struct program_range fields = program->shapes.items[source->target->shape].fields;
    const struct program_scan *first = program->scans.items + fields.first;
    const struct program_scan *end = first + fields.count;
    const struct cell *from = source->row->cells;
    const struct occurrence *last = source;
    for (const struct occurrence *next; (next = last->next) && next->target == source->target; last = next) {
        struct cell *to = next->row->cells;
        for (const struct program_scan *scan = first; scan < end; scan++) {
            if (to[scan->cell].bits != 0)
                return last;
            to[scan->cell] = from[scan->cell];
        }
    }
    return last;
}

/* Gives the other rows of an entity what its first one has. */
NEVER_INLINE static bool repeat_entity(struct execution *e, const struct occurrence *each, struct str json)
{
    for (;;) {
        if (each->next && each->next->target == each->target && may_copy(e, each->target, each->row))
            each = copy_to_followers(e->program, each);
        if (!(each = each->next))
            return true;
        if (!execution_spend(e, json.len) ||
            !scanner_scan_entity(&e->scanner, json.ptr, each->target, each->row))
            return false;
    }
}

static ALWAYS_INLINE const char *read_entity(struct reader *r, const char *at, struct entity *entity)
{
    struct execution *e = r->e;
    if (*at != '{') {
        e->has_losses = r->has_null_entity = true;
        if (!json_starts_null(at))
            entity->cause = malformed_answer(r, STR("an entity is neither an object nor null"));
        return json_scan_value(at);
    }
    const struct occurrence *first = entity->first;
    const char *end = scanner_scan_entity(&e->scanner, at, first->target, first->row);
    if (UNLIKELY(e->scanner.key_may_differ) && end && r->is_by_position &&
        !keys_agree(e, r->request, entity, at)) {
        r->is_by_position = false;
        return NULL;
    }
    if (end && first->next && !repeat_entity(e, first, (struct str){ at, (size_t)(end - at) }))
        return NULL;
    entity->answer = at;
    return end;
}

static void sweep_entity(const struct row_store *store, struct entity *entity,
                         const struct row_savepoint *savepoint)
{
    entity->cause = NULL;
    entity->answer = NULL;
    for (const struct occurrence *each = entity->first; each; each = each->next)
        rows_sweep(store, each->row, savepoint);
}

static void sweep_list(const struct row_store *store, const struct entity_list *list,
                       const struct row_savepoint *savepoint)
{
    for (uint32_t i = 0; i < list->count; i++)
        sweep_entity(store, &list->entities[i], savepoint);
}

static void blame_unanswered(struct reader *r, struct entity_list *list)
{
    char reason[MAX_REASON];
    (void)snprintf(reason, sizeof reason, "%u entities came back for %u representations", list->owner_count,
                   list->count);
    struct field_error *cause = NULL;
    for (uint32_t i = 0; i < list->owner_count; i++)
        if (list->owners[i])
            list->owners[i]->is_answered = true;
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->entities[i].is_answered)
            continue;
        if (!cause)
            cause = malformed_answer(
                r, list->owner_count != list->count
                       ? str_from(reason)
                       : STR("no entity came back with the key that was sent (verify_entity_keys)"));
        list->entities[i].cause = cause;
    }
}

NEVER_INLINE static const char *read_list_by_key(struct reader *r, const char *at, struct entity_list *list)
{
    struct buffer starts = buffer_in(r->e->arena);
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        buffer_append(&starts, (struct str){ (const char *)&at, sizeof at });
        at = execution_spend(r->e, WORK_PER_MATCHED_ENTITY) ? json_scan_value(at) : NULL;
    }
    const char *const *answers = (const char *const *)(void *)starts.data;
    if (!at || starts.failed ||
        !keys_match(r->e, r->request, list, answers, (uint32_t)(starts.len / sizeof at)))
        return NULL;
    r->is_by_position = false;
    for (uint32_t i = 0; i < list->owner_count; i++)
        if (list->owners[i] && !read_entity(r, answers[i], list->owners[i]))
            return NULL;
    blame_unanswered(r, list);
    return at;
}

static const char *read_list(struct reader *r, const char *start, struct entity_list *list)
{
    struct scanner *scanner = &r->e->scanner;
    struct str body = scanner->store.scan.text;
    struct row_savepoint savepoint =
        rows_savepoint(&scanner->store, (struct str){ start, (size_t)(body.ptr + body.len - start) });
    bool found_invalid = scanner->found_invalid;
    const char *at = start;
    size_t count = 0;
    list->arrived = r->is_by_position = true;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), count++) {
        if (count + ROWS_AHEAD < list->count)
            row_prefetch(list->entities[count + ROWS_AHEAD].first->row);
        at = count < list->count ? read_entity(r, at, &list->entities[count]) : json_scan_value(at);
    }
    if (LIKELY(r->is_by_position && (!at || count == list->count)))
        return at;
    rows_roll_back(&scanner->store, &savepoint);
    sweep_list(&scanner->store, list, &savepoint);
    scanner->found_invalid = found_invalid;
    return read_list_by_key(r, start, list);
}

static const char *read_data(struct reader *r, const char *at)
{
    struct subgraph_request *request = r->request;
    if (fetch_of(r->e, request)->root_target != PROGRAM_NONE) {
        request->lists->arrived = true;
        return read_entity(r, at, request->lists->entities);
    }
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &r->e->scanner.decoded, &key);
        if (!at)
            return NULL;
        struct entity_list *list = *at == '[' ? subgraph_request_list(r->e, request, key) : NULL;
        at = list && !list->arrived ? read_list(r, at, list) : json_scan_value(at);
    }
    return at;
}

static bool is_empty(const char *at, const char brackets[2])
{
    return *at == brackets[0] && *json_scan_space(at + 1) == brackets[1];
}

/* Returns whether the body is one JSON object. Of repeated keys, the first that has content counts. */
static bool read_members(struct reader *r, struct str body)
{
    const char *at = json_scan_space(utf8_skip_mark(body).ptr);
    const char *empty_data = NULL;
    if (*at != '{')
        return false;
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &r->e->scanner.decoded, &key);
        if (!at)
            return false;
        if (str_equal(key, STR("data"))) {
            r->has_data_entry = true;
            empty_data = is_empty(at, "{}") ? at : empty_data;
            if (!r->data && *at == '{' && at != empty_data) {
                r->e->scanner.shares_rows &= !r->errors;
                at = read_data(r, r->data = at);
                continue;
            }
        }
        if (!r->errors && str_equal(key, STR("errors")) && !json_starts_null(at) && !is_empty(at, "[]"))
            r->errors = at;
        at = json_scan_value(at);
    }
    /* Beside errors, as graphql-ruby's controller sends it, that is no data rather than data that is lacking.
     */
    r->has_empty_data = empty_data != NULL;
    if (empty_data && !r->data && !r->errors)
        read_data(r, r->data = empty_data);
    return at && json_scan_space(at) == body.ptr + body.len;
}

static void undo(const struct reader *r, struct row_savepoint savepoint)
{
    struct row_store *store = &r->e->scanner.store;
    if (!r->data)
        return;
    rows_roll_back(store, &savepoint);
    for (uint32_t i = 0; i < r->request->list_count; i++) {
        struct entity_list *list = &r->request->lists[i];
        sweep_list(store, list, &savepoint);
        list->arrived = false;
        list->owners = NULL;
    }
}

/* Errors may follow the data, and each is about only one of the objects that share a row. So are those of an
 * earlier answer, if the request was asked again. */
static bool read_body(struct reader *r, struct str body, struct row_savepoint *savepoint)
{
    struct scanner *s = &r->e->scanner;
    s->shares_rows = !r->e->counts_rows && !r->request->changes.omissions;
    for (;;) {
        *savepoint = rows_savepoint(&s->store, body);
        s->found_invalid = s->has_shared_rows = s->has_repeated_key = false;
        bool is_json = read_members(r, body);
        s->shares_rows = false;
        if (!is_json || !s->has_shared_rows || (!r->errors && !s->has_repeated_key))
            return is_json;
        undo(r, *savepoint);
        *r = (struct reader){ .e = r->e, .request = r->request, .status = r->status };
    }
}

static bool has_succeeded(const struct reader *r)
{
    return r->status / 100 == 2;
}

static struct field_error *status_error(const struct reader *r, const char *more)
{
    char reason[MAX_REASON];
    (void)snprintf(reason, sizeof reason, "HTTP status %d%s", r->status, more);
    return subgraph_errors_make(r->e, r->request, r->status, CODE_HTTP_ERROR, str_from(reason));
}

static void reject(struct reader *r, struct row_savepoint savepoint, struct str reason)
{
    if (retries_consider(r->e, r->request,
                         &(struct failed_answer){ .status = r->status, .savepoint = savepoint }))
        return;
    if (has_succeeded(r))
        envelope_fail(r->e, r->request, CODE_MALFORMED_RESPONSE, reason);
    else
        envelope_fail_by(r->e, r->request, status_error(r, " without a GraphQL response"));
}

/* An entity that is null was not found, unless an error may be behind that. */
static void explain_entities(struct reader *r, struct entity_list *list)
{
    struct execution *e = r->e;
    for (struct entity *entity = list->entities; entity < list->entities + list->count; entity++) {
        if (entity->is_taken_over)
            continue;
        if (entity->answer && entity->failed_input)
            subgraph_errors_place_earlier(e, entity);
        if (entity->answer || entity->cause || (entity->cause = r->request->pathless_error))
            continue;
        for (const struct occurrence *each = entity->first; each; each = each->next)
            rows_set_absent(e->program, &e->program->shapes.items[each->target->shape], each->row,
                            CELL_NOT_FOUND);
    }
}

static void explain_lists(struct reader *r)
{
    struct subgraph_request *request = r->request;
    for (uint32_t i = 0; i < request->list_count; i++) {
        struct entity_list *list = &request->lists[i];
        if (list->arrived && (r->has_null_entity || request->changes.omissions))
            explain_entities(r, list);
        if (list->arrived || list->cause || list->entities->is_taken_over)
            continue;
        if (!request->cause)
            request->cause = malformed_answer(r, STR("the answer lacks its list of entities"));
        list->cause = request->cause;
        r->e->has_losses = true;
    }
}

/* A status is an error of its own, unless it is just how the server reports the errors beside it: 400 for a
 * request that is invalid, or 500 from graphql-ruby's controller. */
static void read_errors(struct reader *r, struct row_savepoint savepoint)
{
    struct execution *e = r->e;
    const struct failed_answer answer = { r->status, r->errors, r->has_data_entry, savepoint };
    bool is_explained = r->errors && (r->status == 400 || (r->status == 500 && r->has_empty_data));
    r->request->explained_status = is_explained ? r->status : 0;
    e->has_losses = true;
    if (r->errors && retries_consider(e, r->request, &answer))
        return;
    if (r->errors)
        subgraph_errors_place(e, r->request, r->errors);
    struct field_error *error = has_succeeded(r) || is_explained ? NULL : status_error(r, "");
    if (error)
        subgraph_errors_add_pathless(e, r->request, error);
}

bool envelope_read_entity(struct execution *e, struct subgraph_request *request, uint32_t index,
                          struct str json)
{
    struct reader r = { .e = e, .request = request };
    struct entity *entity = &request->lists->entities[index];
    if (str_equal(json, STR("null"))) {
        /* What did not arrive is looked for in the fetch's requests. */
        struct subgraph_request *own = r.request = subgraph_request_copy(e, request, &index, 1);
        if (!own)
            return false;
        subgraph_request_open(e, own);
        e->fetches[own->fetch].open_requests--;
        e->has_losses = own->lists->arrived = true;
        explain_entities(&r, own->lists);
        return true;
    }
    struct row_savepoint savepoint = rows_savepoint(&e->scanner.store, json);
    e->scanner.found_invalid = false;
    if (!str_starts_with(json, STR("{")) || read_entity(&r, json.ptr, entity) != json.ptr + json.len ||
        (e->scanner.found_invalid && !entity->failed_input)) {
        rows_roll_back(&e->scanner.store, &savepoint);
        sweep_entity(&e->scanner.store, entity, &savepoint);
        return false;
    }
    if (entity->failed_input)
        subgraph_errors_place_earlier(e, entity);
    e->answer_bytes += json.len;
    return true;
}

enum answer_verdict envelope_read(struct execution *e, struct subgraph_request *request, int http_status,
                                  struct str body)
{
    struct reader r = { .e = e, .request = request, .status = http_status };
    struct row_savepoint savepoint;
    bool is_json = read_body(&r, body, &savepoint);
    /* The subgraph is not to blame for what was not read to the end. */
    if (execution_is_spent(e))
        return ANSWER_GOOD;
    bool is_response = is_json && (r.data || r.errors);
    if (!is_response) {
        undo(&r, savepoint);
        struct buffer repaired = buffer_in(e->arena);
        if (!is_json && json_repair(body, &repaired))
            return envelope_read(e, request, http_status, buffer_str(&repaired));
    }
    if (UNLIKELY(request->changes.is_probe)) {
        retries_follow_probe(
            e, request,
            &(struct failed_answer){ .status = http_status, .errors = is_response ? r.errors : NULL });
        undo(&r, savepoint);
        return !is_response ? ANSWER_MALFORMED : r.errors ? ANSWER_WITH_ERRORS : ANSWER_GOOD;
    }
    if (!is_response) {
        reject(&r, savepoint,
               is_json ? STR("the answer has neither data nor errors")
                       : STR("the answer is not a valid JSON object"));
        return ANSWER_MALFORMED;
    }
    e->answer_bytes += body.len;
    request->answer = body;
    request->errors = r.errors;
    request->has_invalid_values = e->scanner.found_invalid;
    request->first_stamp = savepoint.stamp;
    request->last_stamp = e->scanner.store.scan.stamp;
    if (r.errors || !has_succeeded(&r))
        read_errors(&r, savepoint);
    explain_lists(&r);
    if (r.is_ill_fitting || (e->scanner.found_invalid && !request->changes.omissions))
        return ANSWER_ILL_FITTING;
    return r.errors ? ANSWER_WITH_ERRORS : ANSWER_GOOD;
}

bool execution_find_answers(struct execution *e, const struct subgraph_request *request, const char **answers)
{
    static const char null[sizeof "null" + BUFFER_PADDING] = "null";
    const struct entity *entities = request->lists->entities;
    bool is_in_order = true;
    bool is_whole = !request->changes.is_probe && !request->has_invalid_values;
    /* A key that is not asked back takes nothing from the answer. */
    for (const struct omission *each = request->changes.omissions; each; each = each->next)
        is_whole &= each->target && !each->scan;
    for (const struct entity_list *list = request->lists; list < request->lists + request->list_count;
         list++) {
        for (const struct entity *entity = list->entities; entity < list->entities + list->count; entity++) {
            bool is_sound = is_whole && list->arrived && !entity->is_taken_over && !entity->cause;
            answers[entity - entities] = !is_sound ? NULL : entity->answer ? entity->answer : null;
        }
        for (uint32_t i = 0; list->owners && i < list->owner_count; i++)
            is_in_order &= list->owners[i] == &list->entities[i];
    }
    bool are_placed = true;
    struct reported_error error;
    for (struct error_reader reader = request->errors ? subgraph_errors_open(request->errors)
                                                      : (struct error_reader){ 0 };
         request->errors && are_placed && subgraph_errors_next(e, &reader, &error);) {
        const struct entity *entity = subgraph_errors_trace(e, request, &error).entity;
        if ((are_placed = entity != NULL))
            answers[entity - entities] = NULL;
    }
    /* With entities out of order, a path may count them as they were sent or as they came. */
    if (!are_placed || (request->errors && !is_in_order) || execution_is_spent(e))
        memset(answers, 0, (request->entity_count > 0 ? request->entity_count : 1) * sizeof *answers);
    return is_in_order;
}
