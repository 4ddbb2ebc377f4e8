# The image's config until --config names another. A published port cannot reach the router's default, loopback.
supergraph:
  listen: 0.0.0.0:4000
