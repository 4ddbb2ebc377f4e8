#include "router/metrics/metrics.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/file.h"
#include "base/log.h"
#include "router/version.h"

enum { LINE_BYTES = 64, SLOT_BITS = 8, SLOT_COUNT = 1 << SLOT_BITS };

/* One thread's share of a series. It is never freed. */
struct series_cell {
    uint64_t series;
    struct series_cell *next_in_slot;
    uint64_t reported_as;   /* `series`, or its metric's overflow */
    _Atomic uint64_t value; /* a gauge's share may be below zero, and wraps */
    _Atomic double sum_ns;
    _Atomic uint64_t buckets[];
};

/* One thread's cells. The meter of a thread that has ended goes to the next that needs one. */
struct meter {
    _Atomic(struct series_cell *) slots[SLOT_COUNT];
    struct meter *next;
    bool is_taken;
};

static _Thread_local struct meter *own_meter;
static struct metrics_bounds time_bounds;
bool metrics_are_on;

static pthread_key_t meter_key;
/* For adding a meter, a cell or a subgraph's name, and for `is_taken`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct meter *) meters;
static uint32_t max_series_count;
static uint64_t start_time_ns;
static struct str subgraph_names[METRICS_MAX_SUBGRAPHS + 1];
static uint16_t subgraph_count;

/* Whole cache lines, so that no two threads write to the same one. */
static void *allocate_lines(size_t size)
{
    size = (size + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
    void *memory = aligned_alloc(LINE_BYTES, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static void give_up_meter(void *meter)
{
    own_meter = NULL;
    pthread_mutex_lock(&lock);
    ((struct meter *)meter)->is_taken = false;
    pthread_mutex_unlock(&lock);
}

static struct meter *take_meter(void)
{
    pthread_mutex_lock(&lock);
    struct meter *meter = meters;
    while (meter && meter->is_taken)
        meter = meter->next;
    if (!meter && (meter = allocate_lines(sizeof *meter))) {
        meter->next = meters;
        meters = meter;
    }
    if (meter)
        meter->is_taken = true;
    pthread_mutex_unlock(&lock);
    (void)pthread_setspecific(meter_key, meter);
    return meter;
}

static struct metric *series_metric(uint64_t series)
{
    return &__start_metrics[(series >> 48) / sizeof(struct metric)];
}

/* Stands for all of a metric's series past the cardinality limit. No label has such a value. */
static uint64_t series_overflow(const struct metric *metric)
{
    return series_of(metric, UINT16_MAX, UINT16_MAX, UINT16_MAX);
}

static unsigned series_slot(uint64_t series)
{
    return (unsigned)(series * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS));
}

static const struct metrics_bounds *series_bounds_of(uint64_t series)
{
    const struct metrics_bounds *own = series_metric(series)->bounds;
    return own ? own : &time_bounds;
}

static uint32_t bucket_count(uint64_t series)
{
    return series_metric(series)->type == METRIC_TYPE_HISTOGRAM ? series_bounds_of(series)->count + 1 : 0;
}

static struct series_cell *find_in_slot(struct series_cell *cell, uint64_t series)
{
    while (cell && cell->series != series)
        cell = cell->next_in_slot;
    return cell;
}

/* The first thread to meet a series decides for all. */
static uint64_t admit(uint64_t series)
{
    for (struct meter *meter = meters; meter; meter = meter->next) {
        const struct series_cell *known = find_in_slot(meter->slots[series_slot(series)], series);
        if (known)
            return known->reported_as;
    }
    struct metric *metric = series_metric(series);
    return metric->series_count++ < max_series_count ? series : series_overflow(metric);
}

/* The calling thread's. NULL while metrics are off, or if there is no memory for it. */
static struct series_cell *cell_of(uint64_t series)
{
    if (!metrics_are_on || !(own_meter || (own_meter = take_meter())))
        return NULL;
    _Atomic(struct series_cell *) *slot = &own_meter->slots[series_slot(series)];
    struct series_cell *cell = find_in_slot(*slot, series);
    if (!cell && (cell = allocate_lines(sizeof *cell + bucket_count(series) * sizeof(uint64_t)))) {
        cell->series = series;
        cell->next_in_slot = *slot;
        pthread_mutex_lock(&lock);
        cell->reported_as = admit(series);
        *slot = cell;
        pthread_mutex_unlock(&lock);
    }
    return cell;
}

void series_add(uint64_t series, int64_t amount)
{
    struct series_cell *cell = cell_of(series);
    if (cell)
        atomic_store_explicit(&cell->value, cell->value + (uint64_t)amount, memory_order_relaxed);
}

void series_observe(uint64_t series, double amount_ns)
{
    struct series_cell *cell = cell_of(series);
    if (!cell)
        return;
    const struct metrics_bounds *bounds = series_bounds_of(series);
    size_t bucket = 0;
    while (bucket < bounds->count && amount_ns > (double)bounds->ns[bucket])
        bucket++;
    atomic_store_explicit(&cell->buckets[bucket], cell->buckets[bucket] + 1, memory_order_relaxed);
    atomic_store_explicit(&cell->sum_ns, cell->sum_ns + amount_ns, memory_order_relaxed);
}

/* Prometheus sees no increase in a series that first appears at 1, so those that can be listed start at 0. */
bool metrics_start(const struct metrics_bounds *bounds, uint32_t cardinality_limit)
{
    start_time_ns = clock_read_ns(CLOCK_REALTIME);
    max_series_count = cardinality_limit;
    time_bounds = *bounds;
    metrics_are_on = pthread_key_create(&meter_key, give_up_meter) == 0;
    for (const struct metric *metric = __start_metrics; metric < __stop_metrics; metric++) {
        const struct metric_label *labels = metric->labels;
        unsigned count = !labels[0].name ? 1 : labels[1].name ? 0 : labels[0].word_count;
        for (unsigned word = 0; word < count; word++)
            metrics_add(metric, word, 0);
    }
    return metrics_are_on;
}

struct series_total {
    uint64_t series;
    int64_t value; /* of a counter or a gauge */
    double sum_ns;
    uint64_t buckets[METRICS_MAX_BOUNDS + 1]; /* not cumulative; the last in use has no bound */
};

static void list_cells(struct buffer *list)
{
    for (struct meter *meter = meters; meter; meter = meter->next) {
        for (size_t slot = 0; slot < COUNT_OF(meter->slots); slot++) {
            for (const struct series_cell *cell = meter->slots[slot]; cell; cell = cell->next_in_slot)
                buffer_append(list, (struct str){ (const char *)&cell, sizeof(void *) });
        }
    }
}

static int compare_cells(const void *a, const void *b)
{
    uint64_t left = (*(struct series_cell *const *)a)->reported_as;
    uint64_t right = (*(struct series_cell *const *)b)->reported_as;
    int order = strcmp(series_metric(left)->name, series_metric(right)->name);
    return order != 0 ? order : (left > right) - (left < right);
}

static void add_to_total(struct series_total *total, const struct series_cell *cell)
{
    total->value += (int64_t)cell->value;
    total->sum_ns += cell->sum_ns;
    for (uint32_t i = 0; i < bucket_count(cell->series); i++)
        total->buckets[i] += cell->buckets[i];
}

static uint16_t intern(struct str name)
{
    for (uint16_t label = 1; label <= subgraph_count; label++)
        if (str_equal(subgraph_names[label], name))
            return label;
    char *copy = subgraph_count < METRICS_MAX_SUBGRAPHS ? malloc(name.len + 1) : NULL;
    if (!copy)
        return 0;
    subgraph_names[++subgraph_count] = (struct str){ memcpy(copy, str_bytes(name), name.len), name.len };
    return subgraph_count;
}

uint16_t metrics_type_label(struct str name)
{
    if (!metrics_are_on)
        return 0;
    pthread_mutex_lock(&lock);
    uint16_t label = intern(name);
    pthread_mutex_unlock(&lock);
    return label;
}

uint16_t metrics_subgraph_label(struct str name)
{
    uint16_t label = metrics_type_label(name);
    for (const struct metric *metric = __start_metrics; metric < __stop_metrics; metric++) {
        if (metric->labels[0].kind == LABEL_SUBGRAPH && !metric->labels[1].name)
            metrics_add(metric, label, 0);
    }
    return label;
}

/* Prometheus's text format */

struct writer {
    struct buffer *out;
    const struct metric *metric; /* of the last series */
    struct buffer labels;        /* of this one, each after a comma */
};

static void write_heading(struct buffer *out, const char *name, enum metric_type type, const char *help)
{
    static const char *const types[] = { "counter", "gauge", "histogram" };
    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, types[type]);
}

static void write_escaped(struct buffer *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '\n' || c == '"' || c == '\\')
            buffer_append_char(out, '\\');
        buffer_append(out, c == '\n' ? STR("n") : (struct str){ &c, 1 });
    }
}

static void write_label(struct buffer *out, const struct metric_label *label, uint16_t value)
{
    switch (label->kind) {
    case LABEL_WORD:
        if (label->words[value])
            buffer_format(out, ",%s=\"%s\"", label->name, label->words[value]);
        break;
    case LABEL_NUMBER:
        if (value > 0)
            buffer_format(out, ",%s=\"%u\"", label->name, value);
        break;
    case LABEL_SUBGRAPH:
        buffer_format(out, ",%s=\"", label->name);
        write_escaped(out, value > 0 ? subgraph_names[value] : STR("_OTHER"));
        buffer_append_char(out, '"');
        break;
    }
}

/* All of a line but its value. */
static void write_name(const struct writer *writer, struct str suffix)
{
    struct buffer *out = writer->out;
    buffer_append(out, str_from(writer->metric->name));
    buffer_append(out, suffix);
    if (writer->labels.len > 0) {
        buffer_append_char(out, '{');
        buffer_append(out, (struct str){ writer->labels.data + 1, writer->labels.len - 1 });
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ' ');
}

static void write_count(const struct writer *writer, struct str suffix, uint64_t count)
{
    write_name(writer, suffix);
    buffer_append_decimal(writer->out, count);
    buffer_append_char(writer->out, '\n');
}

static void write_histogram(struct writer *writer, const struct series_total *total)
{
    const struct metrics_bounds *bounds = series_bounds_of(total->series);
    size_t labels_length = writer->labels.len;
    uint64_t count = 0;
    for (uint32_t i = 0; i <= bounds->count; i++) {
        if (i < bounds->count)
            buffer_format(&writer->labels, ",le=\"%.15g\"", (double)bounds->ns[i] / NS_PER_SECOND);
        else
            buffer_append(&writer->labels, STR(",le=\"+Inf\""));
        count += total->buckets[i];
        write_count(writer, STR("_bucket"), count);
        writer->labels.len = labels_length;
    }
    write_name(writer, STR("_sum"));
    buffer_format(writer->out, "%.15g\n", total->sum_ns / NS_PER_SECOND);
    write_count(writer, STR("_count"), count);
}

static void write_series(struct writer *writer, const struct series_total *total)
{
    const struct metric *metric = series_metric(total->series);
    if (!writer->metric || strcmp(metric->name, writer->metric->name) != 0)
        write_heading(writer->out, metric->name, metric->type, metric->help);
    writer->metric = metric;

    writer->labels.len = 0;
    if (total->series == series_overflow(metric))
        buffer_append(&writer->labels, STR(",otel_metric_overflow=\"true\""));
    else
        for (unsigned i = 0; i < METRIC_MAX_LABELS && metric->labels[i].name; i++)
            write_label(&writer->labels, &metric->labels[i], (uint16_t)(total->series >> (32 - 16 * i)));
    if (metric->fixed_labels)
        buffer_format(&writer->labels, ",%s", metric->fixed_labels);
    if (metric->type == METRIC_TYPE_HISTOGRAM)
        write_histogram(writer, total);
    else
        write_count(writer, STR(""), (uint64_t)total->value);
}

static void write_reading(struct buffer *out, const char *name, enum metric_type type, const char *help,
                          double value)
{
    write_heading(out, name, type, help);
    buffer_format(out, "%s %.15g\n", name, value);
}

static void write_resident_memory(struct buffer *out)
{
    enum { MAX_STATM_BYTES = 256 };
    struct buffer statm = { 0 };
    struct diag unused;
    const char *second_field =
        file_read("/proc/self/statm", MAX_STATM_BYTES, &statm, &unused) ? strchr(statm.data, ' ') : NULL;
    if (second_field)
        write_reading(out, "process_resident_memory_bytes", METRIC_TYPE_GAUGE, "Resident memory.",
                      strtod(second_field, NULL) * (double)sysconf(_SC_PAGESIZE));
    buffer_free(&statm);
}

static void write_process(struct buffer *out)
{
    write_reading(out, "router_log_lines_dropped_total", METRIC_TYPE_COUNTER,
                  "Log lines that standard output was too slow to take.", (double)log_queue_dropped());
    write_reading(out, "router_memory_used_bytes", METRIC_TYPE_GAUGE, "Memory charged to the budget.",
                  (double)memory_in_use());
    write_reading(out, "router_memory_budget_bytes", METRIC_TYPE_GAUGE,
                  "The memory budget, past which requests are shed.", (double)memory_budget());
    write_resident_memory(out);
    write_reading(out, "process_cpu_seconds_total", METRIC_TYPE_COUNTER, "User and system CPU time.",
                  (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND);
    write_reading(out, "process_start_time_seconds", METRIC_TYPE_GAUGE,
                  "When the router started, in seconds since 1970.", (double)start_time_ns / NS_PER_SECOND);
    write_heading(out, "router_build_info", METRIC_TYPE_GAUGE, "Always 1; the label gives the version.");
    buffer_append(out, STR("router_build_info{version=\"" ROUTER_VERSION "\"} 1\n"));
}

/* Each series once, in the order of names, summed over the threads. */
void metrics_write(struct buffer *out)
{
    struct writer writer = { .out = out };
    struct buffer list = { 0 };
    list_cells(&list);
    const struct series_cell **cells = (void *)list.data;
    size_t count = list.failed ? 0 : list.len / sizeof(void *);
    if (count > 0)
        qsort(cells, count, sizeof(void *), compare_cells);
    for (size_t i = 0; i < count;) {
        struct series_total total = { .series = cells[i]->reported_as };
        for (; i < count && cells[i]->reported_as == total.series; i++)
            add_to_total(&total, cells[i]);
        /* The threads are not read at one instant, so a gauge's fall may be seen without its rise. */
        if (total.value < 0)
            total.value = 0;
        write_series(&writer, &total);
    }
    out->failed |= list.failed || writer.labels.failed;
    buffer_free(&list);
    buffer_free(&writer.labels);
    write_process(out);
}
