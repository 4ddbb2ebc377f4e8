#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "base/cache.h"
#include "base/memory.h"

/* Entries cost a little more than their values, so a cache holds exactly ROOM of these. */
enum { VALUE_BYTES = 10000, ROOM = 3, CACHE_BYTES = ROOM * VALUE_BYTES + VALUE_BYTES / 2 };

static int live_values;

static void destroy(void *pointer)
{
    (void)pointer;
    live_values--;
}

static struct cache_entry *add_sized(struct cache *cache, struct cache_entry *parent, const char *text,
                                     size_t size)
{
    struct cache_key key = cache_key(parent, 0, str_from(text), STR(""));
    live_values++;
    struct cache_entry *entry = cache_add(cache, &key, (struct cache_value){ &live_values, size, destroy });
    assert_non_null(entry);
    return entry;
}

static struct cache_entry *add(struct cache *cache, struct cache_entry *parent, const char *text)
{
    return add_sized(cache, parent, text, VALUE_BYTES);
}

/* Counts as a use. */
static bool holds(struct cache *cache, struct cache_entry *parent, const char *text)
{
    struct cache_key key = cache_key(parent, 0, str_from(text), STR(""));
    struct cache_entry *entry = cache_find(cache, &key);
    cache_unpin(cache, entry);
    return entry != NULL;
}

static void keys_differ_in_any_part_even_if_hashes_collide(void **state)
{
    struct cache *cache = *state;
    struct cache_entry *parent = add(cache, NULL, "parent");
    const struct cache_key keys[] = {
        { NULL, 0, STR("ab"), STR(""), 7 }, { NULL, 0, STR("a"), STR("b"), 7 },
        { NULL, 0, STR("a"), STR("c"), 7 }, { parent, 0, STR("ab"), STR(""), 7 },
        { NULL, 1, STR("ab"), STR(""), 7 },
    };
    struct cache_entry *entries[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_null(cache_find(cache, &keys[i]));
        live_values++;
        entries[i] = cache_add(cache, &keys[i], (struct cache_value){ &entries[i], 1, destroy });
        cache_unpin(cache, entries[i]);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_ptr_equal(cache_entry_value(cache_find(cache, &keys[i])), &entries[i]);
        cache_unpin(cache, entries[i]);
    }
    cache_unpin(cache, parent);
}

static void the_least_recently_used_entry_goes_first(void **state)
{
    struct cache *cache = *state;
    cache_unpin(cache, add(cache, NULL, "a"));
    cache_unpin(cache, add(cache, NULL, "b"));
    cache_unpin(cache, add(cache, NULL, "c"));
    assert_true(holds(cache, NULL, "a"));
    cache_unpin(cache, add(cache, NULL, "d"));
    assert_false(holds(cache, NULL, "b"));
    assert_true(holds(cache, NULL, "a") && holds(cache, NULL, "c") && holds(cache, NULL, "d"));
    assert_int_equal(live_values, ROOM);
}

static void pinned_entries_stay_past_the_bound(void **state)
{
    struct cache *cache = *state;
    static const char *const texts[] = { "a", "b", "c", "d", "e" };
    struct cache_entry *entries[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        entries[i] = add(cache, NULL, texts[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_true(holds(cache, NULL, texts[i]));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cache_unpin(cache, entries[i]);
    assert_int_equal(live_values, ROOM);
}

static void variants_are_evicted_while_their_parent_is_in_use(void **state)
{
    struct cache *cache = *state;
    struct cache_entry *parent = add(cache, NULL, "parent");
    cache_unpin(cache, add(cache, parent, "1"));
    cache_unpin(cache, add(cache, parent, "2"));
    cache_unpin(cache, add(cache, parent, "3"));
    assert_false(holds(cache, parent, "1"));
    assert_true(holds(cache, parent, "2") && holds(cache, parent, "3"));
    cache_unpin(cache, parent);
}

static void what_can_never_fit_displaces_nothing(void **state)
{
    struct cache *cache = *state;
    cache_unpin(cache, add(cache, NULL, "small"));
    struct cache_entry *huge = add_sized(cache, NULL, "huge", CACHE_BYTES);
    cache_unpin(cache, add(cache, huge, "variant"));
    cache_unpin(cache, huge);
    assert_true(holds(cache, NULL, "small"));
    assert_int_equal(live_values, 1);
}

static void many_entries_stay_within_the_bound(void **state)
{
    struct cache *cache = *state;
    cache->max_bytes = 1 << 20;
    char text[16];
    for (int i = 0; i < 10000; i++) {
        (void)snprintf(text, sizeof text, "%d", i);
        struct cache_entry *parent = add_sized(cache, NULL, text, 100);
        cache_unpin(cache, add_sized(cache, parent, "", 100));
        cache_unpin(cache, parent);
        assert_true(cache->bytes <= cache->max_bytes);
    }
    for (int i = 9000; i < 10000; i++) {
        (void)snprintf(text, sizeof text, "%d", i);
        assert_true(holds(cache, NULL, text));
    }
    assert_false(holds(cache, NULL, "0"));
}

/* As a user of the cache does. Returns whether it was there. */
static bool use(struct cache *cache, const char *prefix, int number)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%s%d", prefix, number);
    if (holds(cache, NULL, text))
        return true;
    cache_unpin(cache, add(cache, NULL, text));
    return false;
}

static int use_all(struct cache *cache, const char *prefix, int count)
{
    int hits = 0;
    for (int i = 0; i < count; i++)
        hits += use(cache, prefix, i);
    return hits;
}

static void a_scan_does_not_flush_what_is_in_use(void **state)
{
    struct cache *cache = *state;
    cache->max_bytes = (size_t)100 * VALUE_BYTES;
    assert_int_equal(use_all(cache, "hot", 80), 0);
    assert_int_equal(use_all(cache, "hot", 80), 80);
    assert_int_equal(use_all(cache, "scan", 5000), 0);
    assert_true(cache->bytes <= cache->max_bytes);
    assert_int_equal(use_all(cache, "hot", 80), 80);
}

static void new_entries_are_limited_but_those_that_come_back_get_in(void **state)
{
    struct cache *cache = *state;
    cache->max_bytes = (size_t)1000 * VALUE_BYTES;
    cache->max_new_count = 10;
    use_all(cache, "scan", 1000);
    assert_int_equal(live_values, 10);
    for (int round = 0; round < 10; round++)
        use_all(cache, "loop", 50);
    assert_int_equal(use_all(cache, "loop", 50), 50);
}

static void a_long_scan_keeps_ever_fewer_until_entries_come_back(void **state)
{
    struct cache *cache = *state;
    cache->max_bytes = (size_t)2000 * VALUE_BYTES;
    cache->max_new_count = 200;
    use_all(cache, "first", 150);
    assert_int_equal(live_values, 150);
    use_all(cache, "scan", 1000);
    assert_in_range(live_values, 1, 32);
    for (int round = 0; round < 3; round++)
        use_all(cache, "loop", 100);
    use_all(cache, "later", 150);
    assert_int_equal(use_all(cache, "later", 150), 150);
}

static void what_is_no_longer_used_gives_way(void **state)
{
    struct cache *cache = *state;
    cache->max_bytes = (size_t)100 * VALUE_BYTES;
    for (int round = 0; round < 2; round++)
        use_all(cache, "old", 95);
    for (int round = 0; round < 10; round++)
        use_all(cache, "young", 80);
    assert_int_equal(use_all(cache, "young", 80), 80);
}

static void an_adopted_entry_leaves_with_its_owner(void **state)
{
    struct cache *cache = *state;
    struct cache_entry *owner = add_sized(cache, NULL, "owner", (size_t)2 * VALUE_BYTES);
    struct cache_entry *adopted = add_sized(cache, NULL, "adopted", 1);
    cache_adopt(owner, adopted);
    adopted->uses = 2;
    cache_unpin(cache, adopted);
    cache_unpin(cache, owner);
    cache_unpin(cache, add_sized(cache, NULL, "next", (size_t)2 * VALUE_BYTES));
    assert_false(holds(cache, NULL, "adopted"));
    assert_int_equal(live_values, 1);
}

static void a_value_that_cannot_be_added_is_destroyed(void **state)
{
    struct cache_key key = cache_key(NULL, 0, STR("a"), STR(""));
    live_values++;
    memory_set_budget(0);
    assert_null(cache_add(*state, &key, (struct cache_value){ NULL, 1, destroy }));
    memory_set_budget(SIZE_MAX);
    assert_int_equal(live_values, 0);
}

static int make_cache(void **state)
{
    static struct cache cache;
    cache_init(&cache, CACHE_BYTES);
    *state = &cache;
    return 0;
}

static int free_cache(void **state)
{
    cache_free(*state);
    return live_values == 0 && memory_in_use() == 0 ? 0 : -1;
}

#define CACHE_TEST(test) cmocka_unit_test_setup_teardown(test, make_cache, free_cache)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CACHE_TEST(keys_differ_in_any_part_even_if_hashes_collide),
        CACHE_TEST(the_least_recently_used_entry_goes_first),
        CACHE_TEST(pinned_entries_stay_past_the_bound),
        CACHE_TEST(variants_are_evicted_while_their_parent_is_in_use),
        CACHE_TEST(what_can_never_fit_displaces_nothing),
        CACHE_TEST(many_entries_stay_within_the_bound),
        CACHE_TEST(a_value_that_cannot_be_added_is_destroyed),
        CACHE_TEST(a_scan_does_not_flush_what_is_in_use),
        CACHE_TEST(new_entries_are_limited_but_those_that_come_back_get_in),
        CACHE_TEST(a_long_scan_keeps_ever_fewer_until_entries_come_back),
        CACHE_TEST(what_is_no_longer_used_gives_way),
        CACHE_TEST(an_adopted_entry_leaves_with_its_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
