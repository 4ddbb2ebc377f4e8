/* The sections of the table of settings, a file each. router/config/table.c lists them. */
#ifndef ROUTER_CONFIG_SECTIONS_SECTIONS_H
#define ROUTER_CONFIG_SECTIONS_SECTIONS_H

#include "router/config/setting.h"

extern const struct setting_section serving_settings;
extern const struct setting_section limit_settings;
extern const struct setting_section traffic_settings;
extern const struct setting_section subscription_settings;
extern const struct setting_section cors_settings;
extern const struct setting_section operation_settings;
extern const struct setting_section rate_settings;
extern const struct setting_section redis_settings;
extern const struct setting_section tls_settings;
extern const struct setting_section header_settings;
extern const struct setting_section auth_settings;
extern const struct setting_section error_settings;
extern const struct setting_section persisted_settings;
extern const struct setting_section telemetry_settings;
extern const struct setting_section unimplemented_settings;

#endif
