/* A trace's context in the headers of requests: in the formats of W3C, B3, Datadog, X-Ray and Jaeger, and in
 * a header of the user's. Also W3C Baggage.
 *
 * Threads: any. */
#ifndef ROUTER_FEATURES_TELEMETRY_PROPAGATION_H
#define ROUTER_FEATURES_TELEMETRY_PROPAGATION_H

#include "router/features/telemetry/tracing.h"

#define BAGGAGE STR("baggage")

enum { BAGGAGE_MAX_BYTES = 8192, BAGGAGE_MAX_MEMBERS = 180, PROPAGATION_MAX_NAMES = 20 };

enum {
    PROPAGATE_W3C = 1 << 0,
    PROPAGATE_B3_SINGLE = 1 << 1,
    PROPAGATE_B3_MULTI = 1 << 2,
    PROPAGATE_DATADOG = 1 << 3,
    PROPAGATE_XRAY = 1 << 4,
    PROPAGATE_JAEGER = 1 << 5,
    PROPAGATE_OWN_HEADER = 1 << 6,
};

/* The formats in which a trace's context is read and written. */
struct propagation {
    unsigned formats;
    struct str header_name; /* of PROPAGATE_OWN_HEADER, as is the next */
    enum trace_id_format header_format;
};

/* Takes the context from the first format that `headers` have a valid one in, and returns that format, or
 * else 0. The user's header overrules the others where it names another trace. Some formats may leave
 * `span_id` 0. */
unsigned propagation_read(const struct propagation *propagation, struct http_headers headers,
                          struct arena *arena, struct trace_context *context);

/* The formats whose context `headers` have, be it valid or not. */
unsigned propagation_formats_in(const struct propagation *propagation, struct http_headers headers);

/* Replaces whatever `headers` have of each format, in a copy in the arena. `given` are the client's, some of
 * which Datadog wants passed on. False if memory ran out. */
bool propagation_write(const struct propagation *propagation, const struct trace_context *context,
                       struct http_headers given, struct arena *arena, struct http_headers *headers);

/* Lists the headers that it may write, but for those of W3C, and returns their number. */
uint32_t propagation_names(const struct propagation *propagation, struct str names[PROPAGATION_MAX_NAMES]);

/* The valid members of all `baggage` headers, as far as they fit the bounds. Empty if memory ran out. */
struct str baggage_read(struct http_headers headers, struct arena *arena);

#endif
