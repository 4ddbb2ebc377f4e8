/* How one subgraph is reached, as the config says. Generations share a route for as long as that is the same.
 *
 * Threads: any. */
#ifndef ROUTER_SUBGRAPH_ROUTE_H
#define ROUTER_SUBGRAPH_ROUTE_H

#include "router/subgraph/relay.h"

struct config;
struct diag;
struct subgraph;

struct route {
    atomic_uint references;
    struct endpoint endpoint;
    struct relay *relay; /* NULL if each worker makes its own requests */
    char name[];
};

/* Returns a reference to `previous`, which may be NULL, if it still fits, and otherwise to a new route. NULL
 * with `diag` filled on failure. */
struct route *route_create(const struct subgraph *subgraph, const struct config *config,
                           struct route *previous, struct diag *diag);
struct route *route_retain(struct route *route);
void route_release(struct route *route); /* Accepts NULL. */

#endif
