/* Counts who uses which part of the schema, measures each operation and client, looks for N+1, and serves the
 * report. */
#include "base/clock.h"
#include "router/config/setting.h"
#include "router/features/usage/counts.h"
#include "router/features/usage/timings.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

#define PATH "/usage"

extern struct feature usage_feature;

struct usage_settings {
    bool enabled, finds_n_plus_one;
};

static const struct setting rows[] = {
    { "telemetry.usage.enabled", &setting_boolean, IN(struct usage_settings, enabled),
      "Count requests by field, operation and client, and serve the [report](usage.md) at `/usage` on "
      "Prometheus's listener.",
      .default_value = "false", .change = SETTING_CHANGE_WAITS },
    { "telemetry.usage.find_n_plus_one", &setting_boolean, IN(struct usage_settings, finds_n_plus_one),
      "Look for [N+1](usage.md#finding-n1) even while `enabled` is false, so that the explorer can show it.",
      .default_value = "false", .dev_value = "true" },
    { 0 },
};

static struct settings_table table;

static const struct usage_settings *settings(const struct config *config)
{
    return config_settings(config, &table);
}

static void refuse_clash(struct config_reader *reader)
{
    const struct config *config = reader->config;
    const struct config_metrics *metrics = &config->metrics;
    bool has_health =
        config->health.enabled && (config_is_same_listener(metrics->listen, config->health.listen) ||
                                   metrics->place == CONFIG_METRICS_ON_MAIN);
    if (settings(config)->enabled &&
        ((metrics->enabled && path_equal(metrics->path, STR(PATH))) ||
         (has_health && path_equal(config->health.path, STR(PATH))) ||
         (metrics->place == CONFIG_METRICS_ON_MAIN && config_is_graphql_path(config, STR(PATH)))))
        config_fail(reader, config_offset(reader->root, "telemetry.usage.enabled"),
                    "The usage report cannot be served at " PATH
                    ": Prometheus's listener already uses the path.");
}

static struct settings_table table = { "Telemetry", rows, .size = sizeof(struct usage_settings),
                                       .finish = refuse_clash };

struct worker_usage {
    struct counters counters;
    struct worker_timings timings;
};

static struct worker_usage *usage_of(const struct worker_state *worker_state)
{
    return worker_state->states[usage_feature.index];
}

/* Requests. */

static struct metric_texts operation_names, client_names;
#define LABELS                                                                                               \
    TEXT_LABEL("graphql.operation.name", &operation_names), TEXT_LABEL("client.name", &client_names)

static const char *const results[] = { [RESULT_ERRORS] = "errors",
                                       [RESULT_REFUSED] = "refused",
                                       [RESULT_FAILED] = "failed",
                                       [RESULT_CANCELLED] = "cancelled" };

static METRIC durations = { HISTOGRAM("router_operation_duration_seconds",
                                      "Time to answer an operation, by its name and its client."),
                            { LABELS } };
static METRIC requests = { COUNTER("router_operation_requests_total", "Operations, by name and client."),
                           { LABELS },
                           .source = "router_operation_duration_seconds" };
static METRIC errors = { COUNTER("router_operation_errors_total",
                                 "Operations that had errors, were refused, failed or were cancelled."),
                         { LABELS, WORD_LABEL("result", results) } };

struct measurement {
    uint64_t start_us;
    bool has_labels;
    struct counter_labels labels;
};

static enum step_result begin_measurement(struct request *request)
{
    struct measurement *measurement = request_add_state(request, &usage_feature, sizeof *measurement);
    if (measurement)
        measurement->start_us = loop_now_us(request->host->loop);
    return STEP_CONTINUE;
}

/* Only a valid document gives a name, since `operationName` may be any text. */
static struct counter_labels find_labels(const struct request *request, struct str operation_name)
{
    return (struct counter_labels){ metrics_text_label(&operation_names, operation_name),
                                    metrics_text_label(&client_names, request_client_name(request)) };
}

static enum step_result count(struct request *request)
{
    struct counters *counters = &usage_of(request->worker_state)->counters;
    struct str client = request_client_name(request), version = request_client_version(request);
    uint64_t hash = hash_bytes(version, hash_bytes(client, request_usage_hash(request)));
    struct measurement *measurement = request->states[usage_feature.index];
    struct counter *counter = counters_find(counters, hash);
    if (!counter) {
        counter = counters_add(counters, hash, request_usage(request), client, version);
        if (!counter)
            return STEP_CONTINUE;
        if (metrics_are_on)
            counter->labels = find_labels(request, request->operation->definition->name.text);
    }
    counter_add_request(counter, loop_now_us(request->host->loop));
    if (measurement) {
        measurement->has_labels = true;
        measurement->labels = counter->labels;
    }
    return STEP_CONTINUE;
}

static void record(struct request *request, enum response_result result)
{
    const struct measurement *measurement = request->states[usage_feature.index];
    request->states[usage_feature.index] = NULL;
    struct counter_labels labels =
        measurement->has_labels ? measurement->labels : find_labels(request, STR(""));
    series_observe(series_of(&durations, labels.operation, labels.client, 0),
                   (double)(clock_now_ns() - measurement->start_us * NS_PER_US));
    if (result != RESULT_OK)
        series_add(series_of(&errors, labels.operation, labels.client, result), 1);
}

/* Before the last payload leaves, so that a client who has its answer finds it counted. */
static enum step_result record_answer(struct request *request, struct payload *payload)
{
    if (payload->is_last && request->states[usage_feature.index])
        record(request, payload->is_first && payload_status(payload) >= 500 ? RESULT_FAILED
                        : payload->outcome != OUTCOME_EXECUTED              ? RESULT_REFUSED
                        : payload->has_errors || payload->json.failed       ? RESULT_ERRORS
                                                                            : RESULT_OK);
    return STEP_CONTINUE;
}

/* The steps of a subscription end once it has been accepted. */
static void end_measurement(struct request *request)
{
    if (request->states[usage_feature.index])
        record(request, request->is_subscription && !request->is_abandoned ? RESULT_OK : RESULT_CANCELLED);
}

/* Fetches. */

static enum step_result begin_fetch(struct fetch *fetch, void *state)
{
    if (fetch->asked->entity_count == 0)
        return STEP_CONTINUE;
    struct worker_timings *timings = &usage_of(fetch->worker_state)->timings;
    if (++timings->credit > 0)
        timings_begin(timings, fetch, state);
    return STEP_CONTINUE;
}

static void cancel_fetch(struct fetch *fetch, void *state)
{
    const struct timed_fetch *timed = state;
    if (timed->entry)
        timings_end(&usage_of(fetch->worker_state)->timings, fetch, timed);
}

static enum step_result end_fetch(struct fetch *fetch, void *state)
{
    cancel_fetch(fetch, state);
    return STEP_CONTINUE;
}

/* The report. */

struct report_job {
    const struct generation *generation;
    struct arena arena;
    struct buffer json;
};

static void write_report(void *context)
{
    enum { SCHEMA_ID_DIGITS = 16 };
    struct report_job *job = context;
    struct usage_report report = { .arena = &job->arena };
    char hex[DIGEST_HEX_BYTES];
    digest_to_hex(job->generation->states[usage_feature.index], hex);
    counts_report(&report, job->generation->schema, (struct str){ hex, SCHEMA_ID_DIGITS });
    timings_report(&report);
    usage_report_sort(&report);
    usage_report_write(&report, &job->json);
}

static bool serve_report(struct response *response, const struct site *site)
{
    if (!site_has(site, &usage_feature) || !path_equal(response->path, STR(PATH)))
        return false;
    if (!reply_require_method(response, STR("GET, HEAD")))
        return true;
    struct report_job job = { .generation = site->generation };
    job.json.failed |= guard_run(GUARD_UNLIMITED, write_report, &job) != GUARD_DONE;
    arena_free(&job.arena);
    struct http_header no_store = { STR("cache-control"), STR("no-store") };
    reply_with_body(response,
                    (struct http_response){ 200, STR("application/json; charset=utf-8"), { &no_store, 1 } },
                    &job.json);
    return true;
}

static bool counts(const struct generation *generation)
{
    return settings(generation->config)->enabled;
}

static bool times_fetches(const struct generation *generation)
{
    return counts(generation) || settings(generation->config)->finds_n_plus_one;
}

static bool measures(const struct generation *generation)
{
    return counts(generation) && metrics_are_on;
}

static const struct step steps[] = {
    { PHASE_ADMIT, measures,
      .request = { begin_measurement, end_measurement, .is_skipped_on_recheck = true } },
    { PHASE_PARSE, counts, .request = { count, .is_skipped_on_recheck = true } },
    { PHASE_OBSERVE, times_fetches,
      .fetch = { begin_fetch, end_fetch, cancel_fetch, sizeof(struct timed_fetch),
                 .follow = fetch_follow_idly } },
    { PHASE_GATHER, measures, .payload.run = record_answer },
    { PHASE_SERVE, counts, .serve = serve_report },
    { 0 },
};

static bool start(const struct config *config, struct diag *diag)
{
    (void)config, (void)diag;
    counts_start();
    timings_start();
    return true;
}

static void stop(void)
{
    counts_stop();
    timings_stop();
}

static struct feature_address address(const struct config *config)
{
    return (struct feature_address){ "Usage",
                                     settings(config)->enabled ? config->metrics.listen : (struct str){ 0 },
                                     .path = STR(PATH) };
}

/* A generation's state is the digest of its supergraph, by which reports show that their schemas differ. */
static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    (void)previous;
    if (counts(generation))
        *(struct digest *)state = digest_of(buffer_str(&build->inputs->supergraph.text));
    return true;
}

static void announce(const struct generation *generation, const struct config *previous)
{
    (void)previous;
    if (counts(generation))
        counts_note_schema(generation->schema);
}

/* Counters have an eighth of the room for plans. */
static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    struct worker_usage *usage = state;
    size_t bytes = counts(worker_state->generation) ? worker_state->cache.max_bytes / 8 : 0;
    worker_state->cache.max_bytes -= bytes;
    counters_init(&usage->counters, bytes);
    worker_timings_init(&usage->timings);
    return true;
}

static void disconnect(void *state)
{
    struct worker_usage *usage = state;
    counters_free(&usage->counters);
    cache_free(&usage->timings.cache);
}

struct feature usage_feature = {
    .settings = &table,
    .steps = steps,
    .start = start,
    .address = address,
    .stop = stop,
    .generation_size = sizeof(struct digest),
    .create = create,
    .announce = announce,
    .describe_fetch = timings_describe,
    .worker_size = sizeof(struct worker_usage),
    .connect = connect_worker,
    .disconnect = disconnect,
};
