/* Reads and checks the settings of operation limits, costs and rates. */
#ifndef ROUTER_CONFIG_LIMIT_VALUES_H
#define ROUTER_CONFIG_LIMIT_VALUES_H

#include "router/config/setting.h"

extern const struct setting_type setting_bound;         /* struct config_bound */
extern const struct setting_type setting_cost_max;      /* struct config_cost_max */
extern const struct setting_type setting_client_header; /* struct str */

/* Once all keys are read: fails on a limit that lacks what it needs to hold. */
void config_finish_limits(struct config_reader *reader, const struct config_node *root);

#endif
