# The demo's Perl subgraph:
#   docker build -f configs/docker/inventory.Dockerfile -t inventory:demo configs
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends starman libgraphql-perl libjson-maybexs-perl \
    && rm -rf /var/lib/apt/lists/*
COPY kits/perl/lib /app/kits/perl/lib
WORKDIR /app/demo/inventory
COPY demo/inventory .
USER 65532:65532
ENTRYPOINT ["starman", "--preload-app"]
CMD ["--listen", "0.0.0.0:4002", "app.psgi"]
