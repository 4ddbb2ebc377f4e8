/* The way in from a listener: the HTTP service, which path leads where, and the adapters that take GraphQL
 * from there.
 *
 * Threads: that of the service's loop. */
#ifndef ROUTER_INBOUND_HTTP_H
#define ROUTER_INBOUND_HTTP_H

#include "router/core/request.h"

/* The listener at which an HTTP request has arrived. */
struct site {
    struct request_host *host; /* has a worker state only at the main listener, which alone serves GraphQL */
    const struct generation *generation;
    uint32_t features; /* a bit for each, by index, whose paths are here */
    bool has_health, is_ready;
};

static inline bool site_has(const struct site *site, const struct feature *feature)
{
    return site->features >> feature->index & 1;
}

/* Gives a service the router's limits, and its words for what the server refuses. Leaves `on_request` and
 * `on_closed` to the caller. */
void service_init(struct http_service *service, struct loop *loop, const struct config *config);
/* Takes the limits of another config, and keeps nothing of it. */
void service_configure(struct http_service *service, const struct config *config);

/* Takes over the exchange. */
void http_serve(struct server_exchange *exchange, const struct site *site);

/* The adapters. The first takes over the response, and the second an exchange whose upgrade is granted. */
void http_serve_graphql(struct response *response, struct request_host *host, bool is_get);
void websocket_open(struct server_exchange *exchange, struct request_host *host);

#endif
