#include "base/cache.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/simd.h"

enum { NEW_SHARE = 8, BYTES_PER_TRACE = 2048, MIN_TRACES = 64, MAX_TRACES = 1 << 16 };
enum { MIN_NEW_COUNT = 12, NEW_COUNT_PER_RETURN = 32 };

void cache_init(struct cache *cache, size_t max_bytes)
{
    *cache = (struct cache){ .max_bytes = max_bytes, .max_new_count = SIZE_MAX };
    list_init(&cache->new_entries);
    list_init(&cache->reused_entries);
}

/* The parent counts by its hash, so that a child which comes back is known. */
struct cache_key cache_key(struct cache_entry *parent, int form, struct str text, struct str name)
{
    uint64_t hash = hash_bytes(text, parent ? parent->key.hash : 0);
    return (struct cache_key){ parent, form, text, name, name.len > 0 ? hash_bytes(name, hash) : hash };
}

static bool has_trace(const struct cache *cache, uint64_t hash)
{
    return cache->traces && cache->traces[hash % cache->trace_count] == hash >> 32;
}

/* It takes the place of some other, or is lost if memory has run out. */
static void leave_trace(struct cache *cache, uint64_t hash)
{
    if (!cache->traces) {
        cache->trace_count = MIN(MIN_TRACES + cache->max_bytes / BYTES_PER_TRACE, MAX_TRACES);
        cache->traces = memory_alloc(cache->trace_count * sizeof *cache->traces);
    }
    if (cache->traces)
        cache->traces[hash % cache->trace_count] = (uint32_t)(hash >> 32);
}

bool cache_has_met(struct cache *cache, const struct cache_key *key)
{
    bool has_met = has_trace(cache, ~key->hash);
    leave_trace(cache, ~key->hash);
    return has_met;
}

static size_t own_size(const struct cache_key *key)
{
    return sizeof(struct cache_entry) + key->name.len + key->text.len;
}

static size_t size_of(const struct cache_entry *entry)
{
    return own_size(&entry->key) + entry->value.size;
}

void cache_adopt(struct cache_entry *owner, struct cache_entry *entry)
{
    entry->owner = owner;
    list_push_back(&owner->children, &entry->sibling);
}

static inline void unlist(struct cache *cache, struct cache_entry *entry)
{
    list_remove(&entry->recency);
    if (entry->uses <= 1) {
        cache->new_bytes -= size_of(entry);
        cache->new_count--;
    }
}

void cache_pin(struct cache *cache, struct cache_entry *entry)
{
    if (entry->pins++ == 0)
        unlist(cache, entry);
    entry->uses++;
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
        cache_pin(cache, entry);
        return entry;
    }
    /* The caller is likely to make the entry, and then to ask for both. */
    if (cache->traces) {
        simd_prefetch_line(&cache->traces[key->hash % cache->trace_count]);
        simd_prefetch_line(&cache->traces[~key->hash % cache->trace_count]);
    }
    return NULL;
}

static struct str copy_to(char *place, struct str text)
{
    return (struct str){ memcpy(place, str_bytes(text), text.len), text.len };
}

static void account(struct cache *cache, const struct cache_entry *entry, int change)
{
    int64_t bytes = change * (int64_t)size_of(entry);
    cache->bytes += (size_t)bytes;
    if (cache->on_change)
        cache->on_change(entry, change, bytes);
}

static bool has_too_many_new(const struct cache *cache)
{
    return cache->new_count + cache->unused_new_count > cache->max_new_count;
}

/* In a long scan, keeping few new entries lets each take memory that is still in the processor's cache. */
static void adapt(struct cache *cache, bool has_come_back)
{
    if (has_come_back)
        cache->unused_new_count -= MIN(cache->unused_new_count, NEW_COUNT_PER_RETURN);
    else if (cache->new_count + cache->unused_new_count + MIN_NEW_COUNT / 2 > cache->max_new_count &&
             cache->unused_new_count + MIN_NEW_COUNT < cache->max_new_count)
        cache->unused_new_count++;
}

struct cache_entry *cache_add(struct cache *cache, const struct cache_key *key, struct cache_value value)
{
    struct cache_entry *entry =
        hash_table_reserve(&cache->table, cache->table.count + 1) ? memory_alloc(own_size(key)) : NULL;
    if (!entry) {
        if (value.destroy)
            value.destroy(value.pointer);
        return NULL;
    }
    *entry = (struct cache_entry){
        .key = *key, .value = value, .pins = 1, .uses = 1 + has_trace(cache, key->hash)
    };
    adapt(cache, entry->uses > 1);
    entry->key.name = copy_to(entry->key_bytes, key->name);
    entry->key.text = copy_to(entry->key_bytes + key->name.len, key->text);

    list_init(&entry->children);
    if (key->parent)
        cache_adopt(key->parent, entry);
    entry->link.hash = key->hash;
    (void)hash_table_add(&cache->table, &entry->link);
    account(cache, entry, 1);
    return entry;
}

void cache_replace(struct cache *cache, struct cache_entry *entry, struct cache_value value)
{
    account(cache, entry, -1);
    if (entry->value.destroy)
        entry->value.destroy(entry->value.pointer);
    entry->value = value;
    account(cache, entry, 1);
}

void cache_put(struct cache *cache, const struct cache_key *key, struct cache_value value)
{
    struct cache_entry *entry = cache_find(cache, key);
    if (entry)
        cache_replace(cache, entry, value);
    cache_unpin(cache, entry ? entry : cache_add(cache, key, value));
}

size_t cache_list(const struct cache *cache, const struct cache_entry *parent,
                  const struct cache_entry **entries)
{
    size_t count = 0;
    if (parent) {
        for (struct list_link *link = list_first(&parent->children); link;
             link = list_next(&parent->children, link))
            if (CONTAINER_OF(link, struct cache_entry, sibling)->key.parent)
                entries[count++] = CONTAINER_OF(link, struct cache_entry, sibling);
        return count;
    }
    for (struct hash_entry *link = NULL; (link = hash_table_next(&cache->table, link));) {
        const struct cache_entry *entry = CONTAINER_OF(link, struct cache_entry, link);
        if (!entry->owner)
            entries[count++] = entry;
    }
    return count;
}

static void evict(struct cache *cache, struct cache_entry *entry)
{
    if (cache->max_bytes > 0)
        leave_trace(cache, entry->key.hash);
    for (struct list_link *child; (child = list_first(&entry->children));)
        evict(cache, CONTAINER_OF(child, struct cache_entry, sibling));

    hash_table_remove(&cache->table, &entry->link);
    unlist(cache, entry);
    list_remove(&entry->sibling);
    account(cache, entry, -1);
    if (entry->value.destroy)
        entry->value.destroy(entry->value.pointer);
    memory_free(entry, own_size(&entry->key));
}

static bool is_overfull(const struct cache *cache)
{
    return cache->bytes > cache->max_bytes || has_too_many_new(cache);
}

static void shrink(struct cache *cache)
{
    while (is_overfull(cache)) {
        bool takes_new = has_too_many_new(cache) || cache->new_bytes > cache->max_bytes / NEW_SHARE ||
                         list_is_empty(&cache->reused_entries);
        struct list_link *last = list_last(takes_new ? &cache->new_entries : &cache->reused_entries);
        if (!last)
            return;
        evict(cache, CONTAINER_OF(last, struct cache_entry, recency));
    }
}

/* Keeping such an entry would push out all the others, and then itself. */
static bool can_never_fit(const struct cache *cache, const struct cache_entry *entry)
{
    return size_of(entry) + (entry->owner ? size_of(entry->owner) : 0) > cache->max_bytes;
}

void cache_unpin(struct cache *cache, struct cache_entry *entry)
{
    if (!entry || --entry->pins > 0)
        return;
    if (entry->uses > 1) {
        list_push_front(&cache->reused_entries, &entry->recency);
    } else {
        list_push_front(&cache->new_entries, &entry->recency);
        cache->new_bytes += size_of(entry);
        cache->new_count++;
    }
    if (!is_overfull(cache))
        return;
    if (can_never_fit(cache, entry))
        evict(cache, entry);
    else
        shrink(cache);
}

void cache_free(struct cache *cache)
{
    cache->max_bytes = 0;
    shrink(cache);
    hash_table_free(&cache->table);
    memory_free(cache->traces, cache->trace_count * sizeof *cache->traces);
    cache->traces = NULL;
}
