#include "net/client/pool.h"

#include <linux/tcp.h>
#include <pthread.h>

#include "base/memory.h"

enum {
    MIN_CONTENTION_MS = 125,
    MAX_CONTENTION_DOUBLINGS = 4,
    /* With a shortest lease of 100 ms, this keeps renewals under 80 a second at any number of connections. */
    CONNECTIONS_PER_DOUBLING = 8,
    MAX_LEASE_DOUBLINGS = 10,
    MAX_LEASE_DOUBLINGS_WHILE_OVERDUE = 1,
    /* 6,000 ports in TIME_WAIT, of Linux's 28,000. */
    MAX_CLOSES_PER_SECOND = 100,
};

/* What the whole process has learnt about how many connections one server attends to at once.
 *
 * A prefork worker serves one connection until it closes, so a connection that is kept can starve a new one.
 * No server says so, but two things can be seen. Capacity: a server that answers on a new connection while it
 * holds N others has more than N workers. Starvation: new connections wait, and the number held does not
 * rise, while the held ones are served again and again or sit idle.
 *
 * Threads: any. Updates may race, which at worst closes a connection early or a moment late. */
struct server_capacity {
    atomic_uint waiting;   /* new connections that the server may not have accepted */
    atomic_uint held;      /* open connections that it has accepted */
    atomic_uint most_held; /* since it last starved one */

    _Atomic uint64_t opened;          /* numbers the connections */
    _Atomic uint64_t newest_answered; /* servers accept in order, so all before this one have a worker */

    _Atomic uint64_t progress_ms;        /* when the wait began, or `held` last rose above `level` */
    atomic_uint peak;                    /* of `held` during this wait */
    atomic_int level;                    /* likewise, less the idle connections closed to make way since */
    _Atomic uint64_t made_way_ms;        /* when the first of those was; 0 if there are none */
    _Atomic uint64_t suspected_stall_ms; /* the wait during which held connections were served */
    _Atomic uint64_t contended_until_ms, overdue_until_ms;
    atomic_uint contention_doublings;

    _Atomic uint64_t closes_second;
    atomic_uint closes;

    struct address address;
    unsigned references;
    struct list_link link;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list registry = { { &registry.ends, &registry.ends } };

struct server_capacity *server_capacity_acquire(const struct address *address)
{
    pthread_mutex_lock(&registry_lock);
    struct list_link *link = list_first(&registry);
    while (link && !address_equal(&CONTAINER_OF(link, struct server_capacity, link)->address, address))
        link = list_next(&registry, link);
    struct server_capacity *capacity =
        link ? CONTAINER_OF(link, struct server_capacity, link) : memory_alloc(sizeof *capacity);
    if (capacity && capacity->references++ == 0) {
        capacity->address = *address;
        list_push_back(&registry, &capacity->link);
    }
    pthread_mutex_unlock(&registry_lock);
    return capacity;
}

void server_capacity_release(struct server_capacity *capacity)
{
    pthread_mutex_lock(&registry_lock);
    if (--capacity->references == 0) {
        list_remove(&capacity->link);
        memory_free(capacity, sizeof *capacity);
    }
    pthread_mutex_unlock(&registry_lock);
}

static void note_peak(struct server_capacity *capacity, unsigned held, uint64_t now_ms)
{
    capacity->peak = held;
    capacity->level = (int)held;
    capacity->made_way_ms = 0;
    capacity->progress_ms = now_ms;
}

/* A waiting connection is now held. One that was opened under contention is about to close, so it shows
 * nothing. */
static void note_accepted(struct server_capacity *capacity, uint64_t opened_ms, uint64_t now_ms)
{
    capacity->waiting--;
    unsigned held = ++capacity->held;
    if (held > capacity->most_held)
        capacity->most_held = held;
    if (held > capacity->peak || opened_ms < capacity->contended_until_ms) {
        note_peak(capacity, held, now_ms);
    } else if ((int)held > capacity->level) {
        capacity->level = (int)held;
        capacity->progress_ms = now_ms;
    }
}

/* Since when new connections have waited in vain; later than now if none do, or if that is already known. */
static uint64_t stalled_since_ms(const struct server_capacity *capacity)
{
    if (capacity->waiting == 0)
        return UINT64_MAX;
    uint64_t progress_ms = capacity->progress_ms;
    uint64_t contended_until_ms = capacity->contended_until_ms;
    return progress_ms > contended_until_ms ? progress_ms : contended_until_ms;
}

/* Takes what is held now to be all that the server can hold, for a while. */
static void note_starvation(struct server_capacity *capacity, uint64_t now_ms)
{
    uint64_t stall_ms = stalled_since_ms(capacity);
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
    capacity->most_held = capacity->held;
}

static bool is_contended(const struct server_capacity *capacity, uint64_t now_ms)
{
    return now_ms < capacity->contended_until_ms;
}

/* `most_held` then counts for little: the address may stand for several servers, one of them full. */
static bool has_overdue_connection(const struct server_capacity *capacity, uint64_t now_ms)
{
    return now_ms < capacity->overdue_until_ms;
}

bool server_capacity_spend_port(struct server_capacity *capacity, uint64_t now_ms)
{
    if (capacity->closes_second < now_ms / 1000) {
        capacity->closes_second = now_ms / 1000;
        capacity->closes = 0;
    }
    return ++capacity->closes <= MAX_CLOSES_PER_SECOND;
}

/* Periods are multiples of the pool's unit of time: how long a new connection may wait before that means
 * something. */
enum {
    MIN_UNIT_MS = 20,
    COSTLY_UNIT_MS = 100,
    MAX_UNIT_MS = 2000,
    ROUND_TRIPS_PER_UNIT = 8,
    UNITS_FOR_OTHERS = 3,
    UNITS_PER_LEASE = 5,
    UNITS_UNTIL_OVERDUE = 10,
    LEASE_TO_IDLE_RATIO = 4,
    /* An event loop may answer three times on an old connection before it gets to a new one. */
    STARVING_ROUNDS = 4,
    MAX_SWEEP_INTERVAL_MS = 50,
    AGE_STEPS = 128,
    AGE_SPREAD = 16,
};

static struct pooled *pooled_at(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct pooled, link) : NULL;
}

static void move_to_back(struct pooled *connection, enum pooled_state state, struct list *list)
{
    list_remove(&connection->link);
    connection->state = state;
    list_push_back(list, &connection->link);
}

static uint64_t lease_ms(const struct pool *pool, uint64_t now_ms)
{
    if (pool->reuse != HTTP_REUSE_AUTO || !pool->leases)
        return UINT64_MAX;
    unsigned doublings = pool->capacity->most_held / CONNECTIONS_PER_DOUBLING;
    unsigned most = has_overdue_connection(pool->capacity, now_ms) ? MAX_LEASE_DOUBLINGS_WHILE_OVERDUE
                                                                   : MAX_LEASE_DOUBLINGS;
    return (uint64_t)pool->unit_ms * UNITS_PER_LEASE << (doublings < most ? doublings : most);
}

static uint64_t idle_limit_ms(const struct pool *pool, uint64_t now_ms)
{
    /* A server that is full for this process may be so for others, too. */
    bool is_full = pool->reuse == HTTP_REUSE_AUTO && is_contended(pool->capacity, now_ms);
    uint64_t limit_ms = is_full ? pool->unit_ms : lease_ms(pool, now_ms) / LEASE_TO_IDLE_RATIO;
    return limit_ms < pool->idle_timeout_ms ? limit_ms : pool->idle_timeout_ms;
}

static bool must_make_way(const struct pool *pool, uint64_t now_ms)
{
    const struct server_capacity *capacity = pool->capacity;
    return pool->reuse == HTTP_REUSE_AUTO && is_contended(capacity, now_ms) &&
           capacity->held + capacity->waiting > capacity->most_held;
}

static bool has_lasted(uint64_t since_ms, uint64_t duration_ms, uint64_t now_ms)
{
    return now_ms >= since_ms && now_ms - since_ms >= duration_ms;
}

static void sweep_within(struct pool *pool, uint64_t delay_ms)
{
    if (!timer_is_armed(&pool->sweep) || pool->sweep.deadline_ms > loop_now_ms(pool->loop) + delay_ms)
        loop_arm_timer(pool->loop, &pool->sweep, delay_ms);
}

static void schedule_sweep(struct pool *pool, uint64_t now_ms)
{
    const struct pooled *oldest = pooled_at(list_last(&pool->idle));
    if (oldest) {
        uint64_t due_ms = oldest->idle_since_ms + idle_limit_ms(pool, now_ms);
        sweep_within(pool, due_ms > now_ms ? due_ms - now_ms : 0);
    }
    /* Other pools' connections may come to wait for these, or hold up these. */
    if (pool->reuse == HTTP_REUSE_AUTO ? pool->count > 0 : !list_is_empty(&pool->waiting))
        sweep_within(pool, pool->capacity->waiting > 0 ? pool->unit_ms / 4 : MAX_SWEEP_INTERVAL_MS);
}

static void pass_older_than(struct pool *pool, uint64_t number, uint64_t now_ms)
{
    for (struct pooled *oldest;
         (oldest = pooled_at(list_first(&pool->waiting))) && oldest->number < number;) {
        move_to_back(oldest, POOLED_PASSED, &pool->passed);
        note_accepted(pool->capacity, oldest->since_ms, now_ms);
    }
}

/* Only the worker of a waiting connection knows that its answer is not merely unread, so the one with the
 * oldest has the first say. */
static void confirm_starvation(struct pool *pool, uint64_t now_ms)
{
    const struct pooled *oldest = pooled_at(list_first(&pool->waiting));
    uint64_t stall_ms = stalled_since_ms(pool->capacity);
    if (!oldest || stall_ms != pool->capacity->suspected_stall_ms)
        return;
    uint64_t units = oldest->number == pool->capacity->newest_answered + 1 ? 1 : UNITS_FOR_OTHERS;
    if (has_lasted(stall_ms, units * pool->unit_ms, now_ms))
        note_starvation(pool->capacity, now_ms);
}

static void close_idle(struct pool *pool, struct pooled *connection, uint64_t now_ms)
{
    if (pool->capacity->waiting > 0) {
        pool->capacity->level--;
        if (pool->capacity->made_way_ms == 0)
            pool->capacity->made_way_ms = now_ms;
    }
    pool->close(connection);
}

/* With no traffic on held connections, a full server looks like one that has paused. So they are closed one
 * at a time: a full server shows itself by answering in place of one, and then no more. */
static void make_way_with_idle(struct pool *pool, uint64_t now_ms)
{
    uint64_t stall_ms = stalled_since_ms(pool->capacity);
    struct pooled *oldest = pooled_at(list_last(&pool->idle));
    if (!oldest || !has_lasted(stall_ms, pool->unit_ms, now_ms) ||
        !has_lasted(oldest->idle_since_ms, pool->unit_ms / 2, now_ms))
        return;
    uint64_t made_way_ms = pool->capacity->made_way_ms;
    /* Some of the places may have gone to other clients. */
    bool is_full =
        pool->capacity->held >= pool->capacity->peak || now_ms - stall_ms >= 2 * (uint64_t)pool->unit_ms;
    int64_t places_made = (int64_t)pool->capacity->peak - pool->capacity->level;
    if (made_way_ms > 0 && stall_ms > made_way_ms && is_full)
        pool->capacity->suspected_stall_ms = stall_ms;
    else if (places_made < (int64_t)((now_ms - stall_ms) / pool->unit_ms) &&
             places_made < pool->capacity->waiting)
        close_idle(pool, oldest, now_ms);
}

static void look_for_starvation(struct pool *pool, uint64_t now_ms)
{
    pass_older_than(pool, pool->capacity->newest_answered, now_ms);
    if (pool->reuse == HTTP_REUSE_AUTO)
        make_way_with_idle(pool, now_ms);
    confirm_starvation(pool, now_ms);

    const struct pooled *passed = pooled_at(list_first(&pool->passed));
    uint64_t overdue_ms = (uint64_t)pool->unit_ms * UNITS_UNTIL_OVERDUE;
    if (passed && has_lasted(passed->since_ms, overdue_ms, now_ms))
        pool->capacity->overdue_until_ms = now_ms + 2 * (uint64_t)MAX_SWEEP_INTERVAL_MS;
}

static void sweep(struct timer *timer)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, sweep);
    uint64_t now_ms = loop_now_ms(pool->loop);
    look_for_starvation(pool, now_ms);
    for (struct pooled *oldest; (oldest = pooled_at(list_last(&pool->idle)));) {
        if (!has_lasted(oldest->idle_since_ms, idle_limit_ms(pool, now_ms), now_ms) &&
            !must_make_way(pool, now_ms))
            break;
        close_idle(pool, oldest, now_ms);
    }
    schedule_sweep(pool, now_ms);
}

bool pool_init(struct pool *pool, struct loop *loop, const struct address *address,
               const struct http_options *options, void (*close)(struct pooled *connection))
{
    *pool = (struct pool){
        .close = close,
        .loop = loop,
        .capacity = server_capacity_acquire(address),
        .count_connection = options->count_connection,
        .tag = options->tag,
        .reuse = options->reuse,
        .leases = true,
        .idle_timeout_ms = options->idle_timeout_ms,
        .max_age_ms = options->max_age_ms,
        .unit_ms = MIN_UNIT_MS,
        .sweep.on_expiry = sweep,
    };
    list_init(&pool->waiting);
    list_init(&pool->passed);
    list_init(&pool->busy);
    list_init(&pool->idle);
    return pool->capacity != NULL;
}

void pool_free(struct pool *pool)
{
    struct list *lists[] = { &pool->waiting, &pool->passed, &pool->busy, &pool->idle };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        while (!list_is_empty(lists[i]))
            pool->close(pooled_at(list_first(lists[i])));
    }
    loop_cancel_timer(pool->loop, &pool->sweep);
    server_capacity_release(pool->capacity);
}

void pool_set_costly(struct pool *pool)
{
    pool->leases = false;
    pool->unit_ms = COSTLY_UNIT_MS;
}

void pool_set_multiplexed(struct pool *pool)
{
    pool->is_multiplexed = true;
    if (pool->reuse == HTTP_REUSE_AUTO)
        pool->reuse = HTTP_REUSE_ALWAYS;
}

static void count_connection(struct pool *pool, int change)
{
    pool->count += (uint32_t)change;
    if (pool->count_connection)
        pool->count_connection(pool->tag, change);
}

void pool_add(struct pool *pool, struct pooled *connection)
{
    connection->since_ms = loop_now_ms(pool->loop);
    move_to_back(connection, POOLED_WAITING, &pool->waiting);
    count_connection(pool, 1);
    if (pool->capacity->waiting == 0)
        note_peak(pool->capacity, pool->capacity->held, connection->since_ms);
    pool->capacity->waiting++;
    connection->number = ++pool->capacity->opened;
    /* Connections that began together end apart. */
    uint64_t age_ms = pool->max_age_ms - pool->max_age_ms / AGE_STEPS * (connection->number % AGE_SPREAD);
    connection->too_old_ms = pool->max_age_ms > 0 ? connection->since_ms + age_ms : UINT64_MAX;
    schedule_sweep(pool, connection->since_ms);
}

void pool_remove(struct pool *pool, struct pooled *connection)
{
    if (connection->state == POOLED_NOT)
        return;
    atomic_fetch_sub(connection->state == POOLED_WAITING ? &pool->capacity->waiting : &pool->capacity->held,
                     1);
    list_remove(&connection->link);
    connection->state = POOLED_NOT;
    count_connection(pool, -1);
}

static bool is_stale(const struct pool *pool, const struct pooled *connection)
{
    return has_lasted(connection->idle_since_ms, POOL_FRESH_MS, loop_now_ms(pool->loop));
}

bool pool_close_one_stale(struct pool *pool)
{
    struct pooled *oldest = pooled_at(list_last(&pool->idle));
    if (!oldest || !is_stale(pool, oldest))
        return false;
    pool->close(oldest);
    return true;
}

struct pooled *pool_take(struct pool *pool, bool is_repeatable)
{
    struct pooled *connection = pooled_at(list_first(&pool->idle));
    if (!connection)
        return NULL;
    if (!is_repeatable && is_stale(pool, connection)) {
        pool_close_one_stale(pool);
        return NULL;
    }
    move_to_back(connection, POOLED_BUSY, &pool->busy);
    return connection;
}

bool pool_is_last_request(const struct pool *pool)
{
    return pool->reuse == HTTP_REUSE_NEVER || must_make_way(pool, loop_now_ms(pool->loop));
}

/* A distant server gets longer periods, so that connecting stays a small share of them. */
static void measure_distance(struct pool *pool, int fd)
{
    /* The smoothed round trip would include the server's delayed acknowledgements. */
    struct tcp_info info = { 0 };
    socklen_t size = sizeof info;
    if (pool->reuse != HTTP_REUSE_AUTO || getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
        return;
    uint32_t least_ms = pool->leases ? MIN_UNIT_MS : COSTLY_UNIT_MS;
    uint32_t unit_ms = info.tcpi_min_rtt / 1000 * ROUND_TRIPS_PER_UNIT;
    pool->unit_ms = unit_ms < least_ms ? least_ms : unit_ms > MAX_UNIT_MS ? MAX_UNIT_MS : unit_ms;
}

static void note_first_answer(struct pool *pool, struct pooled *connection, uint64_t now_ms)
{
    uint64_t newest = pool->capacity->newest_answered;
    while (newest < connection->number &&
           !atomic_compare_exchange_weak(&pool->capacity->newest_answered, &newest, connection->number))
        continue;
    pass_older_than(pool, connection->number + 1, now_ms);
    move_to_back(connection, POOLED_BUSY, &pool->busy);
    connection->since_ms = now_ms;
}

static void count_round(struct pool *pool, struct pooled *connection, uint64_t stall_ms)
{
    connection->rounds = connection->stall_ms == stall_ms ? connection->rounds + 1 : 1;
    connection->stall_ms = stall_ms;
    if (connection->rounds >= STARVING_ROUNDS)
        pool->capacity->suspected_stall_ms = stall_ms;
}

bool pool_note_answer(struct pool *pool, struct pooled *connection, int fd)
{
    uint64_t now_ms = loop_now_ms(pool->loop);
    if (connection->state == POOLED_WAITING || connection->state == POOLED_PASSED) {
        note_first_answer(pool, connection, now_ms);
        measure_distance(pool, fd);
    }
    pool_set_busy(pool, connection);
    if (now_ms >= connection->too_old_ms)
        return false;
    if (pool->reuse != HTTP_REUSE_AUTO)
        return pool->reuse == HTTP_REUSE_ALWAYS;

    uint64_t stall_ms = stalled_since_ms(pool->capacity);
    if (stall_ms <= now_ms) {
        count_round(pool, connection, stall_ms);
        /* Leases rest until the wait ends in an answer or in starvation: closing now would hide which it is.
         */
        if (!has_overdue_connection(pool->capacity, now_ms))
            return true;
    }
    return !must_make_way(pool, now_ms) && now_ms - connection->since_ms < lease_ms(pool, now_ms);
}

void pool_set_idle(struct pool *pool, struct pooled *connection)
{
    if (connection->state != POOLED_BUSY)
        return;
    bool is_only = list_is_empty(&pool->idle);
    connection->idle_since_ms = loop_now_ms(pool->loop);
    list_remove(&connection->link);
    connection->state = POOLED_IDLE;
    list_push_front(&pool->idle, &connection->link);
    if (is_only)
        schedule_sweep(pool, connection->idle_since_ms);
}

void pool_set_busy(struct pool *pool, struct pooled *connection)
{
    if (connection->state == POOLED_IDLE)
        move_to_back(connection, POOLED_BUSY, &pool->busy);
}

bool pool_prepare_close(struct pool *pool, int fd)
{
    const struct linger reset = { .l_onoff = 1, .l_linger = 0 };
    return pool->capacity->address.any.sa_family != AF_UNIX &&
           !server_capacity_spend_port(pool->capacity, loop_now_ms(pool->loop)) &&
           setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0;
}
