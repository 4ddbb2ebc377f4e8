/* Observes responses and fetches, for metrics, spans and the access log, and serves the metrics. */
#include "base/clock.h"
#include "base/simd.h"
#include "net/websocket/protocol.h"
#include "router/features/telemetry/access_log.h"
#include "router/features/telemetry/custom_instruments.h"
#include "router/features/telemetry/instrumentation.h"
#include "router/features/telemetry/instruments.h"
#include "router/features/telemetry/metric_export.h"
#include "router/features/telemetry/spans.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "router/metrics/snapshot.h"

static void report(struct response *response)
{
    struct observation *observation = observation_of(response);
    observation->has_ended = true;
    instruments_count_active(-1);
    if (observation->status == STATUS_UPGRADED) /* its operations are observed */
        return;
    uint64_t end_ns = clock_now_ns();
    if (response->refusal_code)
        error_codes_add(&observation->errors, str_from(response->refusal_code));
    error_codes_finish(&observation->errors);
    if (observation->is_instrumented)
        instrumentation_end_response(response, end_ns);
    if (observation->status >= 400)
        response_note_result(response, observation->status < 500 ? RESULT_REFUSED : RESULT_FAILED);
    instruments_end_response(response, end_ns);
    if (observation->is_logged)
        access_log_write(response, end_ns);
    if (recorded_trace(observation))
        spans_record_response(response, end_ns);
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
        if (observation->has_details && response->refusal_code)
            observation_note_unread(observation, response);
        if (observation->trace_id_header.ptr)
            spans_add_trace_id(observation, &part->head, response->arena);
        if (observation->is_instrumented)
            instrumentation_note_head(response, part);
        /* How long a client chooses to listen is no latency. */
        if (response->is_endless)
            instruments_observe_head(response, clock_now_ns());
    }
    observation->response_bytes += part->bytes.len;
    if (part->is_first && response->is_endless && observation->is_instrumented)
        instrumentation_end_response(response, clock_now_ns());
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

static enum step_result begin_observation(struct response *response, const struct worker_state *worker_state)
{
    const struct config *config = worker_state->generation->config;
    const struct config_tracing *tracing = &telemetry_settings(config)->tracing;
    bool may_have_trace = trace_may_be_needed(response->request_headers, tracing);
    bool is_instrumented = instrumentation_is_on(config);
    bool wants_details = is_instrumented || telemetry_settings(config)->slow_operations.is_on;
    if (!may_have_trace && !metrics_are_on && !telemetry_settings(config)->access_log && !wants_details)
        return STEP_CONTINUE;
    struct observation *observation = response_add_state(response, &telemetry_feature, sizeof *observation);
    if (!observation)
        return STEP_CONTINUE;
    observation->start_ns = loop_now_us(worker_state->host->loop) * NS_PER_US;
    observation->is_logged = telemetry_settings(config)->access_log && log_is_enabled(LOG_LEVEL_INFO);
    instruments_count_active(1);
    if (may_have_trace)
        observation->trace = trace_begin(response->request_headers, tracing, response->arena);
    observation->errors.arena = response->arena;
    observation->has_details = observation->is_logged || recorded_trace(observation) || wants_details;
    if (observation->has_details)
        observation_note_requester(observation, response, config);
    /* The operations on a WebSocket are instrumented, and not its upgrade. */
    observation->is_instrumented =
        is_instrumented && !(response->exchange && method_of(response) == METHOD_GET &&
                             websocket_is_upgrade(response->request_headers));
    if (observation->is_instrumented)
        instrumentation_begin_response(response, worker_state);
    if (observation->trace && tracing->response_trace_id.enabled) {
        observation->trace_id_header =
            arena_try_copy(response->arena, tracing->response_trace_id.header_name);
        observation->trace_id_format = tracing->response_trace_id.format;
    }
    return STEP_CONTINUE;
}

static enum step_result note_operation(struct request *request)
{
    struct observation *observation = observation_of(request->response);
    if (observation)
        observation_note_operation(observation, request);
    return STEP_CONTINUE;
}

static enum step_result note_payload(struct request *request, struct payload *payload)
{
    struct observation *observation = observation_of(request->response);
    if (observation && !observation->has_ended &&
        (observation->has_details || payload_may_have_errors(payload)))
        observation_note_payload(observation, request, payload);
    return STEP_CONTINUE;
}

static inline void begin_fetch(struct fetch *fetch, struct observed_fetch *observed)
{
    struct observation *observation = observation_of(fetch->request->response);
    if (observation)
        observation_begin_fetch(observation, fetch, observed);
    instruments_begin_fetch(fetch, observed);
    if (instrumentation_is_on(request_config(fetch->request)))
        instrumentation_begin_fetch(fetch, observed);
}

static enum step_result start_fetch(struct fetch *fetch, void *state)
{
    struct observed_fetch *observed = state;
    struct observation *observation = observation_of(fetch->request->response);
    if (!observation && !metrics_are_on && !instrumentation_is_on(request_config(fetch->request)))
        return STEP_CONTINUE;
    if (observation && observation->trace && !trace_pass_on(observation->trace, fetch, &observed->span_id))
        return fetch_answer(fetch, &fetch_out_of_memory);
    observed->start_ns = clock_now_ns();
    begin_fetch(fetch, observed);
    return STEP_CONTINUE;
}

/* `status` is 0 if there was no answer. A fetch ends when its loop woke, so reading the answer is no part of
 * it. */
static ALWAYS_INLINE void record_fetch(const struct fetch *fetch, struct observed_fetch *observed, int status,
                                       enum fetch_fault fault)
{
    if (observed->start_ns == 0)
        return;
    uint64_t end_ns = loop_now_us(fetch->worker_state->host->loop) * NS_PER_US;
    if (end_ns < observed->start_ns) /* it failed in the turn in which it began */
        end_ns = observed->start_ns;
    struct observation *observation = observation_of(fetch->request->response);
    if (observation)
        observation_end_fetch(observation, fetch, observed, end_ns, fault);
    if (observed->is_instrumented)
        instrumentation_end_fetch(fetch, observed, end_ns, fault);
    instruments_end_fetch(fetch, observed, end_ns, status, fault);
    if (recorded_trace(observation))
        spans_record_fetch(fetch, observed, end_ns, status, fault);
}

static enum step_result end_fetch(struct fetch *fetch, void *state)
{
    struct observed_fetch *observed = state;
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
    struct observed_fetch observed = { observation->start_ns,
                                       .span_id = recorded_trace(observation) ? trace_new_id() : 0 };
    begin_fetch(fetch, &observed);
    end_fetch(fetch, &observed);
}

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

static char *metrics_path; /* of the first config, since a change needs a restart */

static void write_target(const struct config *config, struct buffer *out)
{
    struct config_pairs pairs = telemetry_settings(config)->metrics_export.resource.attributes;
    struct log_field attributes[RESOURCE_MAX_ATTRIBUTES];
    VEC_EACH (pair, pairs)
        attributes[pair_index] = LOG_STR(pair.key.ptr, pair.value);
    metrics_write_target(attributes, pairs.count, out);
}

static NEVER_INLINE bool answer_scrape(struct response *response, const struct config *config)
{
    if (!metrics_path || !path_equal(response->path, str_from(metrics_path)))
        return false;
    if (reply_require_method(response, STR("GET, HEAD"))) {
        struct buffer text = { 0 };
        metrics_write(&text);
        write_target(config, &text);
        reply_with_body(response,
                        (struct http_response){ .status = 200, .content_type = STR(PROMETHEUS_CONTENT_TYPE) },
                        &text);
    }
    return true;
}

static bool serve_metrics(struct response *response, const struct site *site)
{
    return site_has(site, &telemetry_feature) && answer_scrape(response, site->generation->config);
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

static bool reads_payloads(const struct generation *generation)
{
    return metrics_are_on || exporter_is_on || telemetry_settings(generation->config)->access_log ||
           telemetry_settings(generation->config)->slow_operations.is_on ||
           instrumentation_is_on(generation->config);
}

static bool has_baggage(const struct generation *generation)
{
    return telemetry_settings(generation->config)->tracing.has_baggage;
}

static bool counts_overrides(const struct generation *generation)
{
    const struct generation_metrics *own = generation->states[telemetry_feature.index];
    return own->labelled_fields.count > 0;
}

static const struct step steps[] = {
    { PHASE_ADMIT, exports_spans,
      .request = { spans_ask_for_times, spans_record_request, .is_skipped_on_recheck = true } },
    { PHASE_PARSE, .request = { note_operation, .is_skipped_on_recheck = true } },
    { PHASE_PLAN, exports_spans, .request = { spans_record_plan, .is_skipped_on_recheck = true } },
    { PHASE_PLAN, counts_overrides,
      .request = { instruments_count_overrides, .is_skipped_on_recheck = true } },
    { PHASE_HEADERS, has_baggage, .fetch = { spans_pass_baggage, .follow = fetch_follow_idly } },
    { PHASE_OBSERVE, .fetch = { start_fetch, end_fetch, cancel_fetch,
                                .state_size = sizeof(struct observed_fetch), .follow = follow_fetch } },
    { PHASE_GATHER, reads_payloads, .payload.run = note_payload },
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
    const struct telemetry_settings *settings = telemetry_settings(config);
    if (!metrics_set_views(settings->instruments.views.items, settings->instruments.views.count) ||
        (metrics->enabled && !(metrics_path = strdup(metrics->path.ptr))) ||
        ((metrics->enabled || settings->metrics_export.enabled) &&
         !metrics_start(&metrics->buckets, metrics->cardinality_limit)))
        return diag_out_of_memory(diag);
    if (!log_queue_start(report_dropped_lines))
        return diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that writes the log.");
    return span_export_start(&settings->tracing, diag) &&
           metric_export_start(&settings->metrics_export, diag);
}

/* Flushes spans, metrics and the log. */
static void stop(void)
{
    exporter_stop(&span_exporter.base);
    exporter_stop(&metric_exporter.base);
    otlp_join(&span_exporter);
    otlp_join(&metric_exporter);
    log_queue_flush();
}

static bool metrics_equal(const struct config_metrics *a, const struct config_metrics *b)
{
    return str_equal(a->path, b->path) && metrics_bounds_equal(&a->buckets, &b->buckets);
}

bool telemetry_needs_restart(const struct config *running, const struct config *wanted)
{
    const struct telemetry_settings *old = telemetry_settings(running), *new = telemetry_settings(wanted);
    return running->metrics.enabled != wanted->metrics.enabled ||
           ((running->metrics.enabled || old->metrics_export.enabled) &&
            !(metrics_equal(&running->metrics, &wanted->metrics) &&
              instruments_have_equal_views(&old->instruments, &new->instruments))) ||
           !otlp_settings_equal(&old->metrics_export, &new->metrics_export) ||
           !otlp_settings_equal(&old->tracing.exporter, &new->tracing.exporter) ||
           (old->tracing.exporter.enabled &&
            memcmp(&old->tracing.limits, &new->tracing.limits, sizeof old->tracing.limits) != 0);
}

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    (void)state, (void)previous;
    return (instruments_begin_generation(generation, build->inputs) || diag_out_of_memory(&build->diag)) &&
           instruments_define(generation->config, build);
}

static void announce(const struct generation *generation, const struct config *previous)
{
    instruments_announce(generation->config, previous);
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
    .pass_trace = spans_pass_trace,
    .note_refused_body = access_log_write_refusal,
    .start = start,
    .address = address,
    .stop = stop,
    .generation_size = sizeof(struct generation_metrics),
    .create = create,
    .destroy = instruments_end_generation,
    .announce = announce,
};
