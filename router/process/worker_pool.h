/* The workers, and the listener that feeds them. A worker is a thread with its own loop, connections, cache
 * and requests. The first accepts, and gives each connection to the one that has the fewest; so a process
 * with one worker passes nothing between threads.
 *
 * Threads: the main one, unless a function says otherwise. Others reach a running worker only through its
 * loop's mailbox. */
#ifndef ROUTER_PROCESS_WORKER_POOL_H
#define ROUTER_PROCESS_WORKER_POOL_H

#include <stdalign.h>

#include "net/loop_thread.h"
#include "net/server/listener.h"
#include "router/core/request.h"
#include "router/process/capacity.h"

enum { CACHE_LINE_BYTES = 64 };

struct worker {
    /* The connections that it has, and those on their way to it. Any thread may read it. */
    alignas(CACHE_LINE_BYTES) atomic_uint load;

    struct worker_pool *pool;
    struct loop_thread thread;
    struct http_service service;
    struct request_host host;
    struct loop_message stop, abort, done;
};

/* Set the first three members, and leave the rest zero. */
struct worker_pool {
    struct capacity capacity;
    uint32_t features;      /* whose paths the main listener has; see `struct site` */
    struct loop *main_loop; /* is stopped when the last worker has ended */

    struct worker *workers;
    atomic_bool is_ready;
    atomic_bool is_leaving; /* the process has been told to stop */
    alignas(CACHE_LINE_BYTES) atomic_uint requests_in_flight;
    atomic_uint requests_refused;

    alignas(CACHE_LINE_BYTES) uint32_t running;
    struct listener listener;
    struct loop_message stop;
    pthread_mutex_t hold; /* while it is held, a pool that is not stopped stays so, and reads its mail */
    bool is_stopped;      /* under `hold` */

    /* The first worker's. */
    uint32_t last_chosen;
    struct http_service shedding; /* connections that are past the limit, until they have read so */
    uint32_t shedding_count;
};

/* On return the router accepts connections. Returns false with `diag` filled. Either way, `worker_pool_free`
 * must follow. */
bool worker_pool_start(struct worker_pool *pool, struct generation *generation, struct diag *diag);

/* Closes the listener, and lets the workers end once their requests have been answered. Call it once. */
void worker_pool_stop(struct worker_pool *pool);
/* After `worker_pool_stop`: cuts the remaining requests short. Call it at most once. */
void worker_pool_abort(struct worker_pool *pool);

/* Moves all workers to a new generation, or none: false if memory or descriptors ran out, or the pool has
 * been stopped. Their most used operations are planned first, unless `is_stopping`, and counted in `planned`.
 * It waits for the workers, so it is for any thread but theirs. */
bool worker_pool_roll_out(struct worker_pool *pool, struct generation *generation, struct capacity capacity,
                          const atomic_bool *is_stopping, uint32_t *planned);

/* On its own thread: takes over a connected worker state, and serves new requests and connections by it. */
void worker_switch(struct worker *worker, struct worker_state *worker_state);

/* Waits for the workers of a pool that was stopped. */
void worker_pool_free(struct worker_pool *pool);

#endif
