#include "router/pipeline/lane.h"

#include "router/subgraph/fetch.h"

struct lane *lane_create(struct generation *generation, struct loop *loop, size_t cache_bytes)
{
    struct lane *lane = memory_alloc(sizeof *lane);
    if (!lane)
        return NULL;
    generation_retain(generation);
    lane->references = 1;
    lane->generation = generation;
    cache_init(&lane->cache, cache_bytes);
    lane->cache.is_metered = true;
    lane->client = subgraph_client_create(generation->subgraphs, loop);
    if (lane->client)
        return lane;
    lane_release(lane);
    return NULL;
}

void lane_release(struct lane *lane)
{
    if (!lane || --lane->references > 0)
        return;
    subgraph_client_destroy(lane->client);
    cache_free(&lane->cache);
    generation_release(lane->generation);
    memory_free(lane, sizeof *lane);
}
