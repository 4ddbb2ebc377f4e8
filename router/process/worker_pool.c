#include "router/process/worker_pool.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/server/server.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

static METRIC open_connections = { GAUGE("apollo.router.open_connections", "Connections from clients."),
                                   { FIXED_LABEL("http.connection.state", "active") } };

enum { MAX_SHEDDING = 256, SHEDDING_TIMEOUT_MS = 200 };

struct arrival {
    struct loop_message message;
    struct worker *worker;
    int fd;
};

static void on_request(struct http_service *service, struct server_exchange *exchange)
{
    struct worker *worker = CONTAINER_OF(service, struct worker, service);
    service->sends_clients_away = atomic_load_explicit(&worker->pool->is_leaving, memory_order_relaxed);
    const struct site site = {
        .host = &worker->host,
        .generation = worker->host.worker_state->generation,
        .features = worker->pool->features,
        .has_health = true,
        .is_ready = atomic_load_explicit(&worker->pool->is_ready, memory_order_relaxed),
    };
    http_serve(exchange, &site);
}

static void on_body_refused(struct http_service *service, const struct server_exchange *exchange, int status,
                            const char *json)
{
    const struct worker *worker = CONTAINER_OF(service, struct worker, service);
    const struct config *config = worker->host.worker_state->generation->config;
    FEATURES_EACH (feature)
        if (feature->note_refused_body && config_is_graphql_path(config, exchange->path))
            feature->note_refused_body(config, exchange, status, str_from(json));
}

static uint32_t add_headers(const struct http_service *service, const struct server_exchange *exchange,
                            struct http_header items[HTTP_MAX_ADDED_HEADERS])
{
    const struct generation *generation =
        CONTAINER_OF(service, struct worker, service)->host.worker_state->generation;
    struct http_headers headers = { items, 0 };
    for (step_chain step = generation->chains.add_headers; *step; step++)
        (*step)->add_headers(generation->config, exchange, &headers);
    return headers.count;
}

static void activate(struct worker *worker, struct worker_state *worker_state)
{
    worker_state_activate(worker_state);
    worker->service.add_headers = *host_chains(&worker->host)->add_headers ? add_headers : NULL;
    service_configure(&worker->service, worker_state->generation->config);
}

static void on_closed(struct http_service *service)
{
    atomic_fetch_sub(&CONTAINER_OF(service, struct worker, service)->load, 1);
    metrics_add(&open_connections, 0, -1);
}

/* For new connections; NULL if they are in clear text. Only on the worker's thread. */
static struct ssl_ctx_st *worker_tls(const struct worker *worker)
{
    return worker->host.worker_state->generation->tls;
}

static void serve_connection(struct worker *worker, int fd)
{
    metrics_add(&open_connections, 0, 1);
    server_serve(&worker->service, fd, worker_tls(worker));
}

static void on_arrival(struct loop_message *message)
{
    struct arrival *arrival = CONTAINER_OF(message, struct arrival, message);
    serve_connection(arrival->worker, arrival->fd);
    memory_free(arrival, sizeof *arrival);
}

static void on_worker_stop(struct loop_message *message)
{
    struct worker *worker = CONTAINER_OF(message, struct worker, stop);
    worker->thread.is_stopping = true;
    request_host_stop(&worker->host);
    server_stop(&worker->service);
}

static void on_abort(struct loop_message *message)
{
    struct worker *worker = CONTAINER_OF(message, struct worker, abort);
    server_abort(&worker->service);
    request_host_cancel_all(&worker->host);
}

static void on_done(struct loop_message *message)
{
    struct worker_pool *pool = CONTAINER_OF(message, struct worker, done)->pool;
    if (--pool->running == 0)
        loop_stop(pool->main_loop);
}

static bool admit_the_same_clients(const struct tls_options *a, const struct tls_options *b)
{
    return (a->key.len > 0) == (b->key.len > 0) && str_equal(a->client_authorities, b->client_authorities) &&
           a->requires_client_certificate == b->requires_client_certificate;
}

void worker_switch(struct worker *worker, struct worker_state *worker_state)
{
    /* Otherwise an open connection would get around the new rules for as long as it lasted. */
    if (!admit_the_same_clients(&worker->host.worker_state->generation->config->tls,
                                &worker_state->generation->config->tls)) {
        /* First, since a WebSocket that is closing would keep the error from its client. */
        request_host_end_subscriptions(
            &worker->host, "SUBSCRIPTION_CONFIG_RELOAD",
            "The router's TLS settings have changed. Reconnect, and subscribe again.");
        server_dismiss(&worker->service);
    }
    activate(worker, worker_state);
}

/* A mutation whose client has gone is a request without a connection. */
static bool has_work(struct loop_thread *thread)
{
    const struct worker *worker = CONTAINER_OF(thread, struct worker, thread);
    return !list_is_empty(&worker->service.connections) || !list_is_empty(&worker->host.requests) ||
           worker->host.awaited_replies > 0;
}

static void on_end(struct loop_thread *thread)
{
    struct worker *worker = CONTAINER_OF(thread, struct worker, thread);
    worker_state_release(worker->host.worker_state);
    worker->host.worker_state = NULL;
    loop_post(worker->pool->main_loop, &worker->done);
}

/* False with errno set, as are `make_workers` and `start_threads`. */
static bool init_worker(struct worker *worker, struct worker_pool *pool, struct generation *generation)
{
    *worker = (struct worker){
        .pool = pool,
        .thread = { .is_deep = true, .has_work = has_work, .on_end = on_end },
        .host = { .loop = loop_create(),
                  .admission = { .taken = &pool->requests_in_flight,
                                 .worker_count = pool->capacity.workers,
                                 .refused = &pool->requests_refused,
                                 .connections = generation->config->limits.max_connections
                                                    ? 0
                                                    : pool->capacity.max_connections } },
        .stop.deliver = on_worker_stop,
        .abort.deliver = on_abort,
        .done.deliver = on_done,
    };
    if (!worker->host.loop)
        return false;
    list_init(&worker->host.requests);
    service_init(&worker->service, worker->host.loop, generation->config);
    worker->service.on_request = on_request;
    worker->service.on_body_refused = on_body_refused;
    worker->service.on_closed = on_closed;

    struct worker_state *worker_state =
        worker_state_create(generation, pool->capacity.cache_bytes / pool->capacity.workers);
    if (!worker_state || !worker_state_connect(worker_state, &worker->host, NULL)) {
        worker_state_release(worker_state);
        errno = ENOMEM;
        return false;
    }
    activate(worker, worker_state);
    return true;
}

static const mode_t socket_modes[] = {
    [CONFIG_SOCKET_UMASK] = 0,
    [CONFIG_SOCKET_OWNER] = 0600,
    [CONFIG_SOCKET_GROUP] = 0660,
    [CONFIG_SOCKET_EVERYONE] = 0666,
};

/* Over TLS, saying why would take a handshake, which is what a full router can least afford. */
static void on_overflow(struct listener *listener, int fd)
{
    struct worker_pool *pool = CONTAINER_OF(listener, struct worker_pool, listener);
    if (worker_tls(&pool->workers[0]))
        close(fd);
    else
        server_shed_at_once(&pool->shedding, fd);
}

/* Connections that are being shed take descriptors too, so there are only ever a few. */
static void shed(struct worker_pool *pool, int fd)
{
    uint32_t limit = pool->capacity.max_connections;
    log_limited(LOG_LEVEL_WARN, "A connection was shed: there are too many", LOG_INT("limit", limit));
    if (worker_tls(&pool->workers[0]) || pool->shedding_count >= MAX_SHEDDING ||
        pool->shedding_count >= 4 + limit / 4) {
        on_overflow(&pool->listener, fd);
        return;
    }
    pool->shedding_count++;
    server_serve(&pool->shedding, fd, NULL);
}

/* Only a probe of liveness is served: a router that is full must not be restarted for it. */
static void on_shed_request(struct http_service *service, struct server_exchange *exchange)
{
    struct worker *worker = CONTAINER_OF(service, struct worker_pool, shedding)->workers;
    const struct config *config = worker->host.worker_state->generation->config;
    if (config->health.enabled && path_equal(exchange->path, config->health.path) &&
        str_equal_ignoring_case(exchange->query, STR("live")))
        on_request(&worker->service, exchange);
    else
        reply_shed(exchange);
}

static void on_shed_closed(struct http_service *service)
{
    CONTAINER_OF(service, struct worker_pool, shedding)->shedding_count--;
}

/* Equal loads take turns. NULL if the process is full. */
static struct worker *choose_worker(struct worker_pool *pool)
{
    uint32_t count = pool->capacity.workers;
    uint32_t first = pool->last_chosen + 1;
    uint32_t total = 0;
    uint32_t lowest = UINT32_MAX;
    for (uint32_t i = first; i < first + count; i++) {
        uint32_t load = atomic_load(&pool->workers[i % count].load);
        total += load;
        if (load < lowest) {
            lowest = load;
            pool->last_chosen = i % count;
        }
    }
    return total < pool->capacity.max_connections ? &pool->workers[pool->last_chosen] : NULL;
}

static void on_accept(struct listener *listener, int fd)
{
    struct worker_pool *pool = CONTAINER_OF(listener, struct worker_pool, listener);
    struct worker *worker = choose_worker(pool);
    if (!worker) {
        shed(pool, fd);
        return;
    }
    /* Without the memory to pass it on, this worker keeps it. */
    struct arrival *arrival = worker == pool->workers ? NULL : memory_alloc(sizeof *arrival);
    atomic_fetch_add(&(arrival ? worker : pool->workers)->load, 1);
    if (arrival) {
        *arrival = (struct arrival){ .message.deliver = on_arrival, .worker = worker, .fd = fd };
        loop_post(worker->host.loop, &arrival->message);
    } else {
        serve_connection(pool->workers, fd);
    }
}

/* From the thread that gave them their connections, so that none comes later. */
static void stop_workers(struct worker_pool *pool)
{
    for (uint32_t i = 0; i < pool->capacity.workers; i++)
        loop_post(pool->workers[i].host.loop, &pool->workers[i].stop);
}

static void on_stop(struct loop_message *message)
{
    struct worker_pool *pool = CONTAINER_OF(message, struct worker_pool, stop);
    listener_accept_waiting(&pool->listener);
    listener_close(&pool->listener);
    server_abort(&pool->shedding);
    stop_workers(pool);
}

static bool make_workers(struct worker_pool *pool, struct generation *generation)
{
    size_t size = pool->capacity.workers * sizeof(struct worker);
    pool->workers = aligned_alloc(alignof(struct worker), size);
    if (!pool->workers)
        return false;
    memset(pool->workers, 0, size);
    for (uint32_t i = 0; i < pool->capacity.workers; i++) {
        if (!init_worker(&pool->workers[i], pool, generation))
            return false;
    }
    service_init(&pool->shedding, pool->workers[0].host.loop, generation->config);
    pool->shedding.is_shedding = pool->shedding.sends_clients_away = true;
    pool->shedding.limits = (struct http_server_limits){ .head = pool->shedding.limits.head,
                                                         .head_timeout_ms = SHEDDING_TIMEOUT_MS,
                                                         .write_timeout_ms = SHEDDING_TIMEOUT_MS };
    pool->shedding.on_request = on_shed_request;
    pool->shedding.on_closed = on_shed_closed;
    return listener_start(&pool->listener, pool->workers[0].host.loop);
}

/* The first worker goes last, so that nothing is accepted unless all of them run. */
static bool start_threads(struct worker_pool *pool)
{
    for (uint32_t i = pool->capacity.workers; i-- > 0; pool->running++) {
        if (!loop_thread_start(&pool->workers[i].thread, "router-worker", pool->workers[i].host.loop)) {
            int error = errno;
            stop_workers(pool);
            errno = error;
            return false;
        }
    }
    return true;
}

bool worker_pool_start(struct worker_pool *pool, struct generation *generation, struct diag *diag)
{
    atomic_init(&pool->is_ready, true);
    pthread_mutex_init(&pool->hold, NULL);
    pool->stop.deliver = on_stop;
    pool->listener.on_accept = on_accept;
    pool->listener.on_overflow = on_overflow;
    pool->listener.socket_mode = socket_modes[generation->config->socket_access];
    if (!listener_open(&pool->listener, generation->config->listen, diag))
        return false;
    if (make_workers(pool, generation) && start_threads(pool))
        return true;

    diag_fail(diag, DIAG_NO_OFFSET, "Cannot start %u workers: %s.", pool->capacity.workers, strerror(errno));
    listener_close(&pool->listener);
    return false;
}

void worker_pool_stop(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->hold);
    pool->is_stopped = true;
    pthread_mutex_unlock(&pool->hold);
    loop_post(pool->workers[0].host.loop, &pool->stop);
}

void worker_pool_abort(struct worker_pool *pool)
{
    for (uint32_t i = 0; i < pool->capacity.workers; i++)
        loop_post(pool->workers[i].host.loop, &pool->workers[i].abort);
}

void worker_pool_free(struct worker_pool *pool)
{
    uint32_t count = pool->workers ? pool->capacity.workers : 0;
    for (uint32_t i = 0; i < count; i++)
        loop_thread_join(&pool->workers[i].thread);
    FEATURES_EACH (feature)
        if (feature->drain)
            feature->drain();
    for (uint32_t i = 0; i < count; i++) {
        worker_state_release(pool->workers[i].host.worker_state);
        loop_destroy(pool->workers[i].host.loop);
    }
    free(pool->workers);
}
