/* A cache in two levels, bounded in bytes: an entry may have a parent, and leaves when that does.
 *
 * Finding or adding an entry pins it. A pinned entry is never evicted, so the bound can be exceeded by what
 * running requests use. Of the others, the least recently used go first.
 *
 * Threads: one at a time. To share one, put a lock around it, or spread keys over several by their hashes. */
#ifndef BASE_CACHE_H
#define BASE_CACHE_H

#include <stdint.h>

#include "base/hash.h"
#include "base/str.h"

struct cache_entry;

/* Make one with `cache_key`. */
struct cache_key {
    struct cache_entry *parent;
    int form; /* tells apart equal texts that mean different things */
    struct str text, name;
    uint64_t hash;
};

struct cache_value {
    void *pointer;
    size_t size;
    void (*destroy)(void *pointer); /* may be NULL */
};

struct cache {
    size_t max_bytes, bytes;
    /* Told of each entry that comes (1) or goes (-1), and of its bytes. Set it while the cache is empty. */
    void (*on_change)(const struct cache_key *key, int entries, int64_t bytes);
    struct hash_table table;
    struct list unpinned; /* the most recently used first */
};

void cache_init(struct cache *cache, size_t max_bytes);
/* Nothing may be pinned. */
void cache_free(struct cache *cache);

/* `parent` is NULL, or stays pinned for as long as the entry with this key does. */
struct cache_key cache_key(struct cache_entry *parent, int form, struct str text, struct str name);

/* NULL if the key is absent. */
struct cache_entry *cache_find(struct cache *cache, const struct cache_key *key);

/* Copies the key, which must be absent. Takes over the value, even if it returns NULL because memory ran out.
 */
struct cache_entry *cache_add(struct cache *cache, const struct cache_key *key, struct cache_value value);

void *cache_entry_value(const struct cache_entry *entry);
const struct cache_key *cache_entry_key(const struct cache_entry *entry);

/* How often it has been added or found. */
uint64_t cache_entry_uses(const struct cache_entry *entry);
void cache_entry_set_uses(struct cache_entry *entry, uint64_t uses);

/* Lists the entries under `parent`, or those without one, and returns their number. It pins none, and needs
 * room for `cache->table.count` less those known to be elsewhere. */
size_t cache_list(const struct cache *cache, const struct cache_entry *parent,
                  const struct cache_entry **entries);

void cache_unpin(struct cache *cache, struct cache_entry *entry); /* Accepts NULL. */

#endif
