/* Finds out how many requests a subgraph works on at once, from how its answers slow down as more are sent.
 * Past that number, twice as many take twice as long; a subgraph that is merely slow takes as long as ever.
 *
 * Threads: one at a time. */
#ifndef ROUTER_FEATURES_MERGING_CONGESTION_H
#define ROUTER_FEATURES_MERGING_CONGESTION_H

#include <stdint.h>

enum { CONGESTION_LEVELS = 12 };

/* A moving average, which one slow query does not move far. */
struct usual_time {
    uint64_t mean_us;
    uint32_t samples;
};

void usual_time_add(struct usual_time *time, uint64_t took_us);

/* Zeroed, it knows nothing. Level n has the requests that made up to 2^n in flight. */
struct congestion {
    struct usual_time times[CONGESTION_LEVELS];
    uint64_t sampled_ms[CONGESTION_LEVELS];
    uint32_t slow_level; /* the lowest that is much slower than the one below; 0 if there is none */
};

/* `in_flight` counts the request itself, as it was sent. */
void congestion_note(struct congestion *congestion, uint32_t in_flight, uint64_t took_us, uint64_t now_ms);

/* With this many requests in flight it is busy. UINT32_MAX if no number is known to make it so. */
uint32_t congestion_limit(const struct congestion *congestion, uint64_t now_ms);

#endif
