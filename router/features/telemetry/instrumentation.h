/* Apollo Router's `telemetry.instrumentation`: the moments of a request at which its spans' attributes, its
 * events and its instruments are evaluated.
 *
 * Each moment has a scope, with the config in its request and an arena that lasts for that moment. A response
 * keeps its worker state until the router's ON_RESPONSE. */
#ifndef ROUTER_FEATURES_TELEMETRY_INSTRUMENTATION_H
#define ROUTER_FEATURES_TELEMETRY_INSTRUMENTATION_H

#include "router/conditions/attributes.h"
#include "router/features/telemetry/observation.h"

bool instrumentation_is_on(const struct config *config);

/* For an observed response. Does nothing if memory ran out. */
void instrumentation_begin_response(struct response *response, const struct worker_state *worker_state);
void instrumentation_note_head(struct response *response, const struct response_part *part);
/* At its end, or with the head of an endless one. Later calls do nothing. */
void instrumentation_end_response(struct response *response, uint64_t end_ns);

/* For a fetch under a config for which it is on. */
void instrumentation_begin_fetch(struct fetch *fetch, struct observed_fetch *observed);
void instrumentation_end_fetch(const struct fetch *fetch, struct observed_fetch *observed, uint64_t end_ns,
                               enum fetch_fault fault);

#endif
