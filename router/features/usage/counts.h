/* The process's counts of requests by coordinate, operation and client. They belong to no generation.
 *
 * A worker has a **counter** for each pair of an operation and a client, in a cache, and a request only adds
 * to that. What it has gained is added to the totals when a report is made, and when it leaves the cache.
 *
 * Threads: any. Everything takes a lock, but for finding a counter that exists and adding to it. */
#ifndef ROUTER_FEATURES_USAGE_COUNTS_H
#define ROUTER_FEATURES_USAGE_COUNTS_H

#include "base/cache.h"
#include "router/features/usage/report.h"
#include "schema/usage.h"

/* Names and versions are cut to this. */
enum { USAGE_MAX_NAME_BYTES = 128 };

/* The values of its metrics' labels, which are the caller's to set. */
struct counter_labels {
    bool is_set;
    uint16_t operation, client;
};

/* Starts the window. */
void counts_start(void);
/* Once no worker has a counter left. */
void counts_stop(void);

/* A schema has come into service. */
void counts_note_schema(const struct schema *schema);

/* Counts one request. `counters` is the calling worker's, and `now_us` is on its loop's clock. The result is
 * pinned there, and its value starts with the labels. It is NULL if memory ran out, as `usage` may be, and
 * reports then say so. */
struct cache_entry *counts_add(struct cache *counters, const struct operation_usage *usage, struct str client,
                               struct str version, uint64_t now_us);

/* Fills an empty report, but for its findings. It borrows from the schema. Runs under a guard. */
void counts_report(struct usage_report *report, const struct schema *schema, struct str schema_id);

#endif
