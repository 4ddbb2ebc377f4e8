#include "router/features/cache/flights.h"

#include <pthread.h>

#include "router/core/fetch.h"

/* Messages are posted under it too, so that their receiver can withdraw them, and leave. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table claims;
static uint64_t flight_count;

void flights_lock(void)
{
    pthread_mutex_lock(&lock);
}

void flights_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void flight_begin(struct flight *flight)
{
    *flight = (struct flight){ .parts = 1, .number = ++flight_count, .writes_before = fetch_ended_mutations };
    list_init(&flight->waiters);
}

/* Equal hashes are enough: a collision only makes a fetch wait in vain. */
static struct claim *find_claim(uint64_t hash)
{
    return hash_entry_owner(hash_table_bucket(&claims, hash), hash, offsetof(struct claim, link));
}

struct flight *flights_find(uint64_t hash)
{
    const struct claim *claim = find_claim(hash);
    return claim && claim->flight->writes_before == fetch_ended_mutations ? claim->flight : NULL;
}

void flight_claim(struct flight *flight, struct claim *claim, uint64_t hash)
{
    struct claim *other = find_claim(hash);
    if (other)
        hash_table_remove(&claims, &other->link);
    *claim = (struct claim){ { .hash = hash }, flight, flight->claims };
    flight->claims = claim;
    (void)hash_table_add(&claims, &claim->link);
}

void flight_await(struct flight *flight, struct flight_waiter *waiter)
{
    list_push_back(&flight->waiters, &waiter->link);
}

void flight_land(struct flight *flight, bool is_abandoned)
{
    if (!flight || --flight->parts > 0 || !flight->claims)
        return;
    flights_lock();
    for (struct claim *claim = flight->claims; claim; claim = claim->next)
        hash_table_remove(&claims, &claim->link);
    if (claims.count == 0)
        hash_table_free(&claims);
    for (struct list_link *link; (link = list_first(&flight->waiters));) {
        struct flight_waiter *waiter = CONTAINER_OF(link, struct flight_waiter, link);
        list_remove(link);
        waiter->was_abandoned = is_abandoned;
        loop_post(waiter->loop, &waiter->landed);
    }
    flights_unlock();
}

void flight_leave(struct flight_waiter *waiter)
{
    flights_lock();
    list_remove(&waiter->link);
    flights_unlock();
    loop_withdraw(waiter->loop, &waiter->landed);
}
