/* The types of settings that are about headers. */
#ifndef ROUTER_CONFIG_HEADER_RULES_H
#define ROUTER_CONFIG_HEADER_RULES_H

#include "router/config/setting.h"

/* `struct header_rules`. A subgraph's own rules follow those under `all`. */
extern const struct setting_type setting_request_rules;
extern const struct setting_type setting_response_rules;

extern const struct setting_type setting_header_names; /* struct config_strings, in lower case */

#endif
