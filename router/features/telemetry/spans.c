#include "router/features/telemetry/spans.h"

#include "base/clock.h"
#include "router/features/telemetry/span_attributes.h"

/* By the ID's last 56 bits, which W3C Trace Context wants random, so that all replicas decide alike. */
static bool is_sampled(const struct trace_context *context, const struct config_tracing *config)
{
    if (!context->is_undecided && config->parent_based_sampler)
        return context->flags & TRACE_SAMPLED;
    const uint64_t range = (uint64_t)1 << 56;
    return context->trace_id.low % range < (uint64_t)(config->sampler * (double)range);
}

static struct trace_context new_context(unsigned formats)
{
    struct trace_id id = { trace_new_id(), trace_new_id() };
    /* X-Ray's IDs start with the time. */
    if (formats & PROPAGATE_XRAY)
        id.high = clock_unix_ms() / 1000 << 32 | id.high >> 32;
    return (struct trace_context){ .trace_id = id, .is_undecided = true };
}

struct trace *trace_begin(struct http_headers headers, const struct config_tracing *config,
                          struct arena *arena)
{
    struct propagation sent = config->propagation;
    sent.formats |= exporter_is_on && config->exports_with_w3c ? PROPAGATE_W3C : 0;
    struct propagation read = sent;
    read.formats |= config->passes_on_w3c ? PROPAGATE_W3C : 0;
    struct trace_context context;
    unsigned given_format = propagation_read(&read, headers, arena, &context);
    sent.formats |= given_format;
    bool is_wanted =
        exporter_is_on || sent.formats || config->response_trace_id.enabled || config->always_has_id;
    struct trace *trace = is_wanted ? arena_alloc(arena, sizeof *trace) : NULL;
    /* The response may outlive the config. */
    if (!trace || (sent.header_name.ptr && !(sent.header_name = arena_try_copy(arena, sent.header_name)).ptr))
        return NULL;
    if (!given_format)
        context = new_context(sent.formats);
    *trace = (struct trace){ context, .parent_id = context.span_id, .propagation = sent };
    /* A span that is never exported would cut the client's trace in two, so none is made up. */
    if (exporter_is_on || context.span_id == 0)
        trace->context.span_id = trace_new_id();
    if (!exporter_is_on && !context.is_undecided)
        return trace;

    bool sampled = is_sampled(&context, config);
    trace->is_recorded = sampled && exporter_is_on;
    /* W3C Trace Context wants this flag kept with the ID, and those that it does not define cleared. */
    trace->context.flags = (context.flags & TRACE_RANDOM_ID) | (sampled ? TRACE_SAMPLED : 0);
    trace->context.is_debug &= sampled;
    if (trace->is_recorded)
        trace->epoch_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
    return trace;
}

/* Unless spans are exported, what header rules have set comes first. */
static bool write_context(const struct trace *trace, const struct trace_context *context,
                          const struct response *response, struct arena *arena, struct http_headers *headers)
{
    struct propagation propagation = trace->propagation;
    if (!exporter_is_on)
        propagation.formats &= ~propagation_formats_in(&propagation, *headers);
    return propagation_write(&propagation, context, response->request_headers, arena, headers);
}

bool trace_pass_on(const struct trace *trace, struct fetch *fetch, uint64_t *span_id)
{
    struct trace_context context = trace->context;
    if (exporter_is_on)
        context.span_id = trace_new_id();
    *span_id = context.span_id;
    return write_context(trace, &context, fetch->request->response, fetch->arena, &fetch->outgoing.headers);
}

void spans_pass_trace(const struct response *response, const struct config *config, struct arena *arena,
                      struct http_headers *headers)
{
    const struct observation *observation = observation_of(response);
    const struct trace *trace = observation ? observation->trace : NULL;
    if (trace)
        write_context(trace, &trace->context, response, arena, headers);
    struct str baggage = config && telemetry_settings(config)->tracing.has_baggage
                             ? baggage_read(response->request_headers, arena)
                             : STR("");
    if (baggage.len > 0 && !http_headers_find(*headers, BAGGAGE))
        http_headers_append(headers, arena, BAGGAGE, baggage);
}

/* It would keep subscriptions from being shared. */
enum step_result spans_pass_baggage(struct fetch *fetch, void *state)
{
    (void)state;
    const struct request *request = fetch->request;
    bool is_mutation = fetch->asked && fetch->asked->is_mutation;
    if (request->is_subscription || http_headers_find(fetch->outgoing.headers, BAGGAGE) ||
        (!is_mutation && telemetry_withholds_baggage(request_config(request), fetch_settings(fetch))))
        return STEP_CONTINUE;
    struct str baggage = baggage_read(request->headers, fetch->arena);
    if (baggage.len > 0 && !http_headers_append(&fetch->outgoing.headers, fetch->arena, BAGGAGE, baggage))
        return fetch_answer(fetch, &fetch_out_of_memory);
    return STEP_CONTINUE;
}

/* For a trace that is recorded. Of the span's context only `span_id` need be set. Any span but the request's
 * own becomes a child of that. */
static void trace_record(const struct trace *trace, const struct span_notes *notes, struct span span)
{
    span_amend(&span, notes);
    uint64_t span_id = span.context.span_id;
    span.parent_id = span_id == trace->context.span_id ? trace->parent_id : trace->context.span_id;
    span.context = trace->context;
    span.context.span_id = span_id;
    span_export(&span, trace->epoch_offset_ns);
}

void spans_add_trace_id(const struct observation *observation, struct http_response *head,
                        struct arena *arena)
{
    char *id = arena_alloc(arena, TRACE_ID_TEXT_BYTES);
    if (id)
        http_headers_append(
            &head->headers, arena, observation->trace_id_header,
            trace_id_format(observation->trace->context.trace_id, observation->trace_id_format, id));
}

enum step_result spans_ask_for_times(struct request *request)
{
    request->is_traced = recorded_trace(observation_of(request->response)) != NULL;
    if (request->is_traced)
        request->times = request_add_state(request, &telemetry_feature, sizeof *request->times);
    return STEP_CONTINUE;
}

void spans_record_inner(const struct request *request, struct span span)
{
    span.context.span_id = trace_new_id();
    span.kind = SPAN_INTERNAL;
    if (span.start_ns > 0)
        trace_record(observation_of(request->response)->trace, NULL, span);
}

/* Once it is planned, or else as it ends. */
static void record_lookup(const struct request *request, const struct cache_note *note)
{
    struct fields fields = {
        { LOG_STR("subgraph.name", request->worker_state->client->items[note->subgraph].endpoint->name),
          LOG_TEXT("cache.status", cache_note_status(note)), LOG_INT("cache.hits", note->hits),
          LOG_INT("cache.stale_hits", note->stale_hits), LOG_INT("cache.misses", note->misses) },
        5
    };
    if (note->unstored_reason)
        fields_add(&fields, LOG_TEXT("cache.not_stored_because", note->unstored_reason));
    spans_record_inner(request, (struct span){ .name = STR("response_cache.lookup"),
                                               .start_ns = note->end_ns > 0 ? note->start_ns : 0,
                                               .end_ns = note->end_ns,
                                               .attributes = fields.items,
                                               .attribute_count = fields.count });
}

static void record_times(struct request *request)
{
    const struct request_times *times = request->times;
    if (!times)
        return;
    request->times = NULL;
    spans_record_inner(request, (struct span){ .name = STR("parse_query"),
                                               .start_ns = times->parsing_start_ns,
                                               .end_ns = times->parsing_end_ns,
                                               .has_failed = !request->operation });
    spans_record_inner(request,
                       (struct span){ .name = STR("query_planning"),
                                      .start_ns = times->planning_start_ns,
                                      .end_ns = times->planning_end_ns,
                                      .has_failed = !request->program,
                                      .attributes = &LOG_BOOL("router.cache_hit", times->was_plan_cached),
                                      .attribute_count = 1 });
}

void spans_record_request(struct request *request)
{
    record_times(request);
    for (const struct cache_note *note = request->cache_notes; note && request->is_traced; note = note->next)
        record_lookup(request, note);
}

enum step_result spans_record_plan(struct request *request)
{
    record_times(request);
    return STEP_CONTINUE;
}

void spans_record_fetch(const struct fetch *fetch, const struct observed_fetch *observed, uint64_t end_ns,
                        int status, enum fetch_fault fault)
{
    const struct trace *trace = recorded_trace(observation_of(fetch->request->response));
    struct fields fields = { { LOG_STR("subgraph.name", fetch_link(fetch)->endpoint->name) }, 1 };
    const struct subgraph_request *asked = fetch->asked;
    fields_add(&fields, LOG_INT("router.fetch", asked->fetch + 1));
    if (fetch->request->program->fetches.items[asked->fetch].root_target == PROGRAM_NONE) {
        fields_add(&fields, LOG_INT("router.needed_entities", asked->row_count));
        fields_add(&fields, LOG_INT("router.sent_entities", asked->entity_count));
    }
    if (status != 0)
        fields_add(&fields, LOG_INT("http.response.status_code", status));
    fields_add(&fields, LOG_STR("error.type", word(fault_words[fault])));
    if (fetch->is_shared)
        fields_add(&fields, LOG_BOOL("router.deduplicated", true));
    if (fetch->merged_count > 0)
        fields_add(&fields, LOG_INT("router.merged_fetches", fetch->merged_count));
    if (asked->reused_count > 0)
        fields_add(&fields, LOG_INT("router.reused_entities", asked->reused_count));
    trace_record(trace, observed->span_notes,
                 (struct span){ .context.span_id = observed->span_id,
                                .name = STR("subgraph"),
                                .kind = SPAN_CLIENT,
                                .start_ns = observed->start_ns,
                                .end_ns = end_ns,
                                .has_failed = fault != FAULT_NONE && fault != FAULT_CANCELLED,
                                .attributes = fields.items,
                                .attribute_count = fields.count });
}

void spans_record_response(struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    struct str type = word(operation_words[observation->operation_type]);
    struct fields fields = { .count = 0 };
    fields_add(&fields, LOG_STR("http.request.method", word(method_words[method_of(response)])));
    fields_add(&fields, LOG_STR("url.path", response->path));
    fields_add(&fields, LOG_INT("http.response.status_code", observation->status));
    fields_add(&fields, LOG_STR("graphql.operation.type", type));
    fields_add(&fields, LOG_STR("graphql.operation.name", observation->operation_name));
    fields_add(&fields, LOG_STR("router.result", word(result_words[response->result])));
    fields_add(&fields, LOG_STR("client.name", observation->client_name));
    fields_add(&fields, LOG_STR("client.version", observation->client_version));
    char address[INET6_ADDRSTRLEN];
    fields_add(&fields, LOG_STR("request.id", mentioned_id(response)));
    fields_add(&fields, LOG_STR("client.address", mentioned_address(response, address)));

    char text[sizeof "subscription " + MAX_NAME_BYTES];
    char *end = mempcpy(text, type.ptr, type.len);
    *end++ = ' ';
    end = mempcpy(end, str_bytes(observation->operation_name), observation->operation_name.len);
    struct str name = str_trim((struct str){ text, (size_t)(end - text) });
    trace_record(observation->trace, observation->span_notes,
                 (struct span){
                     .context.span_id = observation->trace->context.span_id,
                     .name = name.len > 0 ? name : STR("GraphQL Operation"),
                     .kind = SPAN_SERVER,
                     .start_ns = observation->start_ns,
                     .end_ns = end_ns,
                     .has_failed = response->result == RESULT_ERRORS || response->result == RESULT_FAILED,
                     .attributes = fields.items,
                     .attribute_count = fields.count,
                 });
}
