/* The types of settings that are about headers. */
#ifndef ROUTER_CONFIG_HEADER_RULES_H
#define ROUTER_CONFIG_HEADER_RULES_H

#include "router/config/setting.h"

/* `struct header_rules`. A subgraph's own rules follow those under `all`. */
extern const struct setting_type setting_request_rules;
extern const struct setting_type setting_response_rules;

extern const struct setting_type setting_header_names;    /* struct config_strings, in lower case */
extern const struct setting_type setting_own_header_name; /* struct str */
extern const struct setting_type setting_header_value;    /* struct str */

/* The name, in lower case, of a header that the router is to send. */
struct str config_read_own_header_name(struct config_reader *reader, const struct config_node *node);
/* `node` may be NULL. The value is never repeated in a message: it may be a secret. */
struct str config_read_header_value(struct config_reader *reader, const struct config_node *node);
/* `source` is, or is made from, the text of `node`. */
const struct header_pattern *config_compile_pattern(struct config_reader *reader,
                                                    const struct config_node *node, struct str source);

#endif
