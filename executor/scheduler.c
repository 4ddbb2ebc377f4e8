/* Schedules the fetches: each starts as soon as its prerequisites have ended. */
#include <assert.h>

#include "executor/envelope.h"
#include "executor/execution.h"
#include "executor/keys.h"
#include "executor/response.h"
#include "executor/retries.h"
#include "executor/reuse.h"
#include "executor/subgraph_request.h"

/* Keys and requirements are handled but not written, so there may be more work than response. */
enum { WORK_PER_RESPONSE_BYTE = 4, WORK_FOR_ANY_RESPONSE = 16 << 20 };

static size_t response_budget(size_t max_response_bytes)
{
    const size_t no_limit = (size_t)(INT64_MAX / 4 / WORK_PER_RESPONSE_BYTE);
    return max_response_bytes > 0 && max_response_bytes < no_limit ? max_response_bytes : no_limit;
}

/* Zeroed, with its arrays behind it. */
static struct execution *allocate(struct arena *arena, const struct program *program)
{
    size_t size = sizeof(struct execution) + program->tables.count * sizeof(struct row_table) +
                  (program->shapes.count + program->branches.count) * sizeof(void *) +
                  program->targets.count * sizeof(struct target_state) +
                  program->increments.count * sizeof(struct increment_state) +
                  program->fetches.count * (sizeof(struct fetch_state) + sizeof(uint32_t));
    struct execution *e = arena_alloc(arena, size);
    if (!e)
        return NULL;
    memset(e, 0, size);
    e->scanner.store.tables = (struct row_table *)(void *)(e + 1);
    e->scanner.matchers = (struct matcher **)(void *)(e->scanner.store.tables + program->tables.count);
    e->layouts = (struct row_layout **)(void *)(e->scanner.matchers + program->shapes.count);
    e->targets = (struct target_state *)(void *)(e->layouts + program->branches.count);
    e->increments = (struct increment_state *)(void *)(e->targets + program->targets.count);
    e->fetches = (struct fetch_state *)(void *)(e->increments + program->increments.count);
    e->ready = (uint32_t *)(void *)(e->fetches + program->fetches.count);
    return e;
}

struct execution *execution_start(struct arena *arena, const struct program *program,
                                  struct variable_values values, const struct execution_options *options)
{
    struct execution *e = allocate(arena, program);
    if (!e)
        return NULL;
    e->arena = e->scanner.store.arena = arena;
    e->scratch.arena = e->hash_slots.arena = arena;
    e->scanner.decoded.arena = e->scanner.open_lists.arena = e->scanner.typenames.arena = arena;
    e->program = e->scanner.store.program = program;
    e->scanner.join_by_key = keys_join;
    e->options = options;
    e->values = values;
    e->root_outputs = UINT32_MAX;
    e->bytes_left = response_budget(options->max_response_bytes);
    e->work_left = (int64_t)e->bytes_left * WORK_PER_RESPONSE_BYTE + WORK_FOR_ANY_RESPONSE;
    e->errors_left = execution_max_errors(e);

    struct program_range types = program->tables.items[PROGRAM_ROOT_TABLE].types;
    e->root = rows_add_alone(&e->scanner.store, PROGRAM_ROOT_TABLE,
                             types.count > 0 ? cell_of_type(&program->names.items[types.first])
                                             : (struct cell){ 0 });
    if (!e->root)
        return NULL;
    for (uint32_t i = 0; i < program->fetches.count; i++)
        if (program->fetches.items[i].prerequisite_count == 0)
            e->ready[e->ready_end++] = i;
    return e;
}

static void end_fetch(struct execution *e, uint32_t index)
{
    const struct program *program = e->program;
    e->fetches[index].has_ended = true;
    PROGRAM_EACH (dependent, program, indexes, program->fetches.items[index].dependents)
        if (++e->fetches[*dependent].ended_prerequisites ==
            program->fetches.items[*dependent].prerequisite_count)
            e->ready[e->ready_end++] = *dependent;
}

static void end_request(struct execution *e, const struct subgraph_request *request)
{
    struct fetch_state *state = &e->fetches[request->fetch];
    if (--state->open_requests == 0 && state->later_parts)
        retries_queue_next_part(e, request->fetch);
    if (state->open_requests == 0)
        end_fetch(e, request->fetch);
}

/* Once a null has reached `data`, the specification runs no further mutation. */
static bool is_cancelled(struct execution *e, const struct program_fetch *fetch)
{
    if (!fetch->is_mutation)
        return false;
    if (e->root_outputs == UINT32_MAX && fetch->earlier_outputs > e->sound_outputs) {
        if (response_nulls_data(e, e->sound_outputs, fetch->earlier_outputs - e->sound_outputs))
            e->root_outputs = fetch->earlier_outputs;
        else
            e->sound_outputs = fetch->earlier_outputs;
    }
    return e->root_outputs != UINT32_MAX;
}

static void start_fetch(struct execution *e, uint32_t index)
{
    const struct program_fetch *fetch = &e->program->fetches.items[index];
    struct fetch_state *state = &e->fetches[index];
    if (state->has_started)
        return;
    state->has_started = true;
    if (fetch->fallback_for != PROGRAM_NONE) {
        start_fetch(e, fetch->fallback_for);
        state->next_fallback = e->fetches[fetch->fallback_for].first_fallback;
        e->fetches[fetch->fallback_for].first_fallback = index;
    }
    if (!is_cancelled(e, fetch))
        retries_start(e, index);
    if (state->open_requests == 0)
        end_fetch(e, index);
}

/* The message tells nothing of any subgraph, so it is never redacted. */
static void hold_back(struct execution *e, struct subgraph_request *request)
{
    struct field_error *error = arena_alloc(e->arena, sizeof *error);
    if (error)
        *error = (struct field_error){
            .message =
                STR("\"This mutation field did not run, because the one before it may still be running.\""),
            .extensions = STR("{\"code\":\"MUTATION_NOT_RUN\"}"),
            .fetch = request->fetch,
        };
    envelope_fail_by(e, request, error);
}

struct subgraph_request *execution_next_request(struct execution *e)
{
    while (!execution_is_spent(e)) {
        struct subgraph_request *request = e->unsent;
        if (!request) {
            if (e->ready_first == e->ready_end)
                break;
            start_fetch(e, e->ready[e->ready_first++]);
            continue;
        }
        e->unsent = request->next_unsent;
        if (e->may_be_running && request->is_mutation) {
            hold_back(e, request);
        } else if (e->abandon_code) {
            envelope_fail(e, request, e->abandon_code, e->abandon_reason);
        } else {
            e->outstanding++;
            if (fetch_of(e, request)->sources.count == 0 || !reuse_entities(e, request))
                return request;
            continue;
        }
        end_request(e, request);
    }
    return NULL;
}

static void hold(struct execution *e, struct held_answer *held, struct blob *blob)
{
    blob_retain(blob);
    *held = (struct held_answer){ blob, e->answers };
    e->answers = held;
}

static void take_entities(struct execution *e, struct subgraph_request *request, const uint32_t *indexes,
                          uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct entity *entity = &request->lists->entities[indexes[i]];
        assert(indexes[i] < request->entity_count && !entity->is_taken_over);
        entity->is_taken_over = true;
        request->row_count -= entity->row_count;
    }
    request->body = STR("");
    request->entities_left -= count;
    if (request->entities_left == 0) {
        e->outstanding--;
        end_request(e, request);
    }
}

bool execution_restore_entity(struct execution *e, struct subgraph_request *request, uint32_t index,
                              struct str json)
{
    if (execution_is_spent(e) || request->changes.is_probe || !envelope_read_entity(e, request, index, json))
        return false;
    if (request->entity_count > 0) {
        take_entities(e, request, &index, 1);
        return true;
    }
    request->lists->arrived = true;
    e->outstanding--;
    end_request(e, request);
    return true;
}

struct subgraph_request *execution_fork(struct execution *e, struct subgraph_request *request,
                                        const uint32_t *indexes, uint32_t count)
{
    struct subgraph_request *fork = subgraph_request_copy(e, request, indexes, count);
    if (!fork)
        return NULL;
    subgraph_request_open(e, fork);
    e->outstanding++;
    take_entities(e, request, indexes, count);
    return fork;
}

enum answer_verdict execution_answer(struct execution *e, struct subgraph_request *request, int http_status,
                                     struct blob *body)
{
    struct held_answer *held = arena_alloc(e->arena, sizeof *held);
    subgraph_request_close_gaps(request);
    enum answer_verdict verdict =
        execution_is_spent(e) ? ANSWER_GOOD : envelope_read(e, request, http_status, body->bytes);
    if (held && verdict != ANSWER_MALFORMED)
        hold(e, held, body);
    /* A proxy has given up on the server, which goes on. */
    e->may_be_running |= verdict == ANSWER_MALFORMED && http_status >= 502;
    if (http_status == 504)
        retries_note_timeout(e, request);
    e->outstanding--;
    end_request(e, request);
    return verdict;
}

struct subgraph_request *execution_reopen(struct execution *e, struct subgraph_request *request,
                                          const char *errors)
{
    retries_reopen(e, request, errors);
    return e->unsent ? execution_next_request(e) : NULL;
}

void execution_fail(struct execution *e, struct subgraph_request *request, struct fetch_failure failure)
{
    envelope_fail(e, request, failure.code, failure.reason);
    e->may_be_running |= failure.may_be_running;
    if (failure.timed_out)
        retries_note_timeout(e, request);
    e->outstanding--;
    end_request(e, request);
}

void execution_abandon(struct execution *e, const char *code, struct str reason)
{
    struct buffer copy = buffer_in(e->arena);
    buffer_append(&copy, (struct str){ code, strlen(code) + 1 });
    size_t code_size = copy.len;
    buffer_append(&copy, reason);
    if (copy.failed)
        return;
    e->abandon_code = copy.data;
    e->abandon_reason = (struct str){ copy.data + code_size, reason.len };
    execution_next_request(e);
}

uint32_t execution_reused_count(const struct execution *e)
{
    return e ? e->reused_count : 0;
}

const struct subgraph_request *execution_first_request(const struct execution *e, uint32_t fetch)
{
    return e->fetches[fetch].first_request;
}

bool execution_lacked_inputs(const struct execution *e, uint32_t fetch)
{
    const struct program *program = e->program;
    PROGRAM_EACH (list, program, lists, program->fetches.items[fetch].lists)
        PROGRAM_EACH (group, program, groups, list->groups)
            PROGRAM_EACH (target, program, targets, group->targets)
                if (target_state(e, target)->left_out)
                    return true;
    return false;
}

bool execution_is_done(const struct execution *e)
{
    return e->outstanding == 0 && (execution_is_spent(e) || (!e->unsent && e->ready_first == e->ready_end));
}

bool execution_can_write(struct execution *e)
{
    return execution_is_done(e) || (e->program->increments.count > 0 && increments_are_ready(e));
}

void execution_count_rows(struct execution *e)
{
    e->counts_rows = true;
}

void execution_announce_increments(struct execution *e)
{
    e->announces_increments = true;
}

bool execution_has_next(const struct execution *e)
{
    return e->increments_owed > 0;
}

void execution_end(struct execution *e)
{
    for (; e && e->answers; e->answers = e->answers->next)
        blob_release(e->answers->blob);
}
