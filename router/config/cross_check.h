/* Compares a config with the supergraph that it is used with. */
#ifndef ROUTER_CONFIG_CROSS_CHECK_H
#define ROUTER_CONFIG_CROSS_CHECK_H

#include "router/config/config.h"

struct schema;

/* Adds a warning to the config for each subgraph and override label that it names and the supergraph lacks.
 * They are no errors, since the two files may be rolled out apart. Returns false if memory ran out. */
bool config_cross_check(struct config *config, const struct schema *schema);

#endif
