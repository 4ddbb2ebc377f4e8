/* A hash table of entries that are embedded in their owners, and found by a SHA-256 digest. A zeroed table is
 * empty, and an empty one holds no memory.
 *
 * Threads: one at a time. */
#ifndef ROUTER_DIGEST_TABLE_H
#define ROUTER_DIGEST_TABLE_H

#include "router/digest.h"

struct digest_entry {
    struct digest key;
    struct digest_entry *next;
    bool is_listed;
};

struct digest_table {
    struct digest_entry **buckets;
    uint32_t count, bucket_count;
};

struct digest_entry *digest_table_find(const struct digest_table *table, const struct digest *key);
/* Its key must be absent. False if memory ran out. */
bool digest_table_add(struct digest_table *table, struct digest_entry *entry);
/* Accepts an entry that is not listed. */
void digest_table_remove(struct digest_table *table, struct digest_entry *entry);

#endif
