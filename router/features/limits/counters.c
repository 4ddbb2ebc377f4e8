#include "router/features/limits/counters.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/memory.h"
#include "router/features/limits/settings.h"

enum { SHARED_ENTRIES = CLIENT_OVERFLOW + 1 };

/* The first SHARED_ENTRIES are not in the table. */
struct counter {
    struct hash_entry client; /* its hash is all that is kept of the name */
    uint64_t ends_ms;
    uint32_t count;
    struct list_link link;
};

struct counters {
    atomic_uint references;
    pthread_mutex_t lock;
    uint32_t max_clients, used;
    /* Entries that may be taken over once they have ended, the soonest first. */
    struct list ending;
    struct hash_table clients;
    struct counter entries[];
};

static size_t size_for(uint32_t max_clients)
{
    return sizeof(struct counters) + ((size_t)max_clients + SHARED_ENTRIES) * sizeof(struct counter);
}

struct counters *counters_create(uint32_t max_clients, struct counters *previous)
{
    if (previous && previous->max_clients == max_clients) {
        atomic_fetch_add_explicit(&previous->references, 1, memory_order_relaxed);
        return previous;
    }
    struct counters *counters = memory_alloc(size_for(max_clients));
    if (!counters || !hash_table_reserve(&counters->clients, max_clients)) {
        memory_free(counters, size_for(max_clients));
        return NULL;
    }
    atomic_init(&counters->references, 1);
    pthread_mutex_init(&counters->lock, NULL);
    counters->max_clients = max_clients;
    list_init(&counters->ending);
    counters->entries[CLIENT_OVERFLOW].client.hash = CLIENT_OVERFLOW;
    return counters;
}

void counters_release(struct counters *counters)
{
    if (!counters || atomic_fetch_sub_explicit(&counters->references, 1, memory_order_acq_rel) > 1)
        return;
    hash_table_free(&counters->clients);
    pthread_mutex_destroy(&counters->lock);
    memory_free(counters, size_for(counters->max_clients));
}

/* The hash is keyed, so nobody can choose a name that counts as another's. */
uint64_t counters_client(struct str name)
{
    return name.len > 0 ? hash_bytes(name, 0) | UINT64_C(1) << 63 : CLIENT_NAMELESS;
}

static struct counter *find(struct counters *counters, uint64_t client)
{
    if (client < SHARED_ENTRIES)
        return &counters->entries[client];
    HASH_TABLE_EACH (entry, &counters->clients, client, struct counter, client)
        return entry;
    return NULL;
}

static struct counter *find_room(struct counters *counters, uint64_t now_ms)
{
    struct list_link *first = list_first(&counters->ending);
    struct counter *entry = first ? CONTAINER_OF(first, struct counter, link) : NULL;
    if (entry && entry->ends_ms <= now_ms) {
        list_remove(first);
        hash_table_remove(&counters->clients, &entry->client);
        return entry;
    }
    return counters->used < counters->max_clients ? &counters->entries[SHARED_ENTRIES + counters->used++]
                                                  : NULL;
}

static struct counter *find_or_add(struct counters *counters, uint64_t client, uint64_t now_ms)
{
    struct counter *entry = find(counters, client);
    if (entry)
        return entry;
    entry = find_room(counters, now_ms);
    if (!entry)
        return &counters->entries[CLIENT_OVERFLOW];
    *entry = (struct counter){ .client.hash = client };
    (void)hash_table_add(&counters->clients, &entry->client);
    return entry;
}

static void mark_as_ending(struct counters *counters, struct counter *entry)
{
    list_remove(&entry->link);
    if (entry->client.hash >= SHARED_ENTRIES)
        list_push_back(&counters->ending, &entry->link);
}

bool counters_take(struct counters *counters, uint64_t client, struct config_rate rate, uint64_t now_ms,
                   struct rate_window *window)
{
    uint64_t latest_end_ms = now_ms + rate.interval_ms;
    pthread_mutex_lock(&counters->lock);
    struct counter *entry = find_or_add(counters, client, now_ms);
    if (entry->ends_ms <= now_ms) {
        entry->count = 0;
        entry->ends_ms = latest_end_ms;
        mark_as_ending(counters, entry);
    } else if (entry->ends_ms > latest_end_ms) {
        /* A reload has shortened the interval. */
        entry->ends_ms = latest_end_ms;
    }
    bool is_counted = entry->count < rate.capacity;
    entry->count += is_counted;
    *window = (struct rate_window){ entry->client.hash, entry->ends_ms };
    pthread_mutex_unlock(&counters->lock);
    return is_counted;
}

void counters_give_back(struct counters *counters, struct rate_window window)
{
    pthread_mutex_lock(&counters->lock);
    struct counter *entry = find(counters, window.client);
    if (entry && entry->count > 0)
        entry->count--;
    pthread_mutex_unlock(&counters->lock);
}

void counters_align(struct counters *counters, struct rate_window window, uint32_t count)
{
    pthread_mutex_lock(&counters->lock);
    struct counter *entry = find(counters, window.client);
    if (entry) {
        entry->count = count;
        entry->ends_ms = window.ends_ms;
    }
    pthread_mutex_unlock(&counters->lock);
}

struct counter *counters_enter(struct counters *counters, uint64_t client, uint32_t limit)
{
    pthread_mutex_lock(&counters->lock);
    struct counter *entry = find_or_add(counters, client, 0);
    list_remove(&entry->link);
    bool has_room = entry->count < limit;
    entry->count += has_room;
    pthread_mutex_unlock(&counters->lock);
    return has_room ? entry : NULL;
}

void counters_leave(struct counters *counters, struct counter *entry)
{
    pthread_mutex_lock(&counters->lock);
    if (--entry->count == 0)
        mark_as_ending(counters, entry);
    pthread_mutex_unlock(&counters->lock);
}
