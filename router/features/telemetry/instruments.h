/* The metrics of requests and fetches. */
#ifndef ROUTER_FEATURES_TELEMETRY_INSTRUMENTS_H
#define ROUTER_FEATURES_TELEMETRY_INSTRUMENTS_H

#include "router/features/telemetry/observation.h"

void instruments_count_active(int change);
void instruments_observe_duration(const struct response *response, uint64_t end_ns);
void instruments_count_result(const struct response *response);

void instruments_begin_fetch(const struct fetch *fetch);
/* `status` is 0 if there was no answer. */
void instruments_end_fetch(const struct fetch *fetch, uint64_t duration_ns, int status,
                           enum fetch_fault fault);

#endif
