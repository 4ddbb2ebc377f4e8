# From the top of the repository:
#   docker build -f configs/docker/Dockerfile -t router:0.2.0 .
FROM debian:12-slim AS build
RUN apt-get update && apt-get upgrade --yes && apt-get install --yes --no-install-recommends ca-certificates make
WORKDIR /src
COPY tests/tools tests/tools
RUN tests/tools/setup.sh build explorer
COPY . .
RUN make explorer install DESTDIR=/image PREFIX=/usr && strip /image/usr/bin/router
RUN configs/docker/add-runtime.sh /image usr/bin/router

# The router, its libraries and the certificate authorities: no shell and no package manager.
FROM scratch
COPY --from=build /image /
ENV ROUTER_IN_CONTAINER=true
USER 65532:65532
EXPOSE 4000
ENTRYPOINT ["/usr/bin/router"]
CMD ["--container"]
