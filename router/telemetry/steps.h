/* Times the steps of a request, for their metrics and spans: parsing, planning and each fetch.
 *
 * Everywhere the observation may be NULL. Threads: that of the request. */
#ifndef ROUTER_TELEMETRY_STEPS_H
#define ROUTER_TELEMETRY_STEPS_H

#include "base/clock.h"
#include "router/telemetry/observation.h"

static inline bool steps_are_watched(const struct observation *observation)
{
    return observation || metrics_are_on;
}

/* The time, or 0 if nothing would be recorded; then the functions that take it need not be called. */
static inline uint64_t step_start(const struct observation *observation)
{
    return steps_are_watched(observation) ? clock_now_ns() : 0;
}

void step_end_parsing(const struct observation *observation, uint64_t start_ns, bool is_valid);
/* After a miss, planning follows. */
void step_end_plan_lookup(const struct observation *observation, uint64_t start_ns, bool was_found);
void step_end_planning(const struct observation *observation, uint64_t start_ns, bool has_plan);

struct fetch_step {
    const struct trace *trace; /* if it is recorded */
    uint64_t start_ns, span_id;
    uint16_t label;
};

/* `label` is from `metrics_subgraph_label`. Adds the trace context to `headers`. Returns NULL if memory ran
 * out; any other step lives in the arena, and must be ended. */
struct fetch_step *step_start_fetch(struct observation *observation, uint16_t label, struct arena *arena,
                                    struct http_headers *headers);
/* `status` is 0 if there was no answer. */
void step_end_fetch(const struct fetch_step *step, struct str subgraph, int status, enum fetch_fault fault);

#endif
