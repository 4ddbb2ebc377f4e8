/* How series are stored, for the modules of this folder. Nothing here is ever freed. */
#ifndef ROUTER_METRICS_CELLS_H
#define ROUTER_METRICS_CELLS_H

#include "base/log.h"
#include "router/metrics/metrics.h"

enum { METER_SLOT_BITS = 11 };

/* One thread's cells. The meter of a thread that has ended goes to the next that needs one. */
struct meter {
    _Atomic(struct series_cell *) slots[1 << METER_SLOT_BITS];
    struct meter *next;
    bool is_taken;
};

/* A defined metric's first label value stands for the bytes of an array of all its labels' values. */
struct metric_definition {
    struct metric_texts combinations;
    uint32_t label_count;
    struct metric_label labels[];
};

extern _Atomic(struct meter *) metrics_meters;
extern uint64_t metrics_start_time_ns;

/* Declared and defined metrics are numbered from 0. NULL past the last. */
struct metric *metric_at(uint32_t number);

static inline uint32_t series_metric_number(uint64_t series)
{
    return (uint32_t)(series >> 48);
}

/* Stands for all of a metric's series past the cardinality limit. No label has such a value. */
static inline uint64_t series_overflow(const struct metric *metric)
{
    return series_of(metric, UINT16_MAX, UINT16_MAX, UINT16_MAX);
}

const struct metrics_bounds *metric_bounds(const struct metric *metric);

/* Whether it was declared under Prometheus's name; and its name for OpenTelemetry, before any view. */
bool metric_has_prometheus_name(const struct metric *metric);
struct str metric_name(const struct metric *metric);

/* What a value stands for, with its text whatever its kind, and no key. */
struct log_field metric_text_of(const struct metric_texts *texts, unsigned value);

#endif
