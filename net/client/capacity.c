#include "net/client/capacity.h"

#include <pthread.h>

#include "base/memory.h"

enum {
    MIN_CONTENTION_MS = 125,
    MAX_CONTENTION_DOUBLINGS = 4,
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

static void note_peak(struct capacity *capacity, unsigned held, uint64_t now_ms)
{
    capacity->peak = held;
    capacity->level = (int)held;
    capacity->made_way_ms = 0;
    capacity->progress_ms = now_ms;
}

uint64_t capacity_note_opened(struct capacity *capacity, uint64_t now_ms)
{
    if (capacity->waiting == 0)
        note_peak(capacity, capacity->held, now_ms);
    capacity->waiting++;
    return ++capacity->opened;
}

void capacity_note_answered(struct capacity *capacity, uint64_t number)
{
    uint64_t newest = capacity->newest_answered;
    while (newest < number && !atomic_compare_exchange_weak(&capacity->newest_answered, &newest, number))
        continue;
}

void capacity_note_accepted(struct capacity *capacity, uint64_t opened_ms, uint64_t now_ms)
{
    capacity->waiting--;
    unsigned held = ++capacity->held;
    if (held > capacity->proven)
        capacity->proven = held;
    if (held > capacity->peak || opened_ms < capacity->contended_until_ms) {
        note_peak(capacity, held, now_ms);
    } else if ((int)held > capacity->level) {
        capacity->level = (int)held;
        capacity->progress_ms = now_ms;
    }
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

bool capacity_needs_way(const struct capacity *capacity, uint64_t most)
{
    int64_t made = (int64_t)capacity->peak - capacity->level;
    return made < (int64_t)most && made < capacity->waiting;
}

void capacity_note_idle_closed(struct capacity *capacity, uint64_t now_ms)
{
    if (capacity->waiting == 0)
        return;
    capacity->level--;
    if (capacity->made_way_ms == 0)
        capacity->made_way_ms = now_ms;
}

void capacity_note_starvation(struct capacity *capacity, uint64_t now_ms)
{
    uint64_t stall_ms = capacity_stalled_since_ms(capacity);
    if (stall_ms > now_ms)
        return;
    /* A false alarm passes quickly; one that returns at once is believed for longer each time. Slow requests
     * take long to show starvation, so they stretch the period. */
    uint64_t period_ms = now_ms - stall_ms > MIN_CONTENTION_MS ? now_ms - stall_ms : MIN_CONTENTION_MS;
    bool has_returned = stall_ms < capacity->contended_until_ms + period_ms;
    unsigned doublings = has_returned ? capacity->contention_doublings + 1 : 0;
    if (doublings > MAX_CONTENTION_DOUBLINGS)
        doublings = MAX_CONTENTION_DOUBLINGS;
    capacity->contention_doublings = doublings;
    capacity->contended_until_ms = now_ms + (period_ms << doublings);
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

bool capacity_is_doubted(const struct capacity *capacity, uint64_t now_ms)
{
    return now_ms < capacity->doubted_until_ms;
}

unsigned capacity_trust(const struct capacity *capacity, uint64_t now_ms)
{
    unsigned trust = capacity->proven / CONNECTIONS_PER_DOUBLING;
    unsigned most = capacity_is_doubted(capacity, now_ms) ? DOUBTED_TRUST : MAX_TRUST;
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
