/* What the settings of persisted operations demand of each other. */
#ifndef ROUTER_CONFIG_PERSISTED_RULES_H
#define ROUTER_CONFIG_PERSISTED_RULES_H

#include "router/config/reader.h"

/* Call it once all keys are read. */
void config_finish_persisted(struct config_reader *reader, const struct config_node *root);

#endif
