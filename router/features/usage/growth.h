/* Whether the time of an entity fetch grows with each entity as if that were a query to a database.
 *
 * It keeps the latest times for each doubling of the number of entities, so that rare large fetches are not
 * lost among small ones. Every pair of samples of different sizes then votes on whether the slope between
 * them is steeper than writing the answer explains (Kendall's test), and the estimate is the median slope
 * (Theil and Sen). So a fixed delay cancels out, waiting in a queue votes both ways, and an outlier is one
 * vote.
 *
 * Threads: any, with no lock. A zeroed one is empty. */
#ifndef ROUTER_FEATURES_USAGE_GROWTH_H
#define ROUTER_FEATURES_USAGE_GROWTH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { GROWTH_SIZES = 10, GROWTH_SAMPLES_PER_SIZE = 32 };

struct growth {
    _Atomic uint64_t samples[GROWTH_SIZES][GROWTH_SAMPLES_PER_SIZE];
    atomic_uint counts[GROWTH_SIZES];
    _Atomic uint64_t entities, values; /* of all answers */
    _Atomic uint64_t last_seen_ms;
};

struct growth_sample {
    uint32_t entities, values; /* the latter are the members of the answer's objects */
    uint64_t time_us, unix_ms;
};

/* Returns whether it has had only few of that size. */
bool growth_add(struct growth *growth, struct growth_sample sample);

struct growth_verdict {
    uint32_t us_per_entity; /* 0 unless it is too much */
    uint32_t samples;
};

struct growth_verdict growth_judge(const struct growth *growth);

#endif
