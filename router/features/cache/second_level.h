/* The cache's part in Redis: invalidations that go to and come from other routers (peers.c), and the entries
 * that lie there as a second level (second_level.c).
 *
 * Nothing is deleted in Redis. An entry there has a *stamp*: how far its router had followed the channel of
 * invalidations when it stored the entry in memory. Each router notes the last position at which each tag was
 * invalidated, and takes no entry that is stamped before that.
 *
 * Threads: any for peers.c, and a lookup's for second_level.c. */
#ifndef ROUTER_FEATURES_CACHE_SECOND_LEVEL_H
#define ROUTER_FEATURES_CACHE_SECOND_LEVEL_H

#include "net/redis/client.h"
#include "router/core/generation.h"
#include "router/features/cache/store.h"

struct lookup;

/* peers.c */

struct peers;

struct stamp {
    uint64_t epoch, position;
};

/* Returns one reference, to `previous` if that has the same Redis; or NULL with the diagnostic filled. */
struct peers *peers_join(struct redis_server *server, struct str namespace, struct peers *previous,
                         struct diag *diag);
void peers_release(struct peers *peers); /* Accepts NULL. */

/* How long entries serve while a channel is cut off. */
void peers_set_ttl_without_redis(uint32_t ttl_ms);

/* As the store's functions, here and at every other router. */
void peers_invalidate(struct tag_list tags, uint32_t hold_ms);
void peers_invalidate_all(void);

/* For an entry that the store accepts after this call. False while cut off. */
bool peers_stamp(struct peers *peers, struct stamp *stamp);
/* Stores an entry from Redis in memory, unless it is outdated or that cannot be known. */
bool peers_admit(struct peers *peers, struct stamp stamp, const struct entry_key *key, struct entry entry);

/* second_level.c */

/* A generation's part. Its arrays are by subgraph index, and a subgraph without Redis has NULL in them. */
struct second_level {
    struct peers *peers; /* NULL if no subgraph has Redis */
    struct redis_server **servers;
    uint32_t count;
};

/* And a worker state's. */
struct second_level_clients {
    struct second_level_client {
        const struct redis_server *server;
        struct redis_client *client;
        uint64_t slow_until_ms; /* it is not read before then */
    } * items;
    uint32_t count;
};

/* Each starts zeroed, and is ended even after a failure. `previous` may be NULL. */
bool second_level_create(struct second_level *level, const struct second_level *previous,
                         const struct generation *generation, struct generation_build *build);
void second_level_destroy(struct second_level *level);
bool second_level_connect(struct second_level_clients *clients, const struct second_level_clients *previous,
                          const struct second_level *level, struct loop *loop);
void second_level_activate(struct second_level_clients *clients);
void second_level_disconnect(struct second_level_clients *clients);

/* Whether the lookup's misses are worth asking Redis for. */
bool second_level_is_readable(const struct lookup *lookup);

/* Brings what Redis has of these entities into memory, and then resumes the fetch. NULL if it asks nothing.
 */
struct second_level_read *second_level_read(struct lookup *lookup, struct fetch *fetch,
                                            const uint32_t *indexes, uint32_t entity_count);
/* Accepts NULL, and one that has ended. */
void second_level_cancel(struct second_level_read *read);

/* As `store_write`. What that accepts also goes to Redis, and nothing waits for it. */
const char *second_level_write(struct lookup *lookup, const struct entry_key *key, const struct entry *entry);

#endif
