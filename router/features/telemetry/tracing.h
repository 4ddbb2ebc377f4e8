/* A trace's IDs, and the headers `traceparent` and `tracestate` of W3C Trace Context.
 *
 * Threads: any. */
#ifndef ROUTER_FEATURES_TELEMETRY_TRACING_H
#define ROUTER_FEATURES_TELEMETRY_TRACING_H

#include "net/http/headers.h"

#define TRACEPARENT STR("traceparent")
#define TRACESTATE STR("tracestate")

enum { TRACE_SAMPLED = 1, TRACE_RANDOM_ID = 2, TRACE_MAX_STATE_BYTES = 1024 };

struct trace_id {
    uint64_t high, low;
};

struct trace_context {
    struct trace_id trace_id;
    uint64_t span_id;
    uint8_t flags;
    bool is_undecided; /* its sender leaves sampling to the receiver */
    bool is_debug;     /* and sampled, in the formats that have that */
    struct str state;  /* may be empty */
};

/* False unless there is exactly one `traceparent`, and it is valid. A `tracestate` that is not valid, or for
 * which the arena has no room, is left out; one that is too long loses its last members. */
bool trace_context_read(struct http_headers headers, struct arena *arena, struct trace_context *context);

/* Replaces whatever context `headers` have, in a copy in the arena. False if memory ran out. */
bool trace_context_write(const struct trace_context *context, struct arena *arena,
                         struct http_headers *headers);

/* Random, and never 0. */
uint64_t trace_new_id(void);

enum trace_id_format {
    TRACE_ID_HEXADECIMAL,
    TRACE_ID_OPEN_TELEMETRY, /* the same */
    TRACE_ID_DECIMAL,
    TRACE_ID_DATADOG, /* the low half, in decimal */
    TRACE_ID_UUID,
};

enum { TRACE_ID_TEXT_BYTES = 40 };

/* The result lies within `text`. */
struct str trace_id_format(struct trace_id id, enum trace_id_format format, char text[TRACE_ID_TEXT_BYTES]);

#endif
