/* The cache's settings, but for its switches and its rules, which are the core's: see router/core/sharing.h.
 */
#ifndef ROUTER_FEATURES_CACHE_SETTINGS_H
#define ROUTER_FEATURES_CACHE_SETTINGS_H

#include "base/digest.h"
#include "router/config/setting.h"

struct cache_settings {
    bool advises, tells_clients;
    size_t max_bytes;
    uint32_t ttl_without_redis_ms;
    struct str listen, path; /* of the invalidation endpoint */
    bool takes_invalidations;
    struct {
        bool enabled, drops_overflow;
        struct str header_name, delimiter;
        size_t max_bytes;
    } cdn;
};

struct private_id {
    struct str claim, context_key; /* at most one is set */
};

struct invalidation_settings {
    bool enabled;
    struct str shared_key;
    bool refuses_subgraph, refuses_type, refuses_cache_tag;
};

enum { CACHE_FETCH_TIMEOUT_MS = 150, CACHE_INSERT_TIMEOUT_MS = 500, CACHE_INVALIDATE_TIMEOUT_MS = 1000 };

struct cache_redis {
    struct config_redis block;
    uint32_t fetch_timeout_ms, invalidate_timeout_ms; /* 0 for the default */
};

struct subgraph_cache_settings {
    uint64_t ttl_ms, stale_while_revalidate_ms, stale_if_error_ms;
    struct private_id private_id;
    struct invalidation_settings invalidation;
    struct cache_redis redis;
    struct digest header_rules; /* of those for its requests, as the file has them */
};

extern struct settings_table cache_table;

static inline const struct cache_settings *cache_settings(const struct config *config)
{
    return config_settings(config, &cache_table);
}

static inline const struct subgraph_cache_settings *cache_settings_for(const struct config_subgraph *subgraph)
{
    return config_settings_for(subgraph, &cache_table);
}

#endif
