/* What the process may use of its machine or container. These calls read files, so they block. */
#ifndef ROUTER_PROCESS_MACHINE_H
#define ROUTER_PROCESS_MACHINE_H

#include <stdint.h>

#define MACHINE_UNLIMITED UINT64_MAX

struct machine {
    uint64_t cpus; /* a quota is rounded up */
    uint64_t physical_bytes;
    uint64_t cgroup_bytes;
    uint64_t descriptors;
};

/* Also raises the soft limit on descriptors to the hard one. */
struct machine machine_inspect(void);

/* Lowers `cpus` and `cgroup_bytes` to the tightest limits, of either cgroup version, from the process's own
 * group upwards. `membership` is the file /proc/self/cgroup, and `mount` the folder /sys/fs/cgroup. */
void machine_apply_cgroup(struct machine *machine, const char *membership, const char *mount);

#endif
