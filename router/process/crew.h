/* The workers, and the listener that feeds them. The first worker accepts, and gives each connection to the
 * one that has the fewest; so a process with one worker passes nothing between threads.
 *
 * Threads: the main one, unless a function says otherwise. */
#ifndef ROUTER_PROCESS_CREW_H
#define ROUTER_PROCESS_CREW_H

#include "net/server/listener.h"
#include "router/process/worker.h"

struct crew {
    struct worker_commons commons;
    struct worker *workers;
    uint32_t running;
    struct listener listener;
    struct loop_message stop;
    pthread_mutex_t hold;
    bool is_stopped; /* under `hold` */

    /* The first worker's. */
    uint32_t last_chosen;
    struct http_service shedding; /* connections that are past the limit, until they have read so */
    uint32_t shedding_count;
};

/* For a zeroed crew. On return the router accepts connections. Returns false with `diag` filled. Either way,
 * `crew_free` must follow. When the last worker has ended, `main_loop` is stopped. */
bool crew_start(struct crew *crew, struct generation *generation, struct capacity capacity,
                struct loop *main_loop, struct diag *diag);

/* Closes the listener, and lets the workers end once their requests have been answered. Call it once. */
void crew_stop(struct crew *crew);
/* After `crew_stop`: cuts the remaining requests short. Call it at most once. */
void crew_abort(struct crew *crew);

/* For any thread but a worker's. Until `crew_let_go`, every worker reads its mail, and `crew_stop` waits.
 * False, with nothing held, once the crew has been stopped. */
bool crew_hold(struct crew *crew);
void crew_let_go(struct crew *crew);

/* Waits for the workers of a crew that was stopped. */
void crew_free(struct crew *crew);

#endif
