/* One worker's share of a generation: its cache and its connections to the subgraphs. Requests count their
 * references here, so that a warm one writes to nothing that another worker reads.
 *
 * Threads: that of its loop. */
#ifndef ROUTER_PIPELINE_LANE_H
#define ROUTER_PIPELINE_LANE_H

#include "router/generation.h"
#include "router/pipeline/cache.h"

struct loop;

struct lane {
    size_t references;
    struct generation *generation;
    struct cache cache; /* operations, and under each its programs */
    struct subgraph_client *client;
};

/* Retains the generation. Returns one reference, or NULL if memory ran out. */
struct lane *lane_create(struct generation *generation, struct loop *loop, size_t cache_bytes);

static inline struct lane *lane_retain(struct lane *lane)
{
    lane->references++;
    return lane;
}

void lane_release(struct lane *lane); /* Accepts NULL. */

#endif
