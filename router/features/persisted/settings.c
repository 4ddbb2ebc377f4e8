#include "router/features/persisted/settings.h"

struct persisted_flags persisted_flags;

#define REDIS "apq.router.cache.redis"
#define IN_SETTINGS(member) IN(struct persisted_settings, member)

static const struct setting rows[] = {
    { "apq.enabled", &setting_boolean, IN_SETTINGS(apq.enabled),
      "Let clients register operations by their hash. A safelist turns it off.", .default_value = "true" },
    { "apq.router.cache.in_memory.max_size", &setting_size, IN_SETTINGS(apq.max_bytes),
      "Memory for registered operations; 0 is a sixteenth of the memory budget, up to 16 MiB.",
      .default_value = "0" },
    { "apq.router.cache.in_memory.limit", &setting_count, IN_SETTINGS(apq.max_count),
      "The most registered operations; 0 is no limit but `max_size`.", .default_value = "0" },
    { REDIS ".urls", &setting_redis_urls, IN_SETTINGS(apq_redis.server.url),
      "As `redis.url`, for persisted queries alone. Several name nodes of one cluster, or sentinels." },
    { REDIS ".timeout", &setting_duration, IN_SETTINGS(apq_redis.server.timeout_ms), "As `redis.timeout`.",
      .default_value = "500ms", .min = "1ms", .max = "1m", .lowers_to_max = true, .needs = "urls" },
    { REDIS, &setting_redis, IN_SETTINGS(apq_redis) },
    { "persisted_queries.enabled", &setting_boolean, IN_SETTINGS(persisted.enabled),
      "Serve the operations of the manifests by ID. See [Persisted operations](persisted.md).",
      .default_value = "false" },
    { "persisted_queries.local_manifests", &setting_strings, IN_SETTINGS(manifests),
      "The paths of manifests, in Apollo's or Relay's format." },
    { "persisted_queries.hot_reload", &setting_boolean, IN_SETTINGS(persisted.hot_reloads),
      "Reload when a manifest changes, even without `--hot-reload`.", .default_value = "false" },
    { "persisted_queries.log_unknown", &setting_boolean, IN_SETTINGS(persisted.logs_unknown),
      "Log operations that no manifest lists.", .default_value = "false" },
    { "persisted_queries.safelist.enabled", &setting_boolean, IN_SETTINGS(persisted.has_safelist),
      "Refuse operations that no manifest lists.", .default_value = "false" },
    { "persisted_queries.safelist.require_id", &setting_boolean, IN_SETTINGS(persisted.requires_id),
      "Also refuse listed operations that are sent as text.", .default_value = "false" },
    { IGNORED("apq.subgraph", "subgraphs are sent the text"), .off_when = "all.enabled=false" },
    { IGNORED("apq.router.cache.redis.metrics_interval", "Redis's metrics are always current") },
    { IGNORED("apq.router.cache.redis.pool_size", "each worker has one connection to each server") },
    { IGNORED("persisted_queries.experimental_prewarm_query_plan_cache", "manifests are always compiled"),
      .off_when = "on_startup=true" },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("", "preview_persisted_queries", "persisted_queries") },
    { RETIRED("", "supergraph.apq", "apq") },
    { MOVED("persisted_queries", "experimental_local_manifests", "local_manifests") },
    { 0 },
};

static void note_lack(struct config_reader *reader, const char *key, const char *needed)
{
    config_note_fault(reader, config_offset(reader->root, "persisted_queries"),
                      "persisted_queries.%s needs persisted_queries.%s: true.", key, needed);
}

static void finish(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct persisted_settings *own = persisted_settings(config);
    config_check_redis(reader, REDIS, "urls", "username|password|namespace|required_to_start|ttl|reset_ttl",
                       &own->apq_redis);
    config->reload.watches_marked_files |= own->persisted.hot_reloads;
    if (!own->apq_redis.server.url.ptr)
        own->apq_redis = config->redis;
    if (config_has_fault(reader, "persisted_queries"))
        return;

    const struct config_persisted *persisted = &own->persisted;
    if (persisted->requires_id && !persisted->has_safelist)
        note_lack(reader, "safelist.require_id", "safelist.enabled");
    if (persisted->has_safelist && !persisted->enabled)
        note_lack(reader, "safelist.enabled", "enabled");
    if (persisted->logs_unknown && !persisted->enabled)
        note_lack(reader, "log_unknown", "enabled");

    if (!persisted->enabled && own->manifests.count > 0) {
        if (!config_find(reader->root, "persisted_queries.enabled"))
            config_warn(reader, config_offset(reader->root, "persisted_queries"),
                        "The manifests are not read without persisted_queries.enabled: true.");
        own->manifests.count = 0;
    }
    if ((persisted->has_safelist || config->documents.are_required) && own->apq.enabled) {
        const struct config_node *asked = config_find(reader->root, "apq.enabled");
        if (asked)
            config_warn(reader, asked->offset,
                        "apq.enabled is ignored: %s, clients cannot register operations.",
                        persisted->has_safelist ? "under a safelist" : "without allow_arbitrary_documents");
        own->apq.enabled = false;
    }
}

struct settings_table persisted_table = { "Persisted operations", rows, moves, .finish = finish,
                                          .size = sizeof(struct persisted_settings) };
