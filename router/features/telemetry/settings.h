/* The settings of traces, and of the export of metrics. */
#ifndef ROUTER_FEATURES_TELEMETRY_SETTINGS_H
#define ROUTER_FEATURES_TELEMETRY_SETTINGS_H

#include "router/features/telemetry/instrument_settings.h"
#include "router/features/telemetry/otlp_settings.h"
#include "router/features/telemetry/propagation.h"

struct config_span_limits {
    uint32_t max_attributes, max_events, max_event_attributes;
    uint32_t max_value_length; /* in characters */
};

struct config_tracing {
    struct config_otlp exporter;
    struct config_span_limits limits;
    double sampler;          /* from 0 to 1 */
    double exporter_sampler; /* only while loading: `sampler` becomes the lesser */
    bool parent_based_sampler;

    struct propagation propagation; /* those that are switched on, each of which starts a trace */
    bool passes_on_w3c;             /* a client's context, even if that format is not among them */
    bool exports_with_w3c;          /* it joins them while spans are exported */
    bool has_baggage;
    bool always_has_id; /* for the log or for selectors, even if no subgraph is told */
    struct {
        bool trace_context, zipkin, datadog, aws_xray, jaeger;
    } switches; /* only while loading */
    struct {
        bool enabled;
        struct str header_name;
        enum trace_id_format format;
    } response_trace_id;
};

enum config_mention { CONFIG_MENTION_IF_USED, CONFIG_MENTION_ALWAYS, CONFIG_MENTION_NEVER };

struct telemetry_settings {
    bool access_log;
    enum config_mention request_id, client_ip;
    struct config_slow_operations {
        bool is_on;
        uint64_t over_ms;
    } slow_operations;
    struct config_tracing tracing;
    struct config_otlp metrics_export;
    struct config_instruments instruments;
};

extern struct settings_table telemetry_table;

static inline struct telemetry_settings *telemetry_settings(const struct config *config)
{
    return config->structs[telemetry_table.index];
}

/* Whether the subgraph's answers may serve callers whose baggage differs, so that its queries get none. */
bool telemetry_withholds_baggage(const struct config *config, const struct config_subgraph *subgraph);

/* Whether the two differ in a setting that is read only as the process starts. */
bool telemetry_needs_restart(const struct config *running, const struct config *wanted);

#endif
