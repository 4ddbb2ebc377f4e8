#include "base/hash.h"

#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/codec.h"

static uint64_t key[3] = { 0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f, 0xd6e8feb86659fd93 };

__attribute__((constructor)) static void draw_key(void)
{
    uint64_t drawn[COUNT_OF(key)] = { (uint64_t)time(NULL), (uint64_t)getpid(), (uintptr_t)&drawn };
    /* Where the call is filtered out, the values above still differ from run to run. */
    (void)!getrandom(drawn, sizeof drawn, GRND_NONBLOCK);
    for (size_t i = 0; i < COUNT_OF(key); i++)
        key[i] ^= drawn[i];
}

bool random_hex(char *room, size_t length)
{
    if (getrandom(room, length, 0) != (ssize_t)length)
        return false;
    for (size_t i = 0; i < length; i++)
        room[i] = HEX_DIGITS[room[i] & 15];
    return true;
}

uint64_t random_number(void)
{
    static _Thread_local uint64_t drawn[128];
    static _Thread_local size_t left;
    if (left == 0) {
        ssize_t bytes = getrandom(drawn, sizeof drawn, GRND_NONBLOCK);
        left = bytes > 0 ? (size_t)bytes / sizeof drawn[0] : 0;
    }
    return left > 0 ? drawn[--left] : hash_bytes(STR("random"), clock_now_ns());
}

static uint64_t fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t load64(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint64_t load32(const char *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

uint64_t hash_bytes(struct str bytes, uint64_t seed)
{
    const char *at = bytes.ptr;
    size_t left = bytes.len;
    uint64_t state = fold(seed ^ key[0], bytes.len ^ key[2]);
    for (; left > 16; at += 16, left -= 16)
        state = fold(load64(at) ^ key[1], load64(at + 8) ^ state);

    uint64_t first = 0;
    uint64_t last = 0;
    if (left >= 8) {
        first = load64(at);
        last = load64(at + left - 8);
    } else if (left >= 4) {
        first = load32(at);
        last = load32(at + left - 4);
    } else if (left > 0) {
        first = (uint8_t)at[0] | (uint64_t)(uint8_t)at[left / 2] << 8;
        last = (uint8_t)at[left - 1];
    }
    return fold(fold(first ^ key[1], last ^ state), key[2]);
}

/* An arena gets no outgrown buckets back, so there they grow in fewer steps. */
enum { FIRST_BUCKET_COUNT = 32, GROWTH_IN_ARENA = 4 };

static struct hash_entry **bucket_of(const struct hash_table *table, const struct hash_entry *entry)
{
    return &table->buckets[entry->hash & (table->bucket_count - 1)];
}

static void link_entry(struct hash_table *table, struct hash_entry *entry)
{
    struct hash_entry **bucket = bucket_of(table, entry);
    entry->next = *bucket;
    *bucket = entry;
    table->count++;
}

static struct hash_table moved_to(const struct hash_table *old, void *buckets, uint32_t bucket_count)
{
    struct hash_table table = { (struct hash_entry **)buckets, 0, bucket_count };
    for (uint32_t i = 0; i < old->bucket_count; i++) {
        for (struct hash_entry *entry = old->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(&table, entry);
        }
    }
    return table;
}

struct hash_entry *hash_table_next(const struct hash_table *table, const struct hash_entry *previous)
{
    struct hash_entry *next = previous ? previous->next : NULL;
    size_t i = previous ? (size_t)(bucket_of(table, previous) - table->buckets) + 1 : 0;
    while (!next && i < table->bucket_count)
        next = table->buckets[i++];
    return next;
}

bool hash_table_reserve(struct hash_table *table, uint32_t count)
{
    if (count <= table->bucket_count)
        return true;
    size_t bucket_count = FIRST_BUCKET_COUNT;
    while (bucket_count < count)
        bucket_count *= 2;
    void *buckets = bucket_count <= UINT32_MAX ? memory_alloc(bucket_count * sizeof(void *)) : NULL;
    if (!buckets)
        return false;
    struct hash_table larger = moved_to(table, buckets, (uint32_t)bucket_count);
    hash_table_free(table);
    *table = larger;
    return true;
}

bool hash_table_add(struct hash_table *table, struct hash_entry *entry)
{
    if (!hash_table_reserve(table, table->count + 1) && !table->buckets)
        return false;
    link_entry(table, entry);
    return true;
}

void hash_table_add_in(struct hash_table *table, struct arena *arena, struct hash_entry *entry)
{
    if (table->count == table->bucket_count) {
        uint32_t count = table->count > 0 ? table->count * GROWTH_IN_ARENA : FIRST_BUCKET_COUNT;
        *table = moved_to(table, arena_need(arena, count, sizeof(void *)), count);
    }
    link_entry(table, entry);
}

void hash_table_remove(struct hash_table *table, struct hash_entry *entry)
{
    if (table->count == 0)
        return;
    struct hash_entry **place = bucket_of(table, entry);
    while (*place && *place != entry)
        place = &(*place)->next;
    if (*place) {
        *place = entry->next;
        table->count--;
    }
}

void hash_table_free(struct hash_table *table)
{
    memory_free((void *)table->buckets, table->bucket_count * sizeof(void *));
    *table = (struct hash_table){ 0 };
}
