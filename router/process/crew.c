#include "router/process/crew.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/server/http1.h"
#include "net/server/server.h"
#include "router/http/service.h"
#include "router/subscription/hub.h"

enum { MAX_SHEDDING = 256 };

static const mode_t socket_modes[] = {
    [CONFIG_SOCKET_UMASK] = 0,
    [CONFIG_SOCKET_OWNER] = 0600,
    [CONFIG_SOCKET_GROUP] = 0660,
    [CONFIG_SOCKET_EVERYONE] = 0666,
};

/* Over TLS, saying why would take a handshake, which is what a full router can least afford. */
static void on_overflow(struct listener *listener, int fd)
{
    struct crew *crew = CONTAINER_OF(listener, struct crew, listener);
    if (worker_tls(&crew->workers[0]))
        close(fd);
    else
        http1_shed_at_once(&crew->shedding, fd);
}

/* Connections that are being shed take descriptors too, so there are only ever a few. */
static void shed(struct crew *crew, int fd)
{
    uint32_t limit = crew->commons.capacity.max_connections;
    log_limited(LOG_LEVEL_WARN, "A connection was shed: there are too many", LOG_INT("limit", limit));
    if (worker_tls(&crew->workers[0]) || crew->shedding_count >= MAX_SHEDDING ||
        crew->shedding_count >= 4 + limit / 4) {
        on_overflow(&crew->listener, fd);
        return;
    }
    crew->shedding_count++;
    http1_shed(&crew->shedding, fd);
}

static void on_shed_closed(struct http_service *service)
{
    CONTAINER_OF(service, struct crew, shedding)->shedding_count--;
}

/* Equal loads take turns. NULL if the process is full. */
static struct worker *choose_worker(struct crew *crew)
{
    uint32_t count = crew->commons.capacity.workers;
    uint32_t first = crew->last_chosen + 1;
    uint32_t total = 0;
    uint32_t lowest = UINT32_MAX;
    for (uint32_t i = first; i < first + count; i++) {
        uint32_t load = atomic_load(&crew->workers[i % count].load);
        total += load;
        if (load < lowest) {
            lowest = load;
            crew->last_chosen = i % count;
        }
    }
    return total < crew->commons.capacity.max_connections ? &crew->workers[crew->last_chosen] : NULL;
}

static void on_accept(struct listener *listener, int fd)
{
    struct crew *crew = CONTAINER_OF(listener, struct crew, listener);
    struct worker *worker = choose_worker(crew);
    if (!worker)
        shed(crew, fd);
    else if (!worker_adopt(worker, fd, listener->loop))
        worker_adopt(&crew->workers[0], fd, listener->loop);
}

static void stop_workers(struct crew *crew)
{
    for (uint32_t i = 0; i < crew->commons.capacity.workers; i++)
        worker_stop(&crew->workers[i]);
}

static void on_stop(struct loop_message *message)
{
    struct crew *crew = CONTAINER_OF(message, struct crew, stop);
    listener_accept_waiting(&crew->listener);
    listener_close(&crew->listener);
    server_abort(&crew->shedding);
    stop_workers(crew);
}

static void on_worker_done(struct worker_commons *commons)
{
    if (--CONTAINER_OF(commons, struct crew, commons)->running == 0)
        loop_stop(commons->main_loop);
}

/* False with errno set, as are the next two. */
static bool make_workers(struct crew *crew, struct generation *generation)
{
    size_t size = crew->commons.capacity.workers * sizeof(struct worker);
    crew->workers = aligned_alloc(alignof(struct worker), size);
    if (!crew->workers)
        return false;
    memset(crew->workers, 0, size);
    for (uint32_t i = 0; i < crew->commons.capacity.workers; i++) {
        if (!worker_init(&crew->workers[i], &crew->commons, generation))
            return false;
    }
    return true;
}

static bool start_accepting(struct crew *crew, const struct config *config)
{
    service_init(&crew->shedding, crew->workers[0].loop, config);
    crew->shedding.on_closed = on_shed_closed;
    return listener_start(&crew->listener, crew->workers[0].loop);
}

/* The first worker goes last, so that nothing is accepted unless all of them run. */
static bool start_threads(struct crew *crew)
{
    for (uint32_t i = crew->commons.capacity.workers; i-- > 0; crew->running++) {
        if (!worker_start(&crew->workers[i])) {
            int error = errno;
            stop_workers(crew);
            errno = error;
            return false;
        }
    }
    return true;
}

bool crew_start(struct crew *crew, struct generation *generation, struct capacity capacity,
                struct loop *main_loop, struct diag *diag)
{
    crew->commons.capacity = capacity;
    crew->commons.main_loop = main_loop;
    crew->commons.on_worker_done = on_worker_done;
    atomic_init(&crew->commons.is_ready, true);
    pthread_mutex_init(&crew->hold, NULL);
    crew->stop.deliver = on_stop;
    crew->listener.on_accept = on_accept;
    crew->listener.on_overflow = on_overflow;
    crew->listener.socket_mode = socket_modes[generation->config->socket_access];
    if (!listener_open(&crew->listener, generation->config->listen, diag))
        return false;
    if (make_workers(crew, generation) && start_accepting(crew, generation->config) && start_threads(crew))
        return true;

    char words[128];
    diag_fail(diag, DIAG_NO_OFFSET, "Cannot start %u workers: %s.", capacity.workers,
              strerror_r(errno, words, sizeof words));
    listener_close(&crew->listener);
    return false;
}

void crew_stop(struct crew *crew)
{
    pthread_mutex_lock(&crew->hold);
    crew->is_stopped = true;
    pthread_mutex_unlock(&crew->hold);
    loop_post(crew->workers[0].loop, &crew->stop);
}

bool crew_hold(struct crew *crew)
{
    pthread_mutex_lock(&crew->hold);
    if (!crew->is_stopped)
        return true;
    pthread_mutex_unlock(&crew->hold);
    return false;
}

void crew_let_go(struct crew *crew)
{
    pthread_mutex_unlock(&crew->hold);
}

void crew_abort(struct crew *crew)
{
    for (uint32_t i = 0; i < crew->commons.capacity.workers; i++)
        worker_abort(&crew->workers[i]);
}

void crew_free(struct crew *crew)
{
    uint32_t count = crew->workers ? crew->commons.capacity.workers : 0;
    for (uint32_t i = 0; i < count; i++)
        worker_join(&crew->workers[i]);
    hub_stop_all();
    for (uint32_t i = 0; i < count; i++)
        worker_free(&crew->workers[i]);
    free(crew->workers);
}
