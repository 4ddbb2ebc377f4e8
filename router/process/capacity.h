/* The sizes of the process: what the config says, and where it is silent, what suits the machine. */
#ifndef ROUTER_PROCESS_CAPACITY_H
#define ROUTER_PROCESS_CAPACITY_H

#include <stdbool.h>
#include <stddef.h>

#include "router/process/machine.h"

struct config;
struct diag;

struct capacity {
    uint32_t workers;
    uint32_t max_connections;
    size_t memory_bytes;
    size_t cache_bytes; /* of all workers together */
};

struct capacity capacity_decide(const struct config *config, const struct machine *machine);

/* Whether the memory budget holds what is in use, with room for requests. If not, fills `diag`. */
bool capacity_has_memory(struct capacity capacity, struct diag *diag);

#endif
