---
# Zoë
supergraph:
  listen: "[::1]:4000"
  path: !!str /graphql
limits: {max_memory: 1.5 GiB, max_depth: 3, warn_only: true}
csrf: {required_headers: [X-A]}
sandbox: {enabled: false}
telemetry: {exporters: {logging: {stdout: {format: {json: {a: 1}}}}}}
