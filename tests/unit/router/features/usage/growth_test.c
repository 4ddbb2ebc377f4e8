#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "base/str.h"
#include "router/features/usage/growth.h"

struct traffic {
    const char *name;
    uint32_t fetches, max_entities, values_per_entity;
    uint32_t fixed_us, us_per_entity;
    uint32_t queued_percent, max_queued_us;
    bool is_found;
};

static const uint64_t NOW_MS = UINT64_C(1800000000000), HOUR_MS = UINT64_C(3600000);

static void add(struct growth *growth, struct traffic traffic, uint64_t unix_ms, unsigned *seed)
{
    for (uint32_t i = 0; i < traffic.fetches; i++) {
        uint32_t entities = 1 + (uint32_t)rand_r(seed) % traffic.max_entities;
        uint32_t time_us = traffic.fixed_us + entities * traffic.us_per_entity + (uint32_t)rand_r(seed) % 300;
        if ((uint32_t)rand_r(seed) % 100 < traffic.queued_percent)
            time_us += (uint32_t)rand_r(seed) % traffic.max_queued_us;
        growth_add(growth, (struct growth_sample){ entities, entities * traffic.values_per_entity, time_us,
                                                   unix_ms });
    }
}

static void verdicts(void **state)
{
    (void)state;
    enum { TRIALS = 20 };
    static const struct traffic cases[] = {
        { "a query for each entity", 20, 20, 2, 3000, 1000, .is_found = true },
        { "a quick query", 100, 20, 2, 3000, 500, .is_found = true },
        { "with a pause now and then", 200, 20, 2, 3000, 1000, 15, 500000, .is_found = true },
        { "behind a queue", 500, 50, 2, 3000, 1000, 100, 30000, .is_found = true },
        { "too few to tell", 5, 20, 2, 3000, 1000, .is_found = false },
        { "always one entity", 200, 1, 2, 3000, 9000, .is_found = false },
        { "one slow query for all", 500, 100, 2, 80000, 50, .is_found = false },
        { "one query, behind a queue", 500, 20, 2, 3000, 50, 100, 200000, .is_found = false },
        { "one query, and a large answer", 500, 100, 40, 3000, 1500, .is_found = false },
    };
    for (const struct traffic *traffic = cases; traffic < cases + COUNT_OF(cases); traffic++) {
        for (unsigned trial = 0, seed = 1; trial < TRIALS; trial++) {
            struct growth growth = { 0 };
            add(&growth, *traffic, NOW_MS, &seed);
            uint32_t found = growth_judge(&growth).us_per_entity;
            if (traffic->is_found
                    ? found < traffic->us_per_entity * 0.7 || found > traffic->us_per_entity * 1.3
                    : found > 0)
                fail_msg("%s, trial %u: %u us for each entity", traffic->name, trial, found);
        }
    }
}

static void a_mended_resolver_is_cleared(void **state)
{
    (void)state;
    const struct traffic before = { "", 500, 100, 2, 3000, .us_per_entity = 1000 };
    const struct traffic soon = { "", 200, 100, 2, .fixed_us = 3000 },
                         later = { "", 1, 1, 2, .fixed_us = 3000 };
    for (int is_later = 0; is_later <= 1; is_later++) {
        struct growth growth = { 0 };
        unsigned seed = 1;
        add(&growth, before, NOW_MS, &seed);
        assert_true(growth_judge(&growth).us_per_entity > 0);
        add(&growth, is_later ? later : soon, NOW_MS + (is_later ? 2 * HOUR_MS : 0), &seed);
        assert_int_equal(growth_judge(&growth).us_per_entity, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(verdicts),
                                        cmocka_unit_test(a_mended_resolver_is_cleared) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
