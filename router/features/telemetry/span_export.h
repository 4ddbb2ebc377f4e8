/* Sends spans to the collector.
 *
 * Threads: any. It is started before those that add spans, and stopped after them. */
#ifndef ROUTER_FEATURES_TELEMETRY_SPAN_EXPORT_H
#define ROUTER_FEATURES_TELEMETRY_SPAN_EXPORT_H

#include "router/features/telemetry/otlp.h"
#include "router/features/telemetry/settings.h"

enum span_kind { SPAN_INTERNAL = 1, SPAN_SERVER = 2, SPAN_CLIENT = 3 };

struct span_event {
    const struct span_event *next;
    struct str name;
    uint64_t time_ns;
    const struct log_field *attributes;
    size_t attribute_count;
};

/* Its times are those of `clock_now_ns`. Attributes and events past the config's limits are left out. */
struct span {
    struct trace_context context;
    uint64_t parent_id; /* 0 for a root */
    struct str name;
    enum span_kind kind;
    uint64_t start_ns, end_ns;
    bool has_failed, is_ok;    /* with neither, its status is unset */
    struct str status_message; /* of one that has failed */
    const struct log_field *attributes;
    size_t attribute_count;
    const struct span_event *events;
};

extern struct otlp_exporter span_exporter;
extern bool exporter_is_on;

/* Does nothing unless the config asks for it. Opens no connection. Returns false with `diag` filled. */
bool span_export_start(const struct config_tracing *config, struct diag *diag);

/* Never waits for the collector: if the queue is full, the span is dropped and counted. The offset leads from
 * the span's times to those since 1970. */
void span_export(const struct span *span, uint64_t epoch_offset_ns);

#endif
