#include "router/digest_table.h"

#include "base/hash.h"
#include "base/memory.h"

enum { MIN_BUCKETS = 16 };

/* Clients can search for digests that begin alike, so the bucket depends on a secret. */
static struct digest_entry **place_of(const struct digest_table *table, const struct digest *key)
{
    struct digest_entry **place = &table->buckets[hash_bytes(digest_str(key), 0) & (table->bucket_count - 1)];
    while (*place && !digest_equal(&(*place)->key, key))
        place = &(*place)->next;
    return place;
}

static void free_buckets(struct digest_table *table)
{
    memory_free((void *)table->buckets, table->bucket_count * sizeof(struct digest_entry *));
    *table = (struct digest_table){ 0 };
}

static void grow(struct digest_table *table)
{
    struct digest_table larger = { .count = table->count,
                                   .bucket_count =
                                       table->bucket_count ? 2 * table->bucket_count : MIN_BUCKETS };
    larger.buckets =
        (struct digest_entry **)memory_alloc(larger.bucket_count * sizeof(struct digest_entry *));
    if (!larger.buckets)
        return;
    for (uint32_t i = 0; i < table->bucket_count; i++) {
        for (struct digest_entry *entry; (entry = table->buckets[i]);) {
            table->buckets[i] = entry->next;
            entry->next = NULL;
            *place_of(&larger, &entry->key) = entry;
        }
    }
    free_buckets(table);
    *table = larger;
}

struct digest_entry *digest_table_find(const struct digest_table *table, const struct digest *key)
{
    return table->count > 0 ? *place_of(table, key) : NULL;
}

bool digest_table_add(struct digest_table *table, struct digest_entry *entry)
{
    if (table->count >= table->bucket_count)
        grow(table);
    if (!table->buckets)
        return false;
    entry->next = NULL;
    entry->is_listed = true;
    *place_of(table, &entry->key) = entry;
    table->count++;
    return true;
}

void digest_table_remove(struct digest_table *table, struct digest_entry *entry)
{
    if (!entry->is_listed)
        return;
    entry->is_listed = false;
    *place_of(table, &entry->key) = entry->next;
    if (--table->count == 0)
        free_buckets(table);
}
