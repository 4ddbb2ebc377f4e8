#include "router/pipeline/cache.h"

#include "base/hash.h"
#include "base/memory.h"
#include "router/telemetry/metrics.h"

enum { MIN_BUCKETS = 64 };

struct cache_entry {
    struct cache_key key;
    struct cache_value value;
    struct cache_entry *next_in_bucket;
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

static struct cache_entry **bucket_for(const struct cache *cache, uint64_t hash)
{
    return &cache->buckets[hash & (cache->bucket_count - 1)];
}

/* Equal hashes are not enough: a collision would run another client's operation. */
static bool keys_equal(const struct cache_key *a, const struct cache_key *b)
{
    return a->hash == b->hash && a->parent == b->parent && a->form == b->form &&
           str_equal(a->text, b->text) && str_equal(a->name, b->name);
}

struct cache_entry *cache_find(struct cache *cache, const struct cache_key *key)
{
    struct cache_entry *entry = cache->count > 0 ? *bucket_for(cache, key->hash) : NULL;
    while (entry && !keys_equal(&entry->key, key))
        entry = entry->next_in_bucket;
    if (!entry)
        return NULL;
    entry->uses++;
    if (entry->pins++ == 0)
        list_remove(&entry->recency);
    return entry;
}

static void link_into_bucket(struct cache *cache, struct cache_entry *entry)
{
    struct cache_entry **bucket = bucket_for(cache, entry->key.hash);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

static size_t buckets_size(uint32_t count)
{
    return count * sizeof(struct cache_entry *);
}

static bool make_room(struct cache *cache)
{
    if (cache->count < cache->bucket_count)
        return true;
    struct cache_entry **old = cache->buckets;
    uint32_t old_count = cache->bucket_count;
    uint32_t new_count = old_count ? old_count * 2 : MIN_BUCKETS;
    struct cache_entry **buckets = memory_alloc(buckets_size(new_count));
    if (!buckets)
        return false;

    cache->buckets = buckets;
    cache->bucket_count = new_count;
    for (uint32_t i = 0; i < old_count; i++) {
        struct cache_entry *next;
        for (struct cache_entry *entry = old[i]; entry; entry = next) {
            next = entry->next_in_bucket;
            link_into_bucket(cache, entry);
        }
    }
    memory_free(old, buckets_size(old_count));
    return true;
}

static struct str copy_to(char *place, struct str text)
{
    return (struct str){ memcpy(place, str_bytes(text), text.len), text.len };
}

static size_t size_of(const struct cache_entry *entry)
{
    return entry->own_size + entry->value.size;
}

static void meter(const struct cache *cache, const struct cache_entry *entry, int change)
{
    if (!cache->is_metered)
        return;
    enum cache_kind kind = entry->key.parent ? CACHE_KIND_PROGRAM : CACHE_KIND_OPERATION;
    metrics_add(METRIC_CACHE_ENTRIES, kind, change);
    metrics_add(METRIC_CACHE_BYTES, kind, change * (int64_t)size_of(entry));
}

struct cache_entry *cache_add(struct cache *cache, const struct cache_key *key, struct cache_value value)
{
    size_t size = sizeof(struct cache_entry) + key->name.len + key->text.len;
    struct cache_entry *entry = make_room(cache) ? memory_alloc(size) : NULL;
    if (!entry) {
        value.destroy(value.pointer);
        return NULL;
    }
    *entry = (struct cache_entry){ .key = *key, .value = value, .pins = 1, .uses = 1, .own_size = size };
    entry->key.name = copy_to(entry->key_bytes, key->name);
    entry->key.text = copy_to(entry->key_bytes + key->name.len, key->text);

    list_init(&entry->children);
    if (key->parent)
        list_push_back(&key->parent->children, &entry->sibling);
    link_into_bucket(cache, entry);
    cache->count++;
    cache->bytes += size_of(entry);
    meter(cache, entry, 1);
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
    for (uint32_t i = 0; i < cache->bucket_count; i++) {
        for (const struct cache_entry *entry = cache->buckets[i]; entry; entry = entry->next_in_bucket) {
            if (!entry->key.parent)
                entries[count++] = entry;
        }
    }
    return count;
}

static void evict(struct cache *cache, struct cache_entry *entry)
{
    for (struct list_link *child; (child = list_first(&entry->children));)
        evict(cache, CONTAINER_OF(child, struct cache_entry, sibling));

    struct cache_entry **link = bucket_for(cache, entry->key.hash);
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    list_remove(&entry->recency);
    list_remove(&entry->sibling);
    cache->count--;
    cache->bytes -= size_of(entry);
    meter(cache, entry, -1);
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
    memory_free(cache->buckets, buckets_size(cache->bucket_count));
    cache_init(cache, cache->max_bytes);
}
