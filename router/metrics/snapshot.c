#include "router/metrics/snapshot.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/file.h"
#include "base/utf8.h"
#include "base/vec.h"
#include "router/metrics/cells.h"
#include "router/version.h"

/* The process's own metrics */

static double read_dropped_lines(void)
{
    return (double)log_queue_dropped();
}

static double read_used_memory(void)
{
    return (double)memory_in_use();
}

static double read_budget(void)
{
    return (double)memory_budget();
}

static double read_resident_memory(void)
{
    enum { MAX_STATM_BYTES = 256 };
    struct buffer statm = { 0 };
    struct diag unused;
    const char *second_field =
        file_read("/proc/self/statm", MAX_STATM_BYTES, &statm, &unused) ? strchr(statm.data, ' ') : NULL;
    double pages = second_field ? strtod(second_field, NULL) : 0;
    buffer_free(&statm);
    return pages * (double)sysconf(_SC_PAGESIZE);
}

static double read_cpu_time(void)
{
    return (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_SECOND;
}

static double read_start_time(void)
{
    return (double)metrics_start_time_ns / NS_PER_SECOND;
}

static double read_one(void)
{
    return 1;
}

static METRIC dropped_lines = { COUNTER("router_log_lines_dropped_total",
                                        "Log lines that standard output was too slow to take."),
                                .read = read_dropped_lines };
static METRIC used_memory = { GAUGE("router_memory_used_bytes", "Memory charged to the budget."),
                              .read = read_used_memory };
static METRIC budget = { GAUGE("router_memory_budget_bytes",
                               "The memory budget, past which requests are shed."),
                         .read = read_budget };
static METRIC resident_memory = { GAUGE("process_resident_memory_bytes", "Resident memory."),
                                  .read = read_resident_memory };
static METRIC cpu_time = { COUNTER("process_cpu_seconds_total", "User and system CPU time."),
                           .read = read_cpu_time };
static METRIC start_time = { GAUGE("process_start_time_seconds",
                                   "When the router started, in seconds since 1970."),
                             .read = read_start_time };
static METRIC build_info = { GAUGE("router_build_info", "Always 1; the label gives the version."),
                             { FIXED_LABEL("version", ROUTER_VERSION) },
                             .read = read_one };

/* Names and text */

/* Prometheus's names have only letters, digits and underscores, and do not start with a digit. */
static void append_name(struct buffer *out, struct str name)
{
    if (name.len > 0 && isdigit((unsigned char)name.ptr[0]))
        buffer_append_char(out, '_');
    for (size_t i = 0; i < name.len; i++)
        buffer_append_char(out, isalnum((unsigned char)name.ptr[i]) ? name.ptr[i] : '_');
}

#define TIME_UNITS                                                                                           \
    "d=days|h=hours|min=minutes|s=seconds|ms=milliseconds|us=microseconds|ns=nanoseconds|1=ratio"
#define OTHER_UNITS                                                                                          \
    "By=bytes|KiBy=kibibytes|MiBy=mebibytes|GiBy=gibibytes|TiBy=tibibytes|KBy=kilobytes|MBy=megabytes|"      \
    "GBy=gigabytes|TBy=terabytes|B=bytes|KB=kilobytes|MB=megabytes|GB=gigabytes|TB=terabytes|m=meters|"      \
    "V=volts|A=amperes|J=joules|W=watts|g=grams|Cel=celsius|Hz=hertz|%=percent"
#define PERIODS "s=second|m=minute|h=hour|d=day|w=week|mo=month|y=year"

/* In a map such as "a=1|b=". `ptr` is NULL if it lacks the key. */
static struct str look_up(const char *map, struct str key)
{
    for (struct str rest = str_from(map); rest.len > 0;) {
        struct str pair = str_cut(&rest, '|');
        const char *end = pair.ptr + pair.len;
        if (str_equal(str_cut(&pair, '='), key))
            return (struct str){ end - pair.len, pair.len };
    }
    return (struct str){ 0 };
}

/* As Prometheus spells it out; empty for one that it does not know. */
static struct str unit_in_words(struct arena *arena, struct str unit)
{
    struct str rest = unit, amount = look_up(OTHER_UNITS, str_cut(&rest, '/')),
               period = look_up(PERIODS, rest);
    if (!period.ptr)
        return look_up(TIME_UNITS "|" OTHER_UNITS, unit);
    return amount.ptr ? arena_format(arena, "%.*s_per_%.*s", STR_ARG(amount), STR_ARG(period))
                      : arena_format(arena, "per_%.*s", STR_ARG(period));
}

struct str metrics_prometheus_name(struct arena *arena, struct str name, struct str unit,
                                   enum metric_type type)
{
    struct buffer out = buffer_in(arena);
    append_name(&out, name);
    if (type == METRIC_TYPE_COUNTER && str_ends_with(buffer_need(&out), STR("_total")))
        out.len -= strlen("_total");
    struct str words = unit_in_words(arena, unit);
    if (words.ptr && !str_ends_with(buffer_need(&out), words))
        buffer_format(&out, "_%.*s", STR_ARG(words));
    if (type == METRIC_TYPE_COUNTER)
        buffer_append(&out, STR("_total"));
    return buffer_need(&out);
}

/* With U+FFFD for each byte that is not UTF-8, and for what would act on a terminal. */
static struct str printable(struct arena *arena, struct str text)
{
    struct buffer out = buffer_in(arena);
    size_t copied = 0;
    for (size_t i = 0; i < text.len;) {
        uint32_t code;
        size_t length = utf8_decode((struct str){ text.ptr + i, text.len - i }, &code);
        size_t next = i + (length > 0 ? length : 1);
        if (length == 0 || (utf8_is_unprintable(code) && code != '\n' && code != '\t')) {
            buffer_append(&out, (struct str){ text.ptr + copied, i - copied });
            buffer_append(&out, STR("\xef\xbf\xbd"));
            copied = next;
        }
        i = next;
    }
    if (copied == 0)
        return text;
    buffer_append(&out, (struct str){ text.ptr + copied, text.len - copied });
    return buffer_need(&out);
}

static void append_escaped(struct buffer *out, struct str text, bool is_quoted)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '\n' || c == '\\' || (c == '"' && is_quoted))
            buffer_append_char(out, '\\');
        buffer_append_char(out, c == '\n' ? 'n' : c);
    }
}

static void append_label(struct buffer *labels, struct str name, struct str value)
{
    if (labels->len > 0)
        buffer_append_char(labels, ',');
    buffer_append(labels, name);
    buffer_append(labels, STR("=\""));
    append_escaped(labels, value, true);
    buffer_append_char(labels, '"');
}

/* Gathering */

struct shown_label {
    const struct metric_label *label;
    uint32_t place; /* among the metric's */
    struct str prometheus_name;
    bool is_allowed;
};

/* A metric as its view shows it. */
struct shown_metric {
    const struct metric *metric;
    struct metrics_family family;
    VEC(struct shown_label) labels;
};

struct gatherer {
    struct arena *arena;
    struct metrics_snapshot *snapshot;
    VEC(const struct series_cell *) cells; /* in the order of series */
    VEC(struct metrics_point) points;      /* of one family */
    struct buffer key;
};

#define SORT(vec, compare)                                                                                   \
    ((vec).count > 1 ? qsort((vec).items, (vec).count, sizeof(__typeof__((vec).items[0])), compare) : (void)0)

static int compare_labels(const void *a, const void *b)
{
    return str_compare(((const struct shown_label *)a)->prometheus_name,
                       ((const struct shown_label *)b)->prometheus_name);
}

static int compare_metrics(const void *a, const void *b)
{
    const struct shown_metric *left = a, *right = b;
    int order = str_compare(left->family.prometheus_name, right->family.prometheus_name);
    return order != 0 ? order : left->metric->first_series < right->metric->first_series ? -1 : 1;
}

static int compare_cells(const void *a, const void *b)
{
    uint64_t left = (*(struct series_cell *const *)a)->series,
             right = (*(struct series_cell *const *)b)->series;
    return (left > right) - (left < right);
}

static int compare_points(const void *a, const void *b)
{
    return str_compare(((const struct metrics_point *)a)->key, ((const struct metrics_point *)b)->key);
}

static bool is_allowed(const struct metrics_view *view, const char *key)
{
    if (!view || !view->has_allowed_keys)
        return true;
    VEC_EACH (allowed, view->allowed_keys) {
        if (str_equal(allowed, str_from(key)))
            return true;
    }
    return false;
}

static void show_labels(struct arena *arena, struct shown_metric *shown)
{
    const struct metric *metric = shown->metric;
    const struct metric_definition *definition = metric->definition;
    const struct metric_label *labels = definition ? definition->labels : metric->labels;
    for (uint32_t i = 0; i < (definition ? definition->label_count : METRIC_MAX_LABELS) && labels[i].name;
         i++) {
        struct str name =
            metrics_prometheus_name(arena, str_from(labels[i].name), STR(""), METRIC_TYPE_GAUGE);
        VEC_PUSH(arena, shown->labels,
                 (struct shown_label){ &labels[i], i, name, is_allowed(metric->view, labels[i].name) });
    }
    if (definition) /* so that equal series of two definitions have equal keys */
        SORT(shown->labels, compare_labels);
}

static struct str unit_of(const struct metric *metric)
{
    if (metric->unit)
        return str_from(metric->unit);
    if (str_ends_with(metric_name(metric), STR("_seconds")))
        return STR("s");
    return str_ends_with(metric_name(metric), STR("_bytes")) ? STR("By") : STR("");
}

struct str metrics_served_name(struct arena *arena, const struct metric *metric)
{
    return metric_has_prometheus_name(metric)
               ? str_from(metric->name)
               : metrics_prometheus_name(arena, metric_name(metric), unit_of(metric), metric->type);
}

static struct shown_metric show(struct arena *arena, const struct metric *metric)
{
    const struct metrics_view *view = metric->view;
    bool is_renamed = view && view->rename.ptr;
    struct metrics_family family = {
        .name = is_renamed ? view->rename : metric_name(metric),
        .unit = view && view->unit.ptr ? view->unit : unit_of(metric),
        .help = view && view->help.ptr ? view->help : str_from(metric->help),
        .type = metric->type,
        .shows_scope = !metric_has_prometheus_name(metric),
        .is_integer = !metric->definition && !metric->read,
    };
    bool keeps_name = !is_renamed && !(view && view->unit.ptr);
    family.prometheus_name = keeps_name
                                 ? metrics_served_name(arena, metric)
                                 : metrics_prometheus_name(arena, family.name, family.unit, family.type);
    if (metric->type == METRIC_TYPE_HISTOGRAM) {
        const struct metrics_bounds *bounds = metric_bounds(metric);
        double *whole = ARENA_ARRAY(arena, double, bounds->count + 1);
        for (uint32_t i = 0; i < bounds->count; i++)
            whole[i] = bounds->ns[i] / METRICS_UNIT;
        family.bounds = whole;
        family.bound_count = bounds->count;
    }
    struct shown_metric shown = { .metric = metric, .family = family };
    show_labels(arena, &shown);
    return shown;
}

static struct log_field label_field(struct arena *arena, const struct metric_label *label, unsigned value)
{
    struct log_field field = { 0 };
    if (label->kind == LABEL_TEXT) {
        field = metric_text_of(label->texts, value);
        field.text = printable(arena, field.text);
    } else if (label->kind == LABEL_WORD && label->words[value]) {
        field.text = str_from(label->words[value]);
    } else if (label->kind == LABEL_NUMBER && value > 0) {
        field = LOG_INT(NULL, value);
        field.text = arena_format(arena, "%u", value);
    }
    field.key = label->name;
    return field;
}

/* What a label of a metric with a source makes of that one's values. False to leave the series out. */
static bool repeat_label(struct arena *arena, const struct metric_label *label, const struct metric *source,
                         const unsigned *values, struct log_field *field)
{
    *field = (struct log_field){ 0 };
    for (unsigned i = 0; i < METRIC_MAX_LABELS && source->labels[i].name; i++) {
        if (strcmp(source->labels[i].name, label->from ? label->from : label->name) == 0)
            *field = label_field(arena, &source->labels[i], values[i]);
    }
    if (label->word_count == 1)
        *field = label_field(arena, label, 0);
    field->key = label->name;
    struct str mapped = label->map ? look_up(label->map, field->text) : field->text;
    if (!str_equal(mapped, field->text))
        *field = LOG_STR(label->name, mapped);
    return !label->map || mapped.ptr;
}

static void read_values(const struct metric *metric, uint64_t series,
                        unsigned values[METRIC_MAX_DEFINED_LABELS])
{
    for (unsigned i = 0; i < METRIC_MAX_LABELS; i++)
        values[i] = (uint16_t)(series >> (32 - 16 * i));
    if (!metric->definition)
        return;
    struct str bytes = metric_text_of(&metric->definition->combinations, values[0]).text;
    for (size_t i = 0; i < metric->definition->label_count; i++) {
        uint16_t value;
        memcpy(&value, bytes.ptr + i * sizeof value, sizeof value);
        values[i] = value;
    }
}

/* False if the metric leaves out that series of its source. */
static bool point_of(struct gatherer *gatherer, const struct shown_metric *shown,
                     const struct metric *recorded, uint64_t series, struct metrics_point *point)
{
    static const struct log_field overflow = {
        .key = "otel.metric.overflow", .kind = LOG_FIELD_BOOLEAN, .text = { "true", 4 }, .number = 1
    };
    if (series == series_overflow(recorded)) {
        *point = (struct metrics_point){ &overflow, 1, .key = STR("otel_metric_overflow=\"true\"") };
        return true;
    }
    unsigned values[METRIC_MAX_DEFINED_LABELS] = { 0 };
    read_values(recorded, series, values);
    struct log_field *fields = ARENA_ARRAY(gatherer->arena, struct log_field, shown->labels.count + 1);
    *point = (struct metrics_point){ .labels = fields };
    struct buffer *key = &gatherer->key;
    key->len = 0;
    VEC_EACH (label, shown->labels) {
        struct log_field field;
        if (recorded == shown->metric)
            field = label_field(gatherer->arena, label.label, values[label.place]);
        else if (!repeat_label(gatherer->arena, label.label, recorded, values, &field))
            return false;
        if (field.text.len == 0 || !label.is_allowed)
            continue;
        append_label(key, label.prometheus_name, field.text);
        fields[point->label_count++] = field;
    }
    point->key = arena_copy(gatherer->arena, buffer_need(key));
    return true;
}

static void add_cell(struct metrics_point *point, const struct metric *recorded,
                     const struct series_cell *cell)
{
    if (recorded->type != METRIC_TYPE_HISTOGRAM) {
        point->value += (double)(int64_t)cell->value + cell->sum;
        return;
    }
    uint64_t count = 0;
    for (uint32_t i = 0; i <= metric_bounds(recorded)->count; i++) {
        uint64_t in_bucket = cell->buckets[i].count;
        count += in_bucket;
        if (point->buckets)
            point->buckets[i] += in_bucket;
    }
    point->count += count;
    point->value += point->buckets ? cell->sum / METRICS_UNIT : (double)count;
}

static void gather_points(struct gatherer *gatherer, const struct shown_metric *shown)
{
    const struct metric *metric = shown->metric;
    const struct metric *recorded = metric->source ? metrics_find_declared(metric->source) : metric;
    if (!recorded)
        return;
    struct metrics_point point;
    if (metric->read && point_of(gatherer, shown, metric, metric->first_series, &point)) {
        point.value = metric->read();
        VEC_PUSH(gatherer->arena, gatherer->points, point);
    }
    const struct series_cell **cells = gatherer->cells.items;
    uint32_t i = 0, count = gatherer->cells.count;
    while (i < count && cells[i]->series < recorded->first_series)
        i++;
    while (i < count && cells[i]->series <= series_overflow(recorded)) {
        uint64_t series = cells[i]->series;
        if (!point_of(gatherer, shown, recorded, series, &point)) {
            i++;
            continue;
        }
        if (metric->type == METRIC_TYPE_HISTOGRAM)
            point.buckets = ARENA_ARRAY(gatherer->arena, uint64_t, shown->family.bound_count + 1);
        for (; i < count && cells[i]->series == series; i++)
            add_cell(&point, recorded, cells[i]);
        VEC_PUSH(gatherer->arena, gatherer->points, point);
    }
}

/* Views, sources and text that was replaced can each make equal points of different series. */
static void merge_points(struct gatherer *gatherer, struct metrics_family *family)
{
    SORT(gatherer->points, compare_points);
    family->points = gatherer->points.items;
    VEC_EACH (point, gatherer->points) {
        struct metrics_point *last =
            family->point_count > 0 ? &family->points[family->point_count - 1] : NULL;
        if (!last || !str_equal(last->key, point.key)) {
            family->points[family->point_count++] = point;
            continue;
        }
        last->value += point.value;
        last->count += point.count;
        for (uint32_t i = 0; last->buckets && i <= family->bound_count; i++)
            last->buckets[i] += point.buckets[i];
    }
    /* The threads are not read at one instant, so a gauge's fall may be seen without its rise. */
    for (uint32_t i = 0; i < family->point_count && family->type != METRIC_TYPE_HISTOGRAM; i++) {
        if (family->points[i].value < 0)
            family->points[i].value = 0;
    }
    memset(&gatherer->points, 0, sizeof gatherer->points);
}

static bool can_join(const struct metrics_family *a, const struct metrics_family *b)
{
    return a->type == b->type && a->bound_count == b->bound_count &&
           (a->bound_count == 0 || memcmp(a->bounds, b->bounds, a->bound_count * sizeof(double)) == 0);
}

static void gather(void *context)
{
    struct gatherer *gatherer = context;
    struct arena *arena = gatherer->arena;
    for (const struct meter *meter = metrics_meters; meter; meter = meter->next) {
        for (size_t slot = 0; slot < COUNT_OF(meter->slots); slot++) {
            for (const struct series_cell *cell = meter->slots[slot]; cell; cell = cell->next_in_slot)
                VEC_PUSH(arena, gatherer->cells, cell);
        }
    }
    SORT(gatherer->cells, compare_cells);

    VEC(struct shown_metric) shown = { 0 };
    const struct metric *metric;
    for (uint32_t number = 0; (metric = metric_at(number)); number++) {
        if (!metric->is_hidden && !(metric->view && metric->view->drops))
            VEC_PUSH(arena, shown, show(arena, metric));
    }
    SORT(shown, compare_metrics);

    struct metrics_snapshot *snapshot = gatherer->snapshot;
    snapshot->items = ARENA_ARRAY(arena, struct metrics_family, shown.count + 1);
    for (uint32_t i = 0; i < shown.count;) {
        struct metrics_family family = shown.items[i].family;
        for (; i < shown.count && str_equal(shown.items[i].family.prometheus_name, family.prometheus_name);
             i++) {
            family.is_integer &= shown.items[i].family.is_integer;
            if (can_join(&family, &shown.items[i].family))
                gather_points(gatherer, &shown.items[i]);
        }
        merge_points(gatherer, &family);
        if (family.point_count > 0)
            snapshot->items[snapshot->count++] = family;
    }
}

bool metrics_take_snapshot(struct arena *arena, struct metrics_snapshot *snapshot)
{
    *snapshot = (struct metrics_snapshot){ .start_time_ns = metrics_start_time_ns };
    struct gatherer gatherer = { .arena = arena, .snapshot = snapshot, .key = buffer_in(arena) };
    return guard_run(GUARD_UNLIMITED, gather, &gatherer) == GUARD_DONE;
}

/* Prometheus's text format */

/* All of a line but its value. `bound` is NULL, or a place in the family's bounds or just past them. */
static void write_name(struct buffer *out, const struct metrics_family *family, struct str suffix,
                       struct str labels, const double *bound)
{
    buffer_append(out, family->prometheus_name);
    buffer_append(out, suffix);
    if (labels.len > 0 || family->shows_scope || bound) {
        buffer_append_char(out, '{');
        buffer_append(out, labels);
        if (family->shows_scope)
            buffer_format(out, "%sotel_scope_name=\"" METRICS_SCOPE "\"", labels.len > 0 ? "," : "");
        if (bound && (labels.len > 0 || family->shows_scope))
            buffer_append_char(out, ',');
        if (bound && bound == family->bounds + family->bound_count)
            buffer_append(out, STR("le=\"+Inf\""));
        else if (bound)
            buffer_format(out, "le=\"%.15g\"", *bound);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ' ');
}

static void write_count(struct buffer *out, uint64_t count)
{
    buffer_append_decimal(out, count);
    buffer_append_char(out, '\n');
}

static void write_point(struct buffer *out, const struct metrics_family *family,
                        const struct metrics_point *point)
{
    uint64_t count = 0;
    for (uint32_t i = 0; point->buckets && i <= family->bound_count; i++) {
        write_name(out, family, STR("_bucket"), point->key, &family->bounds[i]);
        write_count(out, count += point->buckets[i]);
    }
    write_name(out, family, point->buckets ? STR("_sum") : STR(""), point->key, NULL);
    buffer_format(out, "%.15g\n", point->value);
    if (point->buckets) {
        write_name(out, family, STR("_count"), point->key, NULL);
        write_count(out, count);
    }
}

void metrics_write(struct buffer *out)
{
    static const char *const types[] = { "counter", "gauge", "histogram", "gauge" };
    struct arena arena = { 0 };
    struct metrics_snapshot snapshot;
    out->failed |= !metrics_take_snapshot(&arena, &snapshot);
    VEC_EACH (family, snapshot) {
        struct str name = family.prometheus_name;
        buffer_format(out, "# HELP %.*s ", (int)name.len, name.ptr);
        append_escaped(out, family.help, false);
        buffer_format(out, "\n# TYPE %.*s %s\n", (int)name.len, name.ptr, types[family.type]);
        for (uint32_t i = 0; i < family.point_count; i++)
            write_point(out, &family, &family.points[i]);
    }
    arena_free(&arena);
}

struct target {
    const struct log_field *attributes;
    uint32_t count;
    struct arena arena;
    struct buffer *out;
};

/* Prometheus refuses a whole scrape over a label that comes twice, or that has one of its own names. */
static void write_target(void *context)
{
    struct target *target = context;
    struct arena *arena = &target->arena;
    struct buffer labels = buffer_in(arena);
    VEC(struct str) names = { 0 };
    for (uint32_t i = 0; i < target->count; i++) {
        const struct log_field *attribute = &target->attributes[i];
        struct str name =
            metrics_prometheus_name(arena, str_from(attribute->key), STR(""), METRIC_TYPE_GAUGE);
        bool is_free = name.len > 0 && !str_starts_with(name, STR("__"));
        VEC_EACH (taken, names)
            is_free &= !str_equal(taken, name);
        if (is_free)
            append_label(&labels, name, printable(arena, attribute->text));
        VEC_PUSH(arena, names, name);
    }
    struct str text = buffer_need(&labels);
    buffer_format(target->out,
                  "# HELP target_info Always 1; the labels describe the router.\n# TYPE target_info "
                  "gauge\ntarget_info{%.*s} 1\n",
                  STR_ARG(text));
}

void metrics_write_target(const struct log_field *attributes, uint32_t count, struct buffer *out)
{
    struct target target = { attributes, count, .out = out };
    out->failed |= guard_run(GUARD_UNLIMITED, write_target, &target) != GUARD_DONE;
    arena_free(&target.arena);
}
