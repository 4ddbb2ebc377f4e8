x-base: &base
  timeout: ${env.A:-1m 30s}
  retry: {max_attempts: 3, backoff: 0.5s}
traffic_shaping:
  all: {<<: [*base, {connection_reuse: never}], proxy: "http://127.0.0.1:3128", compression: br}
  subgraphs: {a: *base}
override_subgraph_url: {a: "unix:///tmp/a$$.sock", b: "https://[::1]:${env.B:-${env.C:-443}}/x"}
include_subgraph_errors:
  all: {redact_message: true, allow_extensions_keys: [code, id]}
  subgraphs: {a: {deny_extensions_keys: [trace], exclude_global_keys: [id]}, b: true}
