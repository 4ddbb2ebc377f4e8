#include "router/features/usage/ranking.h"

#include <stdlib.h>

enum { SKETCH_SLOTS = 4096 };

static size_t size_of(const struct ranked *item)
{
    return sizeof *item + item->key.len + (item->detail ? item->detail->value.size : 0);
}

static int compare(const void *a, const void *b)
{
    const struct usage_count left = (*(struct ranked *const *)a)->count,
                             right = (*(struct ranked *const *)b)->count;
    if (left.requests != right.requests)
        return left.requests > right.requests ? -1 : 1;
    return (left.last_seen_ms < right.last_seen_ms) - (left.last_seen_ms > right.last_seen_ms);
}

static void drop_last(struct ranking *ranking)
{
    struct ranked *item = ranking->items[--ranking->count];
    struct dropped_count *slot = &ranking->sketch[item->link.hash % SKETCH_SLOTS];
    if (item->count.requests > slot->requests)
        *slot = (struct dropped_count){ item->link.hash, item->count.requests - slot->requests };
    else
        slot->requests -= item->count.requests;
    ranking->bytes -= size_of(item);
    hash_table_remove(&ranking->table, &item->link);
    cache_unpin(ranking->details, item->detail);
    memory_free(item, sizeof *item + item->key.len);
}

static void make_room(struct ranking *ranking)
{
    if (ranking->count < ranking->max_count && ranking->bytes < ranking->max_bytes)
        return;
    ranking->has_overflowed = true;
    qsort(ranking->items, ranking->count, sizeof(struct ranked *), compare);
    while (ranking->count > ranking->max_count / 4 * 3 || ranking->bytes > ranking->max_bytes / 4 * 3)
        drop_last(ranking);
}

/* NULL if memory ran out. */
static struct ranked *add(struct ranking *ranking, struct str key, uint64_t hash, struct cache_entry *detail)
{
    if (!ranking->items)
        ranking->items = memory_alloc(ranking->max_count * sizeof(struct ranked *));
    if (!ranking->sketch)
        ranking->sketch = memory_alloc(SKETCH_SLOTS * sizeof *ranking->sketch);
    if (!ranking->items || !ranking->sketch || !hash_table_reserve(&ranking->table, ranking->max_count))
        return NULL;
    make_room(ranking);
    struct ranked *item = memory_alloc(sizeof *item + key.len);
    if (!item)
        return NULL;
    *item = (struct ranked){ .link.hash = hash, .detail = detail, .key = { (char *)(item + 1), key.len } };
    str_copy((char *)(item + 1), key);
    struct dropped_count *slot = &ranking->sketch[hash % SKETCH_SLOTS];
    if (slot->hash == hash) {
        item->count.requests = slot->requests;
        slot->requests = 0;
    }
    if (detail)
        cache_pin(ranking->details, detail);
    (void)hash_table_add(&ranking->table, &item->link);
    ranking->bytes += size_of(item);
    return ranking->items[ranking->count++] = item;
}

void ranking_add(struct ranking *ranking, struct str key, struct cache_entry *detail,
                 struct usage_count count)
{
    uint64_t hash = hash_bytes(key, 0);
    struct ranked *found = NULL;
    HASH_TABLE_EACH (item, &ranking->table, hash, struct ranked, link)
        if (str_equal(item->key, key))
            found = item;
    found = found ? found : add(ranking, key, hash, detail);
    if (found)
        usage_count_add(&found->count, count);
    else
        ranking->has_overflowed = true;
}

void ranking_free(struct ranking *ranking)
{
    while (ranking->count > 0)
        drop_last(ranking);
    hash_table_free(&ranking->table);
    memory_free(ranking->items, ranking->max_count * sizeof(struct ranked *));
    memory_free(ranking->sketch, SKETCH_SLOTS * sizeof *ranking->sketch);
}
