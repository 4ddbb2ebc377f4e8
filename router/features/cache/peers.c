#include "router/features/cache/peers.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/diag.h"
#include "net/redis/channel.h"
#include "router/core/fetch.h"

enum { SLOT_BITS = 16, MESSAGE_TAGS = 512, MAX_HOLD_MS = 60 * 1000 };

/* By this long after Redis is back, every router has sent what it could not. */
enum { RETURN_MS = 3000 };

static METRIC cut_off = { GAUGE("router_response_cache_cut_off",
                                "1 while the response cache hears of no writes through its Redis.") };

struct message {
    uint64_t held_until_ms; /* Unix time, since it may be heard much later; or 0 */
    uint64_t tags[MESSAGE_TAGS];
};

_Static_assert(sizeof(struct message) <= REDIS_CHANNEL_MAX_MESSAGE_BYTES, "A message must fit the channel.");

struct peers {
    struct list_link link;
    struct redis_channel *channel;
    bool is_connected;
    struct stamp now;
    uint64_t first_position;                       /* what came before is unknown */
    uint64_t return_position, recovering_until_ms; /* until then, so is what came before this */
    /* As in the store, a tag has two slots, and was last invalidated no later than the lesser of them. */
    uint64_t positions[1 << SLOT_BITS];
};

/* For all of it, and held around each use of the store, which thus never lags behind a position. A reload
 * that changes the Redis has two channels for a while. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list everyone = { { &everyone.ends, &everyone.ends } };
static uint32_t ttl_without_redis_ms;

static uint64_t *slot_of(struct peers *peers, uint64_t tag, unsigned nth)
{
    return &peers->positions[tag >> nth * SLOT_BITS & ((1 << SLOT_BITS) - 1)];
}

static void limit_age(void)
{
    static bool was_cut_off;
    bool is_cut_off = false;
    for (struct list_link *link = list_first(&everyone); link; link = list_next(&everyone, link))
        is_cut_off |= !CONTAINER_OF(link, struct peers, link)->is_connected;
    store_limit_age(is_cut_off ? (uint64_t)ttl_without_redis_ms * NS_PER_MS : UINT64_MAX);
    metrics_add(&cut_off, 0, is_cut_off - was_cut_off);
    was_cut_off = is_cut_off;
}

static void hear(struct peers *peers, const struct redis_channel_event *event)
{
    struct message message;
    size_t len = event->text.len;
    peers->now.position = event->position;
    if (len < sizeof message.held_until_ms || len > sizeof message)
        return;
    memcpy(&message, event->text.ptr, len);
    const struct tag_list tags = { message.tags, (uint32_t)(len / sizeof(uint64_t) - 1) };
    VEC_EACH (tag, tags)
        for (unsigned nth = 0; nth < 2; nth++)
            *slot_of(peers, tag, nth) = MAX(*slot_of(peers, tag, nth), event->position);
    uint64_t hold_ms = message.held_until_ms - MIN(message.held_until_ms, clock_unix_ms());
    if (event->kind == REDIS_CHANNEL_MESSAGE)
        store_invalidate(tags, (uint32_t)MIN(hold_ms, MAX_HOLD_MS));
}

static void on_event(void *context, const struct redis_channel_event *event)
{
    struct peers *peers = context;
    pthread_mutex_lock(&lock);
    switch (event->kind) {
    case REDIS_CHANNEL_MESSAGE:
    case REDIS_CHANNEL_ECHO:
        hear(peers, event);
        break;
    case REDIS_CHANNEL_GAP:
        peers->now = (struct stamp){ event->epoch, event->position };
        peers->first_position = event->position;
        store_invalidate_all();
        break;
    case REDIS_CHANNEL_CUT_OFF:
    case REDIS_CHANNEL_CONNECTED:
        /* Also on the way back, when what others could not send meanwhile is still to come. */
        store_invalidate_all();
        peers->return_position = event->position;
        peers->recovering_until_ms = list_is_linked(&peers->link) ? clock_monotonic_ms() + RETURN_MS : 0;
        peers->is_connected = event->kind == REDIS_CHANNEL_CONNECTED;
        limit_age();
        break;
    case REDIS_CHANNEL_CLOSED:
        list_remove(&peers->link);
        memory_free(peers, sizeof *peers);
        limit_age();
        break;
    }
    pthread_mutex_unlock(&lock);
}

struct peers *peers_join(struct redis_server *server, struct str namespace, struct peers *previous,
                         struct diag *diag)
{
    if (previous && redis_channel_reuse(previous->channel, server, namespace))
        return previous;
    struct peers *peers = memory_alloc(sizeof *peers);
    if (!peers) {
        diag_out_of_memory(diag);
        return NULL;
    }
    bool has_seen_writes = fetch_ended_mutations > 0;
    peers->channel = redis_channel_open(server, namespace, "cache:invalidations", on_event, peers, diag);
    if (!peers->channel) {
        memory_free(peers, sizeof *peers);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    list_push_back(&everyone, &peers->link);
    limit_age();
    if (has_seen_writes) /* of which this Redis has not heard */
        redis_channel_send_gap(peers->channel);
    pthread_mutex_unlock(&lock);
    return peers;
}

void peers_release(struct peers *peers)
{
    redis_channel_release(peers ? peers->channel : NULL);
}

void peers_set_ttl_without_redis(uint32_t ttl_ms)
{
    pthread_mutex_lock(&lock);
    ttl_without_redis_ms = ttl_ms;
    limit_age();
    pthread_mutex_unlock(&lock);
}

static void send_tags(struct redis_channel *channel, struct tag_list tags, uint32_t hold_ms)
{
    struct message message;
    message.held_until_ms = hold_ms > 0 ? clock_unix_ms() + hold_ms : 0;
    for (uint32_t first = 0; first < tags.count; first += MESSAGE_TAGS) {
        size_t size = MIN(tags.count - first, MESSAGE_TAGS) * sizeof *tags.items;
        memcpy(message.tags, tags.items + first, size);
        redis_channel_send(channel,
                           (struct str){ (const char *)&message, sizeof message.held_until_ms + size });
    }
}

void peers_invalidate(struct tag_list tags, uint32_t hold_ms)
{
    pthread_mutex_lock(&lock);
    for (struct list_link *link = list_first(&everyone); link; link = list_next(&everyone, link))
        send_tags(CONTAINER_OF(link, struct peers, link)->channel, tags, hold_ms);
    store_invalidate(tags, hold_ms);
    pthread_mutex_unlock(&lock);
}

void peers_invalidate_all(void)
{
    pthread_mutex_lock(&lock);
    for (struct list_link *link = list_first(&everyone); link; link = list_next(&everyone, link))
        redis_channel_send_gap(CONTAINER_OF(link, struct peers, link)->channel);
    store_invalidate_all();
    pthread_mutex_unlock(&lock);
}

bool peers_stamp(struct peers *peers, struct stamp *stamp)
{
    pthread_mutex_lock(&lock);
    bool is_connected = peers->is_connected;
    *stamp = peers->now;
    pthread_mutex_unlock(&lock);
    return is_connected;
}

bool peers_admit(struct peers *peers, struct stamp stamp, const struct entry_key *key, struct entry entry)
{
    pthread_mutex_lock(&lock);
    bool is_valid =
        peers->is_connected && stamp.epoch == peers->now.epoch && stamp.position >= peers->first_position &&
        (stamp.position >= peers->return_position || clock_monotonic_ms() >= peers->recovering_until_ms);
    VEC_EACH (tag, entry.tags)
        is_valid &= MIN(*slot_of(peers, tag, 0), *slot_of(peers, tag, 1)) <= stamp.position;
    /* This router's latest writes have no position yet, so the entry counts as asked for before them. */
    entry.asked_ns = MIN(clock_now_ns(), redis_channel_unechoed_since_ns(peers->channel));
    pthread_mutex_unlock(&lock);
    return is_valid && !store_write(key, &entry);
}
