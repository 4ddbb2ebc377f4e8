/* Expands `${env.NAME}`, `${file.PATH}`, their `:-default` forms and `$$` in a value. */
#ifndef ROUTER_CONFIG_EXPAND_H
#define ROUTER_CONFIG_EXPAND_H

#include "router/config/reader.h"

/* `node` is a scalar. What a variable or a file holds is not expanded again. The result lives in the scratch
 * arena. */
struct str config_expand(struct config_reader *reader, const struct config_node *node);

#endif
