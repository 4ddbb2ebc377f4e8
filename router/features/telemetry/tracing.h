/* Traces: the headers `traceparent` and `tracestate` of W3C Trace Context, and the process's exporter, which
 * sends spans to a collector in batches, in the background, by OTLP over HTTP.
 *
 * Threads: any. The exporter is started before those that add spans, and stopped after them. */
#ifndef ROUTER_FEATURES_TELEMETRY_TRACING_H
#define ROUTER_FEATURES_TELEMETRY_TRACING_H

#include "base/log.h"
#include "net/http/headers.h"
#include "router/features/telemetry/settings.h"

#define TRACEPARENT STR("traceparent")
#define TRACESTATE STR("tracestate")

enum { TRACE_SAMPLED = 1, TRACE_RANDOM_ID = 2, TRACE_MAX_STATE_BYTES = 1024 };

struct trace_id {
    uint64_t high, low;
};

struct trace_context {
    struct trace_id trace_id;
    uint64_t span_id; /* never 0 */
    uint8_t flags;
    struct str state; /* may be empty */
};

/* False unless there is exactly one `traceparent`, and it is valid. A `tracestate` that is not valid, or for
 * which the arena has no room, is left out; one that is too long loses its last members. */
bool trace_context_read(struct http_headers headers, struct arena *arena, struct trace_context *context);

/* Replaces whatever context `headers` have, in a copy in the arena. False if memory ran out. */
bool trace_context_write(const struct trace_context *context, struct arena *arena,
                         struct http_headers *headers);

/* Random, and never 0. */
uint64_t trace_new_id(void);

enum { TRACE_ID_TEXT_BYTES = 40 };

/* The result lies within `text`. */
struct str trace_id_format(struct trace_id id, enum trace_id_format format, char text[TRACE_ID_TEXT_BYTES]);

enum span_kind { SPAN_INTERNAL = 1, SPAN_SERVER = 2, SPAN_CLIENT = 3 };

struct span {
    struct trace_context context;
    uint64_t parent_id; /* 0 for a root */
    struct str name;
    enum span_kind kind;
    uint64_t start_ns, end_ns; /* since 1970 */
    bool has_failed;
    const struct log_field *attributes; /* texts, integers and booleans */
    size_t attribute_count;
};

extern bool exporter_is_on;

/* Does nothing unless the config asks for it, and copies what it needs. Opens no connection. Returns false
 * with `diag` filled. */
bool exporter_start(const struct config_exporter *config, struct diag *diag);

/* Never waits for the collector: if the queue is full, the span is dropped and counted. */
void exporter_add(const struct span *span);

/* Sends what is queued, for at most two seconds. Accepts an exporter that is not on. */
void exporter_stop(void);

#endif
