/* The access log: a line for each request. */
#ifndef ROUTER_FEATURES_TELEMETRY_ACCESS_LOG_H
#define ROUTER_FEATURES_TELEMETRY_ACCESS_LOG_H

#include "router/features/telemetry/observation.h"

void access_log_write(struct response *response, uint64_t end_ns);
/* The feature's `note_refused_body`. */
void access_log_write_refusal(const struct config *config, const struct server_exchange *exchange, int status,
                              struct str json);

#endif
