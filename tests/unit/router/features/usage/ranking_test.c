#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/features/usage/ranking.h"

static uint64_t requests_of(const struct ranking *ranking, struct str key)
{
    VEC_EACH (item, *ranking)
        if (str_equal(item->key, key))
            return item->count.requests;
    return 0;
}

/* The table is full of names that were busy once, and the newcomer is dropped between any two of its
 * requests. */
static void junk_displaces_neither_the_busy_nor_a_steady_newcomer(void **state)
{
    (void)state;
    enum { ROOM = 16, OLD_REQUESTS = 20, JUNK = 100000, PERIOD = 50 };
    struct ranking ranking = { ROOM, .max_bytes = SIZE_MAX };
    char digits[BUFFER_DECIMAL_BYTES];
    ranking_add(&ranking, STR("busy"), NULL, (struct usage_count){ OLD_REQUESTS + 1, 1 });
    for (uint64_t i = 1; i < ROOM; i++)
        ranking_add(&ranking, buffer_decimal(digits, JUNK + i), NULL,
                    (struct usage_count){ OLD_REQUESTS, 1 });
    assert_false(ranking.has_overflowed);
    for (uint64_t i = 0; i < JUNK; i++)
        ranking_add(&ranking, i % PERIOD == 0 ? STR("steady") : buffer_decimal(digits, i), NULL,
                    (struct usage_count){ 1, 2 + i });
    assert_true(ranking.has_overflowed && ranking.count <= ROOM);
    assert_int_equal(requests_of(&ranking, STR("busy")), OLD_REQUESTS + 1);
    assert_in_range(requests_of(&ranking, STR("steady")), JUNK / PERIOD * 9 / 10, JUNK / PERIOD);
    ranking_free(&ranking);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        junk_displaces_neither_the_busy_nor_a_steady_newcomer) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
