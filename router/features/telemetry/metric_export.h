/* Sends the process's metrics to the collector, at intervals and at the stop. */
#ifndef ROUTER_FEATURES_TELEMETRY_METRIC_EXPORT_H
#define ROUTER_FEATURES_TELEMETRY_METRIC_EXPORT_H

#include "router/features/telemetry/otlp.h"

extern struct otlp_exporter metric_exporter;

/* Does nothing unless the config asks for it. Opens no connection. Returns false with `diag` filled. */
bool metric_export_start(const struct config_otlp *config, struct diag *diag);

#endif
