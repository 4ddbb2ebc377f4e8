#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "router/core/fetch.h"
#include "router/features/cache/store.h"

static const uint64_t one = 0x1111122222333331U, other = 0x4444455555666662U;

static struct entry_key key_of(const char *entity)
{
    return (struct entry_key){ .entity = str_from(entity), .hash = hash_bytes(str_from(entity), 0) };
}

/* Later than any invalidation so far. */
static uint64_t next_ns(void)
{
    uint64_t start = clock_now_ns(), now;
    while ((now = clock_now_ns()) == start) {
    }
    return now;
}

static bool put(const char *entity, const char *json, const uint64_t *tag, uint64_t asked_ns)
{
    const struct entry_key key = key_of(entity);
    return !store_write(&key, &(struct entry){ str_from(json), { tag, 1 }, .asked_ns = asked_ns });
}

/* `json` is NULL for a miss. */
static bool holds(const char *entity, const char *json)
{
    const struct entry_key key = key_of(entity);
    struct buffer found = { 0 };
    struct freshness freshness;
    bool is_there = store_read(&key, &freshness, &found);
    bool is_right = json ? is_there && str_equal(buffer_str(&found), str_from(json)) : !is_there;
    buffer_free(&found);
    return is_right;
}

static int start(void **state)
{
    (void)state;
    store_resize(1 << 20);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    store_resize(0);
    return 0;
}

static void a_tag_outdates_only_what_was_asked_before(void **state)
{
    (void)state;
    uint64_t early = next_ns();
    assert_true(put("a", "1", &one, early) && put("b", "2", &other, early));
    assert_int_equal(store_count((struct tag_list){ &one, 1 }), 1);
    store_invalidate((struct tag_list){ &one, 1 }, 0);
    assert_true(holds("a", NULL) && holds("b", "2"));
    assert_int_equal(store_count((struct tag_list){ &one, 1 }), 0);
    assert_false(put("a", "1", &one, early));
    assert_true(put("a", "3", &one, next_ns()) && holds("a", "3"));
    store_invalidate_all();
    assert_true(holds("a", NULL) && holds("b", NULL));
}

static void an_older_answer_does_not_replace_a_newer(void **state)
{
    (void)state;
    uint64_t early = next_ns();
    put("a", "new", &one, next_ns());
    put("a", "old", &one, early);
    assert_true(holds("a", "new"));
    put("a", "the newest", &one, next_ns());
    assert_true(holds("a", "the newest"));
}

static void any_invalidation_outdates_what_is_joined(void **state)
{
    (void)state;
    const struct entry_key key = key_of("list");
    uint64_t version = store_version();
    store_write_joined(&key, STR("1"), FRESHNESS_UNLIMITED, version);
    assert_true(holds("list", "1"));
    store_invalidate((struct tag_list){ &other, 1 }, 0);
    assert_true(holds("list", NULL));
    store_write_joined(&key, STR("1"), FRESHNESS_UNLIMITED, version);
    assert_true(holds("list", NULL));
}

static void a_hold_keeps_later_answers_out(void **state)
{
    (void)state;
    const uint64_t held = 0x7777788888999993U;
    uint64_t before = next_ns();
    store_invalidate((struct tag_list){ &held, 1 }, 1000);
    uint64_t now = next_ns();
    assert_false(put("a", "1", &held, before + NS_PER_SECOND / 2));
    assert_true(put("a", "1", &held, now + NS_PER_SECOND));
}

/* An invalidation reads the clock after it has begun and before it takes effect, which is where a query on
 * another worker can come between. */
static void (*on_next_clock)(void);

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int clock_gettime(clockid_t clock, struct timespec *now)
{
    void (*interrupt)(void) = on_next_clock;
    on_next_clock = NULL;
    if (interrupt)
        interrupt();
    return (int)syscall(SYS_clock_gettime, clock, now);
}

static struct {
    uint64_t mutations_before;
    bool has_read_old_entry;
} query;

static void begin_query(void)
{
    query.mutations_before = fetch_ended_mutations;
    query.has_read_old_entry = holds("a", "1");
}

/* A fetch or an execution is joined only while the count of mutations is what it was when that began. */
static void nothing_is_joined_across_either_end_of_an_invalidation(void **state)
{
    (void)state;
    for (int is_of_all = 0; is_of_all <= 1; is_of_all++) {
        assert_true(put("a", "1", &one, next_ns()));
        uint64_t before = fetch_ended_mutations;
        query.has_read_old_entry = false;
        on_next_clock = begin_query;
        if (is_of_all)
            store_invalidate_all();
        else
            store_invalidate((struct tag_list){ &one, 1 }, 0);
        assert_true(query.has_read_old_entry && holds("a", NULL));
        assert_int_not_equal(query.mutations_before, before);
        assert_int_not_equal(query.mutations_before, fetch_ended_mutations);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_tag_outdates_only_what_was_asked_before, start, stop),
        cmocka_unit_test_setup_teardown(an_older_answer_does_not_replace_a_newer, start, stop),
        cmocka_unit_test_setup_teardown(any_invalidation_outdates_what_is_joined, start, stop),
        cmocka_unit_test_setup_teardown(a_hold_keeps_later_answers_out, start, stop),
        cmocka_unit_test_setup_teardown(nothing_is_joined_across_either_end_of_an_invalidation, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
