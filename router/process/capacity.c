#include "router/process/capacity.h"

#include "base/diag.h"
#include "router/config/config.h"

enum {
    MIB = 1 << 20,
    MAX_DEFAULT_WORKERS = 64,
    UNCHARGED_BYTES = 16 * MIB, /* code, libraries and stacks */
    MIN_DEFAULT_MEMORY_BYTES = 8 * MIB,
    DEFAULT_CACHE_BYTES_PER_WORKER = 16 * MIB,
    MIN_FREE_MEMORY_BYTES = MIB / 2,
    OWN_DESCRIPTORS = 16,
    DESCRIPTORS_PER_WORKER = 3,
    EVENLY_SHARED_DESCRIPTORS = 16384,
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A container's limit also counts socket buffers and what malloc wastes, so a quarter of it is left over. A
 * machine has other processes to run. */
static size_t default_memory(const struct machine *machine)
{
    uint64_t bytes = machine->physical_bytes / 2;
    if (machine->cgroup_bytes < machine->physical_bytes) {
        bytes = machine->cgroup_bytes / 4 * 3;
        bytes -= least(bytes, UNCHARGED_BYTES);
    }
    return bytes < MIN_DEFAULT_MEMORY_BYTES ? MIN_DEFAULT_MEMORY_BYTES : (size_t)least(bytes, SIZE_MAX);
}

/* Half of the descriptors are left for connections to subgraphs, but only a quarter of those beyond the first
 * thousands: so many clients are mostly idle subscribers, who share theirs. */
static uint32_t default_connections(const struct machine *machine, uint32_t workers)
{
    uint64_t own = OWN_DESCRIPTORS + (uint64_t)DESCRIPTORS_PER_WORKER * workers;
    if (machine->descriptors < own + 2)
        return 1;
    uint64_t spare = machine->descriptors - own;
    return (uint32_t)(spare / 2 + (spare - least(spare, EVENLY_SHARED_DESCRIPTORS)) / 4);
}

struct capacity capacity_decide(const struct config *config, const struct machine *machine)
{
    struct capacity capacity = {
        .workers = config->workers,
        .max_connections = config->limits.max_connections,
        .memory_bytes = config->limits.memory_bytes,
        .cache_bytes = config->cache_bytes,
    };
    if (capacity.workers == 0)
        capacity.workers = (uint32_t)least(machine->cpus, MAX_DEFAULT_WORKERS);
    if (capacity.max_connections == 0)
        capacity.max_connections = default_connections(machine, capacity.workers);
    if (capacity.memory_bytes == 0)
        capacity.memory_bytes = default_memory(machine);
    if (capacity.cache_bytes == 0)
        capacity.cache_bytes = (size_t)least((uint64_t)DEFAULT_CACHE_BYTES_PER_WORKER * capacity.workers,
                                             capacity.memory_bytes / 4);
    /* A cache that could fill the budget would leave the router refusing every request. */
    capacity.cache_bytes = (size_t)least(capacity.cache_bytes, capacity.memory_bytes / 2);
    return capacity;
}

bool capacity_has_memory(struct capacity capacity, struct diag *diag)
{
    memory_release_spares();
    size_t needed = memory_in_use() + MIN_FREE_MEMORY_BYTES;
    return capacity.memory_bytes >= needed ||
           diag_fail(
               diag, DIAG_NO_OFFSET,
               "The memory budget (limits.max_memory) is %zu bytes, but this supergraph needs at least %zu.",
               capacity.memory_bytes, needed);
}
