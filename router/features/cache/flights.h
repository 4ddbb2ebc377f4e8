/* Which entries are being fetched, on any worker, so that other fetches wait for them rather than ask too. A
 * waiter gets nothing from the flight: it looks in the store again, and what is not there it asks for itself.
 *
 * Ownership: flights, claims and waiters lie in their owners' arenas, zeroed at first.
 * Threads:   each belongs to its owner's loop. Only the last two functions need no lock. */
#ifndef ROUTER_FEATURES_CACHE_FLIGHTS_H
#define ROUTER_FEATURES_CACHE_FLIGHTS_H

#include "base/hash.h"
#include "net/loop.h"

struct flight {
    uint32_t parts; /* the fetches that are still out; it ends with the last */
    uint64_t number, writes_before;
    struct claim *claims;
    struct list waiters;
};

struct claim {
    struct hash_entry link;
    struct flight *flight;
    struct claim *next;
};

struct flight_waiter {
    struct loop *loop;
    struct loop_message landed;
    bool was_abandoned; /* the flight's client left */
    struct list_link link;
};

void flights_lock(void);
void flights_unlock(void);

/* Gives it a number above all before, and one part. */
void flight_begin(struct flight *flight);

/* The flight that fetches the entry with this hash, or NULL. One that began before the latest write does not
 * count, since its answer may never be stored. */
struct flight *flights_find(uint64_t hash);

/* In place of any other claim. */
void flight_claim(struct flight *flight, struct claim *claim, uint64_t hash);
/* Its message is posted when the flight ends. */
void flight_await(struct flight *flight, struct flight_waiter *waiter);

/* Ends one part. Accepts NULL. */
void flight_land(struct flight *flight, bool is_abandoned);
/* The message will not be delivered. */
void flight_leave(struct flight_waiter *waiter);

#endif
