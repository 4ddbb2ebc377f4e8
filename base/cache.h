/* A cache in two levels, bounded in bytes: an entry may have a parent, and leaves when that does.
 *
 * Finding or adding an entry pins it. A pinned entry is never evicted, so the bound can be exceeded by what
 * running requests use.
 *
 * An entry is **new** until it is found again, unless it has come back soon after an eviction. While new
 * entries have more than an eighth of the room, they go first, so a scan cannot flush those that are in use.
 * Among either kind, the least recently used go first.
 *
 * Threads: one at a time. To share one, put a lock around it, or spread keys over several by their hashes. */
#ifndef BASE_CACHE_H
#define BASE_CACHE_H

#include <stdint.h>

#include "base/hash.h"
#include "base/str.h"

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

struct cache_entry {
    struct cache_key key;
    struct cache_value value;
    uint64_t uses; /* how often it has been added or found; it may be set while the entry is pinned */
    struct cache_entry *owner; /* its parent, or the entry that has adopted it, or NULL */

    /* The rest is the cache's own. */
    struct hash_entry link;
    uint32_t pins;
    struct list_link recency; /* while it is not pinned */
    struct list children;
    struct list_link sibling;
    char key_bytes[];
};

struct cache {
    size_t max_bytes, bytes;
    /* Of entries, so that a scan need not take all the room. At first there is no limit. */
    size_t max_new_count;
    /* Told of each entry that comes (1) or goes (-1), and of its bytes. Set it while the cache is empty. */
    void (*on_change)(const struct cache_entry *entry, int change, int64_t bytes);
    struct hash_table table;

    /* The rest is its own. The lists hold what is not pinned, the most recently used first. */
    struct list new_entries, reused_entries;
    size_t new_bytes, new_count;
    size_t unused_new_count; /* of the maximum, while what is evicted does not come back */
    uint32_t *traces;        /* a part of the hash of some keys that it does not have */
    size_t trace_count;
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

static inline void *cache_entry_value(const struct cache_entry *entry)
{
    return entry->value.pointer;
}

/* Makes an entry without a parent leave when `owner` does. Whoever finds it must then pin the owner too, for
 * at least as long. */
void cache_adopt(struct cache_entry *owner, struct cache_entry *entry);

/* Gives a pinned entry another value, and destroys the old one. */
void cache_replace(struct cache *cache, struct cache_entry *entry, struct cache_value value);

/* Adds the value, or has it replace the key's present one, and leaves nothing pinned. */
void cache_put(struct cache *cache, const struct cache_key *key, struct cache_value value);

/* As finding it does. */
void cache_pin(struct cache *cache, struct cache_entry *entry);

/* Whether this was lately asked of the same key, for what is not worth adding at first sight. It may err. */
bool cache_has_met(struct cache *cache, const struct cache_key *key);

/* Lists the entries under `parent`, or those without an owner, and returns their number. It pins none, and
 * needs room for `cache->table.count` less those known to be elsewhere. */
size_t cache_list(const struct cache *cache, const struct cache_entry *parent,
                  const struct cache_entry **entries);

void cache_unpin(struct cache *cache, struct cache_entry *entry); /* Accepts NULL. */

#endif
