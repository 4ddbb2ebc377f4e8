/* The process's counters, gauges and histograms. They belong to no generation, so they survive a reload.
 * Whoever records a metric declares it, and gives it a row in docs/observability.md:
 *
 *     static METRIC retries = { COUNTER("router_retries_total", "Second attempts."), { SUBGRAPH_LABEL } };
 *
 * A label's value is a small number, never a client's text: that is what bounds the number of series. Names
 * that do not start with "router_" are those that Apollo Router gives Prometheus.
 *
 * Threads: any. Each writes to cells of its own, with no lock and no atomic read-modify-write, and a scrape
 *          adds them up; so a gauge is only ever raised and lowered. While metrics are off, recording costs
 *          a branch. */
#ifndef ROUTER_METRICS_METRICS_H
#define ROUTER_METRICS_METRICS_H

#include <stdint.h>

#include "base/str.h"

struct buffer;

enum { METRIC_MAX_LABELS = 3, METRICS_MAX_BOUNDS = 64, METRICS_MAX_SUBGRAPHS = 1024 };

enum metric_type { METRIC_TYPE_COUNTER, METRIC_TYPE_GAUGE, METRIC_TYPE_HISTOGRAM };

struct metric_label {
    const char *name;
    /* A word that is NULL, or a number that is 0, leaves the label out. */
    enum { LABEL_WORD, LABEL_NUMBER, LABEL_SUBGRAPH } kind;
    const char *const *words;
    uint16_t word_count;
};

/* A histogram holds billionths of what it measures, which for most is seconds. */
#define METRICS_UNIT UINT64_C(1000000000)

/* The upper bounds of the histograms' buckets, in rising order. */
struct metrics_bounds {
    uint32_t count;
    uint64_t ns[METRICS_MAX_BOUNDS + 1];
};

struct metric {
    const char *name; /* metrics with other `fixed_labels` may have the same */
    enum metric_type type;
    const char *help;
    struct metric_label labels[METRIC_MAX_LABELS];
    const char *fixed_labels;            /* as they are written; may be NULL */
    const struct metrics_bounds *bounds; /* of a histogram that is not of seconds */
    uint32_t series_count;               /* left zero */
};

/* The linker gathers all metrics in one array, and marks its ends. */
#define METRIC __attribute__((section("metrics"), used, aligned(8))) struct metric
extern struct metric __start_metrics[], __stop_metrics[];

#define COUNTER(name, text) name, METRIC_TYPE_COUNTER, .help = text
#define GAUGE(name, text) name, METRIC_TYPE_GAUGE, .help = text
#define HISTOGRAM(name, text) name, METRIC_TYPE_HISTOGRAM, .help = text

/* clang-format off */
#define WORD_LABEL(name, words) { name, LABEL_WORD, words, COUNT_OF(words) }
#define STATUS_LABEL { .name = "http_response_status_code", .kind = LABEL_NUMBER }
#define SUBGRAPH_LABEL { .name = "subgraph_name", .kind = LABEL_SUBGRAPH }
#define TYPE_LABEL { .name = "type", .kind = LABEL_SUBGRAPH }
#define FAILURE_LABEL { "result", LABEL_WORD, (const char *const[]){ "success", "failure" }, 2 }
/* clang-format on */

extern bool metrics_are_on;

/* Call it at most once, before other threads start. False if the system refused. */
bool metrics_start(const struct metrics_bounds *bounds, uint32_t cardinality_limit);

/* The label value that stands for a subgraph from now on. Past METRICS_MAX_SUBGRAPHS names, the rest share
 * one. Takes a lock. */
uint16_t metrics_subgraph_label(struct str name);
/* The same for TYPE_LABEL, whose names count among those. */
uint16_t metrics_type_label(struct str name);

/* A series is a metric and its labels' values, of 16 bits each. Those that a metric lacks are 0. */
static inline uint64_t series_of(const struct metric *metric, unsigned first, unsigned second, unsigned third)
{
    uint64_t place = (uintptr_t)metric - (uintptr_t)__start_metrics;
    return place << 48 | (uint64_t)first << 32 | (uint64_t)second << 16 | third;
}

/* These do nothing while metrics are off. The first is for a counter or a gauge, and the second for a
 * histogram, in billionths. */
void series_add(uint64_t series, int64_t amount);
void series_observe(uint64_t series, double amount_ns);

/* For a counter or a gauge with at most one label. */
static inline void metrics_add(const struct metric *metric, unsigned label, int64_t amount)
{
    if (metrics_are_on)
        series_add(series_of(metric, label, 0, 0), amount);
}

/* Appends all series in Prometheus's text format. Sets `out->failed` if memory ran out. */
void metrics_write(struct buffer *out);

#endif
