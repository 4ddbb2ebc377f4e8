/* Counts requests by keys that clients choose, in bounded memory, so that junk cannot push out the busiest.
 *
 * When it is full, the quarter with the fewest requests goes. A newcomer inherits nobody's count, as it would
 * in Space-Saving, where a million names that each came once outrank one that came a hundred times. So that a
 * steady newcomer still gets in, dropped counts go to a sketch, and return with their key. Each of its slots
 * is a majority vote, so a count is never too high, and is exact if nothing has been dropped.
 *
 * Threads: one at a time. */
#ifndef ROUTER_FEATURES_USAGE_RANKING_H
#define ROUTER_FEATURES_USAGE_RANKING_H

#include "base/cache.h"
#include "router/features/usage/report.h"

struct ranked {
    struct hash_entry link;
    struct usage_count count;
    struct cache_entry *detail; /* pinned, and counted as part of its size; may be NULL */
    struct str key;
};

/* Set the first three members, and leave the rest zero. */
struct ranking {
    uint32_t max_count;
    size_t max_bytes;
    struct cache *details;

    bool has_overflowed;
    struct ranked **items; /* in no order */
    uint32_t count;
    size_t bytes;
    struct hash_table table;
    struct dropped_count {
        uint64_t hash, requests;
    } * sketch;
};

/* Copies the key. A new one keeps `detail`. Running out of memory counts as an overflow. */
void ranking_add(struct ranking *ranking, struct str key, struct cache_entry *detail,
                 struct usage_count count);

void ranking_free(struct ranking *ranking);

#endif
