#include "router/features/telemetry/metric_export.h"

#include "base/clock.h"
#include "base/map.h"
#include "router/features/telemetry/tracing.h"
#include "router/metrics/snapshot.h"

/* Field numbers, by message, from opentelemetry/proto. */
enum { METRIC_NAME = 1, METRIC_DESCRIPTION = 2, METRIC_UNIT = 3 };
enum { METRIC_GAUGE = 5, METRIC_SUM = 7, METRIC_HISTOGRAM = 9 };
enum { DATA_POINTS = 1, DATA_TEMPORALITY = 2, SUM_IS_MONOTONIC = 3 };
enum { POINT_START_TIME = 2, POINT_TIME = 3 };
enum { NUMBER_AS_DOUBLE = 4, NUMBER_AS_INT = 6, NUMBER_ATTRIBUTES = 7 };
enum {
    HISTOGRAM_COUNT = 4,
    HISTOGRAM_SUM = 5,
    HISTOGRAM_BUCKETS = 6,
    HISTOGRAM_BOUNDS = 7,
    HISTOGRAM_ATTRIBUTES = 9
};

enum { TEMPORALITY_DELTA = 1, TEMPORALITY_CUMULATIVE = 2 };
/* A family with more points than fit goes as several messages, so that a batch stays within its bound. */
enum { FULL_METRIC_BYTES = OTLP_MAX_BATCH_BYTES / 4 };

/* The background's. With delta temporality, it has each point as it was last sent. */
static struct {
    bool is_on;
    struct arena arena;
    struct map points;
    uint64_t time_ns;
} deltas;

struct reading {
    struct arena arena;
    struct metrics_snapshot snapshot;
    uint64_t time_ns;
    struct buffer out;
};

/* As OpenTelemetry's delta preference has it, what goes up and down stays cumulative. */
static bool is_delta(const struct metrics_family *family)
{
    return deltas.is_on && (family->type == METRIC_TYPE_COUNTER || family->type == METRIC_TYPE_HISTOGRAM);
}

static struct metrics_point *last_sent(struct reading *reading, const struct metrics_family *family,
                                       const struct metrics_point *point)
{
    struct buffer key = buffer_in(&reading->arena);
    buffer_format(&key, "%.*s %u ", STR_ARG(family->prometheus_name), family->bound_count);
    buffer_append(&key, point->key);
    struct metrics_point *last = map_get(&deltas.points, NULL, buffer_need(&key));
    if (last)
        return last;
    last = ARENA_NEW(&deltas.arena, struct metrics_point);
    last->buckets = ARENA_ARRAY(&deltas.arena, uint64_t, family->bound_count + 1);
    return map_entry(&deltas.points, &deltas.arena, NULL, arena_copy(&deltas.arena, buffer_str(&key)))
               ->value = last;
}

/* Turns the point into its change since `last`, and brings that up to date. False if there is none. */
static bool subtract(const struct metrics_family *family, struct metrics_point *point,
                     struct metrics_point *last)
{
    bool is_histogram = family->type == METRIC_TYPE_HISTOGRAM;
    if (is_histogram ? point->count == last->count : point->value == last->value)
        return false;
    double total = point->value;
    point->value -= last->value;
    last->value = total;
    last->count += point->count -= last->count;
    for (uint32_t i = 0; is_histogram && i <= family->bound_count; i++)
        last->buckets[i] += point->buckets[i] -= last->buckets[i];
    return true;
}

static void put_distribution(struct buffer *out, const struct metrics_family *family,
                             const struct metrics_point *point)
{
    protobuf_put_fixed64(out, HISTOGRAM_COUNT, point->count);
    protobuf_put_double(out, HISTOGRAM_SUM, point->value);
    size_t buckets = protobuf_open(out, HISTOGRAM_BUCKETS);
    for (uint32_t i = 0; i <= family->bound_count; i++)
        protobuf_pack_fixed64(out, point->buckets[i]);
    protobuf_close(out, buckets);
    size_t bounds = protobuf_open(out, HISTOGRAM_BOUNDS);
    for (uint32_t i = 0; i < family->bound_count; i++)
        protobuf_pack_double(out, family->bounds[i]);
    protobuf_close(out, bounds);
}

static void put_point(struct reading *reading, const struct metrics_family *family,
                      const struct metrics_point *point)
{
    struct buffer *out = &reading->out;
    bool is_histogram = family->type == METRIC_TYPE_HISTOGRAM;
    size_t message = protobuf_open(out, DATA_POINTS);
    for (uint32_t i = 0; i < point->label_count; i++)
        otlp_put_attribute(out, is_histogram ? HISTOGRAM_ATTRIBUTES : NUMBER_ATTRIBUTES,
                           str_from(point->labels[i].key), point->labels[i]);
    protobuf_put_fixed64(out, POINT_START_TIME,
                         is_delta(family) && deltas.time_ns ? deltas.time_ns
                                                            : reading->snapshot.start_time_ns);
    protobuf_put_fixed64(out, POINT_TIME, reading->time_ns);
    if (is_histogram)
        put_distribution(out, family, point);
    else if (family->is_integer && point->value > -0x1p63 && point->value < 0x1p63)
        protobuf_put_fixed64(out, NUMBER_AS_INT, (uint64_t)(int64_t)point->value);
    else
        protobuf_put_double(out, NUMBER_AS_DOUBLE, point->value);
    protobuf_close(out, message);
}

/* Queues one Metric, with points from `first` on. Returns the index of the first that it leaves. */
static uint32_t export_points(struct reading *reading, const struct metrics_family *family, uint32_t first)
{
    struct buffer *out = &reading->out;
    out->len = 0;
    size_t message = protobuf_open(out, OTLP_ITEM);
    protobuf_put_string(out, METRIC_NAME, family->name);
    protobuf_put_string(out, METRIC_DESCRIPTION, family->help);
    protobuf_put_string(out, METRIC_UNIT, family->unit);
    size_t data = protobuf_open(out, family->type == METRIC_TYPE_HISTOGRAM ? METRIC_HISTOGRAM
                                     : family->type == METRIC_TYPE_GAUGE   ? METRIC_GAUGE
                                                                           : METRIC_SUM);
    uint32_t next = first;
    while (next < family->point_count && out->len < FULL_METRIC_BYTES) {
        struct metrics_point *point = &family->points[next++];
        if (!is_delta(family) || subtract(family, point, last_sent(reading, family, point)))
            put_point(reading, family, point);
    }
    if (out->len == data)
        return next;
    if (family->type != METRIC_TYPE_GAUGE)
        protobuf_put_integer(out, DATA_TEMPORALITY,
                             is_delta(family) ? TEMPORALITY_DELTA : TEMPORALITY_CUMULATIVE);
    if (family->type == METRIC_TYPE_COUNTER)
        protobuf_put_integer(out, SUM_IS_MONOTONIC, true);
    protobuf_close(out, data);
    protobuf_close(out, message);
    exporter_add(&metric_exporter.base, buffer_need(out));
    return next;
}

static void export_families(void *context)
{
    struct reading *reading = context;
    VEC_EACH (family, reading->snapshot)
        for (uint32_t next = 0; next < family.point_count;)
            next = export_points(reading, &family, next);
}

static void collect(struct exporter *exporter)
{
    (void)exporter;
    struct reading reading = { .out = buffer_in(&reading.arena) };
    bool is_taken = metrics_take_snapshot(&reading.arena, &reading.snapshot);
    reading.time_ns = clock_read_ns(CLOCK_REALTIME);
    if (!is_taken || guard_run(GUARD_UNLIMITED, export_families, &reading) != GUARD_DONE)
        log_limited(LOG_LEVEL_WARN, "Some metrics are not exported: there is not enough memory");
    if (is_taken)
        deltas.time_ns = reading.time_ns;
    arena_free(&reading.arena);
}

struct otlp_exporter metric_exporter = {
    .base = { .refusal_message = "The collector refused metrics", .collect = collect }, .scope = METRICS_SCOPE
};

bool metric_export_start(const struct config_otlp *config, struct diag *diag)
{
    if (!config->enabled)
        return true;
    deltas.is_on = config->is_delta;
    /* Without an ID, the series of several routers would overwrite each other. */
    const struct str id_key = STR("service.instance.id");
    bool has_id = false;
    VEC_EACH (attribute, config->resource.attributes)
        has_id |= str_equal(attribute.key, id_key);
    char id[TRACE_ID_TEXT_BYTES];
    if (!has_id)
        otlp_add_to_resource(
            &metric_exporter, id_key,
            trace_id_format((struct trace_id){ trace_new_id(), trace_new_id() }, TRACE_ID_UUID, id));
    return otlp_start(&metric_exporter, config, "metrics", diag);
}
