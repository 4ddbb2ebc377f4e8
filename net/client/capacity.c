#include "net/client/capacity.h"

#include <pthread.h>

#include "base/memory.h"

enum {
    MIN_CONTENTION_MS = 125,
    MAX_CONTENTION_MS = 2000,
    /* With a shortest lease of 100 ms, this keeps renewals under 80 a second at any number of connections. */
    CONNECTIONS_PER_DOUBLING = 8,
    MAX_TRUST = 10,
    DOUBTED_TRUST = 1,
    /* 6,000 ports in TIME_WAIT, of Linux's 28,000. */
    MAX_CLOSES_PER_SECOND = 100,
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list registry = { { &registry.ends, &registry.ends } };

static struct capacity *find_or_add(const struct address *address)
{
    for (struct list_link *link = list_first(&registry); link; link = list_next(&registry, link)) {
        struct capacity *capacity = CONTAINER_OF(link, struct capacity, link);
        if (address_equal(&capacity->address, address))
            return capacity;
    }
    struct capacity *capacity = memory_alloc(sizeof *capacity);
    if (capacity) {
        capacity->address = *address;
        list_push_back(&registry, &capacity->link);
    }
    return capacity;
}

struct capacity *capacity_acquire(const struct address *address)
{
    pthread_mutex_lock(&registry_lock);
    struct capacity *capacity = find_or_add(address);
    if (capacity)
        capacity->references++;
    pthread_mutex_unlock(&registry_lock);
    return capacity;
}

void capacity_release(struct capacity *capacity)
{
    pthread_mutex_lock(&registry_lock);
    if (--capacity->references == 0) {
        list_remove(&capacity->link);
        memory_free(capacity, sizeof *capacity);
    }
    pthread_mutex_unlock(&registry_lock);
}

static void note_progress(struct capacity *capacity, unsigned held, uint64_t now_ms)
{
    capacity->level = held;
    capacity->progress_ms = now_ms;
}

void capacity_note_opened(struct capacity *capacity, uint64_t now_ms)
{
    if (capacity->waiting == 0)
        note_progress(capacity, capacity->held, now_ms);
    capacity->waiting++;
}

void capacity_note_accepted(struct capacity *capacity, uint64_t now_ms)
{
    capacity->waiting--;
    unsigned held = ++capacity->held;
    if (held > capacity->proven)
        capacity->proven = held;
    /* An answer that only takes the place of a closed connection is no progress. */
    if (held > capacity->level || capacity_is_contended(capacity, now_ms))
        note_progress(capacity, held, now_ms);
}

void capacity_note_closed(struct capacity *capacity, bool was_waiting)
{
    atomic_fetch_sub(was_waiting ? &capacity->waiting : &capacity->held, 1);
}

uint64_t capacity_stalled_since_ms(const struct capacity *capacity)
{
    if (capacity->waiting == 0)
        return UINT64_MAX;
    uint64_t progress_ms = capacity->progress_ms;
    uint64_t contended_until_ms = capacity->contended_until_ms;
    return progress_ms > contended_until_ms ? progress_ms : contended_until_ms;
}

void capacity_note_starvation(struct capacity *capacity, uint64_t now_ms)
{
    if (capacity_is_contended(capacity, now_ms))
        return;
    /* A false alarm passes quickly; one that returns at once is believed for longer each time. */
    bool has_returned =
        capacity->contention_ms > 0 && now_ms < capacity->contended_until_ms + MAX_CONTENTION_MS / 4;
    unsigned duration_ms = has_returned ? 2 * capacity->contention_ms : MIN_CONTENTION_MS;
    if (duration_ms > MAX_CONTENTION_MS)
        duration_ms = MAX_CONTENTION_MS;
    capacity->contention_ms = duration_ms;
    capacity->contended_until_ms = now_ms + duration_ms;
    capacity->proven = capacity->held;
}

bool capacity_is_contended(const struct capacity *capacity, uint64_t now_ms)
{
    return now_ms < capacity->contended_until_ms;
}

bool capacity_is_exceeded(const struct capacity *capacity, uint64_t now_ms)
{
    return capacity_is_contended(capacity, now_ms) && capacity->held + capacity->waiting > capacity->proven;
}

void capacity_doubt(struct capacity *capacity, uint64_t until_ms)
{
    capacity->doubted_until_ms = until_ms;
}

unsigned capacity_trust(const struct capacity *capacity, uint64_t now_ms)
{
    unsigned trust = capacity->proven / CONNECTIONS_PER_DOUBLING;
    unsigned most = now_ms < capacity->doubted_until_ms ? DOUBTED_TRUST : MAX_TRUST;
    return trust < most ? trust : most;
}

bool capacity_spend_port(struct capacity *capacity, uint64_t now_ms)
{
    if (capacity->closes_second < now_ms / 1000) {
        capacity->closes_second = now_ms / 1000;
        capacity->closes = 0;
    }
    return ++capacity->closes <= MAX_CLOSES_PER_SECOND;
}
