/* All series at one moment, summed over the threads. Prometheus's text and OTLP are both written from it.
 *
 * Threads: any. */
#ifndef ROUTER_METRICS_SNAPSHOT_H
#define ROUTER_METRICS_SNAPSHOT_H

#include "base/log.h"
#include "router/metrics/metrics.h"

struct arena;
struct buffer;

/* OpenTelemetry's instrumentation scope. Dashboards that were made for Apollo Router select on it. */
#define METRICS_SCOPE "apollo/router"

struct metrics_point {
    /* Under OpenTelemetry's names. Whatever its kind, each has its `text`, which is UTF-8 and not empty. */
    const struct log_field *labels;
    uint32_t label_count;
    struct str key;    /* tells it from the family's other points, in every snapshot */
    double value;      /* since the start; of a histogram, the sum */
    uint64_t count;    /* of a histogram */
    uint64_t *buckets; /* not cumulative; one more than there are bounds */
};

struct metrics_family {
    struct str name, unit, help; /* OpenTelemetry's; the unit may be empty */
    struct str prometheus_name;
    enum metric_type type;
    bool shows_scope;     /* to Prometheus, as a label */
    bool is_integer;      /* so are the values of its points, unless it is a histogram */
    const double *bounds; /* in whole units */
    uint32_t bound_count;
    struct metrics_point *points; /* at least one */
    uint32_t point_count;
};

struct metrics_snapshot {
    struct metrics_family *items; /* in the order of Prometheus's names */
    uint32_t count;
    uint64_t start_time_ns; /* since 1970 */
};

/* Allocates in `arena`, and needs no guard. False if memory ran out. */
bool metrics_take_snapshot(struct arena *arena, struct metrics_snapshot *snapshot);

/* Under a guard. With the type of a gauge and no unit, it also gives a label's name. */
struct str metrics_prometheus_name(struct arena *arena, struct str name, struct str unit,
                                   enum metric_type type);

/* Under a guard: a metric's name in a scrape, before any view. */
struct str metrics_served_name(struct arena *arena, const struct metric *metric);

/* Appends all series in Prometheus's text format. Sets `out->failed` if memory ran out. */
void metrics_write(struct buffer *out);

/* Likewise `target_info`, whose labels are the resource's attributes, which are text. */
void metrics_write_target(const struct log_field *attributes, uint32_t count, struct buffer *out);

#endif
