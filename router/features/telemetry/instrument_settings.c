#include "router/features/telemetry/instrument_settings.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "router/metrics/snapshot.h"

#define INSTRUMENTS "telemetry.instrumentation.instruments"
#define VIEWS "telemetry.exporters.metrics.common.views"

enum { MAX_INSTRUMENTS = 256, MAX_VIEWS = 256, MAX_METRIC_NAME_BYTES = 255 };
_Static_assert((int)MAX_ATTRIBUTES <= (int)METRIC_MAX_DEFINED_LABELS, "each attribute is a label");

static const char *const part_keys[] = { "router", "supergraph", "subgraph", "graphql", "cache" };
static const unsigned part_scopes[PART_COUNT] = { SCOPE_OF_ROUTER, SCOPE_OF_SUPERGRAPH, SCOPE_OF_SUBGRAPH,
                                                  SCOPE_OF_GRAPHQL };

#define SERVER                                                                                               \
    .required = "http.request.method|http.response.status_code|error.type",                                  \
    .recommended = "network.protocol.version"
#define FETCH_DETAILS                                                                                        \
    "subgraph.graphql.operation.name|subgraph.graphql.operation.type|http.request.resend_count"
#define FIELD "graphql.field.name|graphql.field.type|graphql.type.name"
#define SELECTED(...) .value = VALUE_SELECTED, .selector = { __VA_ARGS__ }

static const struct standard {
    const char *key;
    enum instrumented_part part;
    const char *name; /* of its declared metric, if that is not the key */
    enum instrument_value value;
    struct selector selector;
    const char *required, *recommended; /* the attributes of each level, as "a|b" */
    const char *allowed;                /* if it takes no others */
    enum { ON_BY_DEFAULT, OFF_BY_DEFAULT, ONLY_A_MODEL } declared;
    bool has_fixed_labels;
} standards[] = {
    { "http.server.request.duration", OF_ROUTER, .value = VALUE_DURATION, SERVER },
    { "http.server.request.body.size", OF_ROUTER, SELECTED(SELECT_HTTP, .variant = HTTP_FACT_BODY_BYTES),
      SERVER },
    { "http.server.response.body.size", OF_ROUTER, SELECTED(.kind = SELECT_RESPONSE_BYTES), SERVER },
    /* What raised it must lower it, so its labels are those that cannot change meanwhile. */
    { "http.server.active_requests", OF_ROUTER, .value = VALUE_IN_FLIGHT,
      .allowed = "http.request.method|url.scheme|server.address|server.port" },
    { "apollo.router.overhead", OF_ROUTER, SELECTED(.kind = SELECT_OVERHEAD),
      .required = "subgraph.active_requests" },
    { "apollo.router.operations.subscriptions.terminated.client", OF_ROUTER,
      .allowed = "reason|subgraph.name", .has_fixed_labels = true },
    { "cost.estimated", OF_SUPERGRAPH, SELECTED(SELECT_CONTEXT, .name = STR_INIT("cost.estimated")) },
    { "cost.actual", OF_SUPERGRAPH, SELECTED(SELECT_CONTEXT, .name = STR_INIT("cost.actual")) },
    { "cost.delta", OF_SUPERGRAPH, SELECTED(.kind = SELECT_COST_DELTA), .declared = ONLY_A_MODEL },
    { "http.client.request.duration", OF_SUBGRAPH, .value = VALUE_DURATION,
      .required = "subgraph.name|http.response.status_code|error.type", .recommended = FETCH_DETAILS },
    { "http.client.request.body.size", OF_SUBGRAPH, .value = VALUE_FETCH_BYTES, .required = "subgraph.name",
      .recommended = FETCH_DETAILS },
    { "http.client.response.body.size", OF_SUBGRAPH, SELECTED(.kind = SELECT_RESPONSE_BYTES),
      .required = "subgraph.name", .recommended = FETCH_DETAILS },
    { "field.execution", OF_FIELDS, "graphql.field.execution", .required = FIELD, .declared = ONLY_A_MODEL },
    { "list.length", OF_FIELDS, "graphql.field.list.length",
      SELECTED(SELECT_FIELD, .variant = FIELD_FACT_LIST_LENGTH), .required = FIELD,
      .declared = ONLY_A_MODEL },
    { "apollo.router.response.cache", OF_CACHE, .allowed = "graphql.type.name|subgraph.name",
      .declared = OFF_BY_DEFAULT, .has_fixed_labels = true },
    { "apollo.router.operations.entity.cache", OF_CACHE, .allowed = "graphql.type.name|subgraph.name",
      .declared = OFF_BY_DEFAULT, .has_fixed_labels = true },
};

/* Reading */

/* The place of a word in "a|b", which may be NULL; or -1. */
static int place_among(const char *words, struct str word)
{
    struct str rest = str_from(words ? words : "");
    for (int place = 0; rest.len > 0; place++) {
        if (str_equal(str_cut(&rest, '|'), word))
            return place;
    }
    return -1;
}

static bool is_word(struct config_reader *reader, const struct config_node *node, const char *word)
{
    return node && node->kind == NODE_SCALAR &&
           str_equal_ignoring_case(config_expand(reader, node), str_from(word));
}

static const char *read_text(struct config_reader *reader, const struct config_node *node)
{
    if (node && node->kind != NODE_SCALAR)
        config_fail_expecting(reader, node, "a string", (struct str){ 0 });
    return node ? arena_copy(&reader->config->arena, config_expand(reader, node)).ptr : "";
}

static int read_choice(struct config_reader *reader, const struct config_node *node, const char *words,
                       const char *expected)
{
    struct str word = node->kind == NODE_SCALAR ? config_expand(reader, node) : (struct str){ 0 };
    int place = place_among(words, word);
    if (place < 0)
        config_fail_expecting(reader, node, expected, word);
    return place;
}

static void warn_ignored(struct config_reader *reader, const struct config_entry *entry, const char *reason)
{
    config_warn(reader, entry->offset, "%.*s.%.*s is not supported and is ignored: %s.",
                STR_ARG(reader->path), STR_ARG(entry->key), reason);
}

static void ignore_other_keys(struct config_reader *reader, const struct config_node *map, const char *keys)
{
    VEC_EACH (entry, map->entries) {
        if (place_among(keys, entry.key) < 0)
            warn_ignored(reader, &entry, arena_format(reader->scratch, "the keys here are %s", keys).ptr);
    }
}

/* Labels */

static struct str label_name(struct config_reader *reader, struct str attribute)
{
    return metrics_prometheus_name(reader->scratch, attribute, STR(""), METRIC_TYPE_GAUGE);
}

/* Prometheus refuses a whole scrape in which a series has a label twice. */
static bool has_free_name(struct config_reader *reader, const struct instrument *instrument, struct str name)
{
    name = label_name(reader, name);
    VEC_EACH (other, instrument->attributes) {
        if (str_equal(label_name(reader, other.name), name))
            return false;
    }
    return !str_starts_with(name, STR("__")) &&
           place_among("le|quantile|otel_metric_overflow|otel_scope_name", name) < 0;
}

static void add_labels(struct config_reader *reader, struct instrument *instrument,
                       enum instrumented_part part, const struct config_node *node, bool are_implied)
{
    struct attributes added = attributes_compile(reader, node, part_scopes[part]),
                      *all = &instrument->attributes;
    if (!all->items)
        all->items = ARENA_ARRAY(&reader->config->arena, struct attribute, MAX_ATTRIBUTES);
    VEC_EACH (attribute, added) {
        if (!attribute.selector)
            continue;
        if (has_free_name(reader, instrument, attribute.name))
            all->items[all->count++] = attribute;
        else if (!are_implied)
            warn_ignored(reader, &node->entries.items[attribute_index],
                         "in Prometheus, its name is reserved or is another label's");
    }
}

/* As if the config had those of `keys` that it does not mention, each as `true`. */
static void imply_labels(struct config_reader *reader, struct instrument *instrument,
                         enum instrumented_part part, const struct config_node *given, const char *keys)
{
    static const struct config_node yes = { NODE_SCALAR, .text = STR_INIT("true") };
    struct config_node implied = { .kind = NODE_MAP };
    for (struct str rest = str_from(keys ? keys : ""); rest.len > 0;) {
        struct str key = str_cut(&rest, '|');
        if (!config_find_entry(given, key))
            VEC_PUSH(reader->scratch, implied.entries, (struct config_entry){ key, .value = &yes });
    }
    add_labels(reader, instrument, part, &implied, true);
}

/* Warns of the others. */
static const struct config_node *allowed_attributes(struct config_reader *reader,
                                                    const struct standard *standard,
                                                    const struct config_node *given)
{
    if (!given || !standard->allowed || given->kind != NODE_MAP)
        return given;
    struct config_node *allowed = ARENA_COPY(reader->scratch, *given);
    memset(&allowed->entries, 0, sizeof allowed->entries);
    VEC_EACH (entry, given->entries) {
        bool is_off = is_word(reader, entry.value, "false");
        bool is_plain = is_word(reader, entry.value, "true") ||
                        (!standard->has_fixed_labels && (is_off || config_find(entry.value, "alias")));
        if (place_among(standard->allowed, entry.key) < 0 ? !is_off : !is_plain)
            warn_ignored(reader, &entry,
                         arena_format(reader->scratch, "this instrument %s the attributes %s",
                                      standard->has_fixed_labels ? "always has" : "takes only",
                                      standard->allowed)
                             .ptr);
        else if (!is_off)
            VEC_PUSH(reader->scratch, allowed->entries, entry);
    }
    return allowed;
}

/* Instruments */

struct compiling {
    struct config_instruments *all;
    enum requirement_level level;
    enum instrumented_part part;
    const struct config_entry *entry; /* NULL for a standard instrument that the config does not mention */
    const struct standard *standard;
};

static void add_instrument(struct config_reader *reader, const struct compiling *compiling,
                           struct instrument *instrument)
{
    if (compiling->all->of[compiling->part].count == MAX_INSTRUMENTS)
        config_fail(reader, compiling->entry->offset, "%s.%s takes at most %d instruments.", INSTRUMENTS,
                    part_keys[compiling->part], MAX_INSTRUMENTS);
    instrument->model.is_hidden = true; /* until its generation is in service */
    VEC_PUSH(&reader->config->arena, compiling->all->of[compiling->part], instrument);
    compiling->all->has_any = true;
    reader->config->reads_bodies |= compiling->part == OF_FIELDS;
}

static void enter(struct config_reader *reader, const char *key)
{
    reader->path = arena_format(reader->scratch, "%.*s.%s", STR_ARG(reader->path), key);
}

static void compile_standard(struct config_reader *reader, const void *context)
{
    const struct compiling *compiling = context;
    const struct standard *standard = compiling->standard;
    const struct config_node *node = compiling->entry ? compiling->entry->value : NULL;
    bool is_on = node ? !is_word(reader, node, "false")
                      : standard->declared == ON_BY_DEFAULT && compiling->level != REQUIRE_NONE;
    if (node && node->kind == NODE_MAP)
        ignore_other_keys(reader, node, "attributes");
    else if (node && is_on && node->kind != NODE_NULL && !is_word(reader, node, "true"))
        config_fail_expecting(reader, node, "true, false or a mapping with `attributes`", node->text);
    enter(reader, "attributes");
    const struct config_node *given = allowed_attributes(reader, standard, config_find(node, "attributes"));

    bool has_other_labels = (given && (given->kind != NODE_MAP || given->entries.count > 0)) ||
                            (compiling->level == REQUIRE_NONE && standard->required) ||
                            (compiling->level == REQUIRE_RECOMMENDED && standard->recommended);
    bool is_defined = standard->declared == ONLY_A_MODEL || (has_other_labels && !standard->has_fixed_labels);
    struct metric *declared = metrics_find_declared(standard->name ? standard->name : standard->key);
    if (!declared)
        return;
    VEC_PUSH(&reader->config->arena, compiling->all->switches,
             (struct instrument_switch){ declared, is_on && !is_defined });
    if (!is_on || !is_defined)
        return;

    struct instrument *instrument = ARENA_NEW(&reader->config->arena, struct instrument);
    *instrument = (struct instrument){
        .model = { declared->name, declared->type, declared->help, .unit = declared->unit,
                   .bounds = declared->bounds },
        .value = standard->value,
        .unit_ns = NS_PER_SECOND,
        .selector = standard->selector,
    };
    selector_register(reader, &instrument->selector, part_scopes[standard->part]);
    add_labels(reader, instrument, standard->part, given, false);
    if (compiling->level >= REQUIRE_REQUIRED)
        imply_labels(reader, instrument, standard->part, given, standard->required);
    if (compiling->level >= REQUIRE_RECOMMENDED)
        imply_labels(reader, instrument, standard->part, given, standard->recommended);
    add_instrument(reader, compiling, instrument);
}

static void read_value(struct config_reader *reader, struct instrument *instrument,
                       enum instrumented_part part, const struct config_node *node)
{
    if (node->kind == NODE_MAP) {
        const struct config_node *of_event = config_find(node, "event_custom");
        const struct config_node *of_field = config_find(node, "field_custom");
        instrument->value = VALUE_SELECTED;
        instrument->is_per_event = of_event != NULL;
        instrument->selector = selector_compile(reader,
                                                of_event   ? of_event
                                                : of_field ? of_field
                                                           : node,
                                                part_scopes[part]);
    } else if (part == OF_FIELDS) {
        read_choice(reader, node, "unit|field_unit", "unit or a selector");
    } else {
        int place = read_choice(reader, node, "unit|duration|event_unit|event_duration",
                                "unit, duration, event_unit, event_duration or a selector");
        instrument->value = place % 2 == 0 ? VALUE_UNIT : VALUE_DURATION;
        instrument->is_per_event = place >= 2;
    }
    if (instrument->is_per_event && part != OF_SUPERGRAPH) {
        instrument->is_per_event = false;
        config_warn(reader, node->offset,
                    "%.*s is counted once for each response: only the supergraph has events.",
                    STR_ARG(reader->path));
    }
}

static bool is_served_as(struct config_reader *reader, const struct metric *metric, struct str name)
{
    return str_equal(metrics_served_name(reader->scratch, metric), name);
}

/* Custom instruments of one name and type add up. */
static bool is_name_taken(struct config_reader *reader, const struct config_instruments *all,
                          const struct metric *model)
{
    struct str name =
        metrics_prometheus_name(reader->scratch, str_from(model->name), str_from(model->unit), model->type);
    for (uint32_t i = 0; i < metrics_declared().count; i++) {
        if (is_served_as(reader, &metrics_declared().items[i], name))
            return true;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        VEC_EACH (other, all->of[part]) {
            if (other->model.type != model->type && is_served_as(reader, &other->model, name))
                return true;
        }
    }
    return false;
}

static void compile_custom(struct config_reader *reader, const void *context)
{
    const struct compiling *compiling = context;
    const struct config_entry *entry = compiling->entry;
    const struct config_node *node = entry->value;
    const struct config_node *type = config_find(node, "type"), *value = config_find(node, "value");
    if (compiling->part == OF_CACHE || (!type && !value)) {
        if (!is_word(reader, node, "false"))
            config_warn(reader, entry->offset,
                        "%.*s is not supported and is ignored: it is no standard instrument of %s%s.",
                        STR_ARG(reader->path), part_keys[compiling->part],
                        compiling->part == OF_CACHE ? "" : ", and a custom one needs a type and a value");
        return;
    }
    if (!type || !value)
        config_fail(reader, entry->offset, "%.*s needs a %s.", STR_ARG(reader->path),
                    type ? "value" : "type");
    if (entry->key.len == 0 || entry->key.len > MAX_METRIC_NAME_BYTES)
        config_fail(reader, entry->offset, "The name of an instrument takes 1 to %d bytes.",
                    MAX_METRIC_NAME_BYTES);
    ignore_other_keys(reader, node, "type|value|unit|description|condition|attributes");

    struct instrument *instrument = ARENA_NEW(&reader->config->arena, struct instrument);
    struct metric *model = &instrument->model;
    model->name = arena_copy(&reader->config->arena, entry->key).ptr;
    model->type = read_choice(reader, type, "counter|histogram", "counter or histogram") == 0
                      ? METRIC_TYPE_COUNTER
                      : METRIC_TYPE_HISTOGRAM;
    model->unit = read_text(reader, config_find(node, "unit"));
    model->help = read_text(reader, config_find(node, "description"));
    if (!*model->help)
        model->help = "A custom instrument.";
    static const double units_ns[] = { NS_PER_SECOND, NS_PER_MS, NS_PER_US, 1 };
    instrument->unit_ns = units_ns[1 + place_among("ms|us|ns", str_from(model->unit))];

    read_value(reader, instrument, compiling->part, value);
    const struct config_node *condition = config_find(node, "condition");
    if (condition)
        instrument->condition = condition_compile(reader, condition, part_scopes[compiling->part]);
    struct str path = reader->path;
    enter(reader, "attributes");
    add_labels(reader, instrument, compiling->part, config_find(node, "attributes"), false);
    if (is_name_taken(reader, compiling->all, model))
        config_warn(reader, entry->offset, "%.*s is ignored: another metric has that name.", STR_ARG(path));
    else
        add_instrument(reader, compiling, instrument);
}

static bool is_standard(enum instrumented_part part, struct str key)
{
    for (size_t i = 0; i < COUNT_OF(standards); i++) {
        if (standards[i].part == part && str_equal(key, str_from(standards[i].key)))
            return true;
    }
    return false;
}

static void compile_part(struct config_reader *reader, struct compiling compiling,
                         const struct config_node *node)
{
    const char *path = arena_format(reader->scratch, INSTRUMENTS ".%s", part_keys[compiling.part]).ptr;
    for (const struct standard *standard = standards; standard < standards + COUNT_OF(standards);
         standard++) {
        if (standard->part != compiling.part)
            continue;
        compiling.standard = standard;
        compiling.entry = config_find_entry(node, str_from(standard->key));
        reader->path = arena_format(reader->scratch, "%s.%s", path, standard->key);
        config_try(reader, compile_standard, &compiling);
    }
    for (uint32_t i = 0; node && node->kind == NODE_MAP && i < node->entries.count; i++) {
        compiling.entry = &node->entries.items[i];
        reader->path = arena_format(reader->scratch, "%s.%.*s", path, STR_ARG(compiling.entry->key));
        if (!is_standard(compiling.part, compiling.entry->key))
            config_try(reader, compile_custom, &compiling);
    }
}

static bool is_view_used(const struct config_instruments *all, const struct metrics_view *view)
{
    for (uint32_t i = 0; i < metrics_declared().count; i++) {
        if (metrics_view_matches(view, &metrics_declared().items[i]))
            return true;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        VEC_EACH (instrument, all->of[part]) {
            if (metrics_view_matches(view, &instrument->model))
                return true;
        }
    }
    return false;
}

void instruments_compile(struct config_reader *reader, struct config_instruments *instruments)
{
    const struct config_node *root = config_find(reader->root, INSTRUMENTS);
    struct str path = reader->path;
    for (enum instrumented_part part = 0; part < PART_COUNT; part++)
        compile_part(reader, (struct compiling){ instruments, instruments->level, .part = part },
                     config_find(root, part_keys[part]));
    reader->path = path;
    if (config_has_fault(reader, VIEWS) || config_has_fault(reader, INSTRUMENTS))
        return;
    VEC_EACH (view, instruments->views) {
        if (!is_view_used(instruments, &view))
            config_warn(reader, config_find(reader->root, VIEWS)->entries.items[view_index].offset,
                        VIEWS ": the view of %s is ignored: no metric has that name here.",
                        config_quote(reader->scratch, view.name));
    }
}

static void require_mapping(struct config_reader *reader, void *value)
{
    (void)value;
    if (reader->node->kind != NODE_MAP && reader->node->kind != NODE_NULL)
        config_fail_expecting(reader, reader->node, "a mapping of names to instruments", (struct str){ 0 });
}

static const struct setting_type by_name = { SETTING_ANY, "instruments", .after = require_mapping };
static const struct setting instrument_rows[] = {
    { "default_requirement_level", &setting_choice, IN(struct config_instruments, level),
      "The attributes that standard instruments have without being told. With `none`, those that the config "
      "does not name are off.",
      .default_value = "required", .choices = REQUIREMENT_LEVELS },
    { "router", &by_name,
      .description = "[Instruments](metrics.md#custom-instruments) of each HTTP request, by name." },
    { "supergraph", &by_name, .description = "Instruments of each operation." },
    { "subgraph", &by_name, .description = "Instruments of each fetch." },
    { "graphql", &by_name, .description = "Instruments of each field in a response." },
    { "cache", &by_name, .description = "Switches for the response cache's instruments." },
    { IGNORED("connector", "there are no connectors") },
    { IGNORED("*", "only router, supergraph, subgraph, graphql and cache have instruments") },
    { 0 },
};
const struct setting_type setting_instruments = { SETTING_MAPPING, .rows = instrument_rows };

/* Views */

static void read_aggregation(struct config_reader *reader, void *value)
{
    struct metrics_view *view = CONTAINER_OF(value, struct metrics_view, bounds);
    const struct config_node *node = reader->node, *buckets = config_find(node, "histogram.buckets");
    view->drops = is_word(reader, node, "drop") || config_find_entry(node, STR("drop"));
    if (view->drops || node->kind == NODE_NULL)
        return;
    if (!buckets || buckets->kind != NODE_LIST)
        config_fail_expecting(reader, node, "drop, or {histogram: {buckets: [...]}}", node->text);
    struct metrics_bounds *bounds = &view->bounds;
    VEC_EACH (entry, buckets->entries) {
        const char *text = entry.value->kind == NODE_SCALAR ? read_text(reader, entry.value) : "";
        char *end;
        double bound = strtod(text, &end) * METRICS_UNIT;
        if (end == text || *end || !isfinite(bound) || bounds->count == METRICS_MAX_BOUNDS ||
            (bounds->count > 0 && bound <= bounds->ns[bounds->count - 1]))
            config_fail(
                reader, entry.value->offset,
                "%.*s.histogram.buckets must be a list of at most %d numbers, each larger than the last.",
                STR_ARG(reader->path), METRICS_MAX_BOUNDS);
        bounds->ns[bounds->count++] = bound;
    }
    view->has_bounds = true;
}

static void complete_view(struct config_reader *reader, void *value)
{
    struct metrics_view *view = value;
    const struct config_entry *keys = config_find_entry(reader->node, STR("allowed_attribute_keys"));
    view->has_allowed_keys = keys && keys->value->kind == NODE_LIST;
    if (view->rename.ptr && (view->rename.len == 0 || (view->name.ptr && strpbrk(view->name.ptr, "*?["))))
        config_fail(reader, config_offset(reader->node, "rename"),
                    "%.*s.rename takes a name, and is for a view without wildcards.", STR_ARG(reader->path));
}

#define IN_VIEW(member) IN(struct metrics_view, member)
static const struct setting_type aggregation = { SETTING_ANY, "aggregation", .after = read_aggregation };
static const struct setting view_rows[] = {
    { "name", &setting_string, IN_VIEW(name),
      "The metric's name for OpenTelemetry, in which `*` and `?` are wildcards.", .is_required = true },
    { "rename", &setting_string, IN_VIEW(rename), "Its new name." },
    { "description", &setting_string, IN_VIEW(help), "Its new description." },
    { "unit", &setting_string, IN_VIEW(unit), "Its new unit. The values are not converted." },
    { "aggregation", &aggregation, IN_VIEW(bounds), "`drop`, or `{histogram: {buckets: [...]}}`." },
    { "allowed_attribute_keys", &setting_strings, IN_VIEW(allowed_keys),
      "The only attributes that it keeps. Series that differ in no other are added up." },
    { IGNORED("cardinality_limit", "all metrics have common.cardinality_limit") },
    { 0 },
};
static const struct setting_type view_type = { SETTING_MAPPING, .size = sizeof(struct metrics_view),
                                               .rows = view_rows, .after = complete_view };
const struct setting_type setting_metrics_views = { SETTING_LIST, .item = &view_type,
                                                    .max_items = MAX_VIEWS };

static bool texts_equal(struct str a, struct str b)
{
    return !a.ptr == !b.ptr && str_equal(a, b);
}

static bool views_equal(const struct metrics_view *a, const struct metrics_view *b)
{
    for (uint32_t i = 0; i < a->allowed_keys.count && i < b->allowed_keys.count; i++) {
        if (!str_equal(a->allowed_keys.items[i], b->allowed_keys.items[i]))
            return false;
    }
    return texts_equal(a->name, b->name) && texts_equal(a->rename, b->rename) &&
           texts_equal(a->help, b->help) && texts_equal(a->unit, b->unit) && a->drops == b->drops &&
           a->has_bounds == b->has_bounds && a->has_allowed_keys == b->has_allowed_keys &&
           a->allowed_keys.count == b->allowed_keys.count && metrics_bounds_equal(&a->bounds, &b->bounds);
}

bool instruments_have_equal_views(const struct config_instruments *a, const struct config_instruments *b)
{
    for (uint32_t i = 0; i < a->views.count && i < b->views.count; i++) {
        if (!views_equal(&a->views.items[i], &b->views.items[i]))
            return false;
    }
    return a->views.count == b->views.count;
}
