/* Finds the chain of subgraph requests that determined how long an operation took. */
#ifndef ROUTER_CORE_CRITICAL_PATH_H
#define ROUTER_CORE_CRITICAL_PATH_H

#include "base/arena.h"
#include "planner/program.h"

/* One request to a subgraph. Its owner embeds it. */
struct timed_request {
    struct timed_request *next;
    uint32_t fetch; /* in the program */
    uint64_t start_us, end_us;
    bool has_ended, is_critical;
};

/* Zeroed, it is empty. */
struct timed_requests {
    struct timed_request *first, *last; /* in the order of leaving */
};

static inline void timed_requests_add(struct timed_requests *requests, struct timed_request *request)
{
    *(requests->last ? &requests->last->next : &requests->first) = request;
    requests->last = request;
}

/* The path leads back from the request that ended last, each time to the one that it waited for. Those that
 * have not ended count as ending at `end_us`. False if memory ran out. */
bool critical_path_mark(const struct timed_requests *requests, uint64_t end_us, const struct program *program,
                        struct arena *scratch);

#endif
