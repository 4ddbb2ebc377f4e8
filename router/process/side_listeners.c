#include "router/process/side_listeners.h"

#include "net/loop.h"
#include "net/server/server.h"

enum { MAX_CONNECTIONS = 256 };

static void on_request(struct http_service *service, struct server_exchange *exchange)
{
    struct side_listener *side = CONTAINER_OF(service, struct side_listener, service);
    side->site.is_ready = atomic_load(side->all->is_ready);
    http_serve(exchange, &side->site);
}

static void on_closed(struct http_service *service)
{
    CONTAINER_OF(service, struct side_listener, service)->connection_count--;
}

static void on_overflow(struct listener *listener, int fd)
{
    server_shed_at_once(&CONTAINER_OF(listener, struct side_listener, listener)->service, fd);
}

static void on_accept(struct listener *listener, int fd)
{
    struct side_listener *side = CONTAINER_OF(listener, struct side_listener, listener);
    if (side->connection_count >= side->max_connections) {
        on_overflow(listener, fd);
        return;
    }
    side->connection_count++;
    server_serve(&side->service, fd, NULL);
}

/* The one at that address, which it opens if there is none. `addresses` are those of the others. Features
 * that name one setting share a listener even if its port is 0. */
static struct side_listener *find_or_open(struct side_listeners *all, struct str *addresses,
                                          struct str address, const struct generation *generation,
                                          struct diag *diag)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (addresses[i].ptr == address.ptr || config_is_same_listener(addresses[i], address))
            return &all->items[i];
    addresses[all->count] = address;
    struct side_listener *side = &all->items[all->count++];
    *side = (struct side_listener){
        .all = all,
        .site = { .host = &all->host, .generation = generation },
        .listener = { .on_accept = on_accept, .on_overflow = on_overflow },
        .max_connections = MAX_CONNECTIONS,
    };
    service_init(&side->service, all->host.loop, generation->config);
    side->service.on_request = on_request;
    side->service.on_closed = on_closed;
    bool is_open = listener_open(&side->listener, address, diag) &&
                   (listener_start(&side->listener, all->host.loop) || diag_out_of_memory(diag));
    return is_open ? side : NULL;
}

/* Apollo Router's configs often give the main address, to have something served beside GraphQL. */
static bool is_apart(struct str address, const struct config *config)
{
    return address.ptr && !config_is_same_listener(address, config->listen);
}

bool side_listeners_start(struct side_listeners *all, const struct generation *generation, struct diag *diag)
{
    const struct config *config = generation->config;
    struct str addresses[COUNT_OF(all->items)];
    if (config->health.enabled && is_apart(config->health.listen, config)) {
        struct side_listener *side = find_or_open(all, addresses, config->health.listen, generation, diag);
        if (!side)
            return false;
        side->site.has_health = true;
    }
    FEATURES_EACH (feature) {
        const struct feature_address address =
            feature->address ? feature->address(config) : (struct feature_address){ 0 };
        if (!is_apart(address.listen, config)) {
            all->main_features |= 1U << feature->index;
            continue;
        }
        struct side_listener *side = find_or_open(all, addresses, address.listen, generation, diag);
        if (!side)
            return false;
        side->site.features |= 1U << feature->index;
        if (address.max_connections > side->max_connections)
            side->max_connections = address.max_connections;
    }
    return true;
}

const struct listener *side_listeners_find(const struct side_listeners *all, const struct feature *feature)
{
    for (const struct side_listener *side = all->items; side < all->items + all->count; side++)
        if (feature ? site_has(&side->site, feature) : side->site.has_health)
            return &side->listener;
    return NULL;
}

void side_listeners_configure(struct side_listeners *all, const struct generation *generation)
{
    for (uint32_t i = 0; i < all->count; i++) {
        all->items[i].site.generation = generation;
        service_configure(&all->items[i].service, generation->config);
    }
}

void side_listeners_close(struct side_listeners *all)
{
    for (uint32_t i = 0; i < all->count; i++) {
        listener_close(&all->items[i].listener);
        server_abort(&all->items[i].service);
    }
    while (all->host.awaited_replies > 0)
        loop_run_once(all->host.loop, -1);
}
