/* Keys that a config may well hold, nearly all of them Apollo Router's, but that do nothing here. What is
 * below one is not checked. To implement a key, remove its row and add rows to another section. */
#include "router/config/sections/sections.h"

#define REFUSED(key, consequence) .path = key, .support = SETTING_REFUSED, .description = consequence
#define IGNORED(key, consequence) .path = key, .support = SETTING_IGNORED, .description = consequence

#define NO_OPERATION_LIMIT "operations past the limit would run"
#define NO_RATE_LIMIT "the rate of requests would not be limited"
#define NO_CONNECTORS "connectors are not implemented"
#define NO_CACHE "subgraph answers are not cached"
#define PLANNING_BUDGET "limits.max_planning_steps bounds planning"
#define NO_MANIFESTS "persisted query manifests are not read"
#define NO_EFFECT "there is no such feature"

static const struct setting rows[] = {
    { REFUSED("authentication", "requests would not be authenticated") },
    { REFUSED("authorization.require_authentication", "anonymous requests would be served"),
      .off_when = "=false" },
    { REFUSED("authorization.directives", "authorization directives would not be applied"),
      .off_when = "enabled=false" },
    { REFUSED("authorization.policies", "policies would not be applied") },
    { REFUSED("coprocessor", "the coprocessor would not be called") },
    { REFUSED("rhai", "the scripts would not run") },
    { REFUSED("plugins", "the plugins would not run") },
    { REFUSED("forbid_mutations", "mutations would run"), .off_when = "=false" },
    { REFUSED("demand_control", "costly operations would run"), .off_when = "enabled=false",
      .reports_when = "demand_control.mode=measure" },
    { REFUSED("limits.max_depth", NO_OPERATION_LIMIT), .reports_when = "warn_only=true" },
    { REFUSED("limits.max_height", NO_OPERATION_LIMIT), .reports_when = "warn_only=true" },
    { REFUSED("limits.max_aliases", NO_OPERATION_LIMIT), .reports_when = "warn_only=true" },
    { REFUSED("limits.max_root_fields", NO_OPERATION_LIMIT), .reports_when = "warn_only=true" },
    { REFUSED("persisted_queries.safelist.enabled", "operations outside the safelist would run"),
      .off_when = "=false" },
    { REFUSED("persisted_queries.safelist.require_id", "operations without an ID would run"),
      .off_when = "=false" },
    { REFUSED("supergraph.redact_query_validation_errors", "clients would see validation errors"),
      .off_when = "=false" },
    { REFUSED("tls.supergraph", "clients would be served without TLS") },
    { REFUSED("tls.connector", NO_CONNECTORS) },
    { REFUSED("traffic_shaping.router.global_rate_limit", NO_RATE_LIMIT) },
    { REFUSED("traffic_shaping.router.client_rate_limit", NO_RATE_LIMIT) },
    { REFUSED("traffic_shaping.{all}.global_rate_limit", NO_RATE_LIMIT) },

    { IGNORED("apq", "automatic persisted queries are not served"), .off_when = "enabled=false" },
    { IGNORED("batching", "batches of requests are refused"), .off_when = "enabled=false" },
    { IGNORED("connectors", NO_CONNECTORS) },
    { IGNORED("cors", "browsers allow no other origin to read responses") },
    { IGNORED("enhanced_client_awareness", NO_EFFECT) },
    { IGNORED("experimental_chaos", NO_EFFECT) },
    { IGNORED("experimental_diagnostics", NO_EFFECT), .off_when = "enabled=false" },
    { IGNORED("experimental_hoist_orphan_errors", NO_EFFECT) },
    { IGNORED("experimental_type_conditioned_fetching", "the planner needs no such switch") },
    { IGNORED("fleet_detector", NO_EFFECT) },
    { IGNORED("headers.connector", NO_CONNECTORS) },
    { IGNORED("health_check.readiness", "shedding requests does not change readiness") },
    { IGNORED("homepage", "no landing page is served"), .off_when = "enabled=false" },
    { IGNORED("license_enforcement", "no licence is needed") },
    { IGNORED("limits.http2_max_headers_list_bytes", "clients are served over HTTP/1.1 only") },
    { IGNORED("limits.warn_only", "the limits that it softens are not implemented"), .off_when = "=false" },
    { IGNORED("persisted_queries.enabled", NO_MANIFESTS), .off_when = "=false" },
    { IGNORED("persisted_queries.experimental_local_manifests", NO_MANIFESTS) },
    { IGNORED("persisted_queries.experimental_prewarm_query_plan_cache", NO_MANIFESTS) },
    { IGNORED("persisted_queries.hot_reload", NO_MANIFESTS), .off_when = "=false" },
    { IGNORED("persisted_queries.local_manifests", NO_MANIFESTS) },
    { IGNORED("persisted_queries.log_unknown", NO_MANIFESTS), .off_when = "=false" },
    { IGNORED("preview_entity_cache", NO_CACHE), .off_when = "enabled=false" },
    { IGNORED("preview_file_uploads", "file uploads are refused"), .off_when = "enabled=false" },
    { IGNORED("redis", "replicas share no state") },
    { IGNORED("response_cache", NO_CACHE), .off_when = "enabled=false" },
    { IGNORED("sandbox", "no query editor is served"), .off_when = "enabled=false" },
    { IGNORED("server.http.tls_handshake_timeout", "clients are served without TLS") },
    { IGNORED("subscription", "subscriptions are refused"), .off_when = "enabled=false" },
    { IGNORED("supergraph.defer_support", "operations with @defer are refused"), .off_when = "=false" },
    { IGNORED("supergraph.early_cancel", "a query is cancelled when its client resets, a mutation never") },
    { IGNORED("supergraph.enable_result_coercion_errors", "values of the wrong type are always errors"),
      .off_when = "=true" },
    { IGNORED("supergraph.experimental_log_on_broken_pipe", NO_EFFECT), .off_when = "=false" },
    { IGNORED("supergraph.generate_query_fragments", "the planner decides where to use fragments") },
    { IGNORED("supergraph.query_planning.cache.in_memory.limit", "max_size bounds the cache, in bytes") },
    { IGNORED("supergraph.query_planning.cache.redis", "each replica plans for itself") },
    { IGNORED("supergraph.query_planning.experimental_cooperative_cancellation", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_paths_limit", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_plans_limit", PLANNING_BUDGET) },
    { IGNORED("supergraph.query_planning.experimental_reuse_query_plans", NO_EFFECT), .off_when = "=false" },
    { IGNORED("supergraph.query_planning.warmed_up_queries", "operations are planned when first used") },
    { IGNORED("supergraph.strict_variable_validation", "variables are always validated"),
      .off_when = "=enforce" },
    { IGNORED("telemetry.access_log", "requests are not logged"), .off_when = "=false" },
    { IGNORED("telemetry.apollo", "nothing is reported to GraphOS") },
    { IGNORED("telemetry.exporters.logging.common", "log lines have fixed fields") },
    { IGNORED("telemetry.exporters.logging.stdout.rate_limit", "lines that repeat are always limited") },
    { IGNORED("telemetry.exporters.metrics", "no metrics are exported") },
    { IGNORED("telemetry.exporters.tracing", "no traces are exported") },
    { IGNORED("telemetry.instrumentation", "custom spans, instruments and events are not recorded") },
    { IGNORED("traffic_shaping.connector", NO_CONNECTORS) },
    { IGNORED("traffic_shaping.deduplicate_variables", "representations are always de-duplicated"),
      .off_when = "=true" },
    { IGNORED("traffic_shaping.{all}.experimental_http2_keep_alive_interval", "no HTTP/2 pings are sent") },
    { IGNORED("traffic_shaping.{all}.experimental_http2_keep_alive_timeout", "no HTTP/2 pings are sent") },
    { IGNORED("traffic_shaping.{all}.experimental_retry", "the key for retries is retry") },
};

const struct setting_section unimplemented_settings = SETTING_SECTION("Keys that are not supported", rows);
