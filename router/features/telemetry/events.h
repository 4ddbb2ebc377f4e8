/* `telemetry.instrumentation.events`: log lines, and events on spans, at the moments of a request. */
#ifndef ROUTER_FEATURES_TELEMETRY_EVENTS_H
#define ROUTER_FEATURES_TELEMETRY_EVENTS_H

#include "router/features/telemetry/span_attributes.h"

struct event {
    struct str name;
    struct str kind, message; /* for its lines */
    enum log_level level;
    enum moment moment;
    bool is_standard;
    const struct condition *condition;
    struct attributes attributes;
};

struct event_settings {
    struct {
        struct event *items;
        uint32_t count;
    } of[SERVICE_COUNT];
    bool has_any; /* that is not off */
};

extern const struct setting_type setting_events;

/* Whether it comes at this moment. */
bool event_is_due(const struct event *event, enum moment moment, const struct scope *scope);

/* Its kind and its attributes, which borrow from the scope. `room` is for MAX_ATTRIBUTES + 1. */
struct field_list event_fields(const struct event *event, enum service service, const struct scope *scope,
                               struct log_field *room);

#endif
