#include "router/features/cache/store.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/clock.h"
#include "router/core/fetch.h"

enum { SHARD_BITS = 4, SLOT_BITS = 18, MAX_COUNTED_ENTRIES = 20000 };

static const char *const causes[] = { "size", "invalidated" };
static METRIC evictions = { COUNTER("router_response_cache_evictions_total",
                                    "Entries that made room, or were found to be invalidated."),
                            { SUBGRAPH_LABEL, TYPE_LABEL, WORD_LABEL("cause", causes) } };
static METRIC held_bytes = { GAUGE("router_response_cache_bytes",
                                   "What the response cache holds in memory.") };

struct stored {
    uint64_t asked_ns;
    uint64_t checked_at; /* the count of invalidations at which it was last valid */
    struct freshness freshness;
    uint32_t tag_count, json_len;
    uint16_t subgraph_label, type_label;
    bool is_joined;
    bool is_dead;    /* it has been invalidated or replaced */
    uint64_t tags[]; /* the JSON follows */
};

static struct shard {
    _Alignas(64) pthread_mutex_t lock;
    struct cache cache;
} shards[1 << SHARD_BITS] = { [0 ...(1 << SHARD_BITS) - 1] = { .lock = PTHREAD_MUTEX_INITIALIZER } };

/* Each tag has two slots, and was invalidated no later than the earlier of their times. */
static _Atomic uint64_t invalidated_ns[1 << SLOT_BITS];
static _Atomic uint64_t all_invalidated_ns;
static _Atomic uint64_t invalidations; /* raised after the times */

static _Atomic uint64_t age_limit_ns = UINT64_MAX;

static _Atomic uint64_t *slot_of(uint64_t tag, unsigned nth)
{
    return &invalidated_ns[tag >> nth * SLOT_BITS & ((1 << SLOT_BITS) - 1)];
}

static void raise_to(_Atomic uint64_t *time, uint64_t ns)
{
    for (uint64_t known = *time; known < ns && !atomic_compare_exchange_weak(time, &known, ns);) {
    }
}

/* A fetch that begins from now on must not join one that is under way, whose answer may be older. */
static uint64_t begin_invalidation(void)
{
    fetch_ended_mutations++;
    return clock_now_ns();
}

/* Nor may a query join an execution that has begun meanwhile, and may have read what is now outdated. */
static void end_invalidation(void)
{
    invalidations++;
    fetch_ended_mutations++;
}

void store_invalidate(struct tag_list tags, uint32_t hold_ms)
{
    if (tags.count == 0)
        return;
    uint64_t ns = begin_invalidation() + (uint64_t)hold_ms * NS_PER_MS;
    VEC_EACH (tag, tags) {
        raise_to(slot_of(tag, 0), ns);
        raise_to(slot_of(tag, 1), ns);
    }
    end_invalidation();
}

void store_invalidate_all(void)
{
    raise_to(&all_invalidated_ns, begin_invalidation());
    end_invalidation();
}

static bool is_outdated(struct tag_list tags, uint64_t asked_ns)
{
    VEC_EACH (tag, tags)
        if (*slot_of(tag, 0) >= asked_ns && *slot_of(tag, 1) >= asked_ns)
            return true;
    return all_invalidated_ns >= asked_ns;
}

static void bury(struct stored *stored, unsigned cause)
{
    if (!stored->is_dead && stored->type_label != 0)
        series_add(series_of(&evictions, stored->subgraph_label, stored->type_label, cause), 1);
    stored->is_dead = true;
}

static bool is_valid(struct stored *stored)
{
    uint64_t count = invalidations;
    if (stored->checked_at != count && !stored->is_dead &&
        (stored->is_joined ||
         is_outdated((struct tag_list){ stored->tags, stored->tag_count }, stored->asked_ns)))
        bury(stored, 1);
    stored->checked_at = count;
    return !stored->is_dead;
}

static size_t size_for(uint32_t tag_count, size_t json_len)
{
    return sizeof(struct stored) + tag_count * sizeof(uint64_t) + json_len;
}

static void destroy(void *pointer)
{
    struct stored *stored = pointer;
    bury(stored, 0);
    memory_free(stored, size_for(stored->tag_count, stored->json_len));
}

static void on_change(const struct cache_entry *entry, int change, int64_t bytes)
{
    (void)entry;
    (void)change;
    metrics_add(&held_bytes, 0, bytes);
}

void store_resize(size_t max_bytes)
{
    for (struct shard *shard = shards; shard < shards + COUNT_OF(shards); shard++) {
        pthread_mutex_lock(&shard->lock);
        if (shard->cache.max_bytes > 0 && max_bytes >> SHARD_BITS == 0)
            cache_free(&shard->cache);
        if (shard->cache.max_bytes == 0)
            cache_init(&shard->cache, 0);
        shard->cache.max_bytes = max_bytes >> SHARD_BITS;
        shard->cache.on_change = on_change;
        pthread_mutex_unlock(&shard->lock);
    }
}

static struct shard *lock_shard(const struct entry_key *key, struct cache_key *own)
{
    *own = (struct cache_key){ .text = key->entity,
                               .name = { (const char *)&key->name, sizeof key->name },
                               .hash = key->hash };
    struct shard *shard = &shards[key->hash >> (64 - SHARD_BITS)];
    pthread_mutex_lock(&shard->lock);
    return shard;
}

void store_limit_age(uint64_t max_age_ns)
{
    age_limit_ns = max_age_ns;
}

static bool is_too_old(const struct stored *stored)
{
    uint64_t limit_ns = age_limit_ns, now_ns = limit_ns < UINT64_MAX ? clock_now_ns() : 0;
    return now_ns > limit_ns && stored->asked_ns < now_ns - limit_ns;
}

bool store_read(const struct entry_key *key, struct freshness *freshness, struct buffer *out)
{
    struct cache_key own;
    struct shard *shard = lock_shard(key, &own);
    struct cache_entry *found = cache_find(&shard->cache, &own);
    struct stored *stored = found ? cache_entry_value(found) : NULL;
    bool is_there = stored && is_valid(stored) && !is_too_old(stored);
    if (is_there)
        *freshness = stored->freshness;
    if (is_there && out)
        buffer_append(out,
                      (struct str){ (const char *)(stored->tags + stored->tag_count), stored->json_len });
    cache_unpin(&shard->cache, found);
    pthread_mutex_unlock(&shard->lock);
    return is_there;
}

/* Under the lock. Takes over the value. */
static void put(struct cache *cache, const struct cache_key *key, struct cache_value value)
{
    struct cache_entry *entry = cache_find(cache, key);
    struct stored *old = entry ? cache_entry_value(entry) : NULL;
    struct stored *stored = value.pointer;
    if (!old) {
        entry = cache_add(cache, key, value);
    } else if (old->asked_ns > stored->asked_ns && is_valid(old)) {
        memory_free(stored, value.size);
    } else {
        old->is_dead = true;
        cache_replace(cache, entry, value);
    }
    cache_unpin(cache, entry);
}

static const char *write_entry(const struct entry_key *key, const struct entry *entry, uint64_t count,
                               bool is_joined)
{
    size_t size = size_for(entry->tags.count, entry->json.len);
    struct stored *stored = entry->json.len <= UINT32_MAX ? memory_alloc(size) : NULL;
    if (!stored)
        return "memory ran out";
    *stored = (struct stored){ entry->asked_ns,
                               count,
                               entry->freshness,
                               entry->tags.count,
                               (uint32_t)entry->json.len,
                               entry->subgraph_label,
                               entry->type_label,
                               is_joined,
                               false };
    VEC_EACH (tag, entry->tags)
        stored->tags[tag_index] = tag;
    memcpy(stored->tags + stored->tag_count, str_bytes(entry->json), entry->json.len);

    struct cache_key own;
    struct shard *shard = lock_shard(key, &own);
    bool fits = size + key->entity.len < shard->cache.max_bytes;
    if (fits)
        put(&shard->cache, &own, (struct cache_value){ stored, size, destroy });
    pthread_mutex_unlock(&shard->lock);
    if (fits)
        return NULL;
    memory_free(stored, size);
    return "it is too large for memory.max_size";
}

const char *store_write(const struct entry_key *key, const struct entry *entry)
{
    uint64_t count = invalidations;
    return is_outdated(entry->tags, entry->asked_ns) ? "a write or an invalidation came while it was fetched"
                                                     : write_entry(key, entry, count, false);
}

uint64_t store_version(void)
{
    return invalidations;
}

void store_write_joined(const struct entry_key *key, struct str json, struct freshness freshness,
                        uint64_t version)
{
    write_entry(key, &(struct entry){ .json = json, .freshness = freshness }, version, true);
}

static int compare_tags(const void *left, const void *right)
{
    return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool has_any(const struct stored *stored, struct tag_list tags)
{
    for (uint32_t i = 0; i < stored->tag_count && tags.count > 0; i++)
        if (bsearch(&stored->tags[i], tags.items, tags.count, sizeof *tags.items, compare_tags))
            return true;
    return false;
}

/* Keys are spread evenly, so the first entries of each shard stand for the rest. */
uint64_t store_count(struct tag_list tags)
{
    uint64_t total = 0;
    for (struct shard *shard = shards; shard < shards + COUNT_OF(shards); shard++) {
        uint64_t seen = 0, count = 0;
        pthread_mutex_lock(&shard->lock);
        const struct hash_table *table = &shard->cache.table;
        for (struct hash_entry *link = NULL;
             seen < MAX_COUNTED_ENTRIES >> SHARD_BITS && (link = hash_table_next(table, link)); seen++) {
            struct stored *stored = cache_entry_value(CONTAINER_OF(link, struct cache_entry, link));
            count += has_any(stored, tags) && is_valid(stored);
        }
        total += seen > 0 ? count * table->count / seen : 0;
        pthread_mutex_unlock(&shard->lock);
    }
    return total;
}

struct tag_list tag_list_from(struct buffer *tags)
{
    uint64_t *items = (uint64_t *)(void *)tags->data;
    size_t count = tags->len / sizeof *items;
    uint32_t kept = 0;
    if (count > 1)
        qsort(items, count, sizeof *items, compare_tags);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || items[kept - 1] != items[i])
            items[kept++] = items[i];
    tags->len = kept * sizeof *items;
    return (struct tag_list){ items, kept };
}
