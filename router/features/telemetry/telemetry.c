/* Observes responses and fetches, for metrics, spans and the access log, and serves the metrics. */
#include "base/clock.h"
#include "router/core/fetch.h"
#include "router/features/telemetry/tracing.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

/* One request's part in a trace: whether it is sampled, what subgraphs are told, and its spans. It lives in
 * the request's arena. */

struct trace {
    struct trace_context context; /* of the request's own span; the client's, if spans are not exported */
    uint64_t parent_id;           /* 0 if the client sent none */
    bool is_passed_on, is_recorded;
    uint64_t epoch_offset_ns; /* from `clock_now_ns` to the time since 1970 */
};

/* By the ID's last 56 bits, which W3C Trace Context wants random, so that all replicas decide alike. */
static bool is_sampled(const struct trace *trace, const struct config_tracing *config)
{
    if (trace->parent_id != 0 && config->parent_based_sampler)
        return trace->context.flags & TRACE_SAMPLED;
    const uint64_t range = (uint64_t)1 << 56;
    return trace->context.trace_id.low % range < (uint64_t)(config->sampler * (double)range);
}

/* NULL if the request has no use for a trace ID, or if memory ran out. */
static struct trace *trace_begin(struct http_headers headers, const struct config_tracing *config,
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

/* Gives a fetch's headers their context, and sets `span_id` to that of the fetch. False if memory ran out. */
static bool trace_pass_on(const struct trace *trace, struct arena *arena, struct http_headers *headers,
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

extern struct feature telemetry_feature;

enum { STATUS_UPGRADED = 101, STATUS_CLIENT_LEFT = 499, MAX_NAME_BYTES = 128, MAX_FIELDS = 12 };

enum request_method { METHOD_GET, METHOD_POST, METHOD_OPTIONS, METHOD_OTHER };
enum fetch_fault {
    FAULT_NONE,
    FAULT_GRAPHQL_ERRORS,
    FAULT_ILL_FITTING,
    FAULT_MALFORMED,
    FAULT_HTTP_STATUS,
    FAULT_NO_ANSWER,
    FAULT_TIMEOUT,
    FAULT_OUT_OF_MEMORY,
    FAULT_CANCELLED,
};

/* Metrics, logs and spans use the same words. */
static const char *const methods[] = { "GET", "POST", "OPTIONS", "_OTHER" };
static const char *const results[] = { NULL, "ok", "errors", "refused", "failed", "cancelled" };
static const char *const operation_types[] = { NULL, "query", "mutation", "subscription" };
static const char *const faults[] = { NULL,        "graphql_errors", "invalid_data",
                                      "malformed", "http_status",    "no_answer",
                                      "timeout",   "out_of_memory",  "cancelled" };

static METRIC request_duration = { HISTOGRAM("http_server_request_duration_seconds",
                                             "Time from a whole request to the end of its response."),
                                   { WORD_LABEL("http_request_method", methods), STATUS_LABEL } };
static METRIC active_requests = { GAUGE("http_server_active_requests", "Requests in flight.") };
static METRIC graphql_requests = {
    COUNTER("router_graphql_requests_total", "GraphQL requests, by what came of them."),
    { WORD_LABEL("result", results), WORD_LABEL("graphql_operation_type", operation_types) }
};
static METRIC fetch_duration = { HISTOGRAM("http_client_request_duration_seconds",
                                           "Time that fetches took, with their queueing and retries."),
                                 { SUBGRAPH_LABEL, STATUS_LABEL, WORD_LABEL("error_type", faults) } };
static METRIC active_fetches = { GAUGE("http_client_active_requests", "Fetches in flight."),
                                 { SUBGRAPH_LABEL } };

/* What is noted about one response, for its metrics, its span and the access log. */
struct observation {
    struct trace *trace; /* may be NULL */
    uint64_t start_ns;
    size_t response_bytes;
    uint32_t fetch_count;
    struct str operation_name, trace_id_header;
    enum trace_id_format trace_id_format;
    uint16_t status;
    uint8_t operation_type; /* as its label has it */
    bool is_logged, has_ended;
    uint8_t mentions_id, mentions_address; /* each an enum config_mention */
    struct remote address;
};

/* NULL if there is nothing to note, or memory ran out. Accepts NULL. */
static struct observation *observation_of(const struct response *response)
{
    return response ? response->states[telemetry_feature.index] : NULL;
}

/* The trace, if its spans are recorded. Accepts NULL. */
static const struct trace *recorded_trace(const struct observation *observation)
{
    return observation && observation->trace && observation->trace->is_recorded ? observation->trace : NULL;
}

static enum request_method method_of(const struct response *response)
{
    if (str_equal(response->method, STR("POST")))
        return METHOD_POST;
    if (str_equal(response->method, STR("GET")))
        return METHOD_GET;
    return str_equal(response->method, STR("OPTIONS")) ? METHOD_OPTIONS : METHOD_OTHER;
}

struct fields {
    struct log_field items[MAX_FIELDS];
    size_t count;
};

/* Text that is missing leaves the field out. */
static void add(struct fields *fields, struct log_field field)
{
    if (field.kind != LOG_FIELD_TEXT || field.text.len > 0)
        fields->items[fields->count++] = field;
}

static struct str word(const char *text)
{
    return str_from(text ? text : "");
}

static struct str mentioned_id(struct response *response)
{
    enum config_mention mention = observation_of(response)->mentions_id;
    if (mention == CONFIG_MENTION_NEVER)
        return STR("");
    return mention == CONFIG_MENTION_ALWAYS || response->asker.is_id_used ? asker_id(&response->asker)
                                                                          : asker_given_id(&response->asker);
}

static struct str mentioned_address(const struct response *response, char room[INET6_ADDRSTRLEN])
{
    const struct observation *observation = observation_of(response);
    bool is_mentioned = observation->mentions_address == CONFIG_MENTION_IF_USED
                            ? response->asker.is_address_used
                            : observation->mentions_address == CONFIG_MENTION_ALWAYS;
    return is_mentioned ? remote_format(&observation->address, room) : STR("");
}

/* The path is the endpoint's, and the query string, which may hold variables, is no part of it. */
static void write_access_log(struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    struct fields fields = { .count = 0 };
    add(&fields, LOG_STR("method", word(methods[method_of(response)])));
    add(&fields, LOG_STR("path", response->path));
    add(&fields, LOG_INT("status", observation->status));
    add(&fields, LOG_STR("result", word(results[response->result])));
    add(&fields, LOG_STR("operation_type", word(operation_types[observation->operation_type])));
    add(&fields, LOG_STR("operation_name", observation->operation_name));
    add(&fields, LOG_INT("duration_us", (end_ns - observation->start_ns) / NS_PER_US));
    add(&fields, LOG_INT("response_bytes", observation->response_bytes));
    add(&fields, LOG_INT("fetches", observation->fetch_count));
    char address[INET6_ADDRSTRLEN];
    add(&fields, LOG_STR("request_id", mentioned_id(response)));
    add(&fields, LOG_STR("client_ip", mentioned_address(response, address)));
    char id[TRACE_ID_TEXT_BYTES];
    if (observation->trace)
        add(&fields, LOG_STR("trace_id", trace_id_format(observation->trace->context.trace_id,
                                                         TRACE_ID_HEXADECIMAL, id)));
    log_write(LOG_LEVEL_INFO, NULL, "Request", fields.items, fields.count);
}

static void record_span(struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    struct str type = word(operation_types[observation->operation_type]);
    struct fields fields = { .count = 0 };
    add(&fields, LOG_STR("http.request.method", word(methods[method_of(response)])));
    add(&fields, LOG_STR("url.path", response->path));
    add(&fields, LOG_INT("http.response.status_code", observation->status));
    add(&fields, LOG_STR("graphql.operation.type", type));
    add(&fields, LOG_STR("graphql.operation.name", observation->operation_name));
    add(&fields, LOG_STR("router.result", word(results[response->result])));
    char address[INET6_ADDRSTRLEN];
    add(&fields, LOG_STR("request.id", mentioned_id(response)));
    add(&fields, LOG_STR("client.address", mentioned_address(response, address)));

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

static void observe_duration(const struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    series_observe(series_of(&request_duration, method_of(response), observation->status, 0),
                   (double)(end_ns - observation->start_ns));
}

static void report(struct response *response)
{
    struct observation *observation = observation_of(response);
    observation->has_ended = true;
    metrics_add(&active_requests, 0, -1);
    if (observation->status == STATUS_UPGRADED) /* its operations are observed */
        return;
    uint64_t end_ns = clock_now_ns();
    if (observation->status >= 400)
        response_note_result(response, observation->status < 500 ? RESULT_REFUSED : RESULT_FAILED);
    if (!response->is_endless)
        observe_duration(response, end_ns);
    if (response->result != RESULT_NONE)
        series_add(series_of(&graphql_requests, response->result, observation->operation_type, 0), 1);
    if (observation->is_logged)
        write_access_log(response, end_ns);
    if (recorded_trace(observation))
        record_span(response, end_ns);
}

/* Without the memory for it, the response goes as it is. */
static void add_trace_id(const struct observation *observation, struct http_response *head,
                         struct arena *arena)
{
    char *id = arena_alloc(arena, TRACE_ID_TEXT_BYTES);
    if (id)
        http_headers_append(
            &head->headers, arena, observation->trace_id_header,
            trace_id_format(observation->trace->context.trace_id, observation->trace_id_format, id));
}

/* It reports just before the last part leaves, so that a client who has its answer finds it counted. */
static enum step_result observe_part(struct response *response, struct response_part *part)
{
    struct observation *observation = observation_of(response);
    if (!observation)
        return STEP_CONTINUE;
    if (part->is_first) {
        observation->status =
            (uint16_t)(part->bytes.failed
                           ? http_refusal_status(http_refusal_for_memory(response->had_effects))
                           : part->head.status);
        if (observation->trace_id_header.ptr)
            add_trace_id(observation, &part->head, response->arena);
        /* How long a client chooses to listen is no latency. */
        if (response->is_endless)
            observe_duration(response, clock_now_ns());
    }
    observation->response_bytes += part->bytes.len;
    if (part->is_last && !observation->has_ended)
        report(response);
    return STEP_CONTINUE;
}

static void end_observation(struct response *response)
{
    struct observation *observation = observation_of(response);
    if (!observation || observation->has_ended)
        return;
    if (observation->status == 0)
        observation->status = STATUS_CLIENT_LEFT;
    response_note_result(response, RESULT_CANCELLED);
    report(response);
}

/* Now, since the response may outlive the config. To look is not to use the address. */
static void note_asker(struct observation *observation, struct asker asker, const struct config *config)
{
    observation->mentions_id = (uint8_t)telemetry_settings(config)->request_id;
    observation->mentions_address = (uint8_t)telemetry_settings(config)->client_ip;
    if (observation->mentions_address == CONFIG_MENTION_IF_USED && config->trusted_proxies.count > 0)
        observation->mentions_address = CONFIG_MENTION_ALWAYS;
    observation->address = asker_address(&asker, config);
}

static enum step_result begin_observation(struct response *response, const struct worker_state *worker_state)
{
    const struct config *config = worker_state->generation->config;
    const struct config_tracing *tracing = &telemetry_settings(config)->tracing;
    bool may_have_trace = exporter_is_on || tracing->response_trace_id.enabled ||
                          tracing->propagation == CONFIG_PROPAGATE_ALWAYS ||
                          http_headers_find(response->request_headers, TRACEPARENT);
    if (!may_have_trace && !metrics_are_on && !telemetry_settings(config)->access_log)
        return STEP_CONTINUE;
    struct observation *observation = response_add_state(response, &telemetry_feature, sizeof *observation);
    if (!observation)
        return STEP_CONTINUE;
    observation->start_ns = loop_now_us(worker_state->host->loop) * NS_PER_US;
    observation->is_logged = telemetry_settings(config)->access_log && log_is_enabled(LOG_LEVEL_INFO);
    metrics_add(&active_requests, 0, 1);
    if (may_have_trace)
        observation->trace = trace_begin(response->request_headers, tracing, response->arena);
    if (observation->is_logged || recorded_trace(observation))
        note_asker(observation, response->asker, config);
    if (observation->trace && tracing->response_trace_id.enabled) {
        observation->trace_id_header =
            arena_try_copy(response->arena, tracing->response_trace_id.header_name);
        observation->trace_id_format = tracing->response_trace_id.format;
    }
    return STEP_CONTINUE;
}

/* The name is the validated document's, not the request's `operationName`, which may be any text. */
static enum step_result note_operation(struct request *request)
{
    struct observation *observation = observation_of(request->response);
    if (!observation)
        return STEP_CONTINUE;
    const struct ast_operation *definition = request->operation->definition;
    observation->operation_type = (uint8_t)(1 + definition->kind);
    struct str name = definition->name.text;
    if ((observation->is_logged || observation->trace) && name.len > 0)
        observation->operation_name = arena_try_copy(
            request->arena, (struct str){ name.ptr, name.len < MAX_NAME_BYTES ? name.len : MAX_NAME_BYTES });
    return STEP_CONTINUE;
}

static enum step_result ask_for_times(struct request *request)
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
        add(&fields, LOG_TEXT("cache.not_stored_because", note->unstored_reason));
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

static void record_inner_spans(struct request *request)
{
    record_times(request);
    for (const struct cache_note *note = request->cache_notes; note && request->is_traced; note = note->next)
        record_lookup(request, note);
}

static enum step_result note_plan(struct request *request)
{
    record_times(request);
    return STEP_CONTINUE;
}

struct observed_fetch {
    uint64_t start_ns; /* 0 if it is not observed */
    uint64_t span_id;  /* set if the request has a trace */
};

static enum step_result start_fetch(struct fetch *fetch, void *state)
{
    struct observed_fetch *observed = state;
    struct observation *observation = observation_of(fetch->request->response);
    if (!observation && !metrics_are_on)
        return STEP_CONTINUE;
    if (observation) {
        observation->fetch_count++;
        if (observation->trace &&
            !trace_pass_on(observation->trace, fetch->arena, &fetch->outgoing.headers, &observed->span_id))
            return fetch_answer(fetch, &fetch_out_of_memory);
    }
    metrics_add(&active_fetches, fetch_link(fetch)->endpoint->label, 1);
    observed->start_ns = clock_now_ns();
    return STEP_CONTINUE;
}

/* `status` is 0 if there was no answer. A fetch ends when its loop woke, so reading the answer is no part of
 * it. */
static void record_fetch(const struct fetch *fetch, const struct observed_fetch *observed, int status,
                         enum fetch_fault fault)
{
    if (observed->start_ns == 0)
        return;
    const struct endpoint *endpoint = fetch_link(fetch)->endpoint;
    uint64_t end_ns = loop_now_us(fetch->worker_state->host->loop) * NS_PER_US;
    if (end_ns < observed->start_ns) /* it failed in the turn in which it began */
        end_ns = observed->start_ns;
    metrics_add(&active_fetches, endpoint->label, -1);
    series_observe(series_of(&fetch_duration, endpoint->label, (unsigned)status, fault),
                   (double)(end_ns - observed->start_ns));
    const struct trace *trace = recorded_trace(observation_of(fetch->request->response));
    if (!trace)
        return;
    struct fields fields = { { LOG_STR("subgraph.name", endpoint->name) }, 1 };
    if (status != 0)
        add(&fields, LOG_INT("http.response.status_code", status));
    add(&fields, LOG_STR("error.type", word(faults[fault])));
    if (fetch->is_shared)
        add(&fields, LOG_BOOL("router.deduplicated", true));
    if (fetch->merged_count > 0)
        add(&fields, LOG_INT("router.merged_fetches", fetch->merged_count));
    if (fetch->asked->reused_count > 0)
        add(&fields, LOG_INT("router.reused_entities", fetch->asked->reused_count));
    trace_record(trace, (struct span){ .context.span_id = observed->span_id,
                                       .name = STR("subgraph"),
                                       .kind = SPAN_CLIENT,
                                       .start_ns = observed->start_ns,
                                       .end_ns = end_ns,
                                       .has_failed = fault != FAULT_NONE && fault != FAULT_CANCELLED,
                                       .attributes = fields.items,
                                       .attribute_count = fields.count });
}

static enum fetch_fault fault_of(const struct fetch *fetch)
{
    static const enum fetch_fault by_verdict[] = {
        [ANSWER_GOOD] = FAULT_NONE,
        [ANSWER_WITH_ERRORS] = FAULT_GRAPHQL_ERRORS,
        [ANSWER_ILL_FITTING] = FAULT_ILL_FITTING,
        [ANSWER_MALFORMED] = FAULT_MALFORMED,
    };
    const struct fetch_result *result = fetch->result;
    if (result->body)
        return fetch->verdict == ANSWER_GOOD && result->status / 100 != 2 ? FAULT_HTTP_STATUS
                                                                          : by_verdict[fetch->verdict];
    if (result->out_of_memory)
        return FAULT_OUT_OF_MEMORY;
    return result->timed_out ? FAULT_TIMEOUT : FAULT_NO_ANSWER;
}

static enum step_result end_fetch(struct fetch *fetch, void *state)
{
    const struct observed_fetch *observed = state;
    if (observed->start_ns > 0)
        record_fetch(fetch, observed, fetch->result->status, fault_of(fetch));
    return STEP_CONTINUE;
}

static void cancel_fetch(struct fetch *fetch, void *state)
{
    record_fetch(fetch, state, 0, FAULT_CANCELLED);
}

/* For all that its request can tell, the fetch took as long as that has waited. */
static void follow_fetch(struct fetch *fetch)
{
    struct observation *observation = observation_of(fetch->request->response);
    if (!observation)
        return;
    observation->fetch_count++;
    metrics_add(&active_fetches, fetch_link(fetch)->endpoint->label, 1);
    end_fetch(fetch, &(struct observed_fetch){ observation->start_ns,
                                               recorded_trace(observation) ? trace_new_id() : 0 });
}

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

static char *metrics_path; /* of the first config, since a change needs a restart */

static bool serve_metrics(struct response *response, const struct site *site)
{
    if (!site_has(site, &telemetry_feature) || !metrics_path ||
        !path_equal(response->path, str_from(metrics_path)))
        return false;
    if (reply_require_method(response, STR("GET, HEAD"))) {
        struct buffer text = { 0 };
        metrics_write(&text);
        reply_with_body(response,
                        (struct http_response){ .status = 200, .content_type = STR(PROMETHEUS_CONTENT_TYPE) },
                        &text);
    }
    return true;
}

static void pass_trace(const struct response *response, struct arena *arena, struct http_headers *headers)
{
    const struct observation *observation = observation_of(response);
    if (observation && observation->trace && observation->trace->is_passed_on)
        trace_context_write(&observation->trace->context, arena, headers);
}

static bool has_metrics(const struct generation *generation)
{
    return generation->config->metrics.enabled;
}

static bool exports_spans(const struct generation *generation)
{
    (void)generation; /* a reload changes nothing about that */
    return exporter_is_on;
}

static const struct step steps[] = {
    { PHASE_ADMIT, exports_spans,
      .request = { ask_for_times, record_inner_spans, .is_skipped_on_recheck = true } },
    { PHASE_PARSE, .request = { note_operation, .is_skipped_on_recheck = true } },
    { PHASE_PLAN, exports_spans, .request = { note_plan, .is_skipped_on_recheck = true } },
    { PHASE_OBSERVE, .fetch = { start_fetch, end_fetch, cancel_fetch,
                                .state_size = sizeof(struct observed_fetch), .follow = follow_fetch } },
    { PHASE_RECORD, .response = { begin_observation, observe_part, end_observation } },
    { PHASE_SERVE, has_metrics, .serve = serve_metrics },
    { 0 },
};

static void report_dropped_lines(uint64_t count)
{
    log_warn("Log lines were dropped: the output is too slow", LOG_INT("lines", count));
}

static bool start(const struct config *config, struct diag *diag)
{
    const struct config_metrics *metrics = &config->metrics;
    if (metrics->enabled && !((metrics_path = strdup(metrics->path.ptr)) &&
                              metrics_start(&metrics->buckets, metrics->cardinality_limit)))
        return diag_out_of_memory(diag);
    if (!log_queue_start(report_dropped_lines))
        return diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that writes the log.");
    return exporter_start(&telemetry_settings(config)->tracing.exporter, diag);
}

/* Flushes spans and the log. */
static void stop(void)
{
    exporter_stop();
    log_queue_flush();
}

static bool metrics_equal(const struct config_metrics *a, const struct config_metrics *b)
{
    return str_equal(a->path, b->path) && a->buckets.count == b->buckets.count &&
           memcmp(a->buckets.ns, b->buckets.ns, a->buckets.count * sizeof a->buckets.ns[0]) == 0;
}

static bool pairs_equal(struct config_pairs a, struct config_pairs b)
{
    for (uint32_t i = 0; i < a.count && i < b.count; i++)
        if (!str_equal(a.items[i].key, b.items[i].key) || !str_equal(a.items[i].value, b.items[i].value))
            return false;
    return a.count == b.count;
}

static bool exporters_equal(const struct config_exporter *a, const struct config_exporter *b)
{
    return str_equal(a->endpoint, b->endpoint) && pairs_equal(a->headers, b->headers) &&
           pairs_equal(a->resource, b->resource) &&
           memcmp(&a->batching, &b->batching, sizeof a->batching) == 0;
}

bool telemetry_needs_restart(const struct config *running, const struct config *wanted)
{
    const struct config_exporter *exporter = &telemetry_settings(running)->tracing.exporter;
    return running->metrics.enabled != wanted->metrics.enabled ||
           exporter->enabled != telemetry_settings(wanted)->tracing.exporter.enabled ||
           (running->metrics.enabled && !metrics_equal(&running->metrics, &wanted->metrics)) ||
           (exporter->enabled && !exporters_equal(exporter, &telemetry_settings(wanted)->tracing.exporter));
}

static void announce(const struct generation *generation, const struct config *previous)
{
    if (previous && telemetry_needs_restart(previous, generation->config))
        log_warn("A setting of the metrics or the span exporter has changed, which needs a restart");
}

static struct feature_address address(const struct config *config)
{
    const struct config_metrics *metrics = &config->metrics;
    return (struct feature_address){ "Prometheus", metrics->enabled ? metrics->listen : (struct str){ 0 },
                                     .path = metrics->path };
}

struct feature telemetry_feature = {
    .settings = &telemetry_table,
    .steps = steps,
    .pass_trace = pass_trace,
    .start = start,
    .address = address,
    .stop = stop,
    .announce = announce,
};
