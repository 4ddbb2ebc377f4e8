#include "base/map.h"

#include "base/hash.h"

enum { FIRST_BUCKET_COUNT = 32, GROWTH = 4 };

static struct map_entry *find(const struct map *map, uint64_t hash, const void *scope, struct str key)
{
    if (map->count == 0)
        return NULL;
    struct map_entry *entry = map->buckets[hash & (map->bucket_count - 1)];
    while (entry && !(entry->hash == hash && entry->scope == scope && str_equal(entry->key, key)))
        entry = entry->next;
    return entry;
}

void *map_get(const struct map *map, const void *scope, struct str key)
{
    const struct map_entry *entry = find(map, hash_bytes(key, (uintptr_t)scope), scope, key);
    return entry ? entry->value : NULL;
}

static void link_entry(struct map *map, struct map_entry *entry)
{
    struct map_entry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct map *map, struct arena *arena)
{
    struct map old = *map;
    uint32_t bucket_count = old.bucket_count ? old.bucket_count * GROWTH : FIRST_BUCKET_COUNT;
    map->buckets = ARENA_ARRAY(arena, struct map_entry *, bucket_count);
    map->bucket_count = bucket_count;
    for (uint32_t i = 0; i < old.bucket_count; i++) {
        for (struct map_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(map, entry);
        }
    }
}

struct map_entry *map_entry(struct map *map, struct arena *arena, const void *scope, struct str key)
{
    uint64_t hash = hash_bytes(key, (uintptr_t)scope);
    struct map_entry *entry = find(map, hash, scope, key);
    if (entry)
        return entry;
    if (map->count == map->bucket_count)
        grow(map, arena);
    entry = ARENA_NEW(arena, struct map_entry);
    *entry = (struct map_entry){ .key = key, .scope = scope, .hash = hash };
    link_entry(map, entry);
    map->count++;
    return entry;
}
