#include "router/http/routes.h"

#include "router/http/graphql.h"
#include "router/http/reply.h"
#include "router/pipeline/request.h"

static bool is_graphql_path(struct str path, const struct config *config)
{
    if (!config->path.ptr)
        return str_equal(path, STR("/graphql")) || str_equal(path, STR("/"));
    return str_equal(path, config->path);
}

static bool asks_readiness(struct str query)
{
    while (query.len > 0) {
        struct str parameter = str_cut(&query, '&');
        if (str_equal_ignoring_case(str_cut(&parameter, '='), STR("ready")))
            return true;
    }
    return false;
}

void routes_serve_health(struct server_exchange *exchange, const struct config *config, bool is_ready)
{
    if (!config->health.enabled || !str_equal(exchange->path, config->health.path))
        reply_with_error(exchange, 404, "NOT_FOUND", "Nothing is served at this path.");
    else if (!str_equal(exchange->method, STR("GET")) && !str_equal(exchange->method, STR("HEAD")))
        reply_method_not_allowed(exchange, STR("GET, HEAD"));
    else if (!is_ready && asks_readiness(exchange->query))
        reply_with_json(exchange, 503, STR("{\"status\":\"DOWN\"}"));
    else
        reply_with_json(exchange, 200, STR("{\"status\":\"UP\"}"));
}

void routes_serve(struct server_exchange *exchange, struct request_host *host, bool is_ready)
{
    const struct config *config = host->lane->generation->config;
    if (is_graphql_path(exchange->path, config))
        graphql_serve(exchange, host);
    else
        routes_serve_health(exchange, config, is_ready);
}
