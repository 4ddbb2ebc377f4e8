/* Subscribes by a POST that is answered with server-sent events: graphql-sse's distinct connections. */
#ifndef ROUTER_SUBSCRIPTION_SSE_UPSTREAM_H
#define ROUTER_SUBSCRIPTION_SSE_UPSTREAM_H

#include "router/subscription/terms.h"
#include "router/subscription/upstream.h"

/* Of the terms, it borrows only the route. NULL if memory ran out. */
struct upstream *sse_upstream_start(struct loop *loop, const struct terms *terms);

#endif
