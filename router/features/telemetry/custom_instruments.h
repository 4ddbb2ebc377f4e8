/* Records the instruments that a config defines or changes. A reload applies them: one that stays as it was
 * keeps its counts, and one that is gone leaves the scrape. */
#ifndef ROUTER_FEATURES_TELEMETRY_CUSTOM_INSTRUMENTS_H
#define ROUTER_FEATURES_TELEMETRY_CUSTOM_INSTRUMENTS_H

#include "router/features/telemetry/observation.h"

/* For the feature's `create` and `announce`. */
bool instruments_define(const struct config *config, struct generation_build *build);
void instruments_announce(const struct config *config, const struct config *previous);

static inline bool instruments_are_configured(const struct config *config)
{
    return metrics_are_on && telemetry_settings(config)->instruments.has_any;
}

void instruments_observe(enum service service, enum moment moment, const struct scope *scope);

#endif
