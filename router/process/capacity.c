#include "router/process/capacity.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/file.h"
#include "base/thread.h"
#include "router/config/config.h"

enum { MAX_FILE_BYTES = 64 * 1024, MAX_DESCRIPTORS = 1 << 20 };

struct numbers {
    uint64_t first, second; /* 0 where the file is missing, or says "max" or -1 */
};

static struct numbers read_numbers(const char *mount, const char *controller, struct str group,
                                   const char *name)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s%s%.*s/%s", mount, controller, STR_ARG(group), name);
    struct numbers numbers = { 0 };
    struct buffer text = { 0 };
    struct diag diag;
    if (file_read(path, MAX_FILE_BYTES, &text, &diag) && text.data[0] != '-') {
        char *rest;
        numbers.first = strtoull(text.data, &rest, 10);
        numbers.second = strtoull(rest, NULL, 10);
    }
    buffer_free(&text);
    return numbers;
}

static void lower(uint64_t *limit, uint64_t value)
{
    if (value > 0 && value < *limit)
        *limit = value;
}

static void apply_quota(struct machine *machine, uint64_t quota, uint64_t period)
{
    if (period > 0)
        lower(&machine->cpus, quota / period + (quota % period > 0));
}

static void apply_group(struct machine *machine, const char *mount, struct str controllers, struct str group)
{
    if (controllers.len == 0) {
        struct numbers cpu = read_numbers(mount, "", group, "cpu.max");
        apply_quota(machine, cpu.first, cpu.second);
        lower(&machine->cgroup_bytes, read_numbers(mount, "", group, "memory.max").first);
    }
    while (controllers.len > 0) {
        struct str controller = str_cut(&controllers, ',');
        if (str_equal(controller, STR("cpu")))
            apply_quota(machine, read_numbers(mount, "/cpu", group, "cpu.cfs_quota_us").first,
                        read_numbers(mount, "/cpu", group, "cpu.cfs_period_us").first);
        if (str_equal(controller, STR("memory")))
            lower(&machine->cgroup_bytes,
                  read_numbers(mount, "/memory", group, "memory.limit_in_bytes").first);
    }
}

/* A line is "ID:CONTROLLERS:/GROUP". A container may have its own group mounted as the root, and then only
 * the last step finds anything. */
static void apply_line(struct machine *machine, const char *mount, struct str line)
{
    str_cut(&line, ':');
    struct str controllers = str_cut(&line, ':');
    while (line.len > 1) {
        apply_group(machine, mount, controllers, line);
        while (line.len > 0 && line.ptr[--line.len] != '/')
            continue;
    }
    apply_group(machine, mount, controllers, STR(""));
}

void machine_apply_cgroup(struct machine *machine, const char *membership, const char *mount)
{
    struct buffer text = { 0 };
    struct diag diag;
    if (file_read(membership, MAX_FILE_BYTES, &text, &diag)) {
        for (struct str rest = buffer_str(&text); rest.len > 0;)
            apply_line(machine, mount, str_cut(&rest, '\n'));
    }
    buffer_free(&text);
}

static uint64_t count_cpus(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                     : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (uint64_t)count : 1;
}

static uint64_t raise_descriptor_limit(void)
{
    struct rlimit limit = { 1024, 1024 };
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = { MIN(limit.rlim_max, MAX_DESCRIPTORS), limit.rlim_max };
    if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return limit.rlim_cur < MAX_DESCRIPTORS ? limit.rlim_cur : MAX_DESCRIPTORS;
}

/* What the limits on address space and on data leave, or 0 if there are none. */
static uint64_t measure_address_room(void)
{
    uint64_t room = MACHINE_UNLIMITED;
    uint64_t used = read_numbers("/proc/self", "", STR(""), "statm").first * (uint64_t)sysconf(_SC_PAGESIZE);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        lower(&room, limit.rlim_cur > used ? limit.rlim_cur - used : 1);
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        lower(&room, limit.rlim_cur);
    return room < MACHINE_UNLIMITED ? room : 0;
}

struct machine machine_inspect(void)
{
    /* Measured at the start: later, what is in use includes the budget and the stacks. */
    static uint64_t address_bytes;
    if (address_bytes == 0)
        address_bytes = measure_address_room();
    long pages = sysconf(_SC_PHYS_PAGES);
    struct machine machine = {
        .cpus = count_cpus(),
        .physical_bytes = pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : MACHINE_UNLIMITED,
        .cgroup_bytes = MACHINE_UNLIMITED,
        .descriptors = raise_descriptor_limit(),
        .address_bytes = address_bytes,
    };
    machine_apply_cgroup(&machine, "/proc/self/cgroup", "/sys/fs/cgroup");
    return machine;
}

enum {
    MIB = 1 << 20,
    MAX_DEFAULT_WORKERS = 64,
    UNCHARGED_BYTES = 16 * MIB, /* code, libraries and stacks */
    MIN_DEFAULT_MEMORY_BYTES = 8 * MIB,
    DEFAULT_CACHE_BYTES_PER_WORKER = 192 * MIB,
    MIN_FREE_MEMORY_BYTES = MIB / 2,
    OWN_DESCRIPTORS = 16,
    DESCRIPTORS_PER_WORKER = 3,
    EVENLY_SHARED_DESCRIPTORS = 16384,
};

/* A container's limit also counts socket buffers and what malloc wastes, so a quarter of it is left over. A
 * machine has other processes to run. */
static size_t default_memory(const struct machine *machine)
{
    uint64_t bytes = machine->physical_bytes / 2;
    if (machine->cgroup_bytes < machine->physical_bytes) {
        bytes = machine->cgroup_bytes / 4 * 3;
        bytes -= MIN(bytes, UNCHARGED_BYTES);
    }
    return bytes < MIN_DEFAULT_MEMORY_BYTES ? MIN_DEFAULT_MEMORY_BYTES : (size_t)MIN(bytes, SIZE_MAX);
}

/* Each worker has a deep stack, as do the reloader and the background. Half of the rest is left for other
 * threads, for gaps in the heap, and for libraries, some of which do not survive a failed allocation. */
static size_t addressable_memory(const struct machine *machine, uint32_t workers)
{
    uint64_t stacks = (uint64_t)THREAD_DEEP_STACK_BYTES * (workers + 2);
    return MAX((machine->address_bytes - MIN(machine->address_bytes, stacks)) / 2, MIN_DEFAULT_MEMORY_BYTES);
}

static uint32_t default_workers(const struct machine *machine)
{
    uint64_t count = MIN(machine->cpus, MAX_DEFAULT_WORKERS);
    if (machine->address_bytes > 0)
        lower(&count, MAX(machine->address_bytes / 4 / THREAD_DEEP_STACK_BYTES, 1));
    return (uint32_t)count;
}

/* Half of the descriptors are left for connections to subgraphs, but only a quarter of those beyond the first
 * thousands: so many clients are mostly idle subscribers, who share theirs. */
static uint32_t default_connections(const struct machine *machine, uint32_t workers)
{
    uint64_t own = OWN_DESCRIPTORS + (uint64_t)DESCRIPTORS_PER_WORKER * workers;
    if (machine->descriptors < own + 2)
        return 1;
    uint64_t spare = machine->descriptors - own;
    return (uint32_t)(spare / 2 + (spare - MIN(spare, EVENLY_SHARED_DESCRIPTORS)) / 4);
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
        capacity.workers = default_workers(machine);
    if (capacity.max_connections == 0)
        capacity.max_connections = default_connections(machine, capacity.workers);
    if (capacity.memory_bytes == 0)
        capacity.memory_bytes = default_memory(machine);
    if (machine->address_bytes > 0)
        capacity.memory_bytes = MIN(capacity.memory_bytes, addressable_memory(machine, capacity.workers));
    if (capacity.cache_bytes == 0)
        capacity.cache_bytes = (size_t)MIN((uint64_t)DEFAULT_CACHE_BYTES_PER_WORKER * capacity.workers,
                                           capacity.memory_bytes / 4);
    /* A cache that could fill the budget would leave the router refusing every request. */
    capacity.cache_bytes = (size_t)MIN(capacity.cache_bytes, capacity.memory_bytes / 2);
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
