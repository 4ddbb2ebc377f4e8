#include "base/cache.h"

#include "base/hash.h"
#include "base/memory.h"

struct cache_entry {
    struct cache_key key;
    struct cache_value value;
    struct hash_entry link;
    uint32_t pins;
    uint64_t uses;
    struct list_link recency; /* while it is not pinned */
    struct list children;
    struct list_link sibling;
    size_t own_size;
    char key_bytes[];
};

void cache_init(struct cache *cache, size_t max_bytes)
{
    *cache = (struct cache){ .max_bytes = max_bytes };
    list_init(&cache->unpinned);
}

struct cache_key cache_key(struct cache_entry *parent, int form, struct str text, struct str name)
{
    uint64_t hash = hash_bytes(text, (uintptr_t)parent);
    return (struct cache_key){ parent, form, text, name, name.len > 0 ? hash_bytes(name, hash) : hash };
}

/* Equal hashes are not enough: a collision would run another client's operation. */
static bool keys_equal(const struct cache_key *a, const struct cache_key *b)
{
    return a->parent == b->parent && a->form == b->form && str_equal(a->text, b->text) &&
           str_equal(a->name, b->name);
}

struct cache_entry *cache_find(struct cache *cache, const struct cache_key *key)
{
    HASH_TABLE_EACH (entry, &cache->table, key->hash, struct cache_entry, link) {
        if (!keys_equal(&entry->key, key))
            continue;
        entry->uses++;
        if (entry->pins++ == 0)
            list_remove(&entry->recency);
        return entry;
    }
    return NULL;
}

static struct str copy_to(char *place, struct str text)
{
    return (struct str){ memcpy(place, str_bytes(text), text.len), text.len };
}

static size_t size_of(const struct cache_entry *entry)
{
    return entry->own_size + entry->value.size;
}

static void account(struct cache *cache, const struct cache_entry *entry, int change)
{
    int64_t bytes = change * (int64_t)size_of(entry);
    cache->bytes += (size_t)bytes;
    if (cache->on_change)
        cache->on_change(&entry->key, change, bytes);
}

struct cache_entry *cache_add(struct cache *cache, const struct cache_key *key, struct cache_value value)
{
    size_t size = sizeof(struct cache_entry) + key->name.len + key->text.len;
    struct cache_entry *entry =
        hash_table_reserve(&cache->table, cache->table.count + 1) ? memory_alloc(size) : NULL;
    if (!entry) {
        if (value.destroy)
            value.destroy(value.pointer);
        return NULL;
    }
    *entry = (struct cache_entry){ .key = *key, .value = value, .pins = 1, .uses = 1, .own_size = size };
    entry->key.name = copy_to(entry->key_bytes, key->name);
    entry->key.text = copy_to(entry->key_bytes + key->name.len, key->text);

    list_init(&entry->children);
    if (key->parent)
        list_push_back(&key->parent->children, &entry->sibling);
    entry->link.hash = key->hash;
    (void)hash_table_add(&cache->table, &entry->link);
    account(cache, entry, 1);
    return entry;
}

void *cache_entry_value(const struct cache_entry *entry)
{
    return entry->value.pointer;
}

const struct cache_key *cache_entry_key(const struct cache_entry *entry)
{
    return &entry->key;
}

uint64_t cache_entry_uses(const struct cache_entry *entry)
{
    return entry->uses;
}

void cache_entry_set_uses(struct cache_entry *entry, uint64_t uses)
{
    entry->uses = uses;
}

size_t cache_list(const struct cache *cache, const struct cache_entry *parent,
                  const struct cache_entry **entries)
{
    size_t count = 0;
    if (parent) {
        for (struct list_link *link = list_first(&parent->children); link;
             link = list_next(&parent->children, link))
            entries[count++] = CONTAINER_OF(link, struct cache_entry, sibling);
        return count;
    }
    for (struct hash_entry *link = NULL; (link = hash_table_next(&cache->table, link));) {
        const struct cache_entry *entry = CONTAINER_OF(link, struct cache_entry, link);
        if (!entry->key.parent)
            entries[count++] = entry;
    }
    return count;
}

static void evict(struct cache *cache, struct cache_entry *entry)
{
    for (struct list_link *child; (child = list_first(&entry->children));)
        evict(cache, CONTAINER_OF(child, struct cache_entry, sibling));

    hash_table_remove(&cache->table, &entry->link);
    list_remove(&entry->recency);
    list_remove(&entry->sibling);
    account(cache, entry, -1);
    if (entry->value.destroy)
        entry->value.destroy(entry->value.pointer);
    memory_free(entry, entry->own_size);
}

static void shrink_to(struct cache *cache, size_t bytes)
{
    while (cache->bytes > bytes && !list_is_empty(&cache->unpinned))
        evict(cache, CONTAINER_OF(list_last(&cache->unpinned), struct cache_entry, recency));
}

/* Keeping such an entry would push out all the others, and then itself. */
static bool can_never_fit(const struct cache *cache, const struct cache_entry *entry)
{
    return size_of(entry) + (entry->key.parent ? size_of(entry->key.parent) : 0) > cache->max_bytes;
}

void cache_unpin(struct cache *cache, struct cache_entry *entry)
{
    if (!entry || --entry->pins > 0)
        return;
    list_push_front(&cache->unpinned, &entry->recency);
    if (cache->bytes <= cache->max_bytes)
        return;
    if (can_never_fit(cache, entry))
        evict(cache, entry);
    else
        shrink_to(cache, cache->max_bytes);
}

void cache_free(struct cache *cache)
{
    shrink_to(cache, 0);
    hash_table_free(&cache->table);
}
