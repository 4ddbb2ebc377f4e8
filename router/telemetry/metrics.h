/* The process's counters, gauges and histograms. They belong to no generation, so they survive a reload.
 *
 * Each thread writes to series of its own, with no lock and no atomic read-modify-write, and a scrape adds
 * them up. So a gauge is only ever raised and lowered, not necessarily by the same thread.
 *
 * Threads: any, but for `metrics_start`. While metrics are off, recording costs a branch. */
#ifndef ROUTER_TELEMETRY_METRICS_H
#define ROUTER_TELEMETRY_METRICS_H

#include "base/str.h"
#include "router/telemetry/catalog.h"

enum { METRICS_MAX_BOUNDS = 64, METRICS_MAX_SUBGRAPHS = 1024 };

/* The upper bounds of the histograms' buckets, in rising order. */
struct metrics_bounds {
    uint32_t count;
    uint64_t ns[METRICS_MAX_BOUNDS];
};

extern bool metrics_are_on;

/* Call it at most once, before other threads start. */
void metrics_start(const struct metrics_bounds *bounds);

/* A series is a metric and its labels' values, of 16 bits each. Those that a metric lacks are 0. */
static inline uint64_t series_of(enum metric metric, unsigned first, unsigned second, unsigned third)
{
    return (uint64_t)metric << 48 | (uint64_t)first << 32 | (uint64_t)second << 16 | third;
}

static inline enum metric series_metric(uint64_t series)
{
    return (enum metric)(series >> 48);
}

static inline uint16_t series_label(uint64_t series, unsigned index)
{
    return (uint16_t)(series >> (32 - 16 * index));
}

/* Only while metrics are on. The first is for counters and gauges, the second for histograms. */
void series_add(uint64_t series, int64_t amount);
void series_observe(uint64_t series, uint64_t duration_ns);

/* For a counter or a gauge with at most one label. */
static inline void metrics_add(enum metric metric, unsigned label, int64_t amount)
{
    if (metrics_are_on)
        series_add(series_of(metric, label, 0, 0), amount);
}

static inline void metrics_count_reload(bool succeeded)
{
    metrics_add(METRIC_RELOADS, succeeded ? RELOAD_RESULT_SUCCESS : RELOAD_RESULT_FAILURE, 1);
}

/* The label value that stands for a subgraph from now on. Past METRICS_MAX_SUBGRAPHS names, the rest share
 * one. Takes a lock. */
uint16_t metrics_subgraph_label(struct str name);
struct str metrics_subgraph_name(uint16_t label);

struct series_total {
    uint64_t series;
    int64_t value; /* of a counter or a gauge */
    double sum_ns;
    uint64_t buckets[METRICS_MAX_BOUNDS + 1]; /* not cumulative; the last in use has no bound */
};

const struct metrics_bounds *metrics_bounds(void);

/* Visits each series once, in rising order, summed over the threads. False if memory ran out. */
bool metrics_collect(void (*visit)(const struct series_total *total, void *context), void *context);

#endif
