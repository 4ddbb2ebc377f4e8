/* Which path leads where. Each function takes over the exchange. */
#ifndef ROUTER_HTTP_ROUTES_H
#define ROUTER_HTTP_ROUTES_H

#include <stdbool.h>

struct config;
struct server_exchange;
struct request_host;

/* For the main listener. `is_ready` is false once the process has been told to stop. */
void routes_serve(struct server_exchange *exchange, struct request_host *host, bool is_ready);

/* For a listener that has only the health check. */
void routes_serve_health(struct server_exchange *exchange, const struct config *config, bool is_ready);

#endif
