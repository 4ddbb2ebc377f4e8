#include "router/features/telemetry/instrumentation.h"

#include "base/clock.h"
#include "base/json_scan.h"
#include "router/features/telemetry/spans.h"

extern struct feature instrumentation_feature;

/* What the router service needs of a request that may end before its response. */
struct instrumented {
    struct worker_state *worker_state; /* NULL once the response has been observed */
    const struct value *kept;
    struct http_headers headers;
    struct str json;
};

static struct instrumented *instrumented_of(const struct response *response)
{
    return response ? response->states[instrumentation_feature.index] : NULL;
}

bool instrumentation_is_on(const struct config *config)
{
    (void)config;
    return false;
}

static struct str write_trace_id(const struct scope_notes *notes, unsigned format, struct arena *arena)
{
    char text[TRACE_ID_TEXT_BYTES];
    return arena_try_copy(
        arena, trace_id_format(observation_of(notes->response)->trace->context.trace_id, format, text));
}

/* Accepts NULL. */
static struct scope_notes notes_of(const struct response *response)
{
    const struct observation *observation = observation_of(response);
    if (!observation)
        return (struct scope_notes){ 0 };
    return (struct scope_notes){ response, .operation_name = observation->operation_name,
                                 .operation_kind = word(operation_words[observation->operation_type]),
                                 .write_trace_id = observation->trace ? write_trace_id : NULL };
}

static void note_times(struct scope_notes *notes, const struct observation *observation, uint64_t end_ns)
{
    uint64_t waited_ns = wait_ns(&observation->wait, end_ns);
    notes->has_response = true;
    notes->duration_ns = end_ns - observation->start_ns;
    notes->overhead_ns = notes->duration_ns > waited_ns ? notes->duration_ns - waited_ns : 0;
    notes->active_fetches = observation->wait.fetches;
}

static void pass_moment(enum service service, enum moment moment, struct scope scope)
{
    struct arena scratch = { 0 };
    scope.arena = &scratch;
    (void)service, (void)moment, (void)scope;
    arena_free(&scratch);
}

static void pass_response(enum service service, struct scope scope)
{
    if (scope.notes->error.len > 0)
        pass_moment(service, ON_ERROR, scope);
    pass_moment(service, ON_RESPONSE, scope);
}

/* Router */

static struct request stand_in_for(struct response *response)
{
    return (struct request){ .arena = response->arena,
                             .asker = &response->asker,
                             .headers = response->request_headers,
                             .worker_state = instrumented_of(response)->worker_state };
}

void instrumentation_begin_response(struct response *response, const struct worker_state *worker_state)
{
    struct instrumented *instrumented =
        response_add_state(response, &instrumentation_feature, sizeof *instrumented);
    if (!instrumented)
        return;
    instrumented->worker_state = worker_state_retain((struct worker_state *)worker_state);
    const struct request stand_in = stand_in_for(response);
    const struct scope_notes notes = notes_of(response);
    pass_moment(SERVICE_ROUTER, ON_REQUEST, (struct scope){ &stand_in, .notes = &notes });
}

void instrumentation_note_head(struct response *response, const struct response_part *part)
{
    struct instrumented *instrumented = instrumented_of(response);
    if (!instrumented || !instrumented->worker_state)
        return;
    struct arena *arena = response->arena;
    if (part->head.content_type.len > 0)
        http_headers_append(&instrumented->headers, arena, STR("content-type"),
                            arena_try_copy(arena, part->head.content_type));
    VEC_EACH (header, part->head.headers)
        http_headers_append(&instrumented->headers, arena, arena_try_copy(arena, header.name),
                            arena_try_copy(arena, header.value));
    /* A batch, or a refusal that was no payload. */
    if (!instrumented->json.ptr && instrumented->worker_state->generation->config->reads_bodies &&
        !part->bytes.failed && !http_headers_find(part->head.headers, STR("content-encoding")))
        instrumented->json = arena_try_copy(arena, buffer_str(&part->bytes));
}

void instrumentation_end_response(struct response *response, uint64_t end_ns)
{
    struct instrumented *instrumented = instrumented_of(response);
    if (!instrumented || !instrumented->worker_state)
        return;
    const struct observation *observation = observation_of(response);
    const struct request stand_in = stand_in_for(response);
    struct scope_notes notes = notes_of(response);
    note_times(&notes, observation, end_ns);
    notes.kept = instrumented->kept;
    notes.response_bytes = observation->response_bytes;
    if (observation->status >= 500)
        notes.error = observation->reason.len > 0 ? observation->reason : STR("the request failed");
    pass_response(SERVICE_ROUTER,
                  (struct scope){ &stand_in, .status = observation->status, .headers = instrumented->headers,
                                  .json = instrumented->json, .has_errors = observation->errors.sent > 0,
                                  .is_first = true, .notes = &notes });
    worker_state_release(instrumented->worker_state);
    instrumented->worker_state = NULL;
}

/* Supergraph */

static void keep_for_router(const struct request *request)
{
    struct instrumented *instrumented = instrumented_of(request->response);
    if (!instrumented || !instrumented->worker_state || instrumented->kept)
        return;
    const struct scope_notes notes = notes_of(request->response);
    instrumented->kept =
        selectors_keep(instrumented->worker_state->generation->config,
                       &(struct scope){ request, request->arena, .notes = &notes }, request->response->arena);
}

static struct scope_notes notes_of_request(const struct request *request)
{
    struct scope_notes notes = notes_of(request->response);
    note_times(&notes, observation_of(request->response), clock_now_ns());
    return notes;
}

static enum step_result begin_operation(struct request *request)
{
    if (!observation_of(request->response))
        return STEP_CONTINUE;
    request->states[instrumentation_feature.index] = request; /* only a mark */
    const struct scope_notes notes = notes_of(request->response);
    pass_moment(SERVICE_SUPERGRAPH, ON_REQUEST, (struct scope){ request, .notes = &notes });
    return STEP_CONTINUE;
}

static void end_operation(struct request *request)
{
    if (request->is_streaming || !request->is_abandoned || !request->states[instrumentation_feature.index])
        return;
    keep_for_router(request);
    const struct scope_notes notes = notes_of_request(request);
    pass_response(SERVICE_SUPERGRAPH,
                  (struct scope){ request, .status = STATUS_CLIENT_LEFT, .notes = &notes });
}

static enum step_result observe_payload(struct request *request, struct payload *payload)
{
    if (!observation_of(request->response))
        return STEP_CONTINUE;
    struct buffer json = { 0 };
    if (request_config(request)->reads_bodies && !payload->json.failed) {
        buffer_append(&json, payload_json(payload));
        if (payload->is_open)
            extensions_close(&json);
    }
    struct instrumented *instrumented = instrumented_of(request->response);
    if (payload->is_first)
        keep_for_router(request);
    if (payload->is_first && instrumented && !request->response->is_batch)
        instrumented->json = arena_try_copy(request->response->arena, buffer_str(&json));

    /* An open subscription has lost its states. */
    if (request->states[instrumentation_feature.index] || (request->is_subscription && !request->operation)) {
        struct scope_notes notes = notes_of_request(request);
        notes.response_bytes = payload_json(payload).len;
        if (payload->json.failed || payload->outcome == OUTCOME_OVERLOADED ||
            payload->kind == PAYLOAD_FAILURE)
            notes.error = payload->reason.len > 0 ? payload->reason : STR("the operation failed");
        /* What a payload says of its errors counts earlier parts too, and says nothing of events. */
        bool has_errors = payload->kind == PAYLOAD_RESULT
                              ? payload->has_errors || payload->outcome != OUTCOME_EXECUTED
                              : payload_count_errors(payload, NULL) > 0;
        const struct scope scope = { request,
                                     .status = payload_status(payload),
                                     .headers = payload->headers,
                                     .json = json.failed ? STR("") : buffer_str(&json),
                                     .has_errors = has_errors,
                                     .is_first = payload->is_first,
                                     .notes = &notes };
        if (payload->is_first)
            pass_response(SERVICE_SUPERGRAPH, scope);
        else if (notes.error.len > 0)
            pass_moment(SERVICE_SUPERGRAPH, ON_ERROR, scope);
        if (notes.response_bytes > 0)
            pass_moment(SERVICE_SUPERGRAPH, ON_EVENT_RESPONSE, scope);
    }
    buffer_free(&json);
    return STEP_CONTINUE;
}

/* Subgraph */

void instrumentation_begin_fetch(struct fetch *fetch, struct observed_fetch *observed)
{
    const struct request *request = fetch->request;
    observed->is_instrumented = true;
    observed->body = fetch->outgoing.body;
    if (observed->body.len == 0 && request_config(request)->reads_bodies && !fetch->is_shared)
        observed->body = execution_body(request->execution, fetch->asked);
    struct scope_notes notes = notes_of(request->response);
    notes.fetch_body = observed->body;
    pass_moment(SERVICE_SUBGRAPH, ON_REQUEST, (struct scope){ request, .fetch = fetch, .notes = &notes });
}

void instrumentation_end_fetch(const struct fetch *fetch, struct observed_fetch *observed, uint64_t end_ns,
                               enum fetch_fault fault)
{
    const struct fetch_result *result = fault == FAULT_CANCELLED ? NULL : fetch->result;
    struct scope_notes notes = notes_of(fetch->request->response);
    notes.fetch_body = observed->body;
    notes.has_response = true;
    notes.duration_ns = end_ns - observed->start_ns;
    struct scope scope = { fetch->request, .fetch = fetch, .notes = &notes };
    if (result && result->body) {
        notes.response_bytes = result->body->bytes.len;
        scope.status = result->status;
        scope.headers = result->headers;
        scope.json = answer_of(fetch);
        scope.has_errors = fault != FAULT_NONE;
    }
    if (fault == FAULT_TIMEOUT)
        notes.error = STR("request timed out"); /* as conditions written for Apollo Router have it */
    else if (fault == FAULT_MALFORMED)
        notes.error = STR("the answer is not a GraphQL response");
    else if (result && !result->body)
        notes.error = result->reason.len > 0 ? result->reason : word(fault_words[fault]);
    pass_response(SERVICE_SUBGRAPH, scope);
}

static bool is_on(const struct generation *generation)
{
    return instrumentation_is_on(generation->config);
}

static const struct step steps[] = {
    { PHASE_PARSE, is_on, .request = { begin_operation, end_operation, .is_skipped_on_recheck = true } },
    { PHASE_GATHER, is_on, .payload.run = observe_payload },
    { 0 },
};

struct feature instrumentation_feature = { .steps = steps };
