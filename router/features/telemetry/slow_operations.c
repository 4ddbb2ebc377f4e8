/* Logs each operation that takes too long, with the requests to subgraphs that it waited for. */
#include "base/clock.h"
#include "router/core/critical_path.h"
#include "router/features/telemetry/log_format.h"

extern struct feature slow_operations_feature;

enum { MAX_PATH_REQUESTS = 16, MAX_REQUEST_FIELDS = 12 };

struct noted_request {
    struct timed_request timed;
    struct str subgraph;
    uint32_t entities, merged_count, resends, queued_ms, retried_ms;
    int status;
    enum fetch_fault fault;
    bool is_shared;
};

/* Its times count from the start of the client's request. */
struct timeline {
    uint64_t origin_us, admitted_us;
    struct timed_requests requests;
    bool is_follower; /* it was given the response of an equal operation, and has no requests of its own */
    bool has_ended;
};

static struct timeline *timeline_of(const struct request *request)
{
    return request->states[slow_operations_feature.index];
}

static uint64_t elapsed_us(const struct timeline *timeline)
{
    return clock_now_ns() / NS_PER_US - timeline->origin_us;
}

static enum step_result begin(struct request *request)
{
    const struct observation *observation = observation_of(request->response);
    struct timeline *timeline =
        observation ? request_add_state(request, &slow_operations_feature, sizeof *timeline) : NULL;
    if (timeline) {
        timeline->origin_us = observation->start_ns / NS_PER_US;
        timeline->admitted_us = loop_now_us(request->host->loop) - timeline->origin_us;
    }
    return STEP_CONTINUE;
}

static enum step_result note_start(struct fetch *fetch, void *state)
{
    struct timeline *timeline = timeline_of(fetch->request);
    struct noted_request *noted = timeline ? arena_alloc(fetch->request->arena, sizeof *noted) : NULL;
    if (!noted)
        return STEP_CONTINUE;
    *noted = (struct noted_request){ { .fetch = fetch->asked->fetch, .start_us = elapsed_us(timeline) },
                                     fetch_link(fetch)->endpoint->name,
                                     .entities = fetch->asked->entities_left,
                                     .fault = FAULT_CANCELLED };
    timed_requests_add(&timeline->requests, &noted->timed);
    *(struct noted_request **)state = noted;
    return STEP_CONTINUE;
}

static enum step_result note_result(struct fetch *fetch, void *state)
{
    struct noted_request *noted = *(struct noted_request **)state;
    if (!noted)
        return STEP_CONTINUE;
    /* It ended when the loop woke. Reading its answer is the router's own time. */
    uint64_t end_us = loop_now_us(fetch->request->host->loop) - timeline_of(fetch->request)->origin_us;
    noted->timed.end_us = end_us > noted->timed.start_us ? end_us : noted->timed.start_us;
    noted->timed.has_ended = true;
    noted->merged_count = fetch->merged_count;
    noted->is_shared = fetch->is_shared;
    noted->resends = fetch->result->resends;
    noted->queued_ms = fetch->result->queued_ms;
    noted->retried_ms = fetch->result->retried_ms;
    noted->status = fetch->result->status;
    noted->fault = fault_of(fetch);
    return STEP_CONTINUE;
}

static void note_following(struct fetch *fetch)
{
    if (timeline_of(fetch->request))
        timeline_of(fetch->request)->is_follower = true;
}

static struct log_field describe(const struct noted_request *noted, struct log_field *fields)
{
    struct log_field *next = fields;
    *next++ = LOG_INT("fetch", noted->timed.fetch + 1);
    *next++ = LOG_STR("subgraph", noted->subgraph);
    *next++ = LOG_INT("start_us", noted->timed.start_us);
    *next++ = LOG_INT("duration_us", noted->timed.end_us - noted->timed.start_us);
    const struct log_field optional[] = {
        LOG_INT("entities", noted->entities),
        LOG_INT("queued_us", (uint64_t)noted->queued_ms * 1000),
        LOG_INT("retries", noted->resends),
        LOG_INT("retried_us", (uint64_t)noted->retried_ms * 1000),
        LOG_INT("merged_fetches", noted->merged_count),
        LOG_BOOL("deduplicated", noted->is_shared),
        LOG_INT("status", noted->status),
    };
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (optional[i].number != 0)
            *next++ = optional[i];
    if (noted->fault != FAULT_NONE)
        *next++ = LOG_TEXT("error_type", fault_words[noted->fault]);
    return LOG_OBJECT(NULL, fields, next - fields);
}

/* Without `has_program`, the request's operation and program may be gone. */
static void end(struct request *request, bool has_program)
{
    struct timeline *timeline = timeline_of(request);
    if (!timeline || timeline->has_ended || request->is_subscription)
        return;
    timeline->has_ended = true;
    uint64_t duration_us = elapsed_us(timeline);
    if (duration_us / 1000 < telemetry_settings(request_config(request))->slow_operations.over_ms ||
        !log_is_enabled(LOG_LEVEL_WARN))
        return;

    struct log_field path[MAX_PATH_REQUESTS], path_fields[MAX_PATH_REQUESTS][MAX_REQUEST_FIELDS];
    size_t length = 0, request_count = 0;
    uint64_t waited_us = 0;
    if (has_program)
        critical_path_mark(&timeline->requests, duration_us, request->program, request->arena);
    for (const struct timed_request *each = timeline->requests.first; each;
         each = each->next, request_count++) {
        waited_us += each->is_critical ? each->end_us - each->start_us : 0;
        if (each->is_critical && length < MAX_PATH_REQUESTS) {
            path[length] = describe((const struct noted_request *)each, path_fields[length]);
            length++;
        }
    }

    const struct observation *observation = observation_of(request->response);
    const struct ast_operation *definition = has_program ? request->operation->definition : NULL;
    struct fields fields = { .count = 0 };
    if (definition)
        fields_add(&fields, LOG_TEXT("operation_type", operation_words[1 + definition->kind]));
    /* What the observation has of a batch may be another member's. */
    fields_add(&fields,
               LOG_STR("operation_name", definition                    ? cut_name(definition->name.text)
                                         : request->response->is_batch ? STR("")
                                                                       : observation->operation_name));
    fields_add(&fields, LOG_STR("client_name", observation->client_name));
    fields_add(&fields, LOG_STR("client_version", observation->client_version));
    fields_add(&fields, LOG_STR("request_id", logged_id(request->response)));
    fields_add(&fields, LOG_INT("duration_us", duration_us));
    if (request->is_abandoned)
        fields_add(&fields, LOG_BOOL("cancelled", true));
    if (timeline->is_follower) {
        fields_add(&fields, LOG_BOOL("deduplicated", true));
    } else {
        fields_add(&fields, LOG_INT("router_us", duration_us > waited_us ? duration_us - waited_us : 0));
        fields_add(&fields, LOG_INT("router_queued_us", timeline->admitted_us));
        fields_add(&fields, LOG_INT("fetches", request_count));
        fields_add(&fields, LOG_LIST("critical_path", path, length));
    }
    static struct log_limit limit;
    log_about_response(LOG_LEVEL_WARN, &limit, "An operation was slow", &fields, request->response);
}

static enum step_result go_on(struct request *request)
{
    (void)request;
    return STEP_CONTINUE;
}

/* A coprocessor may also rewind the request to an earlier phase. */
static void end_with_program(struct request *request)
{
    if (request->execution || request->is_streaming || request->is_abandoned)
        end(request, true);
}

static void end_without_program(struct request *request)
{
    end(request, false);
}

static bool is_on(const struct generation *generation)
{
    return telemetry_settings(generation->config)->slow_operations.is_on;
}

static const struct step steps[] = {
    { PHASE_ADMIT, is_on, .request = { begin, end_without_program, .is_skipped_on_recheck = true } },
    { PHASE_PLAN, is_on, .request = { go_on, end_with_program, .is_skipped_on_recheck = true } },
    { PHASE_OBSERVE, is_on,
      .fetch = { note_start, note_result, .state_size = sizeof(struct noted_request *),
                 .follow = note_following } },
    { 0 },
};

struct feature slow_operations_feature = { .steps = steps };
