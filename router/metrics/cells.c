#include <fnmatch.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash.h"
#include "router/metrics/cells.h"

enum { LINE_BYTES = 64, MAX_METRICS = 4096, MIN_TEXTS = 100, MAX_TEXTS = 65000, MAX_NAME_BYTES = 256 };
enum { TEXT_NONE, TEXT_OTHER, TEXT_FIRST };

extern struct metric __start_metrics[], __stop_metrics[];

bool metrics_are_on;
uint64_t metrics_start_time_ns;
_Atomic(struct meter *) metrics_meters;
struct metric_texts metrics_schema_names = { .limit = METRICS_MAX_SUBGRAPHS };

static _Thread_local struct meter *own_meter;
static pthread_key_t meter_key;
/* For adding a meter, a cell, a text or a metric, and for `is_taken`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct metric *all_metrics[MAX_METRICS];
static _Atomic uint32_t metric_count;
static struct metrics_bounds time_bounds;
static uint32_t max_series_count;
static struct {
    struct metrics_view *items;
    uint32_t count;
    struct arena arena;
} views;

static struct metric_texts overflowing_names;
static METRIC overflows = { COUNTER("apollo.router.telemetry.metrics.cardinality_overflow",
                                    "Measurements that found their metric at its cardinality limit."),
                            { TEXT_LABEL("metric.name", &overflowing_names) } };

/* Texts */

struct metric_text {
    struct log_field field;
    uint16_t value;
    char bytes[];
};

/* Open addressing, at most half full. It never grows and loses no entry, so reading it takes no lock. */
struct metric_text_index {
    uint32_t mask;
    struct metric_text **by_value;
    _Atomic(struct metric_text *) slots[];
};

/* By default a flood of one label leaves half of the metric's series for its other labels. */
static uint32_t text_limit(const struct metric_texts *texts)
{
    uint32_t limit = texts->limit > 0 ? texts->limit : max_series_count / 2;
    return limit > MAX_TEXTS ? MAX_TEXTS : limit < MIN_TEXTS && texts->limit == 0 ? MIN_TEXTS : limit;
}

static struct metric_text_index *new_text_index(uint32_t limit)
{
    uint32_t slot_count = 2;
    while (slot_count < 2 * limit)
        slot_count *= 2;
    struct metric_text_index *index = calloc(1, sizeof *index + (slot_count + limit) * sizeof(void *));
    if (index) {
        index->mask = slot_count - 1;
        index->by_value = (void *)&index->slots[slot_count];
    }
    return index;
}

/* NULL if it is not there; `*slot` is then where it belongs. */
static const struct metric_text *find_text(const struct metric_text_index *index, struct str text,
                                           uint32_t *slot)
{
    for (*slot = hash_bytes(text, 0) & index->mask;; *slot = (*slot + 1) & index->mask) {
        const struct metric_text *known = index->slots[*slot];
        if (!known || str_equal(known->field.text, text))
            return known;
    }
}

/* Under the lock. */
static const struct metric_text *add_text(struct metric_texts *texts, struct log_field field)
{
    struct metric_text_index *index = texts->index;
    if (!index && !(index = new_text_index(text_limit(texts))))
        return NULL;
    texts->index = index;
    uint32_t slot;
    const struct metric_text *known = find_text(index, field.text, &slot);
    if (known || texts->count == text_limit(texts))
        return known;
    struct metric_text *added = malloc(sizeof *added + field.text.len);
    if (!added)
        return NULL;
    *added = (struct metric_text){ field, (uint16_t)(TEXT_FIRST + texts->count) };
    added->field.text.ptr = memcpy(added->bytes, field.text.ptr, field.text.len);
    index->by_value[texts->count] = added;
    index->slots[slot] = added;
    texts->count++;
    return added;
}

static uint16_t intern(struct metric_texts *texts, struct log_field field)
{
    if (field.text.len == 0)
        return TEXT_NONE;
    /* Read first: a table that was full by then has all that it will ever have. */
    uint32_t count = texts->count, slot;
    const struct metric_text *known = count > 0 ? find_text(texts->index, field.text, &slot) : NULL;
    if (!known && count < text_limit(texts)) {
        pthread_mutex_lock(&lock);
        known = add_text(texts, field);
        pthread_mutex_unlock(&lock);
    }
    return known ? known->value : TEXT_OTHER;
}

static uint16_t field_label(struct metric_texts *texts, struct log_field field)
{
    char digits[1 + BUFFER_DECIMAL_BYTES];
    if (field.kind == LOG_FIELD_BOOLEAN) {
        field.text = field.number ? STR("true") : STR("false");
    } else if (field.kind == LOG_FIELD_INTEGER) {
        uint64_t number = (uint64_t)field.number;
        field.text = buffer_decimal(digits + 1, field.number < 0 ? -number : number);
        if (field.number < 0) {
            digits[--field.text.ptr - digits] = '-';
            field.text.len++;
        }
    } else if (field.text.len > METRIC_MAX_TEXT_BYTES) {
        field.kind = LOG_FIELD_TEXT;
        field.text.len = METRIC_MAX_TEXT_BYTES;
        for (int i = 0; i < 3 && (field.text.ptr[field.text.len] & 0xc0) == 0x80; i++)
            field.text.len--; /* within a character */
    }
    field.key = NULL;
    return intern(texts, field);
}

uint16_t metrics_text_label(struct metric_texts *texts, struct str text)
{
    return metrics_are_on ? field_label(texts, LOG_STR(NULL, text)) : TEXT_NONE;
}

struct log_field metric_text_of(const struct metric_texts *texts, unsigned value)
{
    if (value < TEXT_FIRST)
        return LOG_STR(NULL, value == TEXT_OTHER ? STR("_OTHER") : STR(""));
    const struct metric_text_index *index = texts->index;
    return index->by_value[value - TEXT_FIRST]->field;
}

/* Cells */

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
    struct meter *meter = metrics_meters;
    while (meter && meter->is_taken)
        meter = meter->next;
    if (!meter && (meter = allocate_lines(sizeof *meter))) {
        meter->next = metrics_meters;
        metrics_meters = meter;
    }
    if (meter)
        meter->is_taken = true;
    pthread_mutex_unlock(&lock);
    (void)pthread_setspecific(meter_key, meter);
    return meter;
}

static unsigned series_slot(uint64_t series)
{
    return (unsigned)(series * UINT64_C(0x9e3779b97f4a7c15) >> (64 - METER_SLOT_BITS));
}

static inline struct series_cell *find_cell(const struct meter *meter, uint64_t series)
{
    struct series_cell *cell = meter->slots[series_slot(series)];
    while (cell && cell->series != series)
        cell = cell->next_in_slot;
    return cell;
}

/* The first thread to meet a series decides for all. */
static bool is_admitted(uint64_t series)
{
    for (const struct meter *meter = metrics_meters; meter; meter = meter->next) {
        if (find_cell(meter, series))
            return true;
    }
    return false;
}

const struct metrics_bounds *metric_bounds(const struct metric *metric)
{
    if (metric->view && metric->view->has_bounds)
        return &metric->view->bounds;
    return metric->bounds ? metric->bounds : &time_bounds;
}

/* Under the lock. NULL if the metric has no room for the series, or there is no memory. */
static struct series_cell *add_cell(struct metric *metric, uint64_t series)
{
    bool is_new = series != series_overflow(metric) && !is_admitted(series);
    if (is_new && metric->series_count == max_series_count)
        return NULL;
    const struct metrics_bounds *bounds = metric_bounds(metric);
    size_t bucket_count = metric->type == METRIC_TYPE_HISTOGRAM ? bounds->count + 1 : 0;
    struct series_cell *cell = allocate_lines(sizeof *cell + bucket_count * sizeof cell->buckets[0]);
    if (!cell)
        return NULL;
    _Atomic(struct series_cell *) *slot = &own_meter->slots[series_slot(series)];
    cell->series = series;
    for (size_t i = 0; i < bucket_count; i++)
        cell->buckets[i].bound_ns = i < bounds->count ? bounds->ns[i] : INFINITY;
    cell->next_in_slot = *slot;
    *slot = cell;
    metric->series_count += is_new;
    return cell;
}

static struct series_cell *find_or_add_cell(struct metric *metric, uint64_t series)
{
    struct series_cell *cell = find_cell(own_meter, series);
    if (!cell && (metric->series_count < max_series_count || series == series_overflow(metric) ||
                  is_admitted(series))) {
        pthread_mutex_lock(&lock);
        cell = add_cell(metric, series);
        pthread_mutex_unlock(&lock);
    }
    return cell;
}

static struct series_cell *overflow_cell(struct metric *metric)
{
    unsigned name = metrics_text_label(&overflowing_names, metric_name(metric));
    struct series_cell *count = find_or_add_cell(&overflows, series_of(&overflows, name, 0, 0));
    if (count)
        cell_add(count, 1);
    return find_or_add_cell(metric, series_overflow(metric));
}

__attribute__((noinline)) static struct series_cell *first_cell_of(uint64_t series)
{
    __extension__ static struct series_cell unread = { .buckets = { { .bound_ns = INFINITY } } };
    if (!metrics_are_on || !(own_meter || (own_meter = take_meter())))
        return &unread;
    struct metric *metric = all_metrics[series_metric_number(series)];
    bool has_no_room = metric->definition && series == series_of(metric, TEXT_OTHER, 0, 0);
    struct series_cell *cell = has_no_room ? NULL : find_or_add_cell(metric, series);
    return cell || (cell = overflow_cell(metric)) ? cell : &unread;
}

struct series_cell *series_cell_of(uint64_t series)
{
    struct series_cell *cell = own_meter ? find_cell(own_meter, series) : NULL;
    return cell ? cell : first_cell_of(series);
}

/* Metrics */

struct metric *metric_at(uint32_t number)
{
    return number < metric_count ? all_metrics[number] : NULL;
}

bool metric_has_prometheus_name(const struct metric *metric)
{
    struct str name = str_from(metric->name);
    return (uintptr_t)metric - (uintptr_t)__start_metrics <
               (uintptr_t)__stop_metrics - (uintptr_t)__start_metrics &&
           (str_starts_with(name, STR("router_")) || str_starts_with(name, STR("process_")));
}

struct str metric_name(const struct metric *metric)
{
    struct str name = str_from(metric->name);
    if (metric_has_prometheus_name(metric) && metric->type == METRIC_TYPE_COUNTER &&
        str_ends_with(name, STR("_total")))
        name.len -= strlen("_total");
    return name;
}

struct declared_metrics metrics_declared(void)
{
    return (struct declared_metrics){ __start_metrics, (uint32_t)(__stop_metrics - __start_metrics) };
}

struct metric *metrics_find_declared(const char *name)
{
    for (struct metric *metric = __start_metrics; metric < __stop_metrics; metric++) {
        if (strcmp(metric->name, name) == 0)
            return metric;
    }
    return NULL;
}

bool metrics_bounds_equal(const struct metrics_bounds *a, const struct metrics_bounds *b)
{
    return a->count == b->count && memcmp(a->ns, b->ns, a->count * sizeof a->ns[0]) == 0;
}

bool metrics_view_matches(const struct metrics_view *view, const struct metric *metric)
{
    char name[MAX_NAME_BYTES];
    (void)snprintf(name, sizeof name, "%.*s", (int)metric_name(metric).len, metric->name);
    return fnmatch(view->name.ptr, name, 0) == 0 || fnmatch(view->name.ptr, metric->name, 0) == 0;
}

static const struct metrics_view *view_of(const struct metric *metric)
{
    for (uint32_t i = 0; i < views.count; i++) {
        if (metrics_view_matches(&views.items[i], metric))
            return &views.items[i];
    }
    return NULL;
}

static void enroll(struct metric *metric)
{
    metric->first_series = (uint64_t)metric_count << 48;
    metric->view = view_of(metric);
    all_metrics[metric_count] = metric;
    metric_count++;
}

/* Its series can be listed if only its first label varies. */
static bool starts_at_zero(const struct metric *metric)
{
    for (unsigned i = 1; i < METRIC_MAX_LABELS; i++) {
        if (metric->labels[i].name && metric->labels[i].word_count != 1)
            return false;
    }
    return !metric->read && !metric->source && !metric->starts_late;
}

static void keep_text(struct str *text)
{
    if (text->ptr)
        *text = arena_copy(&views.arena, *text);
}

static void copy_views(void *given)
{
    views.items = ARENA_ARRAY(&views.arena, struct metrics_view, views.count);
    for (uint32_t i = 0; i < views.count; i++) {
        struct metrics_view *view = &views.items[i];
        *view = ((const struct metrics_view *)given)[i];
        keep_text(&view->name);
        keep_text(&view->rename);
        keep_text(&view->help);
        keep_text(&view->unit);
        struct str *keys = ARENA_ARRAY(&views.arena, struct str, view->allowed_keys.count + 1);
        for (uint32_t key = 0; key < view->allowed_keys.count; key++)
            keys[key] = arena_copy(&views.arena, view->allowed_keys.items[key]);
        view->allowed_keys.items = keys;
    }
}

bool metrics_set_views(const struct metrics_view *items, uint32_t count)
{
    views.count = count;
    return count == 0 || guard_run(GUARD_UNLIMITED, copy_views, (void *)items) == GUARD_DONE;
}

/* Prometheus sees no increase in a series that first appears at 1, so those that can be listed start at 0. */
bool metrics_start(const struct metrics_bounds *bounds, uint32_t cardinality_limit)
{
    metrics_start_time_ns = clock_read_ns(CLOCK_REALTIME);
    max_series_count = cardinality_limit;
    time_bounds = *bounds;
    metrics_are_on = pthread_key_create(&meter_key, give_up_meter) == 0;
    for (struct metric *metric = __start_metrics; metric < __stop_metrics; metric++)
        enroll(metric);
    for (const struct metric *metric = __start_metrics; metric < __stop_metrics; metric++) {
        const struct metric_label *label = &metric->labels[0];
        bool is_optional = !label->name || (label->texts && label->texts != &metrics_schema_names);
        unsigned count = is_optional ? 1 : label->word_count;
        for (unsigned word = 0; word < count && starts_at_zero(metric); word++)
            metrics_add(metric, word, 0);
    }
    return metrics_are_on;
}

uint16_t metrics_type_label(struct str name)
{
    return metrics_text_label(&metrics_schema_names, name);
}

uint16_t metrics_subgraph_label(struct str name)
{
    uint16_t label = metrics_type_label(name);
    for (const struct metric *metric = __start_metrics; metric < __stop_metrics; metric++) {
        if (metric->labels[0].texts == &metrics_schema_names && starts_at_zero(metric))
            metrics_add(metric, label, 0);
    }
    return label;
}

static const char *unit_of(const struct metric *metric)
{
    return metric->unit ? metric->unit : "";
}

static bool is_defined_as(const struct metric *metric, const struct metric *model,
                          const struct str *label_names, uint32_t count)
{
    if (!metric->definition || metric->definition->label_count != count || metric->type != model->type ||
        metric->bounds != model->bounds || strcmp(metric->name, model->name) != 0 ||
        strcmp(metric->help, model->help) != 0 || strcmp(metric->unit, unit_of(model)) != 0)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (!str_equal(str_from(metric->definition->labels[i].name), label_names[i]))
            return false;
    }
    return true;
}

static const char *append_name(char **end, struct str name)
{
    char *start = *end;
    *end = str_copy(start, name) + 1; /* the memory is zeroed */
    return start;
}

/* One block has the metric, its definition, its labels' tables and all its names. */
static struct metric *new_metric(const struct metric *model, const struct str *label_names, uint32_t count)
{
    size_t size = sizeof(struct metric) + sizeof(struct metric_definition) + strlen(model->name) +
                  strlen(model->help) + strlen(unit_of(model)) + 3;
    for (uint32_t i = 0; i < count; i++)
        size += sizeof(struct metric_label) + sizeof(struct metric_texts) + label_names[i].len + 1;
    struct metric *metric = calloc(1, size);
    if (!metric)
        return NULL;
    struct metric_definition *definition = metric->definition = (void *)(metric + 1);
    struct metric_texts *tables = (void *)&definition->labels[count];
    char *end = (char *)&tables[count];
    metric->name = append_name(&end, str_from(model->name));
    metric->help = append_name(&end, str_from(model->help));
    metric->unit = append_name(&end, str_from(unit_of(model)));
    metric->type = model->type;
    metric->bounds = model->bounds;
    metric->is_hidden = model->is_hidden;
    definition->combinations.limit = max_series_count;
    definition->label_count = count;
    for (uint32_t i = 0; i < count; i++)
        definition->labels[i] =
            (struct metric_label)TEXT_LABEL(append_name(&end, label_names[i]), &tables[i]);
    enroll(metric);
    return metric;
}

struct metric *metrics_define(const struct metric *model, const struct str *label_names, uint32_t count)
{
    if (!metrics_are_on || count > METRIC_MAX_DEFINED_LABELS)
        return NULL;
    pthread_mutex_lock(&lock);
    struct metric *metric;
    uint32_t number = 0;
    while ((metric = metric_at(number)) && !is_defined_as(metric, model, label_names, count))
        number++;
    if (!metric && number < MAX_METRICS)
        metric = new_metric(model, label_names, count);
    pthread_mutex_unlock(&lock);
    if (metric && count == 0)
        series_add(metric->first_series, 0);
    return metric;
}

void metrics_record(const struct metric *metric, const struct log_field *values, double amount)
{
    /* One such amount from a client would spoil the sum for good. */
    const double max_amount = 1e18;
    if (!(fabs(amount) <= max_amount) || (amount < 0 && metric->type == METRIC_TYPE_COUNTER))
        return;
    struct metric_definition *definition = metric->definition;
    uint16_t labels[METRIC_MAX_DEFINED_LABELS];
    for (uint32_t i = 0; i < definition->label_count; i++)
        labels[i] = field_label(definition->labels[i].texts, values[i]);
    struct str bytes = { (const char *)labels, definition->label_count * sizeof labels[0] };
    uint64_t series = series_of(metric, intern(&definition->combinations, LOG_STR(NULL, bytes)), 0, 0);
    if (metric->type == METRIC_TYPE_HISTOGRAM) {
        series_observe(series, amount * METRICS_UNIT);
        return;
    }
    struct series_cell *cell = series_cell_of(series);
    atomic_store_explicit(&cell->sum, cell->sum + amount, memory_order_relaxed);
}
