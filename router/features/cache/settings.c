#include "router/features/cache/settings.h"

#include <sys/param.h>

static void convert_context_key(struct config_reader *reader, const void *from, void *to)
{
    *(struct private_id *)to = (struct private_id){ .context_key = *(const struct str *)from };
    if (config_is_empty(config_find(reader->root, "coprocessor")))
        config_warn(
            reader, reader->node->offset,
            "%.*s names a key of the context, which nothing sets, so no private answer is stored. To take "
            "it from the token, write {claim: sub}.",
            STR_ARG(reader->path));
}

static void convert_claim(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(struct private_id *)to = *(const struct private_id *)from;
}

static const struct setting claim_rows[] = {
    { "claim", &setting_string, IN(struct private_id, claim),
      "The claim of a verified token that identifies the caller.", .is_required = true },
    { 0 },
};

static const struct setting_type claim = { SETTING_MAPPING, .size = sizeof(struct private_id),
                                           .rows = claim_rows, .convert = convert_claim };
static const struct setting_type context_key = { SETTING_TEXT, .convert = convert_context_key };
static const struct setting_type private_id = { SETTING_FORMS, "string or mapping",
                                                .forms = { &claim, &context_key } };

static void convert_index(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(bool *)to = !*(const uint64_t *)from;
}

/* A subgraph's block replaces that of `all` whole, so it may lack a key although that has one. */
static void convert_invalidation(struct config_reader *reader, const void *from, void *to)
{
    const struct invalidation_settings *given = from;
    *(struct invalidation_settings *)to = *given;
    if (given->enabled && given->shared_key.len == 0)
        config_fail(reader, reader->node->offset, "%.*s needs a \"shared_key\" that is not empty.",
                    STR_ARG(reader->path));
    if (!given->enabled)
        return;
    struct cache_settings *settings = config_settings(reader->config, &cache_table);
    settings->takes_invalidations = true;
    if (reader->config->caches_responses && !settings->listen.ptr &&
        !config_find(reader->root, "response_cache.invalidation"))
        config_warn(reader, reader->node->offset,
                    "%.*s has no effect without response_cache.invalidation.listen and .path.",
                    STR_ARG(reader->path));
}

static const struct setting_type index_switch = { SETTING_BOOLEAN, .convert = convert_index };

#define IN_INVALIDATION(member) IN(struct invalidation_settings, member)

static const struct setting invalidation_rows[] = {
    { "enabled", &setting_boolean, IN_INVALIDATION(enabled),
      "Accept requests at the invalidation endpoint." },
    { "shared_key", &setting_string, IN_INVALIDATION(shared_key),
      "The key that callers of the invalidation endpoint send as `Authorization`. The key under `all` is "
      "valid for every subgraph." },
    { "indexes.subgraph", &index_switch, IN_INVALIDATION(refuses_subgraph),
      "If false, the endpoint refuses to invalidate a whole subgraph." },
    { "indexes.type", &index_switch, IN_INVALIDATION(refuses_type),
      "If false, the endpoint refuses to invalidate by type." },
    { "indexes.cache_tag", &index_switch, IN_INVALIDATION(refuses_cache_tag),
      "If false, the endpoint refuses to invalidate by cache tag." },
    { 0 },
};

static const struct setting_type invalidation = { SETTING_MAPPING,
                                                  .size = sizeof(struct invalidation_settings),
                                                  .rows = invalidation_rows,
                                                  .convert = convert_invalidation };

/* A subgraph's block replaces that of `all` whole, so no password goes to another's server. */
static void convert_redis(struct config_reader *reader, const void *from, void *to)
{
    struct subgraph_cache_settings *settings = CONTAINER_OF(to, struct subgraph_cache_settings, redis);
    struct cache_redis *own = &settings->redis;
    *own = *(const struct cache_redis *)from;
    uint32_t *timeout_ms = &own->block.server.timeout_ms;
    *timeout_ms = MAX(*timeout_ms > 0 ? *timeout_ms : CACHE_INSERT_TIMEOUT_MS, own->fetch_timeout_ms);
    if (own->block.ttl_ms > 0 && !config_find(reader->node->parent, "ttl") &&
        !config_find(reader->root, "response_cache.subgraph.all.ttl"))
        settings->ttl_ms = own->block.ttl_ms;
    struct diag diag;
    struct redis_server *server =
        own->block.server.url.ptr ? redis_server_create(&own->block.server, NULL, &diag) : NULL;
    redis_server_release(server);
    if (own->block.server.url.ptr && !server)
        config_fail(reader, reader->node->offset, "%.*s cannot be used. %s", STR_ARG(reader->path),
                    diag.message);
}

#define IN_REDIS(member) IN(struct cache_redis, member)
#define TIME_OUT .min = "1ms", .max = "1m", .lowers_to_max = true

static const struct setting redis_rows[] = {
    { "urls", &setting_redis_urls, IN_REDIS(block.server.url),
      "The Redis server for the subgraph's entries, or several nodes of one cluster, or its sentinels. If "
      "unset, the cache uses `redis.url`." },
    { "username", &setting_string, IN_REDIS(block.server.username), "Replaces the user in the URLs.",
      .needs = "urls" },
    { "password", &setting_string, IN_REDIS(block.server.password), "Replaces the password in the URLs.",
      .needs = "urls" },
    { "namespace", &setting_string, IN_REDIS(block.namespace),
      "A prefix for every key, so that several graphs can use one server.", .needs = "urls" },
    { "required_to_start", &setting_boolean, IN_REDIS(block.required_to_start),
      "Exit at the start if the server does not answer.", .needs = "urls" },
    { "tls.certificate_authorities", &setting_certificates, IN_REDIS(block.server.certificate_authorities),
      "The certificate authorities to trust for Redis, instead of the system's." },
    { "tls.client_authentication.certificate_chain", &setting_certificates,
      IN_REDIS(block.server.certificate_chain),
      "The router's client certificate for Redis, then any intermediate ones.", .needs = "key" },
    { "tls.client_authentication.key", &setting_private_key, IN_REDIS(block.server.key),
      "The private key of the router's client certificate for Redis.", .needs = "certificate_chain" },
    { "fetch_timeout", &setting_duration, IN_REDIS(fetch_timeout_ms),
      "How long a fetch waits for an entry from Redis before it asks the subgraph; 150ms by default.",
      TIME_OUT },
    { "timeout", &setting_duration, IN_REDIS(fetch_timeout_ms),
      "The name that `preview_entity_cache` has for `fetch_timeout`.", TIME_OUT },
    { "insert_timeout", &setting_duration, IN_REDIS(block.server.timeout_ms),
      "The time to connect to Redis, and for each command; 500ms by default. No request waits for a write.",
      TIME_OUT },
    { "ttl", &setting_duration, IN_REDIS(block.ttl_ms),
      "Is used as the subgraph's `ttl` if the config does not set that.", .max = "100000h" },
    { "invalidate_timeout", &setting_duration, IN_REDIS(invalidate_timeout_ms),
      "How long Redis may be silent before the router assumes that it is missing invalidations; at least 1s, "
      "which is the default.",
      TIME_OUT },
    { IGNORED("maintenance_timeout", "there is no index to maintain") },
    { IGNORED("metrics_interval", "Redis's metrics are always current") },
    { IGNORED("pool_size", "each worker has one connection to each server") },
    { IGNORED("reset_ttl", "reading an entry never lengthens its life"), .off_when = "=false" },
    { 0 },
};

static const struct setting_type redis = { SETTING_MAPPING, .size = sizeof(struct cache_redis),
                                           .rows = redis_rows, .convert = convert_redis };

static bool is_delimiter(struct str text)
{
    return text.len > 0 && http_field_value_length(text) == text.len;
}

static const struct setting_type delimiter = { SETTING_TEXT, .expected = "text that a header may hold",
                                               .is_valid = is_delimiter };

#define CDN "response_cache.cdn_invalidation."
#define SUBGRAPH "response_cache.subgraph.{all}."
#define IN_SETTINGS(member) IN(struct cache_settings, member)
#define IN_OWN_BLOCK(member) IN(struct subgraph_cache_settings, member)
#define NO_SCAN "an invalidation scans nothing"

static const struct setting rows[] = {
    { "response_cache.advise", &setting_boolean, IN_SETTINGS(advises),
      "Count what a cache would have saved, and log the `rules` that are worth adding.",
      .default_value = "false", .dev_value = "true" },
    { "response_cache.memory.max_size", &setting_size, IN_SETTINGS(max_bytes),
      "The memory for cached entries, over all workers. It is at most half of the memory budget.",
      .default_value = "64MB" },
    { "response_cache.ttl_without_redis", &setting_duration, IN_SETTINGS(ttl_without_redis_ms),
      "The longest that an entry is served while Redis is unreachable, since the router then misses other "
      "routers' invalidations.",
      .default_value = "3s", .max = "1000h" },
    { "response_cache.include_cache_control_header_on_router_response", &setting_boolean,
      IN_SETTINGS(tells_clients),
      "Send clients a `Cache-Control` header that is as strict as the strictest part of the response.",
      .default_value = "true" },
    { "response_cache.invalidation.listen", &setting_listen_address, IN_SETTINGS(listen),
      "Where the invalidation endpoint listens. It may be the main listener.", .needs = "path",
      .change = SETTING_CHANGE_REFUSES },
    { "response_cache.invalidation.path", &setting_http_path, IN_SETTINGS(path),
      "The path of the invalidation endpoint.", .needs = "listen" },
    { CDN "enabled", &setting_boolean, IN_SETTINGS(cdn.enabled),
      "List the subgraphs, types and tags of each response in a header, by which a CDN can purge it.",
      .default_value = "false" },
    { CDN "header_name", &setting_own_header_name, IN_SETTINGS(cdn.header_name),
      "The header that lists a response's labels for the CDN.", .default_value = "cache-tag" },
    { CDN "header_delimiter", &delimiter, IN_SETTINGS(cdn.delimiter),
      "The text between the labels in the header for the CDN.", .default_value = "," },
    { CDN "max_bytes", &setting_size, IN_SETTINGS(cdn.max_bytes),
      "The greatest length of the header for the CDN.", .default_value = "16384" },
    { CDN "experimental_on_overflow", &setting_choice, IN_SETTINGS(cdn.drops_overflow),
      "If the labels exceed `max_bytes`, `truncate` leaves out the last ones, and `drop` leaves out the "
      "header.",
      .default_value = "truncate", .choices = "truncate|drop" },
    { SUBGRAPH "ttl", &setting_duration, IN_OWN_BLOCK(ttl_ms),
      "The lifetime of an answer whose `Cache-Control` allows storing but gives no lifetime.",
      .default_value = "24h", .max = "100000h" },
    { SUBGRAPH "stale_while_revalidate", &setting_duration, IN_OWN_BLOCK(stale_while_revalidate_ms),
      "For this long after its lifetime, an entry is served while it is fetched again.",
      .default_value = "0s", .max = "100000h" },
    { SUBGRAPH "stale_if_error", &setting_duration, IN_OWN_BLOCK(stale_if_error_ms),
      "For this long after its lifetime, an entry is served if the subgraph is down.", .default_value = "0s",
      .max = "100000h" },
    { SUBGRAPH "private_id", &private_id, IN_OWN_BLOCK(private_id),
      "What identifies the caller of a private entry: a claim, or a key of the context. If unset, the "
      "forwarded headers do." },
    { SUBGRAPH "invalidation", &invalidation, IN_OWN_BLOCK(invalidation) },
    { SUBGRAPH "redis", &redis, IN_OWN_BLOCK(redis) },
    { IGNORED("response_cache.debug", "the explorer shows what the cache did"), .off_when = "=false" },
    { IGNORED("response_cache.expose_keys_in_context", "keys are not listed in the context"),
      .off_when = "=false" },
    { IGNORED("response_cache.invalidation.concurrent_requests", NO_SCAN) },
    { IGNORED("response_cache.invalidation.scan_count", NO_SCAN) },
    { IGNORED("response_cache.metrics", "hits and misses are always counted"), .off_when = "enabled=false" },
    { IGNORED("response_cache.private_queries_buffer_size", "memory.max_size bounds all that is kept") },
    { 0 },
};

static void add_node(struct digester *digester, const struct config_node *node)
{
    digester_add(digester, node ? node->text : STR(""));
    digester_add_number(digester, node ? node->entries.count : 0);
    for (uint32_t i = 0; node && i < node->entries.count; i++) {
        digester_add(digester, node->entries.items[i].key);
        add_node(digester, node->entries.items[i].value);
    }
}

/* No header is in a public entry's key, but a rule that sets one may change every answer. What `${...}`
 * stands for is left out: that is a secret that rotates, or differs between routers. */
static void finish_subgraph(struct config_reader *reader, struct config_subgraph *subgraph)
{
    const struct config_entry *own =
        subgraph->name.ptr ? config_find_entry(config_find(reader->root, "headers.subgraphs"), subgraph->name)
                           : NULL;
    struct digester digester;
    if (!reader->config->caches_responses)
        return;
    digester_start(&digester);
    add_node(&digester, config_find(reader->root, "headers.all.request.operations"));
    add_node(&digester, own ? config_find(own->value, "request.operations") : NULL);
    struct subgraph_cache_settings *settings = config_settings_for(subgraph, &cache_table);
    settings->header_rules = digester_finish(&digester);
}

struct settings_table cache_table = { "Response cache", rows, .size = sizeof(struct cache_settings),
                                      .subgraph_size = sizeof(struct subgraph_cache_settings),
                                      .finish_subgraph = finish_subgraph };
