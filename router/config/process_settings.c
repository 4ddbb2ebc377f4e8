/* The core's settings for the process as a whole: serving, limits, Redis, logs and metrics. */
#include "base/clock.h"
#include "router/config/keys.h"
#include "schema/schema.h"

/* Serving */

static const struct setting_type path_pattern = {
    SETTING_TEXT, "path", "a path such as /graphql, /{tenant}/graphql or /graphql/{*rest}",
    .is_valid = path_pattern_is_valid
};

static void convert_range(struct config_reader *reader, const void *from, void *to)
{
    struct str text = *(const struct str *)from;
    if (!remote_range_parse(str_trim(text), to))
        config_fail_expecting(reader, reader->node, "an IP address, a range such as 10.0.0.0/8, or unix",
                              text);
}

static const struct setting_type range = { SETTING_TEXT, .size = sizeof(struct remote_range),
                                           .convert = convert_range };
static const struct setting_type ranges = { SETTING_LIST, .item = &range };

#define PLANNING "supergraph.query_planning"
#define PLANNING_BUDGET "limits.max_planning_steps bounds planning"
#define NO_EFFECT "there is no such feature"

static const struct setting serving_rows[] = {
    { "supergraph.listen", &setting_listen_address, IN_CONFIG(listen),
      "Where to serve GraphQL. `--listen` overrides it.", .default_value = "127.0.0.1:4000",
      .change = SETTING_CHANGE_REFUSES },
    { "supergraph.socket_access", &setting_choice, IN_CONFIG(socket_access),
      "Who may connect if `listen` is a unix socket. `owner`, `group` and `everyone` set mode 600, 660 and "
      "666.",
      .default_value = "umask", .choices = "umask|owner|group|everyone", .change = SETTING_CHANGE_REFUSES },
    { "supergraph.path", &path_pattern, IN_CONFIG(path),
      "The path of the GraphQL endpoint. `{name}` matches one segment, and a final `{*name}` the rest. If "
      "unset, it is both `/` and `/graphql`." },
    { "supergraph.introspection", &setting_boolean, IN_CONFIG(introspection),
      "Answer introspection queries, and add \"Did you mean\" hints to errors.", .default_value = "false",
      .dev_value = "true" },
    { "supergraph.defer_support", &setting_boolean, IN_CONFIG(defer_support),
      "Send deferred fragments in parts of their own. If off, `@defer` is accepted and has no effect.",
      .default_value = "true" },
    { "supergraph.workers", &setting_count, IN_CONFIG(workers),
      "Worker threads; 0 is one for each CPU that the process may use. `--workers` overrides it.",
      .default_value = "0", .max = "1024", .change = SETTING_CHANGE_WAITS },
    { "supergraph.query_planning.cache.in_memory.max_size", &setting_size, IN_CONFIG(cache_bytes),
      "Memory for the [plan cache](plan-cache.md); 0 sizes it by the [memory budget](limits.md#memory).",
      .default_value = "0" },
    { "supergraph.query_planning.warmed_up_queries", &setting_count, IN_CONFIG(warmed_up_queries),
      "How many of each worker's most used operations a reload plans before it switches.",
      .default_value = "500" },
    { "supergraph.download.poll_interval", &setting_duration, IN_CONFIG(download.poll_interval_ms),
      "How often a supergraph at a URL is checked for changes; `0s` checks only at startup and on SIGHUP.",
      .default_value = "2s" },
    { "supergraph.download.timeout", &setting_duration, IN_CONFIG(download.timeout_ms),
      "The time for one download from one URL.", .default_value = "30s", .min = "1ms" },
    { "supergraph.download.max_size", &setting_size, IN_CONFIG(download.max_bytes),
      "The largest download, after decompression.", .default_value = "32MiB", .min = "1", .max = "128MiB" },
    { "supergraph.download.authorization", &setting_header_value, IN_CONFIG(download.authorization),
      "The value of the download's `Authorization` header." },
    { "supergraph.download.certificate_authorities", &setting_certificates,
      IN_CONFIG(download.certificate_authorities),
      "The certificate authorities to trust for the download, instead of the system's." },
    { "supergraph.download.proxy", &setting_proxy_url, IN_CONFIG(download.proxy),
      "The proxy to download through." },
    { "reload.max_retries", &setting_count, IN_CONFIG(reload.max_retries),
      "How many times a failed reload is tried again; `null` never gives up.", .default_value = "5",
      .null_value = "2147483647" },
    { "reload.retry_delay", &setting_duration, IN_CONFIG(reload.retry_delay_ms),
      "The wait before a failed reload is tried again.", .default_value = "10s" },
    { "supergraph.shutdown_delay", &setting_duration, IN_CONFIG(shutdown_delay_ms),
      "How long new requests are still served after SIGTERM, while readiness fails.", .default_value = "0s",
      .kubernetes_default = "5s" },
    { "supergraph.connection_shutdown_timeout", &setting_duration, IN_CONFIG(shutdown_timeout_ms),
      "How long running requests have to finish after `shutdown_delay`.", .default_value = "60s" },
    { "server.trusted_proxies", &ranges, IN_CONFIG(trusted_proxies),
      "The proxies whose `X-Forwarded-*` headers are believed. See [Client "
      "addresses](clients.md#the-address).",
      .default_value = "[]" },
    { "server.http.http2", &setting_boolean, IN_CONFIG(http.serves_http2),
      "Serve HTTP/2 too: by ALPN over TLS, and by prior knowledge without.", .default_value = "true" },
    { "server.streams.heartbeat_interval", &setting_duration, IN_CONFIG(streams.heartbeat_ms),
      "How often a heartbeat is sent on a client's subscription or WebSocket.", .default_value = "5s",
      .min = "10ms" },
    { "server.streams.websocket.enabled", &setting_boolean, IN_CONFIG(streams.serves_websocket),
      "Accept WebSockets at the GraphQL endpoint.", .default_value = "true" },
    { "server.streams.websocket.init_timeout", &setting_duration, IN_CONFIG(streams.init_timeout_ms),
      "The time for a client to send `connection_init`.", .default_value = "10s", .min = "1ms" },
    { "server.streams.websocket.max_operations", &setting_count, IN_CONFIG(streams.max_operations),
      "The most operations under way on one WebSocket.", .default_value = "1000", .min = "1",
      .max = "100000" },
    { "server.streams.actioncable.path", &setting_http_path, IN_CONFIG(streams.cable_path),
      "Where ActionCable clients connect, in addition to the GraphQL endpoint.", .default_value = "/cable" },
    { "server.streams.actioncable.channels", &setting_strings, IN_CONFIG(streams.cable_channels),
      "The channels on which ActionCable clients may send operations.", .default_value = "[GraphqlChannel]" },
    { "server.streams.actioncable.token_parameter", &setting_string, IN_CONFIG(streams.cable_token_parameter),
      "The parameter of an ActionCable client's URL that holds a bearer token." },
    { "health_check.enabled", &setting_boolean, IN_CONFIG(health.enabled), "Serve the health check.",
      .default_value = "true", .change = SETTING_CHANGE_REFUSES },
    { "health_check.listen", &setting_listen_address, IN_CONFIG(health.listen),
      "A second listener for the health check, which the main one serves too.",
      .change = SETTING_CHANGE_REFUSES },
    { "health_check.path", &setting_http_path, IN_CONFIG(health.path), "The path of the health check.",
      .default_value = "/health" },
    { "health_check.readiness.allowed", &setting_count, IN_CONFIG(health.allowed_refusals),
      "Readiness fails once `concurrency_limit` has refused more requests than this in one "
      "`interval.sampling`.",
      .default_value = "100" },
    { "health_check.readiness.interval.sampling", &setting_duration, IN_CONFIG(health.sampling_ms),
      "The interval over which refused requests are counted.", .default_value = "5s", .min = "1ms" },
    { "health_check.readiness.interval.unready", &setting_duration, IN_CONFIG(health.unready_ms),
      "How long readiness fails after too many refusals. If unset, twice `interval.sampling`.",
      .min = "1ms" },
    { "progressive_override.enabled_labels", &setting_strings, IN_CONFIG(enabled_labels),
      "The labels of `@override` that are switched on.", .default_value = "[]" },
    { "batching.enabled", &setting_boolean, IN_CONFIG(batching.enabled),
      "Accept a JSON list of requests. See [Batches](persisted.md#batches).", .default_value = "false" },
    { "batching.mode", &setting_choice, .description = "The format of batches.",
      .default_value = "batch_http_link", .choices = "batch_http_link" },
    { "batching.maximum_size", &setting_count, IN_CONFIG(batching.max_size), "The most requests in a batch.",
      .default_value = "100", .min = "1", .max = "10000", .lowers_to_max = true },

    { REFUSED(
          "rhai",
          "the scripts would not run (docs/rhai.md gives the rule or coprocessor for each common script)"),
      .is_on_when_empty = true },
    { REFUSED("plugins.*", "the plugin would not run"), .is_on_when_empty = true },
    { IGNORED("batching.subgraph", "each member of a batch makes its own fetches"),
      .off_when = "all.enabled=false" },
    { IGNORED("connectors", "connectors are not implemented") },
    { IGNORED("enhanced_client_awareness", NO_EFFECT) },
    { IGNORED("experimental_chaos", NO_EFFECT) },
    { IGNORED("experimental_diagnostics", NO_EFFECT), .off_when = "enabled=false" },
    { IGNORED("experimental_hoist_orphan_errors", NO_EFFECT) },
    { IGNORED("experimental_mock_subgraphs", "the real subgraphs are asked") },
    { IGNORED("experimental_type_conditioned_fetching", "the planner needs no such switch") },
    { IGNORED("fleet_detector", NO_EFFECT) },
    { IGNORED("license_enforcement", "no licence is needed") },
    { IGNORED("plugins.\"experimental.record\"", "requests are not recorded"), .off_when = "enabled=false" },
    { IGNORED("supergraph.early_cancel", "a query is cancelled when its client resets, a mutation never") },
    { IGNORED("supergraph.experimental_log_on_broken_pipe", NO_EFFECT), .off_when = "=false" },
    { IGNORED("supergraph.generate_query_fragments", "the planner decides where to use fragments") },
    { IGNORED("supergraph.query_planning.cache.in_memory.limit", "max_size bounds the cache, in bytes") },
    { IGNORED("supergraph.query_planning.cache.redis", "each replica plans for itself") },
    { IGNORED("supergraph.query_planning.experimental_cooperative_cancellation", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_paths_limit", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_plans_limit", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_reuse_query_plans", NO_EFFECT), .off_when = "=false" },
    { IGNORED("supergraph.strict_variable_validation", "variables are always validated"),
      .off_when = "=enforce" },
    { 0 },
};

static const struct config_move serving_moves[] = {
    { RETIRED("", "server.listen", "supergraph.listen") },
    { RETIRED("", "server.introspection", "supergraph.introspection") },
    { RETIRED("", "server.endpoint", "supergraph.path") },
    { RETIRED("", "server.graphql_path", "supergraph.path") },
    { RETIRED("", "server.health_check_path", "health_check.path") },
    { RETIRED("", "server.landing_page", "homepage.enabled") },
    { RETIRED("", "server.experimental_defer_support", "supergraph.defer_support") },
    { RETIRED("", "health-check", "health_check") },
    { RETIRED("", "experimental_batching", "batching") },
    { RETIRED("", "preview_connectors", "connectors") },
    { RETIRED("supergraph", "preview_defer_support", "defer_support") },
    { RETIRED(PLANNING, "experimental_cache", "cache") },
    { GONE("", "experimental_api_schema_generation_mode") },
    { GONE("", "experimental_apollo_metrics_generation_mode") },
    { GONE("", "experimental_graphql_validation_mode") },
    { GONE("", "experimental_introspection_mode") },
    { GONE("", "experimental_query_planner_mode") },
    { GONE("supergraph", "experimental_reuse_query_fragments") },
    { GONE(PLANNING, "experimental_parallelism") },
    { GONE(PLANNING, "legacy_introspection_caching") },
    { MOVED("", "preview_response_cache", "response_cache") },
    { MOVED("", "preview_entity_cache", "response_cache") },
    { OPTIONAL("response_cache", "nothing is cached") },
    { STRICT("response_cache.advise") },
    { STRICT("response_cache.memory") },
    { STRICT("response_cache.ttl_without_redis") },
    { STRICT("response_cache.subgraph.{all}.rules") },
    { STRICT("response_cache.subgraph.{all}.stale_while_revalidate") },
    { STRICT("response_cache.subgraph.{all}.stale_if_error") },
    { STRICT("response_cache.subgraph.{all}.private_id.claim") },
    { OPTIONAL("supergraph.enable_result_coercion_errors", HAS_DEFAULT) },
    { 0 },
};

static void check_labels(struct config_reader *reader, const struct schema *schema)
{
    VEC(struct str) labels = { 0 };
    VEC_EACH (label, schema->labels)
        if (label->percent < 0)
            VEC_PUSH(reader->scratch, labels, label->name);
    VEC_EACH (enabled, reader->config->enabled_labels)
        config_check_name(reader, "custom override label", enabled, DIAG_NO_OFFSET,
                          (struct config_strings){ labels.items, labels.count });
}

const struct settings_table serving_table = { "Serving", serving_rows, serving_moves,
                                              .cross_check = check_labels };

/* Limits */

static const struct setting limit_rows[] = {
    { "limits.router.http_max_request_bytes", &setting_size, IN_CONFIG(limits.max_request_bytes),
      "The largest request body.", .default_value = "2000000", .min = "1", .max = "1GiB",
      .lowers_to_max = true },
    { "limits.router.http1_max_request_buf_size", &setting_size, IN_CONFIG(limits.max_request_head_bytes),
      "The largest request line and headers together.", .default_value = "400KiB", .min = "1KiB",
      .max = "64MiB", .lowers_to_max = true },
    { "limits.router.http1_max_request_headers", &setting_count, IN_CONFIG(limits.max_request_headers),
      "The most headers in a request.", .default_value = "100", .min = "1", .max = "10000",
      .lowers_to_max = true },
    { "limits.router.http2_max_headers_list_bytes", &setting_size, IN_CONFIG(limits.http2_max_header_bytes),
      "The largest URL and headers of an HTTP/2 request, with 32 bytes for each field.",
      .default_value = "64KiB", .min = "1KiB", .max = "64MiB", .lowers_to_max = true },
    { "limits.http2_max_concurrent_streams", &setting_count, IN_CONFIG(limits.http2_max_streams),
      "The most requests under way on one HTTP/2 connection.", .default_value = "200", .min = "1",
      .max = "10000" },
    { "limits.router.parser_max_tokens", &setting_count, IN_CONFIG(limits.parser_max_tokens),
      "The most tokens in a GraphQL document.", .default_value = "150000", .min = "1" },
    { "limits.router.parser_max_recursion", &setting_count, IN_CONFIG(limits.parser_max_recursion),
      "The deepest nesting of selections and values in a GraphQL document.", .default_value = "500",
      .min = "1", .max = "4096", .lowers_to_max = true },
    { "limits.router.max_recursive_selections", &setting_count, IN_CONFIG(limits.max_recursive_selections),
      "The most selections in an operation, with each fragment counted wherever it is spread.", .min = "1" },
    { "limits.json_max_depth", &setting_count, IN_CONFIG(limits.json_max_depth),
      "The deepest nesting of a request's JSON.", .default_value = "128", .min = "2", .max = "512" },
    { "limits.router.introspection_max_depth", &setting_boolean, IN_CONFIG(limits.introspection_max_depth),
      "Refuse introspection queries that recurse through the schema's lists.", .default_value = "true" },
    { "limits.max_validation_steps", &setting_count, IN_CONFIG(limits.max_validation_steps),
      "The work allowed for parsing and validating one document.", .default_value = "10000000", .min = "1" },
    { "limits.max_planning_steps", &setting_count, IN_CONFIG(limits.max_planning_steps),
      "The work allowed for planning one operation, which bounds its size with fragments expanded.",
      .default_value = "10000000", .min = "1" },
    { "limits.max_subgraph_response_bytes", &setting_size, IN_CONFIG(limits.max_subgraph_response_bytes),
      "The largest answer from a subgraph, after decompression.", .default_value = "64MiB", .min = "1",
      .max = "1GiB" },
    { "limits.subgraph.{all}.http_max_response_size", &setting_size, IN_SUBGRAPH(max_answer_bytes),
      "Overrides `limits.max_subgraph_response_bytes` for the subgraph.", .min = "1", .max = "1GiB",
      .lowers_to_max = true },
    { "limits.max_response_bytes", &setting_size, IN_CONFIG(limits.max_response_bytes),
      "The largest response to a client.", .default_value = "128MiB", .min = "1", .max = "2GiB" },
    { "limits.max_errors", &setting_count, IN_CONFIG(limits.max_errors), "The most errors in a response.",
      .default_value = "1000", .min = "1", .max = "2147483647" },
    { "limits.max_connections", &setting_count, IN_CONFIG(limits.max_connections),
      "The most client connections; 0 derives it from the [limit on open files](limits.md#load).",
      .default_value = "0" },
    { "limits.max_memory", &setting_size, IN_CONFIG(limits.memory_bytes),
      "The [memory budget](limits.md#memory), beyond which requests get 503; 0 derives it from the "
      "container's or the machine's memory.",
      .default_value = "0" },
    { "traffic_shaping.router.concurrency_limit", &setting_count, IN_CONFIG(limits.max_requests_in_flight),
      "The most requests in flight, past which they get 503; 0 is no limit.", .default_value = "10000" },
    { "traffic_shaping.router.timeout", &setting_duration, IN_CONFIG(request_timeout_ms),
      "The time for a whole request. When it runs out, fetches are ended, and the client gets the data that "
      "has arrived, or status 504 if none has.",
      .default_value = "30s", .min = "1ms" },
    { "server.http.tls_handshake_timeout", &setting_duration, IN_CONFIG(http.tls_handshake_timeout_ms),
      "The time for a client to complete a TLS handshake.", .default_value = "10s", .min = "1ms" },
    { "server.http.header_read_timeout", &setting_duration, IN_CONFIG(http.header_read_timeout_ms),
      "The time for a client to send a request's headers.", .default_value = "10s", .min = "1ms" },
    { "server.http.body_read_timeout", &setting_duration, IN_CONFIG(http.body_read_timeout_ms),
      "The time for a client to send a request's body.", .default_value = "30s", .min = "1ms" },
    { "server.http.write_timeout", &setting_duration, IN_CONFIG(http.write_timeout_ms),
      "How long a client may go without reading any of its response.", .default_value = "30s", .min = "1ms" },
    /* Longer than the 600 s of Google's load balancers and the 60 s of AWS's, so that they close first. */
    { "server.http.idle_timeout", &setting_duration, IN_CONFIG(http.idle_timeout_ms),
      "How long a client's connection stays open between requests.", .default_value = "620s", .min = "1ms" },
    { IGNORED("limits.connector", "connectors are not implemented") },
    { 0 },
};

static const struct config_move limit_moves[] = {
    { RETIRED("", "server.experimental_parser_recursion_limit", "limits.router.parser_max_recursion") },
    { RETIRED("limits", "experimental_http_max_request_bytes", "router.http_max_request_bytes") },
    { MOVED("limits", "http_max_request_bytes", "router.http_max_request_bytes") },
    { MOVED("limits", "http1_max_request_buf_size", "router.http1_max_request_buf_size") },
    { MOVED("limits", "http1_max_request_headers", "router.http1_max_request_headers") },
    { MOVED("limits", "http2_max_headers_list_bytes", "router.http2_max_headers_list_bytes") },
    { MOVED("limits", "introspection_max_depth", "router.introspection_max_depth") },
    { MOVED("limits", "max_recursive_selections", "router.max_recursive_selections") },
    { MOVED("limits", "parser_max_recursion", "router.parser_max_recursion") },
    { MOVED("limits", "parser_max_tokens", "router.parser_max_tokens") },
    { 0 },
};

static void refuse_lower_limit(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config *config = reader->config;
    size_t general = config->all.max_answer_bytes ? config->all.max_answer_bytes
                                                  : config->limits.max_subgraph_response_bytes;
    if (config_is_lower(own->max_answer_bytes, general))
        config_refuse_restriction(reader, own, "limits.subgraph", "");
}

const struct settings_table limits_and_time_outs_table = { "Limits and time-outs", limit_rows, limit_moves,
                                                           .refuse_restrictions = refuse_lower_limit };

/* Redis */

#define IN_REDIS(member) IN(struct config_redis, member)

static const struct setting server_rows[] = {
    { "username", &setting_string, IN_REDIS(server.username), "Replaces the URL's user." },
    { "password", &setting_string, IN_REDIS(server.password), "Replaces the URL's password." },
    { "namespace", &setting_string, IN_REDIS(namespace),
      "A prefix for every key, so that several graphs can use one server." },
    { "required_to_start", &setting_boolean, IN_REDIS(required_to_start),
      "Exit at the start if the server does not answer.", .default_value = "false" },
    { "ttl", &setting_duration, IN_REDIS(ttl_ms), "How long a persisted query stays registered.",
      .default_value = "24h", .min = "1ms" },
    { "reset_ttl", &setting_boolean, IN_REDIS(reset_ttl),
      "Reading a persisted query from Redis renews its `ttl`.", .default_value = "true" },
    { "tls.certificate_authorities", &setting_certificates, IN_REDIS(server.certificate_authorities),
      "The certificate authorities to trust, instead of the system's." },
    { "tls.client_authentication.certificate_chain", &setting_certificates,
      IN_REDIS(server.certificate_chain), "The router's client certificate, then any intermediate ones.",
      .needs = "key" },
    { "tls.client_authentication.key", &setting_private_key, IN_REDIS(server.key),
      "The private key of that certificate.", .needs = "certificate_chain" },
    { 0 },
};

const struct setting_type setting_redis = { SETTING_MAPPING, .rows = server_rows };

static void join_urls(struct config_reader *reader, const void *from, void *to)
{
    const struct config_strings *urls = from;
    if (urls->count == 0)
        config_fail_expecting(reader, reader->node, "a list of at least one URL", (struct str){ 0 });
    struct buffer lines = buffer_in(&reader->config->arena);
    VEC_EACH (url, *urls)
        buffer_format(&lines, "%s%s", url_index > 0 ? "\n" : "", url.ptr);
    *(struct str *)to = arena_copy(&reader->config->arena, buffer_need(&lines));
}

const struct setting_type setting_redis_urls = { SETTING_LIST, .item = &setting_string,
                                                 .convert = join_urls };

static const struct setting redis_rows[] = {
    { "redis.url", &setting_string, IN_CONFIG(redis.server.url),
      "Where replicas share rate limits, persisted queries and the response cache: "
      "`redis://[[USER:]PASSWORD@]HOST[:PORT]"
      "[/DATABASE]`, `rediss://` for TLS, or `unix:///socket`; or [sentinels or a cluster](redis.md)." },
    { "redis.timeout", &setting_duration, IN_CONFIG(redis.server.timeout_ms),
      "The time to connect, and for each command. Past it, the server counts as down.",
      .default_value = "500ms", .min = "1ms", .max = "1m" },
    { "redis", &setting_redis, IN_CONFIG(redis) },
    { 0 },
};

void config_check_redis(struct config_reader *reader, const char *path, const char *url_key,
                        const char *dependent_keys, struct config_redis *redis)
{
    const struct config_node *block = config_find(reader->root, path);
    for (struct str rest = str_from(dependent_keys); rest.len > 0 && !config_find(block, url_key);) {
        const char *key = arena_copy(reader->scratch, str_cut(&rest, '|')).ptr;
        if (config_find(block, key))
            config_note_fault(reader, config_offset(block, key), "%s.%s needs \"%s\" beside it.", path, key,
                              url_key);
    }
    if (!redis->server.url.ptr || config_has_fault(reader, path))
        return;
    struct diag diag;
    struct redis_server *server = redis_server_create(&redis->server, NULL, &diag);
    if (!server && diag.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    redis_server_release(server);
    if (server)
        return;
    /* A config that has such a list has always loaded, whatever else was in it. */
    const char *url = redis->server.url.ptr;
    if (strcmp(url_key, "urls") == 0 &&
        (strchr(url, '\n') || strstr(url, "-cluster:") || strstr(url, "-sentinel:"))) {
        config_warn(reader, block->offset, "%s cannot be used, and is ignored. %s", path, diag.message);
        redis->server.url = (struct str){ 0 };
    } else {
        config_note_fault(reader, block->offset, "%s cannot be used. %s", path, diag.message);
    }
}

static void check_redis(struct config_reader *reader)
{
    config_check_redis(reader, "redis", "url", "username|password|namespace|required_to_start",
                       &reader->config->redis);
}

const struct settings_table redis_table = { "Redis", redis_rows, .finish = check_redis };

/* Logs and metrics */

#define BUCKETS "a list of at most 64 numbers of seconds, each larger than the last"
_Static_assert(METRICS_MAX_BOUNDS == 64, "the message names the limit");

static void convert_buckets(struct config_reader *reader, const void *from, void *to)
{
    const struct {
        const double *items;
        uint32_t count;
    } *list = from;
    struct metrics_bounds *bounds = to;
    bounds->count = 0;
    VEC_EACH (seconds, *list) {
        const struct config_node *item = reader->node->entries.items[seconds_index].value;
        double ns = (double)(uint64_t)(seconds * NS_PER_SECOND + 0.5);
        if (bounds->count > 0 && ns <= bounds->ns[bounds->count - 1])
            config_fail_expecting(reader, item, BUCKETS, item->text);
        bounds->ns[bounds->count++] = ns;
    }
}

static const struct setting_type bucket = { SETTING_NUMBER, .expected = "a number of seconds",
                                            .size = sizeof(double), .max = 1e9 };
static const struct setting_type buckets = { SETTING_LIST, .expected = BUCKETS, .item = &bucket,
                                             .max_items = METRICS_MAX_BOUNDS, .convert = convert_buckets };

#define METRICS "telemetry.exporters.metrics."
#define NEEDS_RESTART " A change needs a restart."
#define NO_METRIC_RESOURCE "metrics have fixed labels, to which Prometheus adds the target's"

static const struct setting telemetry_rows[] = {
    { "telemetry.apollo.client_name_header", &setting_own_header_name,
      IN_CONFIG(client_name_headers.items[0]),
      "The header with a client's name, which picks its persisted operations. If unset, "
      "`apollographql-client-name` or else `graphql-client-name`." },
    { "telemetry.apollo.client_version_header", &setting_own_header_name,
      IN_CONFIG(client_version_headers.items[0]),
      "The header with a client's version. If unset, `apollographql-client-version` or else "
      "`graphql-client-version`." },
    { "telemetry.exporters.logging.stdout.enabled", &setting_boolean, IN_CONFIG(log.enabled),
      "Write the log to standard output.", .default_value = "true", .change = SETTING_CHANGE_WAITS },
    { METRICS "prometheus.enabled", &setting_boolean, IN_CONFIG(metrics.enabled),
      "Record metrics, and serve them to Prometheus.", .default_value = "false",
      .change = SETTING_CHANGE_REFUSES },
    { METRICS "prometheus.listen", &setting_listen_address, IN_CONFIG(metrics.listen),
      "Where to serve metrics. It may be the address of the main or the health listener.",
      .default_value = "127.0.0.1:9090", .change = SETTING_CHANGE_REFUSES },
    { METRICS "prometheus.path", &setting_http_path, IN_CONFIG(metrics.path),
      "The path of the metrics." NEEDS_RESTART, .default_value = "/metrics" },
    { METRICS "common.buckets", &buckets, IN_CONFIG(metrics.buckets),
      "The upper bounds of the histograms' buckets, in seconds." NEEDS_RESTART,
      .default_value = "[0.001, 0.005, 0.015, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 1, 5, 10]" },
    { METRICS "common.cardinality_limit", &setting_count, IN_CONFIG(metrics.cardinality_limit),
      "The sets of labels that one metric may have; further ones are added up in one.",
      .default_value = "2000", .min = "1", .change = SETTING_CHANGE_WAITS },
    { IGNORED(METRICS "common.attributes", "the present key is telemetry.instrumentation.instruments") },
    { IGNORED(METRICS "prometheus.resource_selector", NO_METRIC_RESOURCE), .off_when = "=none" },
    { 0 },
};

static const struct config_move telemetry_moves[] = {
    { RETIRED("telemetry", "logging", "exporters.logging") },
    { RETIRED("telemetry", "metrics", "exporters.metrics") },
    { RETIRED("telemetry", "exporters.logging.experimental_when_header", "instrumentation.events") },
    { RETIRED("telemetry.exporters.metrics.common", "resources", "resource") },
    { 0 },
};

static void place_metrics(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct config_metrics *metrics = &config->metrics;
    if (config_is_same_listener(metrics->listen, config->listen))
        metrics->place = CONFIG_METRICS_ON_MAIN;
    else if (config->health.enabled && config_is_same_listener(metrics->listen, config->health.listen))
        metrics->place = CONFIG_METRICS_ON_HEALTH;

    if ((metrics->place == CONFIG_METRICS_ON_MAIN && config_is_graphql_path(config, metrics->path)) ||
        (metrics->place != CONFIG_METRICS_ON_OWN && config->health.enabled &&
         path_equal(metrics->path, config->health.path)))
        config_fail(reader, config_offset(reader->root, METRICS "prometheus.path"),
                    "Metrics cannot be served at %s: that listener already uses the path.",
                    metrics->path.ptr);
}

static void complete_client_headers(struct config_client_headers *headers, struct str first,
                                    struct str second)
{
    if (headers->items[0].ptr)
        headers->count = 1;
    else
        *headers = (struct config_client_headers){ { first, second }, 2 };
}

static void finish_telemetry(struct config_reader *reader)
{
    struct config *config = reader->config;
    complete_client_headers(&config->client_name_headers, STR("apollographql-client-name"),
                            STR("graphql-client-name"));
    complete_client_headers(&config->client_version_headers, STR("apollographql-client-version"),
                            STR("graphql-client-version"));
    if (config->metrics.enabled && !config_has_fault(reader, METRICS))
        place_metrics(reader);
}

const struct settings_table logs_and_metrics_table = { "Telemetry", telemetry_rows, telemetry_moves,
                                                       .finish = finish_telemetry };
