#include "router/features/telemetry/custom_instruments.h"

#include <stdlib.h>

#include "base/map.h"
#include "schema/schema.h"

enum { MAX_NUMBER_BYTES = 40, MAX_RESPONSE_DEPTH = 512 };

static const struct config_instruments *instruments_of(const struct config *config)
{
    return &telemetry_settings(config)->instruments;
}

bool instruments_define(const struct config *config, struct generation_build *build)
{
    for (int part = 0; part < PART_COUNT && metrics_are_on; part++) {
        VEC_EACH (instrument, instruments_of(config)->of[part]) {
            struct str names[MAX_ATTRIBUTES];
            VEC_EACH (attribute, instrument->attributes)
                names[attribute_index] = attribute.name;
            instrument->metric = metrics_define(&instrument->model, names, instrument->attributes.count);
            if (!instrument->metric) {
                build->faulty = NULL;
                return diag_fail(&build->diag, DIAG_NO_OFFSET,
                                 "There is no room for the instrument %s until the router is restarted.",
                                 instrument->model.name);
            }
        }
    }
    return true;
}

static bool has_metric(const struct config *config, const struct metric *metric)
{
    for (int part = 0; part < PART_COUNT; part++) {
        VEC_EACH (instrument, instruments_of(config)->of[part]) {
            if (instrument->metric == metric)
                return true;
        }
    }
    return false;
}

void instruments_announce(const struct config *config, const struct config *previous)
{
    if (!metrics_are_on)
        return;
    VEC_EACH (each, instruments_of(config)->switches)
        each.declared->is_hidden = !each.is_shown;
    for (int part = 0; part < PART_COUNT; part++) {
        VEC_EACH (instrument, instruments_of(config)->of[part])
            instrument->metric->is_hidden = false;
        for (uint32_t i = 0; previous && i < instruments_of(previous)->of[part].count; i++) {
            struct metric *metric = instruments_of(previous)->of[part].items[i]->metric;
            metric->is_hidden = !has_metric(config, metric);
        }
    }
}

/* False unless all of the text is a decimal number. */
static bool read_amount(struct str text, double *amount)
{
    char digits[MAX_NUMBER_BYTES + 1], *end;
    if (text.len == 0 || text.len > MAX_NUMBER_BYTES)
        return false;
    *str_copy(digits, text) = '\0';
    *amount = strtod(digits, &end);
    return strspn(digits, "0123456789.eE+-") == text.len && !*end;
}

/* False if there is nothing to record. */
static bool measure(const struct instrument *instrument, const struct scope *scope, uint64_t duration_ns,
                    double *amount)
{
    switch (instrument->value) {
    case VALUE_UNIT:
        *amount = 1;
        return true;
    case VALUE_DURATION:
        *amount = (double)duration_ns / instrument->unit_ns;
        return true;
    case VALUE_IN_FLIGHT:
        *amount = scope->notes->has_response ? -1 : 1;
        return true;
    case VALUE_FETCH_BYTES:
        *amount = (double)scope->fetch->outgoing.body.len;
        return *amount > 0;
    case VALUE_SELECTED:
        break;
    }
    bool lacks_answer =
        scope->fetch && scope->status == 0 && instrument->selector.kind == SELECT_RESPONSE_BYTES;
    return !lacks_answer && read_amount(selector_evaluate(&instrument->selector, scope).text, amount);
}

static void record(const struct instrument *instrument, const struct scope *scope, uint64_t duration_ns)
{
    double amount;
    if (!condition_holds(instrument->condition, scope) || !measure(instrument, scope, duration_ns, &amount))
        return;
    struct log_field labels[MAX_ATTRIBUTES];
    for (uint32_t i = 0; i < instrument->attributes.count; i++) {
        if (attributes_evaluate((struct attributes){ &instrument->attributes.items[i], 1 }, scope,
                                &labels[i]) == 0)
            labels[i] = (struct log_field){ 0 };
    }
    if (!scope->arena->failed)
        metrics_record(instrument->metric, labels, amount);
}

/* The fields of a response */

/* A place in the response, which all items of a list share. */
struct position {
    VEC(const struct ast_selection *) fields; /* that have its response key */
    bool has_children;
};

struct field_walk {
    struct scope scope;
    struct value facts[FIELD_FACT_COUNT];
    const struct ast_selection_set *root;
    const struct json_value *data;
    struct map children; /* the scope is a position, and the key a response key */
};

static void find_children(struct field_walk *walk, struct position *position)
{
    struct arena *arena = walk->scope.arena;
    VEC(const struct ast_selection_set *) sets = { 0 };
    struct map seen = { 0 };
    VEC_EACH (field, position->fields)
        VEC_PUSH(arena, sets, field->selection_set);
    VEC_EACH (set, sets) {
        if (!set || !map_add(&seen, arena, set, STR("")))
            continue;
        VEC_EACH (selection, set->selections) {
            guard_spend(1);
            if (selection->kind != AST_FIELD) {
                VEC_PUSH(arena, sets,
                         selection->kind == AST_FRAGMENT_SPREAD ? selection->fragment->selection_set
                                                                : selection->selection_set);
                continue;
            }
            struct str key = selection->alias.text.len > 0 ? selection->alias.text : selection->name.text;
            struct map_entry *entry = map_entry(&walk->children, arena, position, key);
            struct position *child = entry->value ? entry->value : ARENA_NEW(arena, struct position);
            entry->value = child;
            VEC_PUSH(arena, child->fields, selection);
        }
    }
    position->has_children = true;
}

/* Fragments on several types may share a key, and only `__typename` tells which applied. */
static const struct ast_selection *field_at(const struct position *position,
                                            const struct json_value *type_name)
{
    for (uint32_t i = 1; type_name && i < position->fields.count; i++) {
        guard_spend(1);
        if (str_equal(position->fields.items[i]->type->element.name, type_name->text))
            return position->fields.items[i];
    }
    return position->fields.items[0];
}

static void record_field(struct field_walk *walk, const struct ast_selection *field,
                         const struct json_value *value)
{
    char digits[BUFFER_DECIMAL_BYTES];
    bool is_list = value->kind == JSON_KIND_LIST;
    struct str kind = is_list ? STR("list") : value->kind == JSON_KIND_OBJECT ? STR("object") : STR("scalar");
    walk->facts[FIELD_FACT_NAME] = value_of_text(field->name.text);
    walk->facts[FIELD_FACT_PARENT] = value_of_text(field->type->element.name);
    walk->facts[FIELD_FACT_TYPE] = value_of_text(field->field->type.named->element.name);
    walk->facts[FIELD_FACT_KIND] = value->kind == JSON_KIND_NULL ? (struct value){ 0 } : value_of_text(kind);
    walk->facts[FIELD_FACT_LIST_LENGTH] =
        is_list ? (struct value){ buffer_decimal(digits, value->count), JSON_KIND_NUMBER }
                : (struct value){ 0 };
    VEC_EACH (instrument, instruments_of(request_config(walk->scope.request))->of[OF_FIELDS])
        record(instrument, &walk->scope, 0);
    walk->facts[FIELD_FACT_LIST_LENGTH] = (struct value){ 0 };
}

static void walk_value(struct field_walk *walk, struct position *position, const struct json_value *value)
{
    if (!position->fields.items[0]->selection_set) /* a scalar may be any JSON */
        return;
    if (!position->has_children)
        find_children(walk, position);
    const struct json_value *type_name =
        value->kind == JSON_KIND_OBJECT ? json_member(value, STR("__typename")) : NULL;
    for (const struct json_value *inner = value->first; inner; inner = inner->next) {
        struct position *child =
            value->kind == JSON_KIND_LIST ? position : map_get(&walk->children, position, inner->key);
        if (child && child != position)
            record_field(walk, field_at(child, type_name), inner);
        if (child)
            walk_value(walk, child, inner);
    }
}

static void walk_data(void *context)
{
    struct field_walk *walk = context;
    const struct ast_selection root = { .selection_set = (struct ast_selection_set *)walk->root };
    struct position position = { 0 };
    VEC_PUSH(walk->scope.arena, position.fields, &root);
    walk_value(walk, &position, walk->data);
}

static void observe_fields(const struct scope *scope)
{
    struct request *request = (struct request *)scope->request;
    struct request_errors errors = { .arena = scope->arena };
    const struct operation *operation = request->program ? request_whole_operation(request, &errors) : NULL;
    struct diag diag;
    const struct json_value *json =
        operation ? json_parse(scope->arena, scope->json, MAX_RESPONSE_DEPTH, &diag) : NULL;
    const struct json_value *data = json ? json_member(json, STR("data")) : NULL;
    if (!data)
        return;
    struct field_walk walk = { *scope, .root = operation->definition->selection_set, .data = data };
    struct scope_notes notes = *scope->notes;
    notes.field = walk.facts;
    walk.scope.notes = &notes;
    guard_run(request_config(request)->limits.max_planning_steps, walk_data, &walk);
}

/* The time since the event before, or since the request. */
static uint64_t time_event(const struct scope_notes *notes)
{
    struct observation *observation = observation_of(notes->response);
    uint64_t previous_ns = observation->last_event_after_ns;
    observation->last_event_after_ns = notes->duration_ns;
    return notes->duration_ns - previous_ns;
}

void instruments_observe(enum service service, enum moment moment, const struct scope *scope)
{
    const struct config *config = request_config(scope->request);
    if (moment == ON_ERROR || !instruments_are_configured(config))
        return;
    bool is_event = moment == ON_EVENT_RESPONSE;
    uint64_t duration_ns = is_event ? time_event(scope->notes) : scope->notes->duration_ns;
    VEC_EACH (instrument, instruments_of(config)->of[service]) {
        if (moment == ON_REQUEST ? instrument->value == VALUE_IN_FLIGHT
                                 : instrument->is_per_event == is_event)
            record(instrument, scope, duration_ns);
    }
    if (is_event && scope->is_first && instruments_of(config)->of[OF_FIELDS].count > 0)
        observe_fields(scope);
}
