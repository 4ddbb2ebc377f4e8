/* The settings of rates, of limits for each client, and of limits on operations. */
#ifndef ROUTER_FEATURES_LIMITS_SETTINGS_H
#define ROUTER_FEATURES_LIMITS_SETTINGS_H

#include "router/config/setting.h"

struct config_rate {
    uint32_t capacity; /* 0 if there is no limit */
    uint32_t interval_ms;
};

/* What tells clients apart: one of the three is set. */
struct config_client_key {
    struct str header, claim;
    bool is_address;
};

struct limit_settings {
    struct config_rate global, client;
    struct config_client_key client_key;
    uint32_t max_clients;
    uint32_t client_concurrency; /* 0 if there is no limit */
    struct config_client_key concurrency_key;

    struct config_bound max_depth, max_height, max_aliases, max_root_fields;
    bool warn_only;
    bool forbid_mutations;
};

struct subgraph_limits {
    struct config_rate rate;
    uint32_t max_fetches_in_flight; /* for the whole process; 0 for no limit */
};

extern struct settings_table limits_table;

static inline struct limit_settings *limit_settings(const struct config *config)
{
    return config->structs[limits_table.index];
}

static inline const struct subgraph_limits *limit_settings_for(const struct config_subgraph *subgraph)
{
    return subgraph->structs[limits_table.index];
}

#endif
