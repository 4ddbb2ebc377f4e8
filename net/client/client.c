#include "net/client/client.h"

#include <errno.h>
#include <netdb.h>

#include "net/client/curl.h"
#include "net/client/http1.h"
#include "net/client/http2.h"
#include "net/client/peers.h"
#include "net/client/resolver.h"

enum {
    CONNECT_TIMEOUT_MS = 2000, /* only while there is another address to try */
    QUEUE_FULL_PAUSE_MS = 5,
    MIN_LOOKUP_INTERVAL_MS = 250, /* after failures */
    REFRESH_CHECKS_PER_INTERVAL = 4,
};

struct http_client {
    struct peers peers;
    uint64_t refresh_ms;
    struct list resolving;
    struct loop_watcher lookup_signal; /* open while `resolving` has exchanges */
};

static void dispatch(struct http_exchange *exchange);

static void settle(struct http_exchange *exchange)
{
    exchange->state = EXCHANGE_SETTLED;
    loop_defer(exchange->client->peers.loop, &exchange->task);
}

static void leave_peer(struct http_exchange *exchange)
{
    struct peers *peers = &exchange->client->peers;
    if (timer_is_armed(&exchange->timer))
        loop_cancel_timer(peers->loop, &exchange->timer);
    if (exchange->peer)
        peers_give_back(peers, exchange->peer);
    exchange->peer = NULL;
}

static void deliver(struct http_exchange *exchange, struct answer_head *head)
{
    exchange->peer->avoided_until_ms = 0;
    leave_peer(exchange);
    http_answer_deliver(exchange, head, exchange->client->peers.origin->options.max_answer_bytes);
}

static void stop_watching_lookup(struct http_client *client)
{
    if (client->lookup_signal.fd >= 0)
        loop_close(client->peers.loop, &client->lookup_signal);
}

static void on_lookup_signal(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    struct http_client *client = CONTAINER_OF(watcher, struct http_client, lookup_signal);
    if (resolver_is_looking_up(client->peers.origin->resolver))
        return;
    stop_watching_lookup(client);
    for (struct list_link *link; (link = list_first(&client->resolving));) {
        list_remove(link);
        dispatch(CONTAINER_OF(link, struct http_exchange, link));
    }
}

static bool watch_lookup(struct http_client *client)
{
    struct loop_watcher *watcher = &client->lookup_signal;
    if (watcher->fd >= 0)
        return true;
    watcher->fd = resolver_open_signal(client->peers.origin->resolver);
    if (watcher->fd >= 0 && loop_watch(client->peers.loop, watcher, watcher->fd, LOOP_READABLE))
        return true;
    stop_watching_lookup(client);
    return false;
}

/* Each exchange may wait for one look-up. False if it will not. */
static bool await_lookup(struct http_exchange *exchange)
{
    struct http_client *client = exchange->client;
    if (exchange->has_looked_up)
        return false;
    exchange->has_looked_up = true;
    if (!resolver_refresh(client->peers.origin->resolver, loop_now_ms(client->peers.loop),
                          MIN_LOOKUP_INTERVAL_MS) ||
        !watch_lookup(client))
        return false;
    exchange->state = EXCHANGE_RESOLVING;
    exchange->addresses_tried = 0;
    list_push_back(&client->resolving, &exchange->link);
    return true;
}

/* False if the exchange waits for addresses, or has failed for lack of them. */
static bool find_addresses(struct http_exchange *exchange)
{
    struct peers *peers = &exchange->client->peers;
    peers_update(peers);
    if (peers->count > 0)
        return true;
    if (await_lookup(exchange))
        return false;
    peers_update(peers);
    if (peers->count > 0)
        return true;
    http_answer_fail(exchange, HTTP_FAILURE_UNREACHABLE, "cannot resolve %s: %s",
                     peers->origin->next_hop.host.ptr,
                     gai_strerror(peers->lookup_error ? peers->lookup_error : EAI_AGAIN));
    settle(exchange);
    return false;
}

static void dispatch(struct http_exchange *exchange)
{
    struct peers *peers = &exchange->client->peers;
    if (exchange->input.data || exchange->input.failed)
        buffer_free(&exchange->input);
    exchange->head_length = 0;
    exchange->failure = HTTP_FAILURE_NONE;
    exchange->was_sent = false;
    if (!find_addresses(exchange))
        return;
    exchange->peer = peers_take(peers);
    if (!exchange->peer) {
        http_answer_fail_out_of_memory(exchange);
        settle(exchange);
        return;
    }
    exchange->state = EXCHANGE_CARRIED;
    if (exchange->addresses_tried + 1U < peers->count)
        loop_arm_timer(peers->loop, &exchange->timer, CONNECT_TIMEOUT_MS);
    peers->methods->send(exchange->peer->transport, exchange);
}

static void on_timer(struct timer *timer)
{
    struct http_exchange *exchange = CONTAINER_OF(timer, struct http_exchange, timer);
    if (exchange->state == EXCHANGE_PAUSED) {
        dispatch(exchange);
    } else if (exchange->state == EXCHANGE_CARRIED && !exchange->was_sent) {
        exchange->client->peers.methods->abort(exchange->peer->transport, exchange);
        transport_fail_to_connect(exchange->peer->transport, exchange, ETIMEDOUT);
        settle(exchange);
    }
}

static bool fail_over(struct http_exchange *exchange)
{
    if (++exchange->addresses_tried >= exchange->client->peers.count)
        return await_lookup(exchange);
    dispatch(exchange);
    return true;
}

/* False if the failure is final. */
static bool try_again(struct http_exchange *exchange)
{
    struct peers *peers = &exchange->client->peers;
    bool may_send = !exchange->was_sent || exchange->request.is_repeatable;
    bool is_unreachable = exchange->failure == HTTP_FAILURE_UNREACHABLE && exchange->peer;
    if (is_unreachable)
        peers_note_unreachable(peers, exchange->peer);
    leave_peer(exchange);

    if (is_unreachable)
        return may_send && fail_over(exchange);
    if (exchange->failure == HTTP_FAILURE_QUEUE_FULL && may_send) {
        exchange->state = EXCHANGE_PAUSED;
        loop_arm_timer(peers->loop, &exchange->timer, QUEUE_FULL_PAUSE_MS);
        return true;
    }
    if (exchange->failure == HTTP_FAILURE_STALE && may_send && !exchange->needs_new_connection) {
        exchange->needs_new_connection = true;
        dispatch(exchange);
        return true;
    }
    if (exchange->failure == HTTP_FAILURE_STALE || exchange->failure == HTTP_FAILURE_QUEUE_FULL)
        exchange->failure = HTTP_FAILURE_BROKEN;
    return false;
}

static void on_settled(struct loop_task *task)
{
    struct http_exchange *exchange = CONTAINER_OF(task, struct http_exchange, task);
    if (exchange->failure == HTTP_FAILURE_NONE) {
        struct answer_head head;
        head.is_parsed = false;
        deliver(exchange, &head);
    } else if (!try_again(exchange)) {
        http_answer_deliver_failure(exchange);
    }
}

/* Addresses are refreshed while they are in use; meanwhile the old ones serve. */
static void refresh_addresses(struct http_client *client)
{
    const struct http_origin *origin = client->peers.origin;
    uint64_t now_ms = loop_now_ms(client->peers.loop);
    if (now_ms < client->refresh_ms)
        return;
    client->refresh_ms = now_ms + origin->options.lookup_interval_ms / REFRESH_CHECKS_PER_INTERVAL;
    resolver_refresh(origin->resolver, now_ms, origin->options.lookup_interval_ms);
}

void http_client_send(struct http_client *client, struct http_exchange *exchange)
{
    *exchange = (struct http_exchange){
        .request = exchange->request,
        .done = exchange->done,
        .client = client,
        .task.run = on_settled,
        .timer.on_expiry = on_timer,
    };
    refresh_addresses(client);
    dispatch(exchange);
}

void http_client_abort(struct http_exchange *exchange)
{
    if (exchange->state == EXCHANGE_DONE)
        return;
    if (exchange->state == EXCHANGE_CARRIED)
        exchange->client->peers.methods->abort(exchange->peer->transport, exchange);
    exchange->state = EXCHANGE_DONE;
    list_remove(&exchange->link);
    loop_cancel_task(&exchange->task);
    leave_peer(exchange);
    buffer_free(&exchange->input);
}

struct http_client *http_client_create(const struct http_origin *origin, struct loop *loop)
{
    static const struct transport_methods *const methods[] = {
        [HTTP_TRANSPORT_1] = &http1_methods,
        [HTTP_TRANSPORT_2] = &http2_methods,
        [HTTP_TRANSPORT_CURL] = &libcurl_methods,
    };
    struct http_client *client = memory_alloc(sizeof *client);
    if (!client)
        return NULL;
    client->peers = (struct peers){
        .origin = origin, .loop = loop, .methods = methods[origin->transport], .deliver = deliver
    };
    peers_init(&client->peers);
    list_init(&client->resolving);
    client->lookup_signal = (struct loop_watcher){ on_lookup_signal, -1 };
    return client;
}

void http_client_destroy(struct http_client *client)
{
    if (!client)
        return;
    stop_watching_lookup(client);
    peers_free(&client->peers);
    memory_free(client, sizeof *client);
}
