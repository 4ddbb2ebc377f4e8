#include "router/features/telemetry/span_attributes.h"

#include "base/clock.h"

enum { MAX_EVENTS = 128, MAX_VALUE_BYTES = 8 << 10 };

static void complete(struct config_reader *reader, void *value)
{
    static const unsigned scopes[] = { SCOPE_OF_ROUTER, SCOPE_OF_SUPERGRAPH, SCOPE_OF_SUBGRAPH };
    struct span_settings *spans = value;
    spans->is_set = true;
    for (size_t service = 0; service < SERVICE_COUNT; service++)
        attributes_imply(reader, &spans->attributes[service], scopes[service], spans->level);
    if (spans->is_deprecated)
        config_warn(
            reader, config_offset(reader->node, "mode"),
            "%.*s.mode: deprecated is not supported and is ignored: spans are as under spec_compliant.",
            STR_ARG(reader->path));
}

#define IN_SPANS(member) IN(struct span_settings, member)

static const struct setting rows[] = {
    { "default_attribute_requirement_level", &setting_choice, IN_SPANS(level),
      "The [standard attributes](instrumentation.md#standard-attributes) that spans get without being named, "
      "once `spans` is set.",
      .default_value = "required", .choices = REQUIREMENT_LEVELS },
    { "mode", &setting_choice, IN_SPANS(is_deprecated),
      "Has no effect: spans are always as under `spec_compliant`, and `deprecated` gets a warning.",
      .default_value = "spec_compliant", .choices = "spec_compliant|deprecated" },
    { "router.attributes", &setting_router_attributes, IN_SPANS(attributes[SERVICE_ROUTER]),
      "[Attributes](instrumentation.md#attributes) of the request's own span." },
    { "supergraph.attributes", &setting_supergraph_attributes, IN_SPANS(attributes[SERVICE_SUPERGRAPH]),
      "Attributes of the span `supergraph`, which is recorded for each operation only if it has some." },
    { "subgraph.attributes", &setting_subgraph_attributes, IN_SPANS(attributes[SERVICE_SUBGRAPH]),
      "Attributes of the span of each fetch." },
    { IGNORED("connector", "there are no connectors") },
    { IGNORED("http_client", "a fetch has one span, whose attributes are under `subgraph`") },
    { 0 },
};

const struct setting_type setting_spans = { SETTING_MAPPING, .rows = rows, .after = complete };

const struct log_field *fields_find(struct field_list fields, struct str key)
{
    for (size_t i = 0; i < fields.count; i++)
        if (str_equal(str_from(fields.items[i].key), key))
            return &fields.items[i];
    return NULL;
}

static struct field_list copy_fields(struct field_list fields, struct arena *arena)
{
    struct field_list copy = { fields.count > 0 ? arena_alloc(arena, fields.count * sizeof *fields.items)
                                                : NULL,
                               0 };
    for (size_t i = 0; copy.items && i < fields.count; i++) {
        struct log_field field = fields.items[i];
        field.key = arena_try_copy(arena, str_from(field.key)).ptr;
        if (field.text.len > MAX_VALUE_BYTES) {
            field.kind = LOG_FIELD_TEXT;
            field.text.len = MAX_VALUE_BYTES;
        }
        if (field.text.len > 0)
            field.text = arena_try_copy(arena, field.text);
        if (!arena->failed)
            copy.items[copy.count++] = field;
    }
    return copy;
}

struct span_notes *span_notes_create(struct arena *arena)
{
    struct span_notes *notes = arena_alloc(arena, sizeof *notes);
    if (notes)
        *notes = (struct span_notes){ .arena = arena };
    return notes;
}

void span_notes_take_attributes(struct span_notes *notes, struct attributes attributes,
                                const struct scope *scope)
{
    struct log_field fields[MAX_ATTRIBUTES];
    size_t count = attributes_evaluate(attributes, scope, fields);
    notes->attributes = copy_fields((struct field_list){ fields, count }, notes->arena);
    count = 0;
    VEC_EACH (attribute, attributes)
        if (!attribute.selector || attribute.name.ptr != attribute.key.ptr)
            fields[count++] = LOG_BOOL(attribute.key.ptr, false);
    notes->dropped = copy_fields((struct field_list){ fields, count }, notes->arena);
}

void span_notes_add_event(struct span_notes *notes, struct str name, struct field_list fields)
{
    struct span_event *event =
        notes->event_count < MAX_EVENTS ? arena_alloc(notes->arena, sizeof *event) : NULL;
    if (!event)
        return;
    fields = copy_fields(fields, notes->arena);
    *event = (struct span_event){ NULL, arena_try_copy(notes->arena, name), clock_now_ns(), fields.items,
                                  fields.count };
    if (notes->last_event)
        notes->last_event->next = event;
    else
        notes->first_event = event;
    notes->last_event = event;
    notes->event_count++;
}

/* Whether it is one of the keys that stand for a part of the span itself. */
static bool set_part(struct span *span, struct log_field field)
{
    struct str key = str_from(field.key);
    if (str_equal(key, STR("otel.name"))) {
        span->name = field.text.len > 0 ? field.text : span->name;
    } else if (str_equal(key, STR("otel.status_code"))) {
        span->has_failed = str_equal_ignoring_case(field.text, STR("error"));
        span->is_ok = str_equal_ignoring_case(field.text, STR("ok"));
    } else if (str_equal(key, STR("otel.status_description")) || str_equal(key, STR("otel.status_message"))) {
        span->status_message = field.text;
    } else {
        return false;
    }
    return true;
}

void span_amend(struct span *span, const struct span_notes *notes)
{
    struct log_field *all =
        notes ? arena_alloc(notes->arena, (span->attribute_count + notes->attributes.count + 1) * sizeof *all)
              : NULL;
    if (!all)
        return;
    size_t count = 0;
    for (size_t i = 0; i < span->attribute_count; i++) {
        struct str key = str_from(span->attributes[i].key);
        if (!fields_find(notes->attributes, key) && !fields_find(notes->dropped, key))
            all[count++] = span->attributes[i];
    }
    for (size_t i = 0; i < notes->attributes.count; i++)
        if (!set_part(span, notes->attributes.items[i]))
            all[count++] = notes->attributes.items[i];
    span->attributes = all;
    span->attribute_count = count;
    span->events = notes->first_event;
}
