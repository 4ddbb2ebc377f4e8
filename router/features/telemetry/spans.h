/* The spans of a request and its fetches. */
#ifndef ROUTER_FEATURES_TELEMETRY_SPANS_H
#define ROUTER_FEATURES_TELEMETRY_SPANS_H

#include "router/features/telemetry/observation.h"
#include "router/features/telemetry/propagation.h"
#include "router/features/telemetry/span_export.h"

/* One request's part in a trace: whether it is sampled, what subgraphs are told, and its spans. It lives in
 * the request's arena. */
struct trace {
    struct trace_context context;   /* of the request's own span; the client's, if spans are not exported */
    uint64_t parent_id;             /* 0 if the client sent none */
    struct propagation propagation; /* in which subgraphs are told; it may have no formats */
    bool is_recorded;
    uint64_t epoch_offset_ns; /* from `clock_now_ns` to the time since 1970 */
};

/* The trace, if its spans are recorded. Accepts NULL. */
static inline const struct trace *recorded_trace(const struct observation *observation)
{
    return observation && observation->trace && observation->trace->is_recorded ? observation->trace : NULL;
}

static inline bool trace_may_be_needed(struct http_headers headers, const struct config_tracing *config)
{
    return exporter_is_on || config->propagation.formats || config->response_trace_id.enabled ||
           config->always_has_id || http_headers_find(headers, TRACEPARENT);
}

/* NULL if the request has no use for a trace ID, or if memory ran out. */
struct trace *trace_begin(struct http_headers headers, const struct config_tracing *config,
                          struct arena *arena);

/* Gives a fetch's headers their context, and sets `span_id` to that of the fetch. False if memory ran out. */
bool trace_pass_on(const struct trace *trace, struct fetch *fetch, uint64_t *span_id);
/* The feature's `pass_trace`. */
void spans_pass_trace(const struct response *response, const struct config *config, struct arena *arena,
                      struct http_headers *headers);

/* A fetch step. It comes with the header rules, so that only fetches with equal baggage are shared. */
enum step_result spans_pass_baggage(struct fetch *fetch, void *state);

/* Without the memory for it, the response goes as it is. */
void spans_add_trace_id(const struct observation *observation, struct http_response *head,
                        struct arena *arena);

/* Request steps, for the spans of parsing, planning and the cache. */
enum step_result spans_ask_for_times(struct request *request);
enum step_result spans_record_plan(struct request *request);
void spans_record_request(struct request *request);

/* For a trace that is recorded: a child of the request's own span. */
void spans_record_inner(const struct request *request, struct span span);

/* For a trace that is recorded. `status` is 0 if there was no answer. */
void spans_record_fetch(const struct fetch *fetch, const struct observed_fetch *observed, uint64_t end_ns,
                        int status, enum fetch_fault fault);
/* For a trace that is recorded. */
void spans_record_response(struct response *response, uint64_t end_ns);

#endif
