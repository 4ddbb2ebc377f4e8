#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "router/config/config.h"
#include "router/core/worker_state.h"
#include "router/process/capacity.h"

#define MIB(count) ((uint64_t)(count) << 20)

static void write_file(const char *root, const char *name, const char *text)
{
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + strlen(root), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void cgroups_lower_the_limits(void **state)
{
    (void)state;
    static const struct {
        const char *name, *membership;
        const char *files[3][2];
        uint64_t cpus, bytes;
    } rows[] = {
        { "no limits",
          "0::/\n",
          { { "cpu.max", "max 100000\n" }, { "memory.max", "max\n" } },
          8,
          MACHINE_UNLIMITED },
        { "a container",
          "0::/\n",
          { { "cpu.max", "150000 100000\n" }, { "memory.max", "4096\n" } },
          2,
          4096 },
        { "a fraction of a CPU", "0::/a\n", { { "cpu.max", "10000 100000\n" } }, 1, MACHINE_UNLIMITED },
        { "more than the machine", "0::/\n", { { "cpu.max", "1600000 100000\n" } }, 8, MACHINE_UNLIMITED },
        { "a tighter ancestor",
          "0::/a/b/c\n",
          { { "a/b/c/memory.max", "900\n" }, { "a/memory.max", "500\n" }, { "z/memory.max", "1\n" } },
          8,
          500 },
        { "version 1",
          "5:memory:/pod\n4:cpu,cpuacct:/pod\n",
          { { "memory/memory.limit_in_bytes", "700\n" },
            { "cpu/pod/cpu.cfs_quota_us", "300\n" },
            { "cpu/pod/cpu.cfs_period_us", "100\n" } },
          3,
          700 },
        { "version 1, no quota",
          "4:cpu:/\n",
          { { "cpu/cpu.cfs_quota_us", "-1\n" }, { "cpu/cpu.cfs_period_us", "100\n" } },
          8,
          MACHINE_UNLIMITED },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char root[] = "/tmp/router-cgroup-XXXXXX";
        assert_non_null(mkdtemp(root));
        write_file(root, "membership", rows[i].membership);
        for (size_t f = 0; f < 3 && rows[i].files[f][0]; f++)
            write_file(root, rows[i].files[f][0], rows[i].files[f][1]);

        char membership[64];
        (void)snprintf(membership, sizeof membership, "%s/membership", root);
        struct machine machine = { .cpus = 8, .cgroup_bytes = MACHINE_UNLIMITED };
        machine_apply_cgroup(&machine, membership, root);
        assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
        if (machine.cpus != rows[i].cpus || machine.cgroup_bytes != rows[i].bytes)
            fail_msg("%s: got %zu CPUs and %zu bytes", rows[i].name, (size_t)machine.cpus,
                     (size_t)machine.cgroup_bytes);
    }
}

static void assert_capacity(struct config config, struct machine machine, struct capacity expected)
{
    struct capacity actual = capacity_decide(&config, &machine);
    assert_int_equal(actual.workers, expected.workers);
    assert_int_equal(actual.max_connections, expected.max_connections);
    assert_int_equal(actual.memory_bytes, expected.memory_bytes);
    assert_int_equal(actual.cache_bytes, expected.cache_bytes);
}

static void defaults_follow_the_machine(void **state)
{
    (void)state;
    const struct config silent = { 0 };
    assert_capacity(silent, (struct machine){ 4, MIB(8192), MACHINE_UNLIMITED, 1024, 0 },
                    (struct capacity){ 4, 498, MIB(4096), MIB(768) });
    assert_capacity(silent, (struct machine){ 4, MIB(8192), MACHINE_UNLIMITED, 20028, 0 },
                    (struct capacity){ 4, 10904, MIB(4096), MIB(768) });
    assert_capacity(silent, (struct machine){ 1, MIB(8192), MIB(64), 1025, 0 },
                    (struct capacity){ 1, 503, MIB(32), MIB(8) });
    assert_capacity(silent, (struct machine){ 1, MIB(8192), MIB(16), 8, 0 },
                    (struct capacity){ 1, 1, MIB(8), MIB(2) });
}

static void the_config_wins_but_the_cache_leaves_room(void **state)
{
    (void)state;
    const struct config config = { .workers = 3,
                                   .cache_bytes = MIB(500),
                                   .limits = { .max_connections = 7, .memory_bytes = MIB(100) } };
    assert_capacity(config, (struct machine){ 8, MIB(8192), MIB(64), 1024, 0 },
                    (struct capacity){ 3, 7, MIB(100), MIB(50) });
}

static uint32_t fill(struct admission *admission, uint32_t limit)
{
    uint32_t admitted = 0;
    while (admitted <= limit && admission_enter(admission, limit))
        admitted++;
    return admitted;
}

static void workers_share_the_limit_on_requests(void **state)
{
    (void)state;
    static const struct {
        uint32_t limit, kept;
    } rows[] = { { 1, 0 }, { 31, 0 }, { 32, 1 }, { 10000, 312 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        uint32_t limit = rows[i].limit;
        atomic_uint taken = 0;
        struct admission first = { .taken = &taken, .worker_count = 2 };
        struct admission second = first;
        assert_int_equal(fill(&first, limit), limit);
        assert_int_equal(fill(&second, limit), 0);
        for (uint32_t n = 0; n < limit; n++)
            admission_leave(&first, limit);
        assert_int_equal(fill(&second, limit), limit - rows[i].kept);
        assert_int_equal(fill(&first, limit), rows[i].kept);
    }
}

static void a_limit_on_address_space_bounds_the_workers_and_any_budget(void **state)
{
    (void)state;
    const struct config config = { .limits = { .max_connections = 7, .memory_bytes = MIB(1000) } };
    assert_capacity(config, (struct machine){ 64, MIB(8192), MACHINE_UNLIMITED, 1024, MIB(512) },
                    (struct capacity){ 4, 7, MIB(160), MIB(40) });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroups_lower_the_limits),
        cmocka_unit_test(a_limit_on_address_space_bounds_the_workers_and_any_budget),
        cmocka_unit_test(defaults_follow_the_machine),
        cmocka_unit_test(the_config_wins_but_the_cache_leaves_room),
        cmocka_unit_test(workers_share_the_limit_on_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
