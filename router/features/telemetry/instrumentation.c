#include "router/features/telemetry/instrumentation.h"

#include "base/clock.h"
#include "router/features/telemetry/custom_instruments.h"
#include "router/features/telemetry/events.h"
#include "router/features/telemetry/log_format.h"
#include "router/features/telemetry/spans.h"

extern struct feature instrumentation_feature;

struct instrumentation_settings {
    struct span_settings spans;
    struct event_settings events;
    struct logging_settings logging;
};

static const struct setting rows[] = {
    { "telemetry.exporters.logging", &setting_logging, IN(struct instrumentation_settings, logging) },
    { "telemetry.instrumentation.spans", &setting_spans, IN(struct instrumentation_settings, spans) },
    { "telemetry.instrumentation.events", &setting_events, IN(struct instrumentation_settings, events) },
    { IGNORED("telemetry.instrumentation.*", "there are only spans, events and instruments") },
    { 0 },
};

static struct instrumentation_settings *settings_of(const struct config *config)
{
    return config_settings(config, instrumentation_feature.settings);
}

static void finish(struct config_reader *reader)
{
    struct instrumentation_settings *settings = settings_of(reader->config);
    logging_complete(reader, &settings->logging);
    telemetry_settings(reader->config)->tracing.always_has_id |=
        settings->events.has_any || settings->spans.is_set;
}

static struct settings_table table = { "Telemetry", rows, .finish = finish,
                                       .size = sizeof(struct instrumentation_settings) };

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
    return settings_of(config)->spans.is_set || settings_of(config)->events.has_any ||
           instruments_are_configured(config);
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

/* The span that a moment belongs to. */
struct occasion {
    enum service service;
    struct span_notes *span_notes; /* NULL if no one reads them */
    uint64_t span_id;
};

static struct occasion occasion_of(enum service service, const struct response *response)
{
    const struct observation *observation = observation_of(response);
    return (struct occasion){ service, observation->span_notes,
                              observation->trace ? observation->trace->context.span_id : 0 };
}

/* The attributes that the spans around an event have so far. Those of the outer ones have no response yet. */
static void describe_spans(enum service innermost, const struct scope *scope, struct line_context *context)
{
    struct scope_notes notes = *scope->notes;
    notes.has_response = false;
    const struct scope outer = { scope->request, scope->arena, .notes = &notes };
    for (enum service service = 0; service <= innermost; service++) {
        struct attributes attributes = settings_of(request_config(scope->request))->spans.attributes[service];
        struct log_field *fields =
            attributes.count > 0 ? arena_alloc(scope->arena, attributes.count * sizeof *fields) : NULL;
        if (fields)
            context->spans[service] = (struct field_list){
                fields, attributes_evaluate(attributes, service == innermost ? scope : &outer, fields)
            };
    }
}

static void raise_event(const struct event *event, const struct occasion *occasion, const struct scope *scope)
{
    const struct observation *observation = observation_of(scope->notes->response);
    bool is_logged = log_is_enabled(event->level);
    /* A subscription's span would grow for as long as that is open. */
    bool is_recorded = occasion->span_notes && recorded_trace(observation) &&
                       !(scope->notes->response->is_endless && occasion->service != SERVICE_ROUTER) &&
                       (is_logged || event->level <= LOG_LEVEL_INFO);
    if (!is_logged && !is_recorded)
        return;
    struct log_field room[MAX_ATTRIBUTES + 1];
    struct field_list fields = event_fields(event, occasion->service, scope, room);
    if (is_recorded)
        span_notes_add_event(occasion->span_notes, event->message, fields);
    struct line_context context = { observation ? observation->trace : NULL, occasion->span_id,
                                    .arena = scope->arena };
    if (is_logged && log_shows_spans())
        describe_spans(occasion->service, scope, &context);
    if (is_logged)
        log_event(event->level, event->message.ptr, fields, &context);
}

static void record_supergraph_span(struct attributes attributes, const struct scope *scope)
{
    const struct observation *observation = observation_of(scope->notes->response);
    if (!recorded_trace(observation))
        return;
    struct span_notes notes = { .arena = scope->arena };
    span_notes_take_attributes(&notes, attributes, scope);
    struct span span = { .name = STR("supergraph"),
                         .start_ns = observation->start_ns,
                         .end_ns = observation->start_ns + scope->notes->duration_ns,
                         .has_failed = scope->notes->error.len > 0 };
    span_amend(&span, &notes);
    spans_record_inner(scope->request, span);
}

static void pass_moment(struct occasion occasion, enum moment moment, struct scope scope)
{
    struct arena scratch = { 0 };
    scope.arena = &scratch;
    enum service service = occasion.service;
    const struct instrumentation_settings *settings = settings_of(request_config(scope.request));
    VEC_EACH (event, settings->events.of[service])
        if (event_is_due(&event, moment, &scope))
            raise_event(&event, &occasion, &scope);
    instruments_observe(service, moment, &scope);

    struct attributes attributes = settings->spans.attributes[service];
    if (moment == ON_RESPONSE && service != SERVICE_SUPERGRAPH && occasion.span_notes)
        span_notes_take_attributes(occasion.span_notes, attributes, &scope);
    if (moment == ON_RESPONSE && service == SERVICE_SUPERGRAPH && attributes.count > 0)
        record_supergraph_span(attributes, &scope);
    arena_free(&scratch);
}

static void pass_response(struct occasion occasion, struct scope scope)
{
    if (scope.notes->error.len > 0)
        pass_moment(occasion, ON_ERROR, scope);
    pass_moment(occasion, ON_RESPONSE, scope);
}

/* Router */

static struct request stand_in_for(struct response *response)
{
    return (struct request){ .arena = response->arena,
                             .requester = &response->requester,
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
    struct observation *observation = observation_of(response);
    if (recorded_trace(observation) || settings_of(worker_state->generation->config)->spans.is_set)
        observation->span_notes = span_notes_create(response->arena);
    const struct request stand_in = stand_in_for(response);
    const struct scope_notes notes = notes_of(response);
    pass_moment(occasion_of(SERVICE_ROUTER, response), ON_REQUEST,
                (struct scope){ &stand_in, .notes = &notes });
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
    pass_response(occasion_of(SERVICE_ROUTER, response),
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
    pass_moment(occasion_of(SERVICE_SUPERGRAPH, request->response), ON_REQUEST,
                (struct scope){ request, .notes = &notes });
    return STEP_CONTINUE;
}

static void end_operation(struct request *request)
{
    if (request->is_streaming || !request->is_abandoned || !request->states[instrumentation_feature.index])
        return;
    keep_for_router(request);
    const struct scope_notes notes = notes_of_request(request);
    pass_response(occasion_of(SERVICE_SUPERGRAPH, request->response),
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
            pass_response(occasion_of(SERVICE_SUPERGRAPH, request->response), scope);
        else if (notes.error.len > 0)
            pass_moment(occasion_of(SERVICE_SUPERGRAPH, request->response), ON_ERROR, scope);
        if (notes.response_bytes > 0)
            pass_moment(occasion_of(SERVICE_SUPERGRAPH, request->response), ON_EVENT_RESPONSE, scope);
    }
    buffer_free(&json);
    return STEP_CONTINUE;
}

/* Subgraph */

void instrumentation_begin_fetch(struct fetch *fetch, struct observed_fetch *observed)
{
    const struct request *request = fetch->request;
    observed->is_instrumented = true;
    if (recorded_trace(observation_of(request->response)))
        observed->span_notes = span_notes_create(request->arena);
    observed->body = fetch->outgoing.body;
    if (observed->body.len == 0 && request_config(request)->reads_bodies && !fetch->is_shared)
        observed->body = execution_body(request->execution, fetch->asked);
    struct scope_notes notes = notes_of(request->response);
    notes.fetch_body = observed->body;
    pass_moment((struct occasion){ SERVICE_SUBGRAPH, observed->span_notes, observed->span_id }, ON_REQUEST,
                (struct scope){ request, .fetch = fetch, .notes = &notes });
}

void instrumentation_end_fetch(const struct fetch *fetch, struct observed_fetch *observed, uint64_t end_ns,
                               enum fetch_fault fault)
{
    const struct fetch_result *result = fault == FAULT_CANCELLED ? NULL : fetch->result;
    struct scope_notes notes = notes_of(fetch->request->response);
    notes.fetch_body = observed->body;
    notes.has_response = true;
    notes.duration_ns = end_ns - observed->start_ns;
    notes.fault = word(fault_words[fault]);
    struct scope scope = { fetch->request, .fetch = fetch, .notes = &notes };
    if (result && result->body) {
        notes.response_bytes = result->body->bytes.len;
        scope.status = result->status;
        scope.headers = result->headers;
        scope.json = answer_of(fetch);
    } else if (result) {
        notes.failure_status = fault == FAULT_TIMEOUT ? 504 : 500;
    }
    scope.has_errors = fault != FAULT_NONE && fault != FAULT_CANCELLED;
    if (fault == FAULT_TIMEOUT)
        notes.error = STR("request timed out"); /* as conditions written for Apollo Router have it */
    else if (fault == FAULT_MALFORMED)
        notes.error = STR("the answer is not a GraphQL response");
    else if (result && !result->body)
        notes.error = result->reason.len > 0 ? result->reason : word(fault_words[fault]);
    pass_response((struct occasion){ SERVICE_SUBGRAPH, observed->span_notes, observed->span_id }, scope);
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

static bool start(const struct config *config, struct diag *diag)
{
    return log_format_start(&settings_of(config)->logging) || diag_out_of_memory(diag);
}

static void announce(const struct generation *generation, const struct config *previous)
{
    if (previous && settings_of(previous)->logging.hash != settings_of(generation->config)->logging.hash)
        log_warn("A setting of telemetry.exporters.logging has changed, which needs a restart");
}

struct feature instrumentation_feature = {
    .settings = &table, .steps = steps, .start = start, .announce = announce
};
