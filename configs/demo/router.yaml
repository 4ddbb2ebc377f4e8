# The saved supergraph.graphql names ports 4001 and 4002; this lets it serve on others.
override_subgraph_url:
  products: http://127.0.0.1:${env.PRODUCTS_PORT:-4001}/graphql
  inventory: http://127.0.0.1:${env.INVENTORY_PORT:-4002}/graphql

subscription:
  mode:
    passthrough:
      subgraphs:
        products: {protocol: actioncable}

# Ruby's products are the same for everybody. A mutation through the router evicts what it returns.
response_cache:
  enabled: true
  subgraph:
    subgraphs:
      products:
        rules:
          Product: {ttl: 5m, scope: public}
          Query.products: {ttl: 5m, scope: public}
