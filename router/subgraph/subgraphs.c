#include "router/subgraph/subgraphs.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/diag.h"
#include "net/client/origin.h"
#include "router/config/config.h"
#include "router/metrics/metrics.h"
#include "router/subgraph/queue.h"
#include "schema/schema.h"

enum { LOOKUP_INTERVAL_MS = 5000, SPARE_LINKS = 256 };

static METRIC open_connections = { GAUGE("router_subgraph_open_connections",
                                         "Connections to the subgraph, busy or idle."),
                                   { SUBGRAPH_LABEL } };
static METRIC opened_connections = { COUNTER("router_subgraph_connections_opened_total",
                                             "Connections to the subgraph that were begun."),
                                     { SUBGRAPH_LABEL } };

static struct http_header graphql_headers[] = {
    { STR_INIT("content-type"), STR_INIT("application/json") },
    { STR_INIT("accept"), STR_INIT("application/json, application/graphql-response+json") },
};

static void count_connection(unsigned label, int change)
{
    metrics_add(&open_connections, label, change);
    metrics_add(&opened_connections, label, change > 0);
}

static struct http_options options_for(const struct subgraph *subgraph, struct str url,
                                       const struct config *config)
{
    const struct config_subgraph *settings = config_subgraph(config, subgraph->name);
    return (struct http_options){
        .url = url,
        .proxy = settings->proxy,
        .headers = { graphql_headers, COUNT_OF(graphql_headers) },
        .max_answer_bytes = settings->max_answer_bytes ? settings->max_answer_bytes
                                                       : config->limits.max_subgraph_response_bytes,
        .asks_for_compression = settings->compression != CODING_IDENTITY,
        .reuse = settings->connection_reuse,
        .idle_timeout_ms = settings->pool_idle_timeout_ms,
        .max_age_ms = settings->max_connection_age_ms,
        .ping_interval_ms = settings->ping_interval_ms,
        .ping_timeout_ms = settings->ping_timeout_ms,
        .max_connections = settings->max_connections,
        .uses_curl = settings->http_client == CONFIG_HTTP_CLIENT_CURL,
        .versions = settings->http2,
        .families = settings->dns_resolution_strategy,
        .lookup_interval_ms = LOOKUP_INTERVAL_MS,
        .certificate_authorities = settings->tls.certificate_authorities,
        .certificate_chain = settings->tls.certificate_chain,
        .key = settings->tls.key,
        .skips_verification = settings->tls.insecure_skip_verify,
        .count_connection = count_connection,
        .tag = metrics_subgraph_label(subgraph->name),
    };
}

static bool has_policy(const struct endpoint *endpoint, const struct config_subgraph *settings)
{
    return endpoint->compression == settings->compression &&
           endpoint->max_attempts == settings->retry.max_attempts &&
           endpoint->backoff_ms == settings->retry.backoff_ms &&
           endpoint->grace.length_ms == settings->restart_grace_ms &&
           endpoint->breaker.max_failures == settings->circuit_breaker.failures &&
           endpoint->breaker.open_for_ms == settings->circuit_breaker.open_for_ms;
}

static bool explain_failure(const struct subgraph *subgraph, const struct config_subgraph *settings,
                            const struct diag *cause, struct diag *diag)
{
    struct diag unused;
    if (cause->kind == DIAG_OUT_OF_MEMORY)
        return diag_out_of_memory(diag);
    if (settings->url.ptr || url_check(subgraph->url, &unused))
        return diag_fail(diag, DIAG_NO_OFFSET, "The settings of subgraph \"%s\" cannot be used. %s",
                         subgraph->name.ptr, cause->message);
    return diag_fail(
        diag, subgraph->offset,
        "Subgraph \"%s\" has no usable URL. %s Compose with another, or set override_subgraph_url.",
        subgraph->name.ptr, cause->message);
}

static bool open_endpoint(struct endpoint *endpoint, const struct subgraph *subgraph,
                          const struct config_subgraph *settings, const struct http_options *options,
                          struct diag *diag)
{
    struct diag cause;
    endpoint->origin = http_origin_create(options, &cause);
    if (!endpoint->origin)
        return explain_failure(subgraph, settings, &cause, diag);
    if (options->skips_verification && endpoint->origin->url.scheme == URL_HTTPS)
        log_warn("A subgraph's certificate is not verified", LOG_STR("subgraph", subgraph->name));
    if (options->max_connections == 0)
        return true;
    endpoint->queue = queue_create(endpoint->origin, endpoint->label);
    return endpoint->queue ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot start a thread for subgraph \"%s\".", subgraph->name.ptr);
}

/* A reference to `previous`, which may be NULL, if it still fits, and otherwise to a new endpoint. */
static struct endpoint *endpoint_create(const struct subgraph *subgraph, struct str url,
                                        const struct config *config, struct endpoint *previous,
                                        bool may_queue, struct diag *diag)
{
    const struct config_subgraph *settings = config_subgraph(config, subgraph->name);
    struct http_options options = options_for(subgraph, url, config);
    options.max_connections = may_queue ? options.max_connections : 0;
    if (previous && has_policy(previous, settings) && http_origin_has_options(previous->origin, &options))
        return endpoint_retain(previous);

    struct endpoint *endpoint = memory_alloc(sizeof *endpoint + subgraph->name.len);
    if (!endpoint) {
        diag_out_of_memory(diag);
        return NULL;
    }
    *endpoint = (struct endpoint){
        .references = 1,
        .name = { memcpy(endpoint + 1, subgraph->name.ptr, subgraph->name.len), subgraph->name.len },
        .label = (uint16_t)options.tag,
        .compression = settings->compression,
        .max_attempts = settings->retry.max_attempts,
        .backoff_ms = settings->retry.backoff_ms,
        .breaker = { settings->circuit_breaker.failures,
                     .open_for_ms = settings->circuit_breaker.open_for_ms },
        .retry_budget.second = clock_monotonic_ms() / 1000 - 1,
        .grace.length_ms = settings->restart_grace_ms,
    };
    if (previous)
        endpoint->grace.ends_ms = atomic_load(&previous->grace.ends_ms);
    if (open_endpoint(endpoint, subgraph, settings, &options, diag))
        return endpoint;
    endpoint_release(endpoint);
    return NULL;
}

struct endpoint *endpoint_retain(struct endpoint *endpoint)
{
    endpoint->references++;
    return endpoint;
}

void endpoint_release(struct endpoint *endpoint)
{
    if (!endpoint || --endpoint->references > 0)
        return;
    queue_destroy(endpoint->queue);
    http_origin_destroy(endpoint->origin);
    memory_free(endpoint, sizeof *endpoint + endpoint->name.len);
}

static size_t size_for(uint32_t count)
{
    return sizeof(struct subgraphs) + count * sizeof(struct subgraph_link);
}

/* NULL if there is none. */
static const struct subgraph_link *find_link(const struct subgraphs *subgraphs, struct str name,
                                             struct str url)
{
    for (uint32_t i = 0; subgraphs && i < subgraphs->link_count + subgraphs->spare_count; i++) {
        const struct endpoint *endpoint = subgraphs->items[i].endpoint;
        if (endpoint && str_equal(endpoint->name, name) && str_equal(endpoint->origin->options.url, url))
            return &subgraphs->items[i];
    }
    return NULL;
}

bool subgraphs_find_route(const struct subgraphs *subgraphs, uint32_t subgraph, struct str url,
                          uint32_t *route)
{
    const struct subgraph_link *link = find_link(subgraphs, subgraphs->items[subgraph].endpoint->name, url);
    *route = link && link != &subgraphs->items[subgraph] ? (uint32_t)(link - subgraphs->items) : 0;
    return link;
}

static bool make_link(struct subgraph_link *link, const struct subgraph *subgraph, struct str url,
                      const struct config *config, const struct subgraphs *previous, struct diag *diag)
{
    const struct subgraph_link *before = find_link(previous, subgraph->name, url);
    uint32_t timeout_ms = config_subgraph(config, subgraph->name)->timeout_ms;
    *link = (struct subgraph_link){
        .endpoint = endpoint_create(subgraph, url, config, before ? before->endpoint : NULL, true, diag),
        .timeout_ms = timeout_ms,
        /* No fetch has all of a request's time, since something comes before it. */
        .overdue_ms =
            MIN(timeout_ms - timeout_ms / 10, config->request_timeout_ms - config->request_timeout_ms / 4),
    };
    return link->endpoint;
}

static struct str usual_url(const struct subgraph *subgraph, const struct config *config)
{
    const struct config_subgraph *settings = config_subgraph(config, subgraph->name);
    return settings->url.ptr ? settings->url : subgraph->url;
}

/* Routes with one URL share a link, and so its pool, its queue and its health. */
static bool is_new_url(const struct subgraph *subgraph, const struct config *config, uint32_t index)
{
    struct config_strings urls = config_subgraph(config, subgraph->name)->route_urls;
    return !str_equal(urls.items[index], usual_url(subgraph, config)) &&
           !config_strings_contain((struct config_strings){ urls.items, index }, urls.items[index]);
}

struct subgraphs *subgraphs_create(const struct schema *schema, const struct config *config,
                                   const struct subgraphs *previous, struct diag *diag)
{
    uint32_t link_count = schema->subgraphs.count;
    VEC_EACH (subgraph, schema->subgraphs)
        for (uint32_t i = 0; i < config_subgraph(config, subgraph->name)->route_urls.count; i++)
            link_count += is_new_url(subgraph, config, i);
    uint32_t spare_count = config->hooks.may_redirect ? SPARE_LINKS : 0;
    struct subgraphs *subgraphs = memory_alloc(size_for(link_count + spare_count));
    if (!subgraphs) {
        diag_out_of_memory(diag);
        return NULL;
    }
    *subgraphs = (struct subgraphs){ schema->subgraphs.count, link_count, .spare_count = spare_count };
    struct subgraph_link *route = &subgraphs->items[subgraphs->count];
    bool is_made = true;
    VEC_EACH (subgraph, schema->subgraphs) {
        is_made = is_made && make_link(&subgraphs->items[subgraph->index], subgraph,
                                       usual_url(subgraph, config), config, previous, diag);
        VEC_EACH (url, config_subgraph(config, subgraph->name)->route_urls)
            is_made = is_made && (!is_new_url(subgraph, config, url_index) ||
                                  make_link(route++, subgraph, url, config, previous, diag));
    }
    if (is_made)
        return subgraphs;
    subgraphs_destroy(subgraphs);
    return NULL;
}

struct subgraphs *subgraphs_connect(const struct subgraphs *subgraphs, struct loop *loop,
                                    const struct subgraphs *previous)
{
    struct subgraphs *copy = memory_alloc(size_for(subgraphs->link_count + subgraphs->spare_count));
    if (!copy)
        return NULL;
    *copy = *subgraphs;
    for (uint32_t i = 0; i < copy->link_count; i++) {
        struct subgraph_link *link = &copy->items[i];
        *link = subgraphs->items[i];
        link->loop = loop;
        if (endpoint_retain(link->endpoint)->queue)
            continue;
        const struct subgraph_link *before =
            find_link(previous, link->endpoint->name, link->endpoint->origin->options.url);
        link->client = before && before->endpoint == link->endpoint
                           ? http_client_retain(before->client)
                           : http_client_create(link->endpoint->origin, loop);
        if (!link->client) {
            subgraphs_destroy(copy);
            return NULL;
        }
    }
    return copy;
}

/* Spare links make room in turn. They have no queue, which would take a thread for each. */
bool subgraphs_redirect(struct subgraphs *client, const struct subgraph *subgraph, struct str url,
                        const struct config *config, uint32_t *route, struct diag *diag)
{
    if (subgraphs_find_route(client, subgraph->index, url, route))
        return true;
    for (uint32_t tried = 0; tried < client->spare_count; tried++) {
        uint32_t place = client->link_count + client->next_spare++ % client->spare_count;
        struct subgraph_link *link = &client->items[place];
        if (link->fetches > 0)
            continue;
        struct subgraph_link made = client->items[subgraph->index];
        made.fetches = 0;
        made.endpoint = endpoint_create(subgraph, url, config, NULL, false, diag);
        if (!made.endpoint)
            return false;
        if (!(made.client = http_client_create(made.endpoint->origin, made.loop))) {
            endpoint_release(made.endpoint);
            return diag_out_of_memory(diag);
        }
        http_client_destroy(link->client);
        endpoint_release(link->endpoint);
        *link = made;
        *route = place;
        return true;
    }
    return diag_fail(diag, DIAG_NO_OFFSET, "fetches to %d other URLs are under way", SPARE_LINKS);
}

void subgraphs_destroy(struct subgraphs *subgraphs)
{
    if (!subgraphs)
        return;
    for (uint32_t i = 0; i < subgraphs->link_count + subgraphs->spare_count; i++) {
        http_client_destroy(subgraphs->items[i].client);
        endpoint_release(subgraphs->items[i].endpoint);
    }
    memory_free(subgraphs, size_for(subgraphs->link_count + subgraphs->spare_count));
}
