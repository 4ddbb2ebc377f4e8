/* The settings of refusals and routes, and of what passes from a subgraph's answer to the client. */
#ifndef ROUTER_FEATURES_RULES_SETTINGS_H
#define ROUTER_FEATURES_RULES_SETTINGS_H

#include "router/conditions/conditions.h"

struct refusal {
    const struct condition *when;
    uint32_t status;
    struct str code, message;
};

struct route {
    const struct condition *when;
    struct str url;
};

struct rule_settings {
    struct {
        const struct refusal *items;
        uint32_t count;
    } refusals;
    uint32_t early_count;                  /* of those, the first that need no parsed operation */
    struct dependence of_refusals, of_all; /* the second with the routes */
    bool passes_status, passes_extensions; /* of any subgraph */
};

struct subgraph_rules {
    struct {
        const struct route *items;
        uint32_t count;
    } routes;
    struct dependence of_routes;
    struct {
        const uint32_t *items;
        uint32_t count;
    } statuses;
    struct config_strings extensions;
};

extern struct settings_table rules_table;

static inline struct rule_settings *rule_settings(const struct config *config)
{
    return config->structs[rules_table.index];
}

static inline struct subgraph_rules *subgraph_rules(const struct config_subgraph *subgraph)
{
    return subgraph->structs[rules_table.index];
}

#endif
