/* The process's counts of requests by coordinate, operation and client. They belong to no generation.
 *
 * A worker has a **counter** for each pair of an operation and a client, and a request only adds to that.
 * What it has gained is added to the totals when a report is made, and when the worker drops it.
 *
 * Threads: any. Everything takes a lock, but for finding a counter that exists and adding to it. */
#ifndef ROUTER_FEATURES_USAGE_COUNTS_H
#define ROUTER_FEATURES_USAGE_COUNTS_H

#include <stdatomic.h>

#include "base/cache.h"
#include "router/features/usage/report.h"
#include "schema/usage.h"

/* The values of the labels of its metrics. */
struct counter_labels {
    uint16_t operation, client;
};

struct counter {
    struct hash_entry link;
    struct counter_labels labels;            /* the caller's to set */
    _Atomic uint64_t requests, last_seen_us; /* only its worker writes them */

    /* The rest is its own. */
    struct list_link age, in_totals;
    uint64_t collected;
    struct cache_entry *operation; /* pinned */
    size_t key_len;
    char key[];
};

/* Of one worker state. When it is full the oldest goes, so a request has no order to keep up. */
struct counters {
    struct hash_table table;
    struct list by_age;
    size_t bytes, max_bytes;
};

/* Starts the window. */
void counts_start(void);
/* Once no worker has a counter left. */
void counts_stop(void);

/* A schema has come into service. */
void counts_note_schema(const struct schema *schema);

void counters_init(struct counters *counters, size_t max_bytes);
void counters_free(struct counters *counters);

/* `hash` is keyed, and stands for the operation and the client, so that no text need be compared. */
static inline struct counter *counters_find(const struct counters *counters, uint64_t hash)
{
    return hash_entry_owner(hash_table_bucket(&counters->table, hash), hash, offsetof(struct counter, link));
}

/* Follows a failure of that. NULL if memory ran out, as `usage` may be, and reports then say that a request
 * went uncounted. */
struct counter *counters_add(struct counters *counters, uint64_t hash, const struct operation_usage *usage,
                             struct str client, struct str version);

/* `now_us` is on the loop's clock. */
static inline void counter_add_request(struct counter *counter, uint64_t now_us)
{
    uint64_t requests = atomic_load_explicit(&counter->requests, memory_order_relaxed);
    atomic_store_explicit(&counter->last_seen_us, now_us, memory_order_relaxed);
    atomic_store_explicit(&counter->requests, requests + 1, memory_order_release);
}

/* Fills an empty report, but for its findings. It borrows from the schema. Runs under a guard. */
void counts_report(struct usage_report *report, const struct schema *schema, struct str schema_id);

#endif
