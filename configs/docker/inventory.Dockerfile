# The demo's Perl subgraph:
#   docker build -f configs/docker/inventory.Dockerfile -t inventory:demo configs/demo/inventory
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends starman libgraphql-perl libjson-maybexs-perl \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY . .
USER 65532:65532
ENTRYPOINT ["starman", "--preload-app"]
CMD ["--listen", "0.0.0.0:4002", "app.psgi"]
