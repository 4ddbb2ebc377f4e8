#include "net/client/dialer.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"

enum {
    MAX_ADDRESSES = 256,
    AVOID_MS = 5000,
    FAILOVER_MS = 2000, /* with an address or a look-up, while there is another address to try */
    QUEUE_FULL_PAUSE_MS = 5,
    MIN_LOOKUP_INTERVAL_MS = 250, /* after failures */
    REFRESH_CHECKS_PER_INTERVAL = 4,
};

struct resolver {
    atomic_uint references; /* the owner's, and the job's */
    atomic_uint version;    /* counts the look-ups that have ended, and is never 0 where none is needed */
    bool needs_look_up;
    struct thread_job job;
    enum address_families families;
    uint32_t interval_ms;
    char port[8];

    pthread_mutex_t lock; /* for the rest */
    bool is_looking_up;
    struct list waits; /* dialers */
    uint64_t started_ms;
    int error;
    uint32_t count;
    struct address *addresses;
    char host[];
};

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver || atomic_fetch_sub(&resolver->references, 1) > 1)
        return;
    pthread_mutex_destroy(&resolver->lock);
    free(resolver->addresses);
    free(resolver);
}

static bool is_listed(const struct resolver *resolver, const struct address *address)
{
    for (uint32_t i = 0; i < resolver->count; i++) {
        if (address_equal(&resolver->addresses[i], address))
            return true;
    }
    return false;
}

static int keep_addresses(struct resolver *resolver, const struct addrinfo *found)
{
    uint32_t count = 1;
    for (const struct addrinfo *item = found->ai_next; item && count < MAX_ADDRESSES; item = item->ai_next)
        count++;
    struct address *addresses = calloc(count, sizeof *addresses);
    if (!addresses)
        return EAI_MEMORY;

    free(resolver->addresses);
    resolver->addresses = addresses;
    resolver->count = 0;
    for (const struct addrinfo *item = found; item && resolver->count < count; item = item->ai_next) {
        struct address address = { .length = item->ai_addrlen };
        memcpy(&address.local, item->ai_addr, item->ai_addrlen);
        if (!is_listed(resolver, &address))
            addresses[resolver->count++] = address;
    }
    return 0;
}

static int look_up(const struct resolver *resolver, int family, int flags, struct addrinfo **found)
{
    const struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM, .ai_flags = flags };
    return getaddrinfo(resolver->host, resolver->port, &hints, found);
}

/* Under the lock. */
static void end_look_up(struct resolver *resolver, int error)
{
    resolver->error = error;
    atomic_fetch_add(&resolver->version, 1);
    resolver->is_looking_up = false;
    for (struct list_link *link; (link = list_first(&resolver->waits));) {
        struct dialer *dialer = CONTAINER_OF(link, struct dialer, lookup_link);
        list_remove(link);
        loop_post_once(dialer->loop, &dialer->lookup);
    }
}

static void run_look_up(struct thread_job *job)
{
    struct resolver *resolver = CONTAINER_OF(job, struct resolver, job);
    struct addrinfo *found = NULL;
    int family = resolver->families == FAMILIES_IPV4   ? AF_INET
                 : resolver->families == FAMILIES_IPV6 ? AF_INET6
                                                       : AF_UNSPEC;
    int error = look_up(resolver, family, AI_NUMERICSERV, &found);
    pthread_mutex_lock(&resolver->lock);
    end_look_up(resolver, error ? error : keep_addresses(resolver, found));
    pthread_mutex_unlock(&resolver->lock);
    if (!error)
        freeaddrinfo(found);
    resolver_destroy(resolver);
}

static bool prepare(struct resolver *resolver, const struct url *url)
{
    struct addrinfo *found;
    if (url->scheme == URL_UNIX) {
        struct address address = address_of_path(url->host);
        resolver->version = 1;
        return !keep_addresses(resolver,
                               &(struct addrinfo){ .ai_addr = &address.any, .ai_addrlen = address.length });
    }
    if (look_up(resolver, AF_UNSPEC, AI_NUMERICHOST | AI_NUMERICSERV, &found) == 0) {
        int error = keep_addresses(resolver, found);
        freeaddrinfo(found);
        resolver->version = 1;
        return !error;
    }
    resolver->needs_look_up = true;
    return true;
}

struct resolver *resolver_create(const struct url *url, const struct http_options *options)
{
    struct resolver *resolver = calloc(1, sizeof *resolver + url->host.len + 1);
    if (!resolver)
        return NULL;
    resolver->references = 1;
    resolver->job.run = run_look_up;
    list_init(&resolver->waits);
    resolver->families = options->families;
    resolver->interval_ms = options->lookup_interval_ms;
    (void)snprintf(resolver->port, sizeof resolver->port, "%u", url->port);
    /* It is loopback with its trailing dot too (RFC 6761, 6.3), but /etc/hosts does not say so. */
    memcpy(resolver->host, url->host.ptr,
           url->host.len - str_equal_ignoring_case(url->host, STR("localhost.")));
    pthread_mutex_init(&resolver->lock, NULL);
    if (prepare(resolver, url))
        return resolver;
    resolver_destroy(resolver);
    return NULL;
}

/* Starts a look-up, unless one began less than `max_age_ms` ago. True if one is under way, and then a
 * dialer that `waits` is told of its end. */
static bool refresh(struct dialer *dialer, uint64_t max_age_ms, bool waits)
{
    struct resolver *resolver = dialer->resolver;
    uint64_t now_ms = loop_now_ms(dialer->loop);
    if (!resolver->needs_look_up)
        return false;
    pthread_mutex_lock(&resolver->lock);
    if (!resolver->is_looking_up && (resolver->version == 0 || now_ms >= resolver->started_ms + max_age_ms)) {
        resolver->started_ms = now_ms;
        resolver->references++;
        resolver->is_looking_up = thread_pool_run(&resolver->job);
        if (!resolver->is_looking_up) {
            resolver->references--;
            end_look_up(resolver, EAI_AGAIN);
        }
    }
    bool is_looking_up = resolver->is_looking_up;
    if (is_looking_up && waits && !list_is_linked(&dialer->lookup_link))
        list_push_back(&resolver->waits, &dialer->lookup_link);
    pthread_mutex_unlock(&resolver->lock);
    return is_looking_up;
}

/* The first if `peer` is NULL. */
static struct peer *next_peer(const struct dialer *dialer, const struct peer *peer)
{
    struct list_link *link = list_next(&dialer->peers, peer ? &peer->link : &dialer->peers.ends);
    return link ? CONTAINER_OF(link, struct peer, link) : NULL;
}

static void destroy_if_unused(const struct dialer *dialer, struct peer *peer)
{
    if (peer->dials > 0 || !peer->is_retired)
        return;
    if (peer->transport)
        dialer->forget(peer);
    memory_free(peer, sizeof *peer);
}

static void retire(struct dialer *dialer, struct peer *peer)
{
    list_remove(&peer->link);
    dialer->count--;
    peer->is_retired = true;
    destroy_if_unused(dialer, peer);
}

/* Unless it is there. False if memory ran out. */
static bool add_peer(struct dialer *dialer, const struct address *address)
{
    struct peer *peer = NULL;
    while ((peer = next_peer(dialer, peer))) {
        if (address_equal(&peer->address, address))
            return true;
    }
    if (!(peer = memory_alloc(sizeof *peer)))
        return false;
    peer->address = *address;
    peer->is_fallback =
        dialer->resolver->families ==
        (address->any.sa_family == AF_INET6 ? FAMILIES_IPV4_THEN_IPV6 : FAMILIES_IPV6_THEN_IPV4);
    list_push_back(&dialer->peers, &peer->link);
    dialer->count++;
    return true;
}

static void follow_resolver(struct dialer *dialer)
{
    struct resolver *resolver = dialer->resolver;
    pthread_mutex_lock(&resolver->lock);
    for (struct peer *peer = next_peer(dialer, NULL), *next; peer; peer = next) {
        next = next_peer(dialer, peer);
        if (!is_listed(resolver, &peer->address))
            retire(dialer, peer);
    }
    bool is_whole = true;
    for (uint32_t i = 0; is_whole && i < resolver->count; i++)
        is_whole = add_peer(dialer, &resolver->addresses[(dialer->first + i) % resolver->count]);
    if (is_whole)
        dialer->version = resolver->version;
    dialer->lookup_error = is_whole ? resolver->error : EAI_MEMORY;
    pthread_mutex_unlock(&resolver->lock);
}

static bool has_addresses(struct dialer *dialer)
{
    if (dialer->version != atomic_load_explicit(&dialer->resolver->version, memory_order_relaxed))
        follow_resolver(dialer);
    return dialer->count > 0;
}

/* Lower is better. */
static uint64_t rank(const struct peer *peer, uint64_t now_ms)
{
    return now_ms < peer->avoided_until_ms ? 1 + peer->failure_number : peer->is_fallback;
}

static struct peer *choose(struct dialer *dialer)
{
    struct peer *best = next_peer(dialer, NULL);
    if (dialer->count == 1)
        return best;
    uint64_t now_ms = loop_now_ms(dialer->loop);
    for (struct peer *peer = best; rank(best, now_ms) > 0 && (peer = next_peer(dialer, peer));) {
        if (rank(peer, now_ms) < rank(best, now_ms))
            best = peer;
    }
    list_remove(&best->link);
    list_push_back(&dialer->peers, &best->link);
    return best;
}

/* Each dial may wait for one look-up. False if it will not. */
static bool await_lookup(struct dial *dial, uint64_t max_age_ms)
{
    struct dialer *dialer = dial->dialer;
    if (dial->has_looked_up || !refresh(dialer, max_age_ms, true))
        return false;
    dial->has_looked_up = true;
    dial->addresses_tried = 0;
    list_push_back(&dialer->resolving, &dial->link);
    if (has_addresses(dialer)) /* the last ones serve if it is slow */
        loop_arm_timer(dialer->loop, &dial->timer, FAILOVER_MS);
    return true;
}

void dial_end(struct dial *dial)
{
    list_remove(&dial->link);
    if (timer_is_armed(&dial->timer))
        loop_cancel_timer(dial->dialer->loop, &dial->timer);
    if (dial->peer) {
        dial->peer->dials--;
        destroy_if_unused(dial->dialer, dial->peer);
    }
    dial->peer = NULL;
}

static void choose_and_connect(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;
    if (!has_addresses(dialer) && await_lookup(dial, MIN_LOOKUP_INTERVAL_MS))
        return;
    if (dialer->count == 0 && !has_addresses(dialer)) {
        char reason[256];
        (void)snprintf(reason, sizeof reason, "cannot resolve %.200s: %s", dialer->resolver->host,
                       gai_strerror(dialer->lookup_error ? dialer->lookup_error : EAI_AGAIN));
        dialer->give_up(dial, dialer->lookup_error == EAI_MEMORY ? NULL : reason);
        return;
    }
    dial->peer = choose(dialer);
    dial->peer->dials++;
    if (dial->addresses_tried + 1U < dialer->count)
        loop_arm_timer(dialer->loop, &dial->timer, FAILOVER_MS);
    dialer->connect(dial);
}

void dial_again(struct dial *dial)
{
    dial_end(dial);
    choose_and_connect(dial);
}

void dial_after_pause(struct dial *dial)
{
    dial_end(dial);
    loop_arm_timer(dial->dialer->loop, &dial->timer, QUEUE_FULL_PAUSE_MS);
}

bool dial_fail_over(struct dial *dial, bool may_go_on)
{
    struct dialer *dialer = dial->dialer;
    dial->peer->avoided_until_ms = loop_now_ms(dialer->loop) + AVOID_MS;
    dial->peer->failure_number = ++dialer->failure_count;
    dial_end(dial);
    if (!may_go_on || ++dial->addresses_tried >= dialer->count)
        return may_go_on && await_lookup(dial, MIN_LOOKUP_INTERVAL_MS);
    choose_and_connect(dial);
    return true;
}

static void on_timer(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    if (dial->peer)
        dial->dialer->time_out(dial);
    else
        dial_again(dial);
}

void dial_start(struct dial *dial, struct dialer *dialer, bool awaits_refresh)
{
    dial->dialer = dialer;
    dial->timer.on_expiry = on_timer;
    uint32_t interval_ms = dialer->resolver->interval_ms;
    uint64_t now_ms = loop_now_ms(dialer->loop);
    if (now_ms >= dialer->refresh_ms) {
        dialer->refresh_ms = now_ms + interval_ms / REFRESH_CHECKS_PER_INTERVAL;
        if (refresh(dialer, interval_ms, false) && awaits_refresh && await_lookup(dial, interval_ms))
            return;
    }
    choose_and_connect(dial);
}

static void on_lookup(struct loop_message *message)
{
    struct list waiting;
    list_move(&waiting, &CONTAINER_OF(message, struct dialer, lookup)->resolving);
    for (struct list_link *link; (link = list_first(&waiting));)
        dial_again(CONTAINER_OF(link, struct dial, link));
}

void dialer_init(struct dialer *dialer)
{
    list_init(&dialer->peers);
    list_init(&dialer->resolving);
    dialer->lookup.deliver = on_lookup;
}

void dialer_free(struct dialer *dialer)
{
    if (!dialer->resolver)
        return;
    pthread_mutex_lock(&dialer->resolver->lock);
    list_remove(&dialer->lookup_link);
    pthread_mutex_unlock(&dialer->resolver->lock);
    loop_withdraw(dialer->loop, &dialer->lookup);
    for (struct peer *peer; (peer = next_peer(dialer, NULL));)
        retire(dialer, peer);
    dialer->resolver = NULL;
}
