#include "router/telemetry/metrics.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/buffer.h"

enum { LINE_BYTES = 64, SLOT_BITS = 8 };

/* One thread's share of a series. Only that thread writes to it. */
struct cell {
    uint64_t series;
    struct cell *next_in_slot;
    _Atomic uint64_t value; /* a gauge's share may be below zero, and wraps */
    _Atomic double sum_ns;
    _Atomic uint64_t buckets[];
};

/* Meters and cells are never freed. The meter of a thread that has ended goes to the next that needs one. */
struct meter {
    _Atomic(struct cell *) slots[1 << SLOT_BITS];
    struct meter *next;
    bool is_taken;
};

bool metrics_are_on;
static struct metrics_bounds bounds;
static pthread_key_t meter_key;
static _Thread_local struct meter *own_meter;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for adding to the next three, and `is_taken` */
static _Atomic(struct meter *) meters;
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

static bool take_meter(void)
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
    own_meter = meter;
    return meter != NULL;
}

static _Atomic(struct cell *) *slot_for(uint64_t series)
{
    return &own_meter->slots[series * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
}

static inline struct cell *find_cell(uint64_t series)
{
    struct cell *cell = own_meter ? atomic_load_explicit(slot_for(series), memory_order_relaxed) : NULL;
    while (cell && cell->series != series)
        cell = cell->next_in_slot;
    return cell;
}

static uint32_t bucket_count(uint64_t series)
{
    return metric_families[series_metric(series)].type == METRIC_TYPE_HISTOGRAM ? bounds.count + 1 : 0;
}

/* NULL if memory ran out. */
__attribute__((cold, noinline)) static struct cell *add_cell(uint64_t series)
{
    if (!own_meter && !take_meter())
        return NULL;
    struct cell *cell = find_cell(series); /* a meter that was taken over may have it */
    if (!cell && (cell = allocate_lines(sizeof *cell + bucket_count(series) * sizeof cell->buckets[0]))) {
        cell->series = series;
        cell->next_in_slot = *slot_for(series);
        *slot_for(series) = cell;
    }
    return cell;
}

static void increase(_Atomic uint64_t *number, uint64_t amount)
{
    atomic_store_explicit(number, atomic_load_explicit(number, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

void series_add(uint64_t series, int64_t amount)
{
    struct cell *cell = find_cell(series);
    if (cell || (cell = add_cell(series)))
        increase(&cell->value, (uint64_t)amount);
}

void series_observe(uint64_t series, uint64_t duration_ns)
{
    struct cell *cell = find_cell(series);
    if (!cell && !(cell = add_cell(series)))
        return;
    uint32_t bucket = 0;
    while (bucket < bounds.count && duration_ns > bounds.ns[bucket])
        bucket++;
    increase(&cell->buckets[bucket], 1);
    double sum_ns = atomic_load_explicit(&cell->sum_ns, memory_order_relaxed);
    atomic_store_explicit(&cell->sum_ns, sum_ns + (double)(int64_t)duration_ns, memory_order_relaxed);
}

/* Prometheus sees no increase in a series that first appears at 1, so those that can be listed start at 0. */
void metrics_start(const struct metrics_bounds *wanted)
{
    bounds = *wanted;
    metrics_are_on = pthread_key_create(&meter_key, give_up_meter) == 0;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_label *const *labels = metric_families[metric].labels;
        unsigned count = !labels[0] ? 1 : labels[1] ? 0 : labels[0]->word_count;
        for (unsigned word = 0; word < count; word++)
            metrics_add(metric, word, 0);
    }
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

uint16_t metrics_subgraph_label(struct str name)
{
    if (!metrics_are_on)
        return 0;
    pthread_mutex_lock(&lock);
    uint16_t label = intern(name);
    pthread_mutex_unlock(&lock);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_label *const *labels = metric_families[metric].labels;
        if (labels[0] && labels[0]->kind == LABEL_SUBGRAPH && !labels[1])
            metrics_add(metric, label, 0);
    }
    return label;
}

struct str metrics_subgraph_name(uint16_t label)
{
    return label > 0 ? subgraph_names[label] : STR("_OTHER");
}

const struct metrics_bounds *metrics_bounds(void)
{
    return &bounds;
}

struct listed_cell {
    uint64_t series;
    const struct cell *cell;
};

static void list_cells(struct buffer *list)
{
    for (struct meter *meter = meters; meter; meter = meter->next) {
        for (size_t slot = 0; slot < COUNT_OF(meter->slots); slot++) {
            for (const struct cell *cell = meter->slots[slot]; cell; cell = cell->next_in_slot) {
                const struct listed_cell listed = { cell->series, cell };
                buffer_append(list, (struct str){ (const char *)&listed, sizeof listed });
            }
        }
    }
}

static int compare_cells(const void *a, const void *b)
{
    uint64_t left = ((const struct listed_cell *)a)->series;
    uint64_t right = ((const struct listed_cell *)b)->series;
    return (left > right) - (left < right);
}

static void add_to_total(struct series_total *total, const struct cell *cell)
{
    total->value += (int64_t)cell->value;
    total->sum_ns += cell->sum_ns;
    for (uint32_t i = 0; i < bucket_count(cell->series); i++)
        total->buckets[i] += cell->buckets[i];
}

bool metrics_collect(void (*visit)(const struct series_total *total, void *context), void *context)
{
    struct buffer list = { 0 };
    list_cells(&list);
    bool is_whole = !list.failed;
    struct listed_cell *cells = (void *)list.data;
    size_t count = is_whole ? list.len / sizeof *cells : 0;
    if (count > 0)
        qsort(cells, count, sizeof *cells, compare_cells);
    for (size_t i = 0; i < count;) {
        struct series_total total = { .series = cells[i].series };
        for (; i < count && cells[i].series == total.series; i++)
            add_to_total(&total, cells[i].cell);
        /* The threads are not read at one instant, so a gauge's fall may be seen without its rise. */
        if (total.value < 0)
            total.value = 0;
        visit(&total, context);
    }
    buffer_free(&list);
    return is_whole;
}
