/* Subscribes over a WebSocket, in one of the dialects of router/subscription/dialects.h. */
#ifndef ROUTER_SUBSCRIPTION_WEBSOCKET_UPSTREAM_H
#define ROUTER_SUBSCRIPTION_WEBSOCKET_UPSTREAM_H

#include "router/subscription/hub.h"
#include "router/subscription/terms.h"
#include "router/subscription/upstream.h"

/* Of the terms, it borrows only the route. NULL if memory ran out. */
struct upstream *websocket_upstream_start(struct hub *hub, const struct terms *terms);

#endif
