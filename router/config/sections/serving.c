#include "router/config/addresses.h"
#include "router/config/header_rules.h"
#include "router/config/sections/sections.h"
#include "router/config/values.h"

static const struct setting rows[] = {
    { "supergraph.listen", &setting_listen_address, IN_CONFIG(listen),
      "Where to serve GraphQL. `--listen` overrides it.", .default_value = "127.0.0.1:4000" },
    { "supergraph.path", &setting_http_path, IN_CONFIG(path),
      .description = "The path of the GraphQL endpoint. If unset, both `/` and `/graphql` serve." },
    { "supergraph.introspection", &setting_boolean, IN_CONFIG(introspection),
      "Answer introspection queries, and add \"Did you mean\" hints to errors.", .default_value = "false",
      .dev_value = "true" },
    { "supergraph.workers", &setting_count, IN_CONFIG(workers),
      "Worker threads; 0 is one for each CPU that the process may use. `--workers` overrides it.",
      .default_value = "0", .max = "1024" },
    { "supergraph.query_planning.cache.in_memory.max_size", &setting_size, IN_CONFIG(cache_bytes),
      "Memory for cached operations and their programs; 0 follows the memory budget.", .default_value = "0" },
    { "supergraph.shutdown_delay", &setting_duration, IN_CONFIG(shutdown_delay_ms),
      "How long new requests are still served after SIGTERM, while readiness fails.", .default_value = "0s",
      .kubernetes_default = "5s" },
    { "supergraph.connection_shutdown_timeout", &setting_duration, IN_CONFIG(shutdown_timeout_ms),
      "How long running requests then have to finish.", .default_value = "60s" },
    { "health_check.enabled", &setting_boolean, IN_CONFIG(health.enabled), "Serve the health check.",
      .default_value = "true" },
    { "health_check.listen", &setting_listen_address, IN_CONFIG(health.listen),
      .description = "A second listener for the health check, which the main one serves too." },
    { "health_check.path", &setting_http_path, IN_CONFIG(health.path), "The path of the health check.",
      .default_value = "/health" },
    { "csrf.unsafe_disabled", &setting_boolean, IN_CONFIG(csrf.unsafe_disabled),
      "Accept requests that a browser sends to another origin without a preflight.",
      .default_value = "false" },
    { "csrf.required_headers", &setting_header_names, IN_CONFIG(csrf.required_headers),
      "A request without a JSON content type must have one of these headers.",
      .default_value = "[x-apollo-operation-name, apollo-require-preflight]" },
    { "progressive_override.enabled_labels", &setting_strings, IN_CONFIG(enabled_labels),
      "The labels of `@override` that are switched on.", .default_value = "[]" },
};

const struct setting_section serving_settings = SETTING_SECTION("Serving", rows);
