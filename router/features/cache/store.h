/* The entries in memory, and what has outdated them. There is one store, which all workers and generations
 * share.
 *
 * An entry has *tags*: numbers that stand for all that it depends on, and that are the same in every process.
 * Invalidating a tag notes the time, and touches no entry. An entry is valid only if its fetch began later
 * than that for each of its tags, so one whose fetch was under way meanwhile is never served. The times lie
 * in a table of fixed size, where tags that collide only cost misses.
 *
 * Threads: any. */
#ifndef ROUTER_FEATURES_CACHE_STORE_H
#define ROUTER_FEATURES_CACHE_STORE_H

#include "base/buffer.h"
#include "router/features/cache/freshness.h"

enum { ENTRY_DIGEST_BYTES = 16 };

/* All but `hash` is the same in every process. */
struct entry_key {
    struct entry_name {
        uint8_t field[ENTRY_DIGEST_BYTES];    /* what was asked of which subgraph, under which rules */
        uint8_t audience[ENTRY_DIGEST_BYTES]; /* whom it may serve; zero for all */
    } name;
    struct str entity; /* its key and what the field requires, in one spelling; empty for a root */
    uint64_t hash;     /* of all that, from `hash_bytes` */
};

struct tag_list {
    const uint64_t *items;
    uint32_t count;
};

struct entry {
    struct str json;
    struct tag_list tags;
    uint64_t asked_ns; /* on the monotonic clock, before its fetch began */
    struct freshness freshness;
    uint16_t subgraph_label, type_label; /* 0 for what metrics do not count */
};

/* With 0 it forgets all. */
void store_resize(size_t max_bytes);

/* Until it is UINT64_MAX again, no entry is read whose fetch began longer ago. */
void store_limit_age(uint64_t max_age_ns);

/* Whether there is a valid entry, however old. If so, appends its JSON, unless `out` is NULL. */
bool store_read(const struct entry_key *key, struct freshness *freshness, struct buffer *out);

/* Copies both. Returns why it was not stored, or NULL. */
const char *store_write(const struct entry_key *key, const struct entry *entry);

/* Rises with each invalidation. */
uint64_t store_version(void);
/* For what was put together from entries that were read after `version`: any invalidation outdates it. */
void store_write_joined(const struct entry_key *key, struct str json, struct freshness freshness,
                        uint64_t version);

/* Outdates all that has one of the tags, and all whose fetch begins within `hold_ms`. */
void store_invalidate(struct tag_list tags, uint32_t hold_ms);
void store_invalidate_all(void);

/* How many valid entries have one of the tags, which are sorted. In a large store it is an estimate. */
uint64_t store_count(struct tag_list tags);

/* Sorts the tags that have been appended to the buffer, and drops repeats. */
struct tag_list tag_list_from(struct buffer *tags);

#endif
