/* The process's counters, gauges and histograms. They belong to no generation, so they survive a reload.
 * Whoever records a metric declares it, and gives it a row in docs/metrics.md:
 *
 *     static METRIC retries = { COUNTER("router_retries_total", "Second attempts."), { SUBGRAPH_LABEL } };
 *
 * A name that starts with "router_" or "process_" is Prometheus's. Any other is the one that Apollo Router
 * gives OpenTelemetry, from which, with the unit, Prometheus's follows.
 *
 * A label's value is a small number. Text gets one from a table of bounded size, and a metric has a bounded
 * number of series, so no client can grow a scrape or the memory.
 *
 * Threads: any. Each writes to cells of its own, with no lock and no atomic read-modify-write, and a scrape
 *          adds them up; so a gauge is only ever raised and lowered. Only a new text or a new cell takes a
 *          lock. While metrics are off, recording costs a branch. */
#ifndef ROUTER_METRICS_METRICS_H
#define ROUTER_METRICS_METRICS_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/str.h"

struct log_field;

enum { METRIC_MAX_LABELS = 3, METRIC_MAX_DEFINED_LABELS = 80, METRIC_MAX_TEXT_BYTES = 128 };
enum { METRICS_MAX_BOUNDS = 64, METRICS_MAX_SUBGRAPHS = 1024 };

/* Prometheus takes the last for a gauge. */
enum metric_type {
    METRIC_TYPE_COUNTER,
    METRIC_TYPE_GAUGE,
    METRIC_TYPE_HISTOGRAM,
    METRIC_TYPE_UP_DOWN_COUNTER
};

/* The texts that one or more labels have had. A zeroed table is ready, and is never freed. */
struct metric_texts {
    uint32_t limit; /* if 0, it follows from the cardinality limit */
    _Atomic uint32_t count;
    _Atomic(struct metric_text_index *) index;
};

struct metric_label {
    const char *name;
    /* A word that is NULL, a number that is 0 or an empty text leaves the label out. */
    enum { LABEL_WORD, LABEL_NUMBER, LABEL_TEXT } kind;
    const char *const *words;
    uint16_t word_count;
    struct metric_texts *texts;
    /* In a metric that has a source, a label that is not fixed repeats one of that: its namesake, or `from`.
     * A map, such as "success=false|failure=", changes the values, and leaves out the series of any other. */
    const char *from, *map;
};

/* A histogram holds billionths of what it measures, which for most is seconds. */
#define METRICS_UNIT UINT64_C(1000000000)

/* The upper bounds of the histograms' buckets, in rising order. */
struct metrics_bounds {
    uint32_t count;
    double ns[METRICS_MAX_BOUNDS];
};

struct metric {
    const char *name; /* several may have the same, and their equal series are added up */
    enum metric_type type;
    const char *help;
    struct metric_label labels[METRIC_MAX_LABELS];
    const char *unit;                    /* as in UCUM; may be NULL, also where the name ends with it */
    const struct metrics_bounds *bounds; /* of a histogram that is not of seconds */

    /* For a metric that is not recorded: its one value; or the name of another metric, whose values or
     * counts it repeats. It is then no histogram. */
    double (*read)(void);
    const char *source;

    bool starts_late;       /* with its first measurement, and not at zero */
    _Atomic bool is_hidden; /* from scrapes and exports; it is recorded all the same */

    /* The rest is left zero. */
    uint64_t first_series;
    _Atomic uint32_t series_count;
    struct metric_definition *definition;
    const struct metrics_view *view;
};

/* OpenTelemetry's way to change a metric. Text that is unset changes nothing. */
struct metrics_view {
    struct str name; /* OpenTelemetry's, in which `*` and `?` are wildcards */
    struct str rename, help, unit;
    bool drops, has_bounds, has_allowed_keys;
    struct metrics_bounds bounds;
    struct {
        struct str *items;
        uint32_t count;
    } allowed_keys;
};

/* The linker gathers all metrics in one array. */
#define METRIC __attribute__((section("metrics"), used, aligned(8))) struct metric

#define COUNTER(name, text) name, METRIC_TYPE_COUNTER, .help = text
#define GAUGE(name, text) name, METRIC_TYPE_GAUGE, .help = text
#define HISTOGRAM(name, text) name, METRIC_TYPE_HISTOGRAM, .help = text
#define UP_DOWN_COUNTER(name, text) name, METRIC_TYPE_UP_DOWN_COUNTER, .help = text

/* clang-format off */
#define WORD_LABEL(name, words) { name, LABEL_WORD, words, .word_count = COUNT_OF(words) }
#define FIXED_LABEL(name, word) { name, LABEL_WORD, (const char *const[]){ word }, .word_count = 1 }
#define TEXT_LABEL(name, table) { name, LABEL_TEXT, .texts = table }
#define TRUTH_LABEL(name) { name, LABEL_WORD, (const char *const[]){ "false", "true" }, .word_count = 2 }
#define MAPPED_LABEL(name, label, values) { name, LABEL_TEXT, .from = (label), .map = (values) }
#define STATUS_LABEL { .name = "http.response.status_code", .kind = LABEL_NUMBER }
#define SUBGRAPH_LABEL TEXT_LABEL("subgraph.name", &metrics_schema_names)
#define TYPE_LABEL TEXT_LABEL("type", &metrics_schema_names)
#define FAILURE_LABEL { "result", LABEL_WORD, (const char *const[]){ "success", "failure" }, .word_count = 2 }
/* clang-format on */

/* Metrics of which several modules each declare a share. */
#define CACHE_SIZE GAUGE("apollo.router.cache.size", "Entries in the caches.")
#define CACHE_HIT_TIME HISTOGRAM("apollo.router.cache.hit.time", "Seconds to find an entry in a cache.")
#define CACHE_MISS_TIME                                                                                      \
    HISTOGRAM("apollo.router.cache.miss.time", "Seconds to find that a cache lacks an entry.")
#define APOLLO_PERSISTED_QUERIES                                                                             \
    COUNTER("apollo.router.operations.persisted_queries", "Requests that were held against manifests.")

extern bool metrics_are_on;
extern struct metric_texts metrics_schema_names;

/* All that are declared, also while metrics are off. */
struct declared_metrics {
    struct metric *items;
    uint32_t count;
} metrics_declared(void);

/* NULL if the program was linked without it. */
struct metric *metrics_find_declared(const char *name);

bool metrics_bounds_equal(const struct metrics_bounds *a, const struct metrics_bounds *b);
bool metrics_view_matches(const struct metrics_view *view, const struct metric *metric);

/* Copies them, before `metrics_start`. A metric takes the first that matches. False if memory ran out. */
bool metrics_set_views(const struct metrics_view *items, uint32_t count);

/* Call it at most once, before other threads start. False if the system refused. */
bool metrics_start(const struct metrics_bounds *bounds, uint32_t cardinality_limit);

/* The value that stands for a text from now on, on every thread, so it may be kept. The text is cut at
 * METRIC_MAX_TEXT_BYTES. Once the table is full, all new texts are "_OTHER". */
uint16_t metrics_text_label(struct metric_texts *texts, struct str text);

/* The same for SUBGRAPH_LABEL and TYPE_LABEL, which share METRICS_MAX_SUBGRAPHS names. */
uint16_t metrics_subgraph_label(struct str name);
uint16_t metrics_type_label(struct str name);

/* A series is a metric and its labels' values, of 16 bits each. Those that a metric lacks are 0. */
static inline uint64_t series_labels(unsigned first, unsigned second, unsigned third)
{
    return (uint64_t)first << 32 | (uint64_t)second << 16 | third;
}

static inline uint64_t series_of(const struct metric *metric, unsigned first, unsigned second, unsigned third)
{
    return metric->first_series | series_labels(first, second, third);
}

/* One thread's share of a series. It is never freed. */
struct series_cell {
    uint64_t series;
    struct series_cell *next_in_slot;
    _Atomic uint64_t value; /* a gauge's share may be below zero, and wraps */
    _Atomic double sum;     /* of a histogram in billionths, or of a defined counter */
    struct series_bucket {
        double bound_ns; /* the last is infinite */
        _Atomic uint64_t count;
    } buckets[];
};

/* The calling thread's, which that may keep to spare itself the search. While metrics are off, or if memory
 * ran out, it is one that nobody reads. */
struct series_cell *series_cell_of(uint64_t series);

static inline void cell_add(struct series_cell *cell, int64_t amount)
{
    atomic_store_explicit(&cell->value, cell->value + (uint64_t)amount, memory_order_relaxed);
}

static inline void cell_observe(struct series_cell *cell, double amount_ns)
{
    struct series_bucket *bucket = cell->buckets;
    while (amount_ns > bucket->bound_ns)
        bucket++;
    atomic_store_explicit(&bucket->count, bucket->count + 1, memory_order_relaxed);
    atomic_store_explicit(&cell->sum, cell->sum + amount_ns, memory_order_relaxed);
}

/* These do nothing while metrics are off. The first is for a counter or a gauge, and the second for a
 * histogram, in billionths. */
static inline void series_add(uint64_t series, int64_t amount)
{
    if (metrics_are_on)
        cell_add(series_cell_of(series), amount);
}

static inline void series_observe(uint64_t series, double amount_ns)
{
    if (metrics_are_on)
        cell_observe(series_cell_of(series), amount_ns);
}

/* For a counter or a gauge with at most one label that is not fixed. */
static inline void metrics_add(const struct metric *metric, unsigned label, int64_t amount)
{
    series_add(series_of(metric, label, 0, 0), amount);
}

/* A metric that a config defines, with the name, type, help, unit and bounds of `model`, and up to
 * METRIC_MAX_DEFINED_LABELS labels of text. It lasts as long as the process, so an equal definition gives the
 * same one. NULL while metrics are off, or if there is no room. Takes a lock. */
struct metric *metrics_define(const struct metric *model, const struct str *label_names, uint32_t count);

/* For such a metric. `values` has a field for each label, whose key is not read; a zeroed one leaves the
 * label out. `amount` is in whole units. */
void metrics_record(const struct metric *metric, const struct log_field *values, double amount);

#endif
