/* The other routers that share a Redis: invalidations that go to and come from them, and which of the entries
 * there are still valid.
 *
 * Nothing is deleted in Redis. An entry there has a *stamp*: how far its router had followed the channel of
 * invalidations when it stored the entry in memory. Each router notes the last position at which each tag was
 * invalidated, and takes no entry that is stamped before that.
 *
 * Threads: any. */
#ifndef ROUTER_FEATURES_CACHE_PEERS_H
#define ROUTER_FEATURES_CACHE_PEERS_H

#include "net/redis/server.h"
#include "router/features/cache/store.h"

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

#endif
