#include "router/features/telemetry/spans.h"

#include "base/clock.h"

/* By the ID's last 56 bits, which W3C Trace Context wants random, so that all replicas decide alike. */
static bool is_sampled(const struct trace *trace, const struct config_tracing *config)
{
    if (trace->parent_id != 0 && config->parent_based_sampler)
        return trace->context.flags & TRACE_SAMPLED;
    const uint64_t range = (uint64_t)1 << 56;
    return trace->context.trace_id.low % range < (uint64_t)(config->sampler * (double)range);
}

struct trace *trace_begin(struct http_headers headers, const struct config_tracing *config,
                          struct arena *arena)
{
    struct trace_context context;
    bool may_start = exporter_is_on || config->propagation == CONFIG_PROPAGATE_ALWAYS;
    bool has_parent = (may_start || config->propagation == CONFIG_PROPAGATE_GIVEN) &&
                      trace_context_read(headers, arena, &context);
    bool is_wanted = has_parent || may_start || config->response_trace_id.enabled;
    struct trace *trace = is_wanted ? arena_alloc(arena, sizeof *trace) : NULL;
    if (!trace)
        return NULL;
    *trace = has_parent ? (struct trace){ .context = context, .parent_id = context.span_id }
                        : (struct trace){ .context.trace_id = { trace_new_id(), trace_new_id() } };
    trace->is_passed_on = has_parent || may_start;
    /* A span that is never exported would cut the client's trace in two, so none is made up. */
    if (has_parent && !exporter_is_on)
        return trace;

    bool sampled = is_sampled(trace, config);
    trace->is_recorded = sampled && exporter_is_on;
    trace->context.span_id = trace_new_id();
    /* W3C Trace Context wants this flag kept with the ID, and those that it does not define cleared. */
    trace->context.flags = (trace->context.flags & TRACE_RANDOM_ID) | (sampled ? TRACE_SAMPLED : 0);
    if (trace->is_recorded)
        trace->epoch_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
    return trace;
}

bool trace_pass_on(const struct trace *trace, struct arena *arena, struct http_headers *headers,
                   uint64_t *span_id)
{
    struct trace_context context = trace->context;
    if (exporter_is_on)
        context.span_id = trace_new_id();
    else if (!trace->is_passed_on || http_headers_find(*headers, TRACEPARENT))
        return true;
    *span_id = context.span_id;
    return trace_context_write(&context, arena, headers);
}

/* For a trace that is recorded. Of the span's context only `span_id` need be set, and its times are those of
 * `clock_now_ns`. Any span but the request's own becomes a child of that. */
static void trace_record(const struct trace *trace, struct span span)
{
    uint64_t span_id = span.context.span_id;
    span.parent_id = span_id == trace->context.span_id ? trace->parent_id : trace->context.span_id;
    span.context = trace->context;
    span.context.span_id = span_id;
    span.start_ns += trace->epoch_offset_ns;
    span.end_ns += trace->epoch_offset_ns;
    exporter_add(&span);
}

void spans_pass_trace(const struct response *response, struct arena *arena, struct http_headers *headers)
{
    const struct observation *observation = observation_of(response);
    if (observation && observation->trace && observation->trace->is_passed_on)
        trace_context_write(&observation->trace->context, arena, headers);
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

static void record_inner_span(const struct request *request, struct span span)
{
    span.context.span_id = trace_new_id();
    span.kind = SPAN_INTERNAL;
    if (span.start_ns > 0)
        trace_record(observation_of(request->response)->trace, span);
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
    record_inner_span(request, (struct span){ .name = STR("response_cache.lookup"),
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
    record_inner_span(request, (struct span){ .name = STR("parse_query"),
                                              .start_ns = times->parsing_start_ns,
                                              .end_ns = times->parsing_end_ns,
                                              .has_failed = !request->operation });
    record_inner_span(request,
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
    if (!trace)
        return;
    struct fields fields = { { LOG_STR("subgraph.name", fetch_link(fetch)->endpoint->name) }, 1 };
    if (status != 0)
        fields_add(&fields, LOG_INT("http.response.status_code", status));
    fields_add(&fields, LOG_STR("error.type", word(fault_words[fault])));
    if (fetch->is_shared)
        fields_add(&fields, LOG_BOOL("router.deduplicated", true));
    if (fetch->merged_count > 0)
        fields_add(&fields, LOG_INT("router.merged_fetches", fetch->merged_count));
    if (fetch->asked->reused_count > 0)
        fields_add(&fields, LOG_INT("router.reused_entities", fetch->asked->reused_count));
    trace_record(trace, (struct span){ .context.span_id = observed->span_id,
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
    char address[INET6_ADDRSTRLEN];
    fields_add(&fields, LOG_STR("request.id", mentioned_id(response)));
    fields_add(&fields, LOG_STR("client.address", mentioned_address(response, address)));

    char text[sizeof "subscription " + MAX_NAME_BYTES];
    char *end = mempcpy(text, type.ptr, type.len);
    *end++ = ' ';
    end = mempcpy(end, str_bytes(observation->operation_name), observation->operation_name.len);
    struct str name = str_trim((struct str){ text, (size_t)(end - text) });
    trace_record(observation->trace,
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
