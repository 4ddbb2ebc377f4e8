/* The core's steps that lead from a request's text to its program. A warm request finds both the operation
 * and the program in its worker state's cache, where they stay pinned until it ends. */
#include <assert.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "planner/plan.h"
#include "router/core/request.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"

#define PLAN_CACHE FIXED_LABEL("kind", "query planner"), FIXED_LABEL("storage", "memory")

static METRIC shed_requests = { LIMITED_REQUESTS, { FIXED_LABEL("limit", "concurrency_limit") } };
static METRIC hit_time = { CACHE_HIT_TIME, { PLAN_CACHE } };
static METRIC miss_time = { CACHE_MISS_TIME, { PLAN_CACHE } };
static METRIC parsing_time = { HISTOGRAM("router_query_parsing_duration_seconds",
                                         "Time to parse and validate an operation that was not cached.") };
static const char *const plan_outcomes[] = { "success", "error" };
static METRIC planning_time = { HISTOGRAM("apollo.router.query_planning.plan.duration",
                                          "Seconds to plan and compile an operation."),
                                { WORD_LABEL("outcome", plan_outcomes), FIXED_LABEL("planner", "rust") } };

/* Apollo Router queues this work for a pool of threads, so its dashboards look for the same times here. To
 * it, a job that refuses an operation has not failed. */
enum job_type { JOB_PARSING, JOB_PLANNING };
static const char *const job_types[] = { "query_parsing", "query_planning" };
static METRIC total_planning_time = { HISTOGRAM("apollo.router.query_planning.total.duration",
                                                "Seconds to plan and compile an operation.") };
static METRIC job_time = { HISTOGRAM("apollo.router.compute_jobs.duration", "Time to parse or to plan."),
                           { WORD_LABEL("job.type", job_types), FIXED_LABEL("job.outcome", "executed_ok") },
                           .unit = "s" };
static METRIC job_execution_time = { HISTOGRAM("apollo.router.compute_jobs.execution.duration",
                                               "Time to parse or to plan."),
                                     { WORD_LABEL("job.type", job_types) },
                                     .unit = "s" };

/* The time, or 0 if nobody wants it. */
static uint64_t start_timing(const struct request *request)
{
    return metrics_are_on || request->times ? clock_now_ns() : 0;
}

/* Returns the time, likewise. */
static inline uint64_t end_timing(const struct metric *metric, uint64_t start_ns)
{
    if (start_ns == 0)
        return 0;
    uint64_t end_ns = clock_now_ns();
    if (metrics_are_on)
        series_observe(series_of(metric, 0, 0, 0), (double)(end_ns - start_ns));
    return end_ns;
}

/* Likewise. */
static uint64_t end_job(enum job_type job, bool has_failed, uint64_t start_ns)
{
    uint64_t end_ns = end_timing(job == JOB_PARSING ? &parsing_time : &total_planning_time, start_ns);
    double taken_ns = (double)(end_ns - start_ns);
    series_observe(series_of(&job_time, job, 0, 0), taken_ns);
    series_observe(series_of(&job_execution_time, job, 0, 0), taken_ns);
    if (job == JOB_PLANNING)
        series_observe(series_of(&planning_time, has_failed, 0, 0), taken_ns);
    return end_ns;
}

static void note_planning(struct request *request, uint64_t start_ns, uint64_t end_ns, bool was_cached)
{
    if (!request->times)
        return;
    request->times->planning_start_ns = start_ns;
    request->times->planning_end_ns = end_ns;
    request->times->was_plan_cached = was_cached;
}

enum { KEPT_SHARE_OF_LIMIT = 16 };

void admission_reset(struct admission *admission)
{
    atomic_fetch_sub(admission->taken, admission->kept);
    admission->kept = 0;
    admission->kept_under = 0;
}

bool admission_enter(struct admission *admission, uint32_t limit)
{
    admission->kept_under = limit;
    if (limit == 0)
        return true;
    if (admission->kept > 0) {
        admission->kept--;
        return true;
    }
    unsigned taken = atomic_load_explicit(admission->taken, memory_order_relaxed);
    while (taken < limit) {
        if (atomic_compare_exchange_weak(admission->taken, &taken, taken + 1))
            return true;
    }
    if (admission->refused)
        atomic_fetch_add_explicit(admission->refused, 1, memory_order_relaxed);
    return false;
}

void admission_leave(struct admission *admission, uint32_t limit)
{
    if (limit == 0)
        return;
    if (limit == admission->kept_under &&
        ((uint64_t)admission->kept + 1) * KEPT_SHARE_OF_LIMIT * admission->worker_count <= limit)
        admission->kept++;
    else
        atomic_fetch_sub(admission->taken, 1);
}

static enum step_result admit(struct request *request)
{
    uint32_t limit = request_config(request)->limits.max_requests_in_flight;
    request->is_admitted = admission_enter(&request->host->admission, limit);
    if (request->is_admitted)
        return STEP_CONTINUE;
    log_limited(LOG_LEVEL_WARN, "A request was shed: too many are in flight", LOG_INT("limit", limit));
    metrics_add(&shed_requests, 0, 1);
    request->retry_after_s = 1;
    return request_refuse_with(request, OUTCOME_OVERLOADED, "REQUEST_CONCURRENCY_LIMITED", DIAG_NO_OFFSET,
                               "The router has too many requests in flight "
                               "(traffic_shaping.router.concurrency_limit). Try again later.");
}

static void leave(struct request *request)
{
    if (request->is_admitted)
        admission_leave(&request->host->admission, request_config(request)->limits.max_requests_in_flight);
}

static enum step_result refuse_operation(struct request *request, const struct request_errors *errors)
{
    for (const struct request_error *error = errors->first; error; error = error->next)
        if (request_config(request)->redacts_validation_errors &&
            strcmp(error->code, CODE_GRAPHQL_VALIDATION_FAILED) == 0)
            return request_refuse_with(request, OUTCOME_INVALID, "UNKNOWN_ERROR", DIAG_NO_OFFSET,
                                       "invalid query");
    return request_refuse(request, OUTCOME_INVALID, errors);
}

extern struct feature prepare_feature;

static struct found_operation *found_for(const struct request *request)
{
    return request->states[prepare_feature.index];
}

const struct operation *request_whole_operation(struct request *request, struct request_errors *errors)
{
    return worker_state_whole_operation(request->worker_state, found_for(request), errors);
}

void request_drop_whole_operation(struct request *request)
{
    struct found_operation *found = found_for(request);
    if (found && found->whole) {
        operation_free(found->whole);
        found->whole = NULL;
    }
}

const struct literals *request_literals(const struct request *request)
{
    return found_for(request)->literals;
}

const struct operation_usage *request_usage(struct request *request)
{
    return worker_state_usage(request->worker_state, found_for(request), request->arena);
}

uint64_t request_usage_hash(const struct request *request)
{
    const struct found_operation *found = found_for(request);
    if (!found->literals)
        return found->entry->key.hash;
    struct buffer names = buffer_in(request->arena);
    literals_write_names(found->literals, request->operation, &names);
    return names.failed ? random_number() : hash_bytes(buffer_str(&names), found->entry->key.hash);
}

static enum step_result add_operation(struct request *request, const struct cache_key *key)
{
    enum step_result result = request_decode_query(request);
    if (result != STEP_CONTINUE)
        return result;
    struct request_errors errors = { .arena = request->arena };
    uint64_t start_ns = start_timing(request);
    bool is_found =
        worker_state_add_text(request->worker_state, key, request->document, &errors, found_for(request));
    if (is_found && !found_for(request)->whole)
        return STEP_CONTINUE;
    uint64_t end_ns = end_job(JOB_PARSING, !is_found, start_ns);
    if (request->times)
        *request->times = (struct request_times){ .parsing_start_ns = start_ns, .parsing_end_ns = end_ns };
    return is_found ? STEP_CONTINUE : refuse_operation(request, &errors);
}

static enum step_result find_operation(struct request *request)
{
    const struct request_params *params = &request->params;
    struct found_operation *found = request_add_state(request, &prepare_feature, sizeof *found);
    if (!found)
        return request_refuse_for_memory(request);
    struct cache_key key = cache_key(NULL, params->query_is_json ? FORM_JSON_TEXT : FORM_TEXT, params->query,
                                     params->operation_name);
    enum step_result result = worker_state_find_text(request->worker_state, &key, found)
                                  ? STEP_CONTINUE
                                  : add_operation(request, &key);
    if (result == STEP_CONTINUE) {
        request->operation = cache_entry_value(found->entry);
        request->document = found->literals ? found->literals->text : request->operation->source;
        request->is_subscription = request->operation->definition->kind == OPERATION_SUBSCRIPTION;
    }
    return result;
}

static void unpin_operation(struct request *request)
{
    if (found_for(request))
        worker_state_drop_operation(request->worker_state, found_for(request));
}

static enum step_result forbid_unsafe_mutation(struct request *request)
{
    if (!request->must_be_safe || request->operation->definition->kind != OPERATION_MUTATION)
        return STEP_CONTINUE;
    return request_refuse_with(request, OUTCOME_UNSAFE_MUTATION, "MUTATION_FORBIDDEN", DIAG_NO_OFFSET,
                               "Mutations can only be sent over HTTP POST.");
}

/* Refuses a subscription that could not be delivered, or not for long. */
static enum step_result require_stream(struct request *request)
{
    if (!request->is_subscription)
        return STEP_CONTINUE;
    if (!request->can_subscribe)
        return request_refuse_with(
            request, OUTCOME_NEEDS_STREAM, "SUBSCRIPTION_BAD_HEADER", DIAG_NO_OFFSET,
            "A subscription needs a stream. Send it by itself with \"Accept: text/event-stream\" or "
            "\"Accept: multipart/mixed;subscriptionSpec=1.0\", or over a WebSocket.");
    return request->host->is_stopping ? request_refuse_for_shutdown(request) : STEP_CONTINUE;
}

static enum step_result read_variables(struct request *request)
{
    struct request_errors errors = { .arena = request->arena };
    const struct operation *operation = request->operation;
    const struct literals *literals = request_literals(request);
    if (!coerce_variables(operation, request->params.variables, request->arena, &request->values, &errors)) {
        for (struct request_error *error = errors.first; error && literals; error = error->next)
            error->offsets[0] = literals_place(literals, operation, error->offsets[0]);
        return request_refuse(request, OUTCOME_INVALID, &errors);
    }
    if (literals && operation->variables.count == 0)
        request->values.json = literals->json;
    else if (literals)
        memcpy((struct str *)request->values.json + operation->variables.count, literals->json,
               operation->slot_count * sizeof(struct str));
    return STEP_CONTINUE;
}

static uint64_t draw_label_seed(const struct request *request)
{
    if (request->worker_state->generation->schema->labels.count == 0)
        return 0;
    /* The hash is keyed, so that of a count, seeded apart for each worker, cannot be foreseen. */
    uint64_t count = request->host->label_seeds_drawn++;
    return hash_bytes((struct str){ (const char *)&count, sizeof count }, (uintptr_t)request->host);
}

static enum step_result refuse_plan(struct request *request, const struct diag *diag)
{
    if (diag->kind == DIAG_OUT_OF_MEMORY)
        return request_refuse_for_memory(request);
    const char *code = diag->kind == DIAG_LIMIT ? CODE_OPERATION_TOO_COMPLEX : "QUERY_PLANNING_FAILED";
    return request_refuse_with(request, OUTCOME_INVALID, code, diag->offset, diag->message);
}

static bool redacts_any_subgraph(const struct generation *generation)
{
    VEC_EACH (subgraph, generation->schema->subgraphs)
        if (!generation->execution_options.error_policies[subgraph->index].shows_message)
            return true;
    return false;
}

static enum step_result add_program(struct request *request, struct plan_request *plan,
                                    const struct cache_key *key)
{
    struct diag diag;
    struct program *program =
        worker_state_take_ready_program(request->worker_state, plan->operation, key->text);
    if (!program) {
        uint64_t start_ns = start_timing(request);
        struct request_errors errors = { .arena = request->arena };
        plan->operation = request_whole_operation(request, &errors);
        if (!plan->operation)
            return refuse_operation(request, &errors);
        plan->hides_subgraphs = redacts_any_subgraph(request->worker_state->generation);
        program = plan_compile(plan, &diag);
        note_planning(request, start_ns, end_job(JOB_PLANNING, !program, start_ns), false);
    }
    if (!program)
        return refuse_plan(request, &diag);
    request->program = program;
    request->program_entry = worker_state_add_program(request->worker_state, key, program);
    return request->program_entry ? STEP_CONTINUE : request_refuse_for_memory(request);
}

/* The planner's key takes the labels for the same in every request. False if memory ran out. */
static bool take_labels(const struct request *request, struct plan_request *plan, struct buffer *variant)
{
    struct plan_options *options = arena_alloc(request->arena, sizeof *options);
    if (!options)
        return false;
    *options = *plan->options;
    options->enabled_labels = request->labels;
    plan->options = options;
    VEC_EACH (label, request->worker_state->generation->schema->labels)
        buffer_append_char(variant, request->labels[label->index] ? 'L' : 'l');
    return true;
}

static enum step_result find_program(struct request *request)
{
    uint64_t start_ns = start_timing(request);
    /* Without a step that says what the caller may see, a protected field must not be planned at all. */
    assert(request->access || request->operation->access_rules.count == 0);
    if (request->label_seed == 0)
        request->label_seed = draw_label_seed(request);
    struct plan_request plan = {
        .operation = request->operation,
        .values = request->values,
        .label_seed = request->label_seed,
        .options = &request->worker_state->generation->plan_options,
        .access = request->access,
        .allows_defer = request->can_defer && request_config(request)->defer_support,
    };
    struct buffer variant = buffer_in(request->arena);
    plan_variant_key(&plan, &variant);
    if (request->labels && !take_labels(request, &plan, &variant))
        return request_refuse_for_memory(request);
    if (variant.failed)
        return request_refuse_for_memory(request);

    struct cache_key key = cache_key(found_for(request)->entry, 0, buffer_str(&variant), STR(""));
    request->program_entry = cache_find(&request->worker_state->cache, &key);
    uint64_t end_ns = end_timing(request->program_entry ? &hit_time : &miss_time, start_ns);
    if (!request->program_entry)
        return add_program(request, &plan, &key);
    note_planning(request, start_ns, end_ns, true);
    request->program = cache_entry_value(request->program_entry);
    return STEP_CONTINUE;
}

static void unpin_program(struct request *request)
{
    cache_unpin(&request->worker_state->cache, request->program_entry);
}

static const struct step steps[] = {
    { PHASE_ADMIT, .request = { admit, leave, .is_skipped_on_recheck = true } },
    { PHASE_PARSE, .request = { .run = find_operation, .end = unpin_operation } },
    { PHASE_CHECK_OPERATION, .request.run = forbid_unsafe_mutation },
    { PHASE_VARIABLES, .request.run = require_stream },
    { PHASE_VARIABLES, .request.run = read_variables },
    { PHASE_PLAN, .request = { .run = find_program, .end = unpin_program } },
    { 0 },
};

struct feature prepare_feature = { .steps = steps };
