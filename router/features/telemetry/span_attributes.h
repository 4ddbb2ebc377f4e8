/* `telemetry.instrumentation.spans`: what the config adds to a span, and takes from it. */
#ifndef ROUTER_FEATURES_TELEMETRY_SPAN_ATTRIBUTES_H
#define ROUTER_FEATURES_TELEMETRY_SPAN_ATTRIBUTES_H

#include "router/conditions/attributes.h"
#include "router/features/telemetry/observation.h"
#include "router/features/telemetry/span_export.h"

struct span_settings {
    bool is_set;
    enum requirement_level level;
    bool is_deprecated;
    struct attributes attributes[SERVICE_COUNT];
};

extern const struct setting_type setting_spans;

struct field_list {
    struct log_field *items;
    size_t count;
};

/* NULL if there is none. */
const struct log_field *fields_find(struct field_list fields, struct str key);

/* It borrows nothing from the config or the request, which a span may outlive. Set `arena`, and leave the
 * rest zero. What memory does not suffice for is left out. */
struct span_notes {
    struct arena *arena;
    struct field_list attributes;
    struct field_list dropped; /* only their keys count */
    struct span_event *first_event, *last_event;
    uint32_t event_count;
};

/* NULL if memory ran out. */
struct span_notes *span_notes_create(struct arena *arena);
void span_notes_take_attributes(struct span_notes *notes, struct attributes attributes,
                                const struct scope *scope);
void span_notes_add_event(struct span_notes *notes, struct str name, struct field_list fields);

/* Accepts NULL notes. */
void span_amend(struct span *span, const struct span_notes *notes);

#endif
