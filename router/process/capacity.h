/* The sizes of the process: what the config says, and where it is silent, what suits its machine or
 * container. What reads the machine's files blocks. */
#ifndef ROUTER_PROCESS_CAPACITY_H
#define ROUTER_PROCESS_CAPACITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct config;
struct diag;

#define MACHINE_UNLIMITED UINT64_MAX

struct machine {
    uint64_t cpus; /* a quota is rounded up */
    uint64_t physical_bytes;
    uint64_t cgroup_bytes;
    uint64_t descriptors;
    uint64_t address_bytes; /* what `ulimit -v` or `-d` left at the start; 0 if neither is set */
};

/* Also raises the soft limit on descriptors to the hard one. */
struct machine machine_inspect(void);

/* Lowers `cpus` and `cgroup_bytes` to the tightest limits, of either cgroup version, from the process's own
 * group upwards. `membership` is the file /proc/self/cgroup, and `mount` the folder /sys/fs/cgroup. */
void machine_apply_cgroup(struct machine *machine, const char *membership, const char *mount);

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
