/* A worker without a thread or a listener, for tests that run requests through the chains. */
#ifndef TESTS_UNIT_ROUTER_HOST_H
#define TESTS_UNIT_ROUTER_HOST_H

#include "router/core/worker_state.h"

/* Nothing listens at these subgraphs' URLs. */
#define ABSENT_GRAPH(value, name)                                                                            \
    " " value " @join__graph(name: \"" name "\", url: \"unix:///nonexistent/" name ".sock\") "
#define SUPERGRAPH_OF(graphs, types)                                                                         \
    "extend schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"                                       \
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION)"                                   \
    "enum join__Graph {" graphs "}" types
#define ONE_FIELD_SUPERGRAPH                                                                                 \
    SUPERGRAPH_OF(ABSENT_GRAPH("A", "a"), "type Query @join__type(graph: A) { n: Int }")

/* Fails the test unless both texts load. The caller releases `host->worker_state`. */
void host_start(struct request_host *host, struct loop *loop, const char *supergraph, const char *yaml);

#endif
