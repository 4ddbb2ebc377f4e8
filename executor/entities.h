/* Finds the rows that a fetch is for, and sorts them into entities. */
#ifndef EXECUTOR_ENTITIES_H
#define EXECUTOR_ENTITIES_H

#include "executor/state.h"

/* The batches' entities lie side by side, as do their representations in `scratch`, with commas between. */
struct gathering {
    struct batch *batches;
    uint32_t batch_count;
    uint32_t entity_count;
};

/* Gathers nothing if the execution is spent. */
struct gathering entities_gather(struct execution *e, const struct program_fetch *fetch);

#endif
