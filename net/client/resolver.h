/* The addresses of one host, looked up on a thread of their own and kept for all workers. An address that is
 * written out, or a unix socket, needs no look-up. A failed look-up leaves the last addresses in use.
 *
 * Threads: any. */
#ifndef NET_CLIENT_RESOLVER_H
#define NET_CLIENT_RESOLVER_H

#include "net/client/address.h"
#include "net/client/options.h"
#include "net/client/url.h"

enum { RESOLVER_MAX_ADDRESSES = 256 };

struct resolver;

struct resolution {
    uint32_t version;
    int error; /* of the last look-up, for gai_strerror; 0 if it found addresses */
    uint32_t count;
    struct address addresses[RESOLVER_MAX_ADDRESSES];
};

/* Starts no look-up. NULL if memory or descriptors ran out. */
struct resolver *resolver_create(const struct url *url, enum address_families families);
/* Does not wait for a look-up that is under way. Accepts NULL. */
void resolver_destroy(struct resolver *resolver);

/* Starts a look-up, unless one began less than `max_age_ms` ago. True if one is under way. */
bool resolver_refresh(struct resolver *resolver, uint64_t now_ms, uint64_t max_age_ms);
bool resolver_is_looking_up(const struct resolver *resolver);

/* Counts the look-ups that have ended, and is never 0 where none is needed. Takes no lock. */
uint32_t resolver_version(const struct resolver *resolver);
void resolver_read(struct resolver *resolver, struct resolution *resolution);

/* A new descriptor that has an edge of readability after each look-up. Watch it, but never read it. -1, with
 * errno set, on failure. */
int resolver_open_signal(const struct resolver *resolver);

#endif
