/* The settings of an OTLP exporter, which traces and metrics each have, from the config and from OTEL_*. */
#ifndef ROUTER_FEATURES_TELEMETRY_OTLP_SETTINGS_H
#define ROUTER_FEATURES_TELEMETRY_OTLP_SETTINGS_H

#include "net/client/exporter.h"
#include "router/features/telemetry/variables.h"

/* What describes the router to a collector. */
struct config_resource {
    struct str service_name, service_namespace;
    struct config_pairs attributes; /* once it is complete, with those two and the variables' */
};

/* The config's and a variable's, with the service's name, namespace and version. */
enum { RESOURCE_MAX_ATTRIBUTES = 2 * CONFIG_MAX_PAIRS + 3 };

/* For a `common` block, to which other rows may add keys. */
extern const struct setting_type setting_resource;
void resource_complete(struct config_reader *reader, struct config_resource *resource);

enum otlp_signal { OTLP_TRACES, OTLP_METRICS };
enum otlp_protocol { OTLP_GRPC, OTLP_HTTP };
enum { OTLP_MAX_HEADERS = 2 * CONFIG_MAX_PAIRS }; /* the config's and a variable's */

/* Unless it is enabled, it is not complete. */
struct config_otlp {
    bool enabled;
    enum otlp_protocol protocol;
    struct str endpoint;          /* the whole URL, with the path of the signal or of its gRPC method */
    struct config_pairs headers;  /* for either protocol */
    struct config_pairs metadata; /* only while loading */
    struct otlp_tls {
        struct str server_name, authorities, certificate, key;
    } tls;
    enum coding compression;
    bool is_delta;
    struct export_batching batching;
    struct config_resource resource;
};

/* For an `otlp` block. `enabled` and the resource have rows of their own. */
extern const struct setting_type setting_otlp;
void otlp_complete(struct config_reader *reader, struct config_otlp *otlp, enum otlp_signal signal);
bool otlp_settings_equal(const struct config_otlp *a, const struct config_otlp *b);

#endif
