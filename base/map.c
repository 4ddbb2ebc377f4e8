#include "base/map.h"

static struct map_entry *find(const struct map *map, uint64_t hash, const void *scope, struct str key)
{
    HASH_TABLE_EACH (entry, &map->table, hash, struct map_entry, link)
        if (entry->scope == scope && str_equal(entry->key, key))
            return entry;
    return NULL;
}

void *map_get(const struct map *map, const void *scope, struct str key)
{
    const struct map_entry *entry = find(map, hash_bytes(key, (uintptr_t)scope), scope, key);
    return entry ? entry->value : NULL;
}

struct map_entry *map_entry(struct map *map, struct arena *arena, const void *scope, struct str key)
{
    uint64_t hash = hash_bytes(key, (uintptr_t)scope);
    struct map_entry *entry = find(map, hash, scope, key);
    if (entry)
        return entry;
    entry = ARENA_NEW(arena, struct map_entry);
    *entry = (struct map_entry){ .key = key, .scope = scope, .link.hash = hash };
    hash_table_add_in(&map->table, arena, &entry->link);
    return entry;
}

bool map_add(struct map *map, struct arena *arena, const void *scope, struct str key)
{
    struct map_entry *entry = map_entry(map, arena, scope, key);
    bool is_new = !entry->value;
    entry->value = entry;
    return is_new;
}
