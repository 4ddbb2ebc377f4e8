/* A hash table of entries that are embedded in their owners, who keep and compare the keys. A zeroed table is
 * empty. Hashes of what input controls must come from `hash_bytes`.
 *
 * Ownership: the table owns only its buckets, which are all in one arena or all charged to the budget.
 * Threads:   one at a time; any may read a table that no longer changes. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdint.h>

#include "base/list.h"
#include "base/str.h"

/* A fast hash under a key drawn as the process starts, so that input cannot be made to collide. Values differ
 * between runs: never store one, nor let output depend on their order. `seed` chains hashes, or tells apart
 * equal bytes of different meaning. */
uint64_t hash_bytes(struct str bytes, uint64_t seed);

/* From the kernel, which each thread asks for many at a time. */
uint64_t random_number(void);

/* Fills `room` with hexadecimal digits, for a secret. False if the kernel gives none. */
bool random_hex(char *room, size_t length);

struct arena;

struct hash_entry {
    struct hash_entry *next;
    uint64_t hash; /* the owner sets it before adding */
};

struct hash_table {
    struct hash_entry **buckets;
    uint32_t count, bucket_count;
};

/* Declares `item` as each `type`, with the entry as its `member`, whose hash is `wanted`. Their keys may
 * differ. */
#define HASH_TABLE_EACH(item, table, wanted, type, member)                                                   \
    for (type *item = hash_entry_owner(hash_table_bucket(table, wanted), wanted, offsetof(type, member));    \
         item; item = hash_entry_owner(item->member.next, wanted, offsetof(type, member)))

static inline struct hash_entry *hash_table_bucket(const struct hash_table *table, uint64_t hash)
{
    return table->count > 0 ? table->buckets[hash & (table->bucket_count - 1)] : NULL;
}

static inline void *hash_entry_owner(struct hash_entry *entry, uint64_t hash, size_t offset)
{
    while (entry && entry->hash != hash)
        entry = entry->next;
    return entry ? (char *)entry - offset : NULL;
}

/* Visits all entries in no order: start with NULL, and stop at NULL. */
struct hash_entry *hash_table_next(const struct hash_table *table, const struct hash_entry *previous);

/* After this, adding allocates nothing until there are `count` entries. False if memory ran out. */
bool hash_table_reserve(struct hash_table *table, uint32_t count);

/* False only if there is no memory for the first buckets; without more, the chains get longer. */
bool hash_table_add(struct hash_table *table, struct hash_entry *entry);

/* For a table in an arena, which is not freed. Needs a guard. */
void hash_table_add_in(struct hash_table *table, struct arena *arena, struct hash_entry *entry);

/* Accepts an entry that is not in the table. */
void hash_table_remove(struct hash_table *table, struct hash_entry *entry);

/* Forgets the entries, and leaves the table empty. */
void hash_table_free(struct hash_table *table);

#endif
