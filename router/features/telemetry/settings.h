/* The settings of traces. */
#ifndef ROUTER_FEATURES_TELEMETRY_SETTINGS_H
#define ROUTER_FEATURES_TELEMETRY_SETTINGS_H

#include "router/config/setting.h"

enum trace_id_format {
    TRACE_ID_HEXADECIMAL,
    TRACE_ID_OPEN_TELEMETRY, /* the same */
    TRACE_ID_DECIMAL,
    TRACE_ID_DATADOG, /* the low half, in decimal */
    TRACE_ID_UUID,
};

enum { CONFIG_MAX_PAIRS = 128 };

struct config_pair {
    struct str key, value;
};

struct config_pairs {
    struct config_pair *items;
    uint32_t count;
};

struct config_batching {
    uint32_t scheduled_delay_ms, max_export_timeout_ms;
    uint32_t max_queue_size, max_export_batch_size, max_concurrent_exports;
};

struct config_exporter {
    bool enabled; /* false under a protocol that is not implemented */
    enum { CONFIG_OTLP_GRPC, CONFIG_OTLP_HTTP } protocol;
    struct str endpoint; /* the whole URL */
    struct config_pairs headers;
    struct str service_name, service_namespace;
    struct config_pairs resource; /* with those two in it */
    struct config_batching batching;
};

struct config_tracing {
    struct config_exporter exporter;
    double sampler;          /* from 0 to 1 */
    double exporter_sampler; /* only while loading: `sampler` becomes the lesser */
    bool parent_based_sampler;
    enum config_propagation {
        CONFIG_PROPAGATE_GIVEN, /* a client's context, but no new one */
        CONFIG_PROPAGATE_ALWAYS,
        CONFIG_PROPAGATE_NEVER,
    } propagation; /* while no spans are exported */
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
    struct config_tracing tracing;
};

extern struct settings_table telemetry_table;

static inline struct telemetry_settings *telemetry_settings(const struct config *config)
{
    return config->structs[telemetry_table.index];
}

/* Whether the two differ in a setting that is read only as the process starts. */
bool telemetry_needs_restart(const struct config *running, const struct config *wanted);

#endif
