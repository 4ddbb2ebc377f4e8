# The demo's Ruby subgraph:
#   docker build -f configs/docker/products.Dockerfile -t products:demo configs
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends puma ruby-actioncable ruby-graphql ruby-rack \
    && rm -rf /var/lib/apt/lists/*
COPY kits/ruby /app/kits/ruby
WORKDIR /app/demo/products
COPY demo/products .
ENV LANG=C.UTF-8
USER 65532:65532
ENTRYPOINT ["puma", "--environment", "production"]
CMD ["--bind", "tcp://0.0.0.0:4001", "config.ru"]
