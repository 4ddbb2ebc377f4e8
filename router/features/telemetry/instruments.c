#include "router/features/telemetry/instruments.h"

#include "base/simd.h"
#include "router/config/inputs.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"
#include "schema/usage.h"

#define UNITS(count) ((count) * (double)METRICS_UNIT)
static const struct metrics_bounds size_bounds = { 8,
                                                   { UNITS(256), UNITS(1 << 10), UNITS(4 << 10),
                                                     UNITS(16 << 10), UNITS(64 << 10), UNITS(256 << 10),
                                                     UNITS(1 << 20), UNITS(4 << 20) } };
static const struct metrics_bounds length_bounds = {
    8, { 0, UNITS(1), UNITS(5), UNITS(10), UNITS(50), UNITS(100), UNITS(1000), UNITS(10000) }
};
static const struct metrics_bounds delta_bounds = { 9,
                                                    { UNITS(-1000), UNITS(-100), UNITS(-10), 0, UNITS(10),
                                                      UNITS(100), UNITS(1000), UNITS(10000),
                                                      UNITS(100000) } };

static struct metric_texts reasons = { .limit = 100 }, error_codes, schema_ids, config_hashes;

#define BYTES .unit = "By", .bounds = &size_bounds
#define GRAPHQL_ERRORS COUNTER("apollo.router.graphql_error", "GraphQL errors in responses, by code.")
#define RESPONSE_LABELS                                                                                      \
    WORD_LABEL("http.request.method", method_words), STATUS_LABEL, TEXT_LABEL("error.type", &reasons)

static METRIC request_duration = { HISTOGRAM("http.server.request.duration",
                                             "Time from a whole request to the end of its response."),
                                   { RESPONSE_LABELS },
                                   .unit = "s" };
static METRIC request_size = { HISTOGRAM("http.server.request.body.size", "Bytes of the requests' bodies."),
                               { RESPONSE_LABELS },
                               BYTES };
static METRIC response_size = {
    HISTOGRAM("http.server.response.body.size", "Bytes of the responses' bodies."), { RESPONSE_LABELS }, BYTES
};
static METRIC overhead = { HISTOGRAM("apollo.router.overhead", "Time of a request with no fetch in flight."),
                           { TRUTH_LABEL("subgraph.active_requests") },
                           .unit = "s" };
static METRIC active_requests = { UP_DOWN_COUNTER("http.server.active_requests", "Requests in flight.") };
static METRIC graphql_requests = {
    COUNTER("router_graphql_requests_total", "GraphQL requests, by what came of them."),
    { WORD_LABEL("result", result_words), WORD_LABEL("graphql.operation.type", operation_words) }
};
static METRIC graphql_errors = { GRAPHQL_ERRORS, { TEXT_LABEL("code", &error_codes) } };
static METRIC fetch_duration = { HISTOGRAM("http.client.request.duration",
                                           "Time that fetches took, with their queueing and retries."),
                                 { SUBGRAPH_LABEL, STATUS_LABEL, WORD_LABEL("error.type", fault_words) },
                                 .unit = "s" };
static METRIC fetch_size = { HISTOGRAM("http.client.request.body.size", "Bytes of the fetches' bodies."),
                             { SUBGRAPH_LABEL },
                             BYTES };
static METRIC answer_size = { HISTOGRAM("http.client.response.body.size", "Bytes of the subgraphs' answers."),
                              { SUBGRAPH_LABEL },
                              BYTES };
static METRIC active_fetches = { UP_DOWN_COUNTER("http.client.active_requests", "Fetches in flight."),
                                 { SUBGRAPH_LABEL } };
static METRIC generations = {
    UP_DOWN_COUNTER("apollo.router.pipelines",
                    "Versions of the supergraph and the config that requests are using."),
    { TEXT_LABEL("schema.id", &schema_ids), TEXT_LABEL("config.hash", &config_hashes) }
};
static METRIC labelled_operations = { COUNTER("apollo.router.operations.override.query",
                                              "Operations with a field that a progressive @override moves."),
                                      { { .name = "query.label_count", .kind = LABEL_NUMBER } } };
static METRIC external_labels = { COUNTER(
    "apollo.router.operations.override.external",
    "Operations for which the coprocessor named labels of @override.") };

/* These are only models for what a config switches on. */
static METRIC models[] = {
    { HISTOGRAM("cost.delta", "The estimated cost less the actual one."), .bounds = &delta_bounds,
      .is_hidden = true },
    { COUNTER("graphql.field.execution", "Fields in responses."), .is_hidden = true },
    { HISTOGRAM("graphql.field.list.length", "Items of the lists in responses."), .bounds = &length_bounds,
      .is_hidden = true },
};

/* What other metrics count, under Apollo Router's names. It costs a request nothing. */

#define CACHE_LOOKUPS(name)                                                                                  \
    COUNTER(name, "Entities and roots that were looked for in the response cache."),                         \
        { SUBGRAPH_LABEL, MAPPED_LABEL("graphql.type.name", "type", NULL),                                   \
          MAPPED_LABEL("cache.hit", "result", "hit=true|stale=true|miss=false") },                           \
        .source = "router_response_cache_lookups_total", .is_hidden = true

#define OPERATIONS COUNTER("apollo.router.operations", "Requests, by their status.")
#define TOO_LARGE(label, value) MAPPED_LABEL(label, "http.response.status_code", "413=" value)

static METRIC aliases[] = {
    { OPERATIONS, { STATUS_LABEL }, .source = "http.server.request.duration" },
    { OPERATIONS, { TOO_LARGE("http.response.status_code", "413") }, .source = "router_http_refusals_total" },
    { GRAPHQL_ERRORS,
      { TOO_LARGE("code", "INVALID_GRAPHQL_REQUEST") },
      .source = "router_http_refusals_total" },
    { UP_DOWN_COUNTER("apollo.router.session.count.active", "Requests in flight."),
      .source = "http.server.active_requests" },
    { GAUGE("apollo.router.cache.storage.estimated_size", "Bytes of the plans in the workers' caches."),
      { MAPPED_LABEL("kind", "kind", "query planner=query planner"), FIXED_LABEL("type", "memory") },
      .source = "router_cache_bytes" },
    { CACHE_LOOKUPS("apollo.router.response.cache") },
    { CACHE_LOOKUPS("apollo.router.operations.entity.cache") },
    { GAUGE("apollo.router.cache.redis.clients", "Working connections to Redis."),
      .source = "router_redis_open_connections" },
    { COUNTER("apollo.router.cache.redis.commands_executed", "Commands that were sent to Redis."),
      { MAPPED_LABEL("result", "result", "ok=|error=|no_answer=") },
      .source = "router_redis_commands_total" },
    { COUNTER("apollo.router.cache.redis.errors", "Commands for Redis that failed."),
      { MAPPED_LABEL("error_type", "result", "error=unknown|no_answer=timeout|not_sent=io") },
      .source = "router_redis_commands_total" },
    { COUNTER("apollo.router.operations.authentication.jwt", "Tokens that were checked."),
      { MAPPED_LABEL("authentication.jwt.failed", "result", "success=false|failure=true") },
      .source = "router_token_checks_total" },
    { COUNTER("apollo.router.operations.jwt", "Tokens that were valid."),
      { MAPPED_LABEL("result", "result", "success=") },
      .source = "router_token_checks_total" },
    { COUNTER("apollo.router.operations.demand_control", "Operations whose cost was estimated."),
      { MAPPED_LABEL("demand_control.result", "cost.result", NULL) },
      .source = "router_demand_control_operations_total" },
    { APOLLO_PERSISTED_QUERIES,
      { MAPPED_LABEL("persisted_queries.not_found", "result",
                     "listed_id=|listed_text=|unknown_id=true|unknown_text="),
        MAPPED_LABEL("persisted_queries.logged", "result",
                     "listed_id=|listed_text=|unknown_id=|unknown_text=true") },
      .source = "router_persisted_requests_total" },
    { COUNTER("apollo.router.skipped.event.count", "Events that found a client's queue full."),
      .source = "router_subscriptions_cut_off_total" },
    { COUNTER("apollo.router.telemetry.batch_processor.errors", "Spans that found the queue full."),
      { MAPPED_LABEL("error", "result", "dropped=channel full"), FIXED_LABEL("name", "otlp-tracing") },
      .source = "router_spans_total" },
};

static uint16_t digest_label(struct metric_texts *texts, const struct input_file *file)
{
    char hex[DIGEST_HEX_BYTES];
    struct digest digest = digest_of(buffer_str(&file->text));
    return metrics_text_label(texts, digest_to_hex(&digest, hex));
}

static void list_labelled_fields(void *context)
{
    struct generation *generation = context;
    struct arena *arena = &generation->arena;
    struct generation_metrics *own = generation->states[telemetry_feature.index];
    VEC_EACH (type, generation->schema->types)
        VEC_EACH (field, type->fields)
            VEC_EACH (join, field->joins)
                if (join->label && join->when_label_is_on)
                    VEC_PUSH(
                        arena, own->labelled_fields,
                        (struct labelled_field){ arena_format(arena, "%.*s.%.*s", STR_ARG(type->element.name),
                                                              STR_ARG(field->element.name)),
                                                 join->label->index });
}

bool instruments_begin_generation(struct generation *generation, const struct inputs *inputs)
{
    if (!metrics_are_on)
        return true;
    struct generation_metrics *own = generation->states[telemetry_feature.index];
    own->series = series_of(&generations, digest_label(&schema_ids, &inputs->supergraph),
                            digest_label(&config_hashes, &inputs->config_file), 0);
    own->is_counted = true;
    series_add(own->series, 1);
    return guard_run(GUARD_UNLIMITED, list_labelled_fields, generation) == GUARD_DONE;
}

void instruments_end_generation(void *state)
{
    const struct generation_metrics *own = state;
    if (own->is_counted)
        series_add(own->series, -1);
}

static int compare_with_coordinate(const void *text, const void *coordinate)
{
    return str_compare(*(const struct str *)text, (*(struct coordinate *const *)coordinate)->text);
}

enum step_result instruments_count_overrides(struct request *request)
{
    const struct json_value *named =
        context_find_entry(request, context_key_name(CONTEXT_LABELS_TO_OVERRIDE, false));
    if (named && named->kind == JSON_KIND_LIST && named->first)
        metrics_add(&external_labels, 0, 1);

    const struct generation *generation = request->worker_state->generation;
    const struct generation_metrics *own = generation->states[telemetry_feature.index];
    const struct operation_usage *usage = request_usage(request);
    bool *is_seen = usage ? arena_alloc(request->arena, generation->schema->labels.count) : NULL;
    if (!is_seen)
        return STEP_CONTINUE;
    memset(is_seen, 0, generation->schema->labels.count);
    unsigned count = 0;
    VEC_EACH (field, own->labelled_fields) {
        if (!is_seen[field.label] &&
            bsearch(&field.coordinate, (const void *)usage->coordinates.items, usage->coordinates.count,
                    sizeof(struct coordinate *), compare_with_coordinate)) {
            is_seen[field.label] = true;
            count++;
        }
    }
    if (count > 0)
        metrics_add(&labelled_operations, MIN(count, UINT16_MAX), 1);
    return STEP_CONTINUE;
}

/* A thread mostly records under the labels that it had last, so it keeps those cells at hand. No labels of a
 * response or a fetch are all 0. */
struct exchange_cells {
    uint64_t labels;
    struct series_cell *duration, *sent_bytes, *received_bytes;
};

static _Thread_local struct exchange_cells response_cells, fetch_cells[16];

void instruments_count_active(int change)
{
    static _Thread_local struct series_cell *cell;
    if (metrics_are_on)
        cell_add(cell ? cell : (cell = series_cell_of(active_requests.first_series)), change);
}

static NEVER_INLINE void find_response_cells(uint64_t labels)
{
    int status = (uint16_t)(labels >> 16);
    uint64_t all = labels | (status < 400 ? 0 : metrics_text_label(&reasons, http_reason_phrase(status)));
    response_cells = (struct exchange_cells){ labels, series_cell_of(request_duration.first_series | all),
                                              series_cell_of(response_size.first_series | all),
                                              series_cell_of(request_size.first_series | all) };
}

static ALWAYS_INLINE const struct exchange_cells *cells_of_response(const struct response *response,
                                                                    const struct observation *observation)
{
    uint64_t labels = series_labels(method_of(response), observation->status, 0);
    if (response_cells.labels != labels)
        find_response_cells(labels);
    return &response_cells;
}

static ALWAYS_INLINE void observe_times(const struct observation *observation,
                                        const struct exchange_cells *cells, uint64_t end_ns)
{
    int64_t duration_ns = (int64_t)(end_ns - observation->start_ns);
    int64_t own_ns = duration_ns - (int64_t)wait_ns(&observation->wait, end_ns);
    cell_observe(cells->duration, (double)duration_ns);
    cell_observe(series_cell_of(series_of(&overhead, observation->wait.fetches > 0, 0, 0)),
                 (double)(own_ns > 0 ? own_ns : 0));
}

void instruments_observe_head(const struct response *response, uint64_t now_ns)
{
    const struct observation *observation = observation_of(response);
    if (metrics_are_on)
        observe_times(observation, cells_of_response(response, observation), now_ns);
}

static NEVER_INLINE void count_errors(const struct error_codes *errors)
{
    VEC_EACH (error, *errors)
        metrics_add(&graphql_errors, metrics_text_label(&error_codes, error.code), error.count);
}

void instruments_end_response(const struct response *response, uint64_t end_ns)
{
    if (!metrics_are_on)
        return;
    const struct observation *observation = observation_of(response);
    const struct exchange_cells *cells = cells_of_response(response, observation);
    if (!response->is_endless)
        observe_times(observation, cells, end_ns);
    if (response->exchange)
        cell_observe(cells->received_bytes, UNITS((int64_t)response->exchange->body.len));
    cell_observe(cells->sent_bytes, UNITS((int64_t)observation->response_bytes));
    if (response->result != RESULT_NONE)
        series_add(series_of(&graphql_requests, response->result, observation->operation_type, 0), 1);
    if (observation->errors.count > 0)
        count_errors(&observation->errors);
}

void instruments_begin_fetch(const struct fetch *fetch, struct observed_fetch *observed)
{
    if (!metrics_are_on)
        return;
    observed->label = fetch_link(fetch)->endpoint->label;
    observed->in_flight = series_cell_of(series_of(&active_fetches, observed->label, 0, 0));
    cell_add(observed->in_flight, 1);
}

static ALWAYS_INLINE void observe_fetch(const struct exchange_cells *cells, const struct fetch *fetch,
                                        int64_t duration_ns, int status)
{
    cell_observe(cells->duration, (double)duration_ns);
    if (fetch->outgoing.body.len > 0)
        cell_observe(cells->sent_bytes, UNITS((int64_t)fetch->outgoing.body.len));
    if (status != 0 && fetch->result->body)
        cell_observe(cells->received_bytes, UNITS((int64_t)fetch->result->body->bytes.len));
}

static NEVER_INLINE void observe_other_fetch(struct exchange_cells *cells, const struct fetch *fetch,
                                             int64_t duration_ns, int status, uint64_t labels)
{
    unsigned subgraph = (uint16_t)(labels >> 32);
    *cells = (struct exchange_cells){ labels, series_cell_of(fetch_duration.first_series | labels),
                                      series_cell_of(series_of(&fetch_size, subgraph, 0, 0)),
                                      series_cell_of(series_of(&answer_size, subgraph, 0, 0)) };
    observe_fetch(cells, fetch, duration_ns, status);
}

void instruments_end_fetch(const struct fetch *fetch, const struct observed_fetch *observed, uint64_t end_ns,
                           int status, enum fetch_fault fault)
{
    if (!observed->in_flight)
        return;
    cell_add(observed->in_flight, -1);
    uint64_t labels = series_labels(observed->label, (unsigned)status, fault);
    struct exchange_cells *cells = &fetch_cells[observed->label % COUNT_OF(fetch_cells)];
    int64_t duration_ns = (int64_t)(end_ns - observed->start_ns);
    if (cells->labels == labels)
        observe_fetch(cells, fetch, duration_ns, status);
    else
        observe_other_fetch(cells, fetch, duration_ns, status, labels);
}
