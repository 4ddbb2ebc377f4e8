#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/memory.h"

enum { COUNT = 1000, HASHES = 300 };

static struct item {
    int key;
    struct hash_entry entry;
} items[COUNT];

static bool add(struct hash_table *table, int key)
{
    items[key] = (struct item){ key, { .hash = key % HASHES } };
    return hash_table_add(table, &items[key].entry);
}

static bool holds(const struct hash_table *table, int key)
{
    HASH_TABLE_EACH (item, table, key % HASHES, struct item, entry) {
        assert_int_equal(item->key % HASHES, key % HASHES);
        if (item->key == key)
            return true;
    }
    return false;
}

static void entries_with_equal_hashes_come_and_go_apart(void **state)
{
    (void)state;
    struct hash_table table = { 0 };
    assert_false(holds(&table, 0));
    hash_table_remove(&table, &items[0].entry);
    for (int key = 0; key < COUNT; key++)
        assert_true(add(&table, key));
    for (int key = 0; key < 2 * COUNT; key += 2)
        hash_table_remove(&table, &items[key % COUNT].entry);
    assert_int_equal(table.count, COUNT / 2);
    for (int key = 0; key < COUNT; key++)
        assert_int_equal(holds(&table, key), key % 2);

    int sum = 0;
    for (struct hash_entry *entry = NULL; (entry = hash_table_next(&table, entry));)
        sum += CONTAINER_OF(entry, struct item, entry)->key;
    assert_int_equal(sum, COUNT * COUNT / 4);
    hash_table_free(&table);
    assert_int_equal(memory_in_use(), 0);
}

static void only_the_first_buckets_need_memory(void **state)
{
    (void)state;
    struct hash_table table = { 0 }, empty = { 0 };
    assert_true(hash_table_reserve(&table, 1));
    memory_set_budget(0);
    assert_false(add(&empty, 0));
    for (int key = 0; key < COUNT; key++)
        assert_true(add(&table, key));
    memory_set_budget(SIZE_MAX);
    for (int key = 0; key < COUNT; key++)
        assert_true(holds(&table, key));
    hash_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_with_equal_hashes_come_and_go_apart),
        cmocka_unit_test(only_the_first_buckets_need_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
