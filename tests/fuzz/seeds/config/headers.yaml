headers:
  all:
    request:
      - propagate: {matching: "^x-(a|b+)*.*$"}
      - propagate: {named: x_user_id, rename: x-id, default: none}
      - remove: {matching: user_}
      - insert: {name: x-op, path: "$.operationName", default: d}
      - insert: {name: x-v, path: ".variables.a[0]"}
    response:
      - propagate: {matching: .*}
  subgraphs:
    a:
      response:
        - remove: {named: vary}
        - insert: {name: cache-control, value: 'private, s-maxage="5", stale-if-error=1'}
