#include "executor/envelope.h"

#include <stdio.h>

#include "executor/requests.h"
#include "executor/scanner.h"
#include "executor/subgraph_errors.h"

enum { MAX_REASON = 128 };

struct reader {
    struct execution *e;
    struct request *request;
    const char *data, *errors; /* where their values start */
    bool is_ill_fitting;
};

static struct field_error *failure(struct execution *e, const struct request *request, const char *code,
                                   struct str reason)
{
    struct error_source source = request_error_source(e, request);
    e->has_losses = true;
    return field_error_of_failure(&source, code, reason);
}

void envelope_fail(struct execution *e, struct request *request, const char *code, struct str reason)
{
    request->cause = failure(e, request, code, reason);
    for (uint32_t i = 0; i < request->batch_count; i++) {
        request->batches[i].arrived = false;
        request->batches[i].cause = request->cause;
        for (uint32_t j = 0; j < request->batches[i].count; j++)
            request->batches[i].entities[j].cause = NULL;
    }
}

static struct field_error *misfit(struct reader *r, struct str reason)
{
    r->is_ill_fitting = true;
    return failure(r->e, r->request, CODE_MALFORMED_RESPONSE, reason);
}

static bool may_copy(const struct program *program, const struct program_target *target)
{
    struct program_range scans = program->shapes.items[target->shape].scans;
    for (uint32_t i = 0; i < scans.count && !target->shares_children; i++)
        if (program->scans.items[scans.first + i].kind == SCAN_OBJECT)
            return false;
    return true;
}

/* Copies the cells that this scan has given the row of `source` to the rows that follow it, for as long as
 * those have the same target and lack them all. Returns the last occurrence that has them. */
static const struct occurrence *copy_to_followers(const struct execution *e, const struct occurrence *source)
{
    const struct program_shape *shape = &e->program->shapes.items[source->target->shape];
    const struct program_scan *first = e->program->scans.items + shape->scans.first;
    const struct program_scan *end = first + shape->scans.count;
    const struct cell *from = source->row->cells;
    for (const struct program_scan *scan = first; scan < end; scan++)
        if (!scan_has_cell(scan) || from[scan->cell].tag < e->scanner.store.stamp)
            return source;

    const struct occurrence *last = source;
    for (const struct occurrence *next; (next = last->next) && next->target == source->target; last = next) {
        struct cell *to = next->row->cells;
        for (const struct program_scan *scan = first; scan < end; scan++) {
            if (cell_state(&to[scan->cell]) != CELL_ABSENT)
                return last;
            to[scan->cell] = from[scan->cell];
        }
    }
    return last;
}

/* Gives the other rows of an entity what its first one has. */
NEVER_INLINE static bool repeat_entity(struct execution *e, const struct occurrence *previous,
                                       struct str json)
{
    bool copies = may_copy(e->program, previous->target);
    for (const struct occurrence *next;; previous = next) {
        if (copies)
            previous = copy_to_followers(e, previous);
        if (!(next = previous->next))
            return true;
        const struct program_shape *shape = &e->program->shapes.items[next->target->shape];
        if (next->target != previous->target)
            copies = may_copy(e->program, next->target);
        else if (copies && scanner_copy_entity(&e->scanner, shape, previous->row, next->row))
            continue;
        if (!execution_spend(e, json.len) || !scanner_scan_entity(&e->scanner, json.ptr, shape, next->row))
            return false;
    }
}

static ALWAYS_INLINE const char *read_entity(struct reader *r, const char *at, struct entity *entity)
{
    struct execution *e = r->e;
    if (*at != '{') {
        e->has_losses = true;
        if (!json_starts_null(at))
            entity->cause = misfit(r, STR("an entity is neither an object nor null"));
        return json_scan_value(at);
    }
    const struct occurrence *first = entity->first;
    const char *end =
        scanner_scan_entity(&e->scanner, at, &e->program->shapes.items[first->target->shape], first->row);
    if (end && first->next && !repeat_entity(e, first, (struct str){ at, (size_t)(end - at) }))
        return NULL;
    entity->arrived = true;
    return end;
}

static void sweep_batch(const struct row_store *store, const struct batch *batch,
                        struct row_savepoint savepoint)
{
    for (uint32_t i = 0; i < batch->count; i++) {
        batch->entities[i].cause = NULL;
        for (const struct occurrence *each = batch->entities[i].first; each; each = each->next)
            rows_sweep(store, each->row, savepoint);
    }
}

/* With too few or too many entities, there is no telling which is which. */
static const char *read_batch(struct reader *r, const char *at, struct batch *batch)
{
    struct row_store *store = &r->e->scanner.store;
    struct row_savepoint savepoint = rows_savepoint(store);
    size_t count = 0;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), count++) {
        if (count + ROWS_AHEAD < batch->count) {
            const struct occurrence *ahead = batch->entities[count + ROWS_AHEAD].first;
            row_prefetch(r->e->program, ahead->row, ahead->target->table);
        }
        at = count < batch->count ? read_entity(r, at, &batch->entities[count]) : json_scan_value(at);
    }
    batch->arrived = count == batch->count;
    if (at && !batch->arrived) {
        rows_roll_back(store, savepoint);
        sweep_batch(store, batch, savepoint);
        char reason[MAX_REASON];
        (void)snprintf(reason, sizeof reason, "%zu entities came back for %u representations", count,
                       batch->count);
        batch->cause = misfit(r, str_from(reason));
    }
    return at;
}

static const char *read_data(struct reader *r, const char *at)
{
    struct request *request = r->request;
    if (request_fetch(r->e, request)->root_target != PROGRAM_NONE) {
        request->batches->arrived = true;
        return read_entity(r, at, request->batches->entities);
    }
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &r->e->scanner.decoded, &key);
        if (!at)
            return NULL;
        struct batch *batch = *at == '[' ? requests_find_batch(r->e, request, key) : NULL;
        if (batch && !batch->was_seen) {
            batch->was_seen = true;
            at = read_batch(r, at, batch);
        } else {
            at = json_scan_value(at);
        }
    }
    return at;
}

static bool is_empty_list(const char *at)
{
    return *at == '[' && *json_scan_space(at + 1) == ']';
}

/* Returns whether the body is one JSON object. Of repeated keys, the first that has content counts. */
static bool read_members(struct reader *r, struct str body)
{
    struct str byte_order_mark = STR("\xef\xbb\xbf");
    const char *at = json_scan_space(body.ptr + (str_starts_with(body, byte_order_mark) ? 3 : 0));
    if (*at != '{')
        return false;
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &r->e->scanner.decoded, &key);
        if (!at)
            return false;
        if (!r->data && *at == '{' && str_equal(key, STR("data"))) {
            r->data = at;
            at = read_data(r, at);
            continue;
        }
        if (!r->errors && str_equal(key, STR("errors")) && !json_starts_null(at) && !is_empty_list(at))
            r->errors = at;
        at = json_scan_value(at);
    }
    return at && json_scan_space(at) == body.ptr + body.len;
}

static void reject(struct reader *r, struct row_savepoint savepoint, int http_status, struct str reason)
{
    struct row_store *store = &r->e->scanner.store;
    if (r->data) {
        rows_roll_back(store, savepoint);
        for (uint32_t i = 0; i < r->request->batch_count; i++)
            sweep_batch(store, &r->request->batches[i], savepoint);
    }
    if (http_status >= 200 && http_status < 300) {
        envelope_fail(r->e, r->request, CODE_MALFORMED_RESPONSE, reason);
        return;
    }
    char status[MAX_REASON];
    (void)snprintf(status, sizeof status, "HTTP status %d without a GraphQL response", http_status);
    envelope_fail(r->e, r->request, CODE_HTTP_ERROR, str_from(status));
}

static void explain_missing_batches(struct reader *r)
{
    struct request *request = r->request;
    for (uint32_t i = 0; i < request->batch_count; i++) {
        struct batch *batch = &request->batches[i];
        if (batch->arrived || batch->cause)
            continue;
        if (!request->cause)
            request->cause = misfit(r, STR("the answer lacks its list of entities"));
        batch->cause = request->cause;
        r->e->has_losses = true;
    }
}

enum answer_verdict envelope_read(struct execution *e, struct request *request, int http_status,
                                  struct str body)
{
    struct reader r = { .e = e, .request = request };
    struct row_savepoint savepoint = rows_savepoint(&e->scanner.store);
    e->scanner.found_invalid = false;
    bool is_json = read_members(&r, body);
    /* The subgraph is not to blame for what was not read to the end. */
    if (execution_is_spent(e))
        return ANSWER_GOOD;
    if (!is_json || (!r.data && !r.errors)) {
        reject(&r, savepoint, http_status,
               is_json ? STR("the answer has neither data nor errors")
                       : STR("the answer is not a valid JSON object"));
        return ANSWER_MALFORMED;
    }
    e->answer_bytes += body.len;
    if (r.errors)
        subgraph_errors_place(e, request, r.errors);
    explain_missing_batches(&r);
    if (r.is_ill_fitting || e->scanner.found_invalid)
        return ANSWER_ILL_FITTING;
    return r.errors ? ANSWER_WITH_ERRORS : ANSWER_GOOD;
}
