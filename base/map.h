/* A hash table in an arena, from (scope, bytes) to a pointer. A zeroed map is empty.
 *
 * The scope is any address, or NULL; it lets one map serve many small name spaces. Keys are borrowed.
 * Adding needs a guard. Any thread may read a map that no longer changes. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/arena.h"
#include "base/hash.h"

struct map_entry {
    struct str key; /* may be swapped for a longer-lived copy */
    const void *scope;
    void *value;
    struct hash_entry link;
};

struct map {
    struct hash_table table;
};

static inline uint32_t map_count(const struct map *map)
{
    return map->table.count;
}

/* NULL if the key is absent. */
void *map_get(const struct map *map, const void *scope, struct str key);

/* Finds the key's entry, or adds one whose value is NULL. Entries never move. */
struct map_entry *map_entry(struct map *map, struct arena *arena, const void *scope, struct str key);

/* For a map that is a set. Returns whether the key is new. */
bool map_add(struct map *map, struct arena *arena, const void *scope, struct str key);

#endif
