/* OTLP, over gRPC or HTTP: what the export of spans and that of metrics have in common. */
#ifndef ROUTER_FEATURES_TELEMETRY_OTLP_H
#define ROUTER_FEATURES_TELEMETRY_OTLP_H

#include "net/client/exporter.h"
#include "router/features/telemetry/otlp_settings.h"
#include "router/features/telemetry/protobuf.h"

/* An item is a Span or a Metric, written as this field. */
enum { OTLP_ITEM = 2 };
/* gRPC servers take messages of 4 MiB unless they are told otherwise. */
enum { OTLP_MAX_BATCH_BYTES = 3 << 20, OTLP_MAX_MESSAGE_BYTES = 256 };

struct otlp_exporter {
    struct exporter base; /* whose messages, `collect` and `count` are the caller's to set */
    const char *scope;    /* likewise */
    enum otlp_protocol protocol;
    enum coding compression;
    struct buffer resource; /* its attributes, encoded; the caller may add some before the start */
    char message[OTLP_MAX_MESSAGE_BYTES]; /* the collector's last, for the log */
};

/* Copies what it needs. `signal` is "spans" or "metrics", for the log. Returns false with `diag` filled. */
bool otlp_start(struct otlp_exporter *exporter, const struct config_otlp *config, const char *signal,
                struct diag *diag);
/* After `exporter_stop`. Accepts one that has not started. */
void otlp_join(struct otlp_exporter *exporter);

/* A KeyValue. */
void otlp_put_attribute(struct buffer *out, unsigned field, struct str key, struct log_field value);
void otlp_add_to_resource(struct otlp_exporter *exporter, struct str key, struct str value);

/* The exporter's `judge`. */
void otlp_judge(struct exporter *base, const struct http_outcome *outcome, struct export_verdict *verdict);

#endif
