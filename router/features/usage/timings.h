/* Times a sample of the entity fetches, by subgraph, type and selection, to find those that are N+1. The
 * times belong to no generation.
 *
 * Threads: any. A worker takes a lock only for a selection that it does not have in its cache. */
#ifndef ROUTER_FEATURES_USAGE_TIMINGS_H
#define ROUTER_FEATURES_USAGE_TIMINGS_H

#include "router/core/fetch.h"
#include "router/features/usage/report.h"

/* Of one worker state. */
struct worker_timings {
    struct cache cache;
    int credit; /* for samples */
};

void timings_start(void);
/* Once no worker has any left. */
void timings_stop(void);

void worker_timings_init(struct worker_timings *timings);

/* Starts zeroed. */
struct timed_fetch {
    struct cache_entry *entry; /* NULL if it is no sample */
    uint64_t start_us;
    uint32_t entities;
};

/* For an entity fetch, while there is credit. The second follows for a sample, also if it has no result. */
void timings_begin(struct worker_timings *timings, const struct fetch *fetch, struct timed_fetch *timed);
void timings_end(struct worker_timings *timings, const struct fetch *fetch, const struct timed_fetch *timed);

/* As a feature's `describe_fetch`. */
void timings_describe(const struct request *request, uint32_t fetch, struct buffer *json);

/* Adds the findings. Runs under a guard. */
void timings_report(struct usage_report *report);

#endif
