tls:
  subgraph:
    all:
      certificate_authorities: |
        -----BEGIN CERTIFICATE-----
        AAAA
        -----END CERTIFICATE-----
rhai: {main: main.rhai}
introspection: true
