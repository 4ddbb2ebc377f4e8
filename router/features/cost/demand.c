/* Demand control: the step that estimates an operation's cost, and those that follow it through its
 * execution. */
#include <float.h>
#include <stdio.h>
#include <sys/param.h>

#include "router/core/context.h"
#include "router/core/fetch.h"
#include "router/features/cost/model.h"
#include "router/metrics/metrics.h"

extern struct feature cost_feature;

enum cost_result { COST_OK, COST_TOO_EXPENSIVE, COST_TOO_EXPENSIVE_FOR_SUBGRAPH, COST_UNKNOWN };
static const char *const codes[] = { "COST_OK", "COST_ESTIMATED_TOO_EXPENSIVE",
                                     "SUBGRAPH_COST_ESTIMATED_TOO_EXPENSIVE", "COST_QUERY_PARSE_FAILURE" };

#define UNITS(count) (UINT64_C(count) * METRICS_UNIT)
static const struct metrics_bounds cost_bounds = {
    11,
    { 0, UNITS(10), UNITS(30), UNITS(100), UNITS(300), UNITS(1000), UNITS(3000), UNITS(10000), UNITS(30000),
      UNITS(100000), UNITS(1000000) },
};

static METRIC limited_requests = { LIMITED_REQUESTS, { FIXED_LABEL("limit", "demand_control") } };
static METRIC costed_operations = { COUNTER("router_demand_control_operations_total",
                                            "Operations whose cost was estimated, by the verdict."),
                                    { WORD_LABEL("cost.result", codes) } };
static METRIC estimated_cost = { HISTOGRAM("cost.estimated", "The cost of operations, before they run."),
                                 .bounds = &cost_bounds };
static METRIC actual_cost = { HISTOGRAM("cost.actual", "The cost of operations, by what they returned."),
                              .bounds = &cost_bounds };

enum { NUMBER_BYTES = 32, REASON_BYTES = 160 };

struct request_cost {
    struct cache_entry *entry;
    const struct cost_model *model;
    struct cost_estimate estimate;
    enum cost_result result;
    bool counts_actual; /* only where someone will see it */
    bool has_response;
    bool has_followed; /* another request's execution */
    double actual;
};

static const struct config_demand_control *settings(const struct request *request)
{
    return cost_settings(request_config(request));
}

/* NULL unless there is an estimate. */
static struct request_cost *cost_of(const struct request *request)
{
    return request->states[cost_feature.index];
}

/* A model retains its program, so no other program can come to have that address. */
static enum guard_result find_model(struct request *request)
{
    struct cache *cache = request->worker_state->states[cost_feature.index];
    struct request_cost *cost = cost_of(request);
    struct cache_key key =
        cache_key(NULL, 0, (struct str){ (const char *)&request->program, sizeof(void *) }, STR(""));
    cost->entry = cache_find(cache, &key);
    if (!cost->entry) {
        struct cost_model *model;
        const struct operation *whole =
            request_whole_operation(request, &(struct request_errors){ .arena = request->arena });
        if (!whole)
            return GUARD_OUT_OF_MEMORY;
        enum guard_result result = cost_model_compile(request->worker_state->generation, whole,
                                                      request->values, request->program, &model);
        if (result != GUARD_DONE)
            return result;
        size_t size = model->arena.size + request->program->size;
        cost->entry = cache_add(cache, &key, (struct cache_value){ model, size, cost_model_free });
        if (!cost->entry)
            return GUARD_OUT_OF_MEMORY;
    }
    cost->model = cache_entry_value(cost->entry);
    return GUARD_DONE;
}

static double max_of(const struct request *request, uint32_t column)
{
    if (column == 0)
        return settings(request)->bounds.max.value;
    uint32_t subgraph = cost_of(request)->model->columns.items[column].subgraph;
    return cost_settings_for(request->worker_state->generation->subgraph_settings[subgraph])->max.value;
}

static bool is_exceeded(const struct request *request, uint32_t column)
{
    return cost_of(request)->estimate.columns[column] > max_of(request, column);
}

static enum cost_result judge(const struct request *request)
{
    if (cost_of(request)->estimate.unsliced)
        return COST_UNKNOWN;
    for (uint32_t column = 0; column < cost_of(request)->model->columns.count; column++)
        if (is_exceeded(request, column))
            return column == 0 ? COST_TOO_EXPENSIVE : COST_TOO_EXPENSIVE_FOR_SUBGRAPH;
    return COST_OK;
}

static void add_number(struct request *request, struct payload *payload, struct str name, double number)
{
    char *text = arena_alloc(request->arena, NUMBER_BYTES);
    if (text && snprintf(text, NUMBER_BYTES, "%.15g", number) > 0)
        http_headers_append(&payload->headers, request->arena, name, str_from(text));
}

static void add_headers(struct request *request, struct payload *payload)
{
    const struct request_cost *cost = cost_of(request);
    if (!settings(request)->has_response_headers)
        return;
    http_headers_append(&payload->headers, request->arena, STR("apollo-cost-result"),
                        str_from(codes[cost->result]));
    add_number(request, payload, STR("apollo-cost-estimate"), cost->estimate.columns[0]);
    if (cost->has_response && payload->kind == PAYLOAD_RESULT)
        add_number(request, payload, STR("apollo-cost-actual"), cost->actual);
}

static enum step_result refuse_as_costly(struct request *request)
{
    double estimate = cost_of(request)->estimate.columns[0];
    double max = max_of(request, 0);
    struct payload payload = { .outcome = OUTCOME_INVALID };
    char members[128];
    (void)snprintf(members, sizeof members, ",\"cost.estimated\":%.15g,\"cost.max\":%.15g", estimate, max);
    error_response_write(
        &payload.json, codes[COST_TOO_EXPENSIVE], members,
        "The operation's estimated cost is %.15g, which exceeds the maximum of %.15g (demand_control).",
        estimate, max);
    add_headers(request, &payload);
    return request_respond(request, &payload);
}

static enum step_result refuse(struct request *request)
{
    const struct request_cost *cost = cost_of(request);
    const struct schema_field *field = cost->estimate.unsliced;
    metrics_add(&limited_requests, 0, 1);
    if (cost->result == COST_TOO_EXPENSIVE)
        return refuse_as_costly(request);
    struct request_errors errors = { .arena = request->arena };
    if (field)
        request_errors_add(&errors, codes[cost->result], DIAG_NO_OFFSET,
                           "Exactly one slicing argument is required for the field \"%.*s\" (@listSize).",
                           STR_ARG(field->element.name));
    else
        request_errors_add(
            &errors, codes[cost->result], DIAG_NO_OFFSET,
            "The subscription's estimated cost exceeds a subgraph's maximum (demand_control).");
    return request_refuse(request, OUTCOME_INVALID, &errors);
}

static void limit_cost_end(struct request *request)
{
    const struct request_cost *cost = cost_of(request);
    if (!cost)
        return;
    if (cost->has_response && metrics_are_on)
        series_observe(series_of(&actual_cost, 0, 0, 0), cost->actual * METRICS_UNIT);
    cache_unpin(request->worker_state->states[cost_feature.index], cost->entry);
    request->states[cost_feature.index] = NULL;
}

/* Measuring never costs a request. */
static enum step_result give_up(struct request *request, enum guard_result reason)
{
    limit_cost_end(request);
    metrics_add(&costed_operations, COST_UNKNOWN, 1);
    if (settings(request)->mode == CONFIG_COST_MEASURE)
        return STEP_CONTINUE;
    if (reason == GUARD_OUT_OF_MEMORY)
        return request_refuse_for_memory(request);
    metrics_add(&limited_requests, 0, 1);
    return request_refuse_with(
        request, OUTCOME_INVALID, codes[COST_UNKNOWN], DIAG_NO_OFFSET,
        "The operation is too complex for its cost to be estimated (limits.max_planning_steps).");
}

static enum step_result limit_cost(struct request *request)
{
    struct request_cost *cost = request_add_state(request, &cost_feature, sizeof *cost);
    if (!cost)
        return request_refuse_for_memory(request);
    cost->counts_actual = metrics_are_on || settings(request)->has_response_headers || request->context ||
                          request_config(request)->reads_actual_cost;
    enum guard_result result = find_model(request);
    if (result == GUARD_DONE)
        result = cost_estimate(cost->model, request->operation, request->params.variables,
                               request_literals(request), request_config(request)->limits.max_planning_steps,
                               request->arena, &cost->estimate);
    if (result != GUARD_DONE)
        return give_up(request, result);

    cost->result = judge(request);
    metrics_add(&costed_operations, cost->result, 1);
    if (metrics_are_on)
        series_observe(series_of(&estimated_cost, 0, 0, 0), cost->estimate.columns[0] * METRICS_UNIT);
    /* A subscription's fetches are made later, and for many clients at once. */
    bool runs_in_part = cost->result == COST_TOO_EXPENSIVE_FOR_SUBGRAPH &&
                        request->operation->definition->kind != OPERATION_SUBSCRIPTION;
    if (cost->result == COST_OK || runs_in_part || settings(request)->mode == CONFIG_COST_MEASURE)
        return STEP_CONTINUE;
    return refuse(request);
}

static enum step_result guard_subgraph(struct fetch *fetch, void *state)
{
    (void)state;
    const struct request *request = fetch->request;
    const struct request_cost *cost = cost_of(request);
    if (!cost || cost->result != COST_TOO_EXPENSIVE_FOR_SUBGRAPH ||
        settings(request)->mode == CONFIG_COST_MEASURE)
        return STEP_CONTINUE;
    VEC_EACH (column, cost->model->columns) {
        if (column.subgraph != fetch->subgraph || !is_exceeded(request, column_index))
            continue;
        char reason[REASON_BYTES];
        (void)snprintf(reason, sizeof reason,
                       "the estimated cost there is %.15g, which exceeds its maximum of %.15g",
                       cost->estimate.columns[column_index], max_of(request, column_index));
        return fetch_answer(fetch, &(struct fetch_result){ .code = codes[cost->result],
                                                           .reason = str_from(reason),
                                                           .is_unsent = true });
    }
    return STEP_CONTINUE;
}

static enum step_result count_answer(struct fetch *fetch, void *state)
{
    (void)state;
    struct request_cost *cost = cost_of(fetch->request);
    const struct subgraph_request *asked = fetch->asked;
    if (cost && cost->counts_actual &&
        settings(fetch->request)->actual_cost_mode == CONFIG_COST_BY_SUBGRAPH &&
        fetch->verdict != ANSWER_MALFORMED && asked->answer.len > 0)
        cost->actual +=
            cost_of_answer(cost->model, cost->estimate.argument_costs, asked->fetch, asked->answer);
    return STEP_CONTINUE;
}

static enum step_result report(struct request *request, struct payload *payload)
{
    struct request_cost *cost = cost_of(request);
    if (!cost || !(request->execution || cost->has_followed) || !payload->is_first ||
        payload->outcome != OUTCOME_EXECUTED)
        return STEP_CONTINUE;
    if (cost->counts_actual && settings(request)->actual_cost_mode == CONFIG_COST_BY_RESPONSE_SHAPE &&
        buffer_terminate(&payload->json))
        cost->actual =
            cost_of_response(cost->model, cost->estimate.argument_costs, buffer_str(&payload->json));
    cost->has_response = true;
    add_headers(request, payload);
    return STEP_CONTINUE;
}

static void write_notes(struct request *request, struct buffer *notes)
{
    buffer_append(notes, (struct str){ (const char *)&cost_of(request)->actual, sizeof(double) });
}

static bool read_notes(struct request *request, struct str notes)
{
    struct request_cost *cost = cost_of(request);
    if (cost) {
        memcpy(&cost->actual, notes.ptr, sizeof cost->actual);
        cost->has_followed = true;
    }
    return true;
}

static void write_context(const struct request *request, int key, struct buffer *json)
{
    const struct request_cost *cost = cost_of(request);
    if (cost && key == CONTEXT_COST_RESULT)
        json_write_string(json, str_from(codes[cost->result]));
    else if (cost && (key == CONTEXT_ESTIMATED_COST || (key == CONTEXT_ACTUAL_COST && cost->has_response)))
        buffer_format(
            json, "%.15g",
            MIN(key == CONTEXT_ACTUAL_COST ? cost->actual : cost->estimate.columns[0], DBL_MAX / 2));
}

static bool is_on(const struct generation *generation)
{
    return cost_settings(generation->config)->enabled;
}

static const struct step steps[] = {
    { PHASE_CHECK_PLAN, is_on, .request = { .run = limit_cost, .end = limit_cost_end } },
    { PHASE_GUARD, is_on,
      .fetch = { .out = guard_subgraph, .back = count_answer, .follow = fetch_follow_idly } },
    { PHASE_PAYLOAD, is_on, .payload.run = report },
    { 0 },
};

static bool check_directives(const struct inputs *inputs, struct diag *diag)
{
    const struct diag *problem = inputs->schema->costs.problem;
    return !problem || !cost_settings(inputs->config)->enabled ||
           diag_fail(diag, problem->offset, "demand_control cannot use this directive. %s", problem->message);
}

/* A worker's state is its cache of models, which has a third of the room for plans. */
static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    size_t bytes = is_on(worker_state->generation) ? worker_state->cache.max_bytes / 3 : 0;
    worker_state->cache.max_bytes -= bytes;
    cache_init(state, bytes);
    ((struct cache *)state)->max_new_count = MAX_NEW_OPERATIONS;
    return true;
}

static void disconnect(void *state)
{
    cache_free(state);
}

struct feature cost_feature = {
    .settings = &cost_table,
    .steps = steps,
    .write_context = write_context,
    .write_notes = write_notes,
    .read_notes = read_notes,
    .check = check_directives,
    .worker_size = sizeof(struct cache),
    .connect = connect_worker,
    .disconnect = disconnect,
};
