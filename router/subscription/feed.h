/* A feed is one subscription to a subgraph, and the audiences that its events go to. It starts with its first
 * tap, goes at the pace of its fastest audience, and is released with its last. */
#ifndef ROUTER_SUBSCRIPTION_FEED_H
#define ROUTER_SUBSCRIPTION_FEED_H

#include "router/subscription/tap.h"

/* For the tap's worker. Takes over the terms. From then on, see router/subscription/audience.h. */
void feed_post_join(struct tap *tap, struct terms *terms);

#endif
