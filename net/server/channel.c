#include "net/server/channel.h"

#include <netinet/tcp.h>
#include <time.h>

enum { DISCARD_BYTES = 64 * 1024, MAX_DISCARDS_PER_TURN = 8 };

void *channel_open(const struct channel_owner *owner, struct http_service *service, int fd)
{
    struct channel *channel = memory_alloc(owner->size);
    if (!channel || !loop_watch(service->loop, &channel->watcher, fd, LOOP_READABLE)) {
        memory_free(channel, owner->size);
        return NULL;
    }
    channel->watcher.on_ready = owner->on_ready;
    channel->task.run = owner->on_task;
    channel->timer.on_expiry = owner->on_timer;
    channel->owner = owner;
    channel->service = service;
    channel->peer = remote_of_socket(fd);
    list_push_back(&service->connections, &channel->link);
    return channel;
}

void *channel_take_over(const struct channel_owner *owner, struct channel *from)
{
    loop_unwatch(from->service->loop, &from->watcher);
    struct channel *channel = channel_open(owner, from->service, from->watcher.fd);
    if (!channel)
        return NULL;
    channel->tls = from->tls;
    channel->may_read = from->may_read;
    channel->peer_closed = from->peer_closed;
    channel->is_dismissed = from->is_dismissed;
    from->tls = NULL;
    list_remove(&from->link);
    return channel;
}

void channel_close(struct channel *channel, bool is_complete)
{
    struct http_service *service = channel->service;
    pacer_forget(loop_pacer(service->loop), &channel->client);
    loop_cancel_task(&channel->task);
    loop_cancel_timer(service->loop, &channel->timer);
    if (list_is_linked(&channel->link)) {
        list_remove(&channel->link);
        /* First, so that a client which sees the close finds its place free. */
        if (service->on_closed)
            service->on_closed(service);
        if (channel->tls && is_complete && tls_unsent(channel->tls) == 0) {
            tls_end_output(channel->tls);
            (void)tls_send(channel->tls, NULL, 0);
        }
        tls_free(channel->tls);
        loop_close(service->loop, &channel->watcher);
    }
    memory_free(channel, channel->owner->size);
}

void channel_reset_on_close(struct channel *channel)
{
    const struct linger at_once = { .l_onoff = 1 };
    (void)setsockopt(channel->watcher.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void channel_expect_acknowledgements(struct channel *channel)
{
    socket_set_option(channel->watcher.fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
                      (int)channel->service->limits.write_timeout_ms);
}

bool channel_watch_writes(struct channel *channel)
{
    if (!channel->watches_writes)
        channel->watches_writes =
            loop_change_interest(channel->service->loop, &channel->watcher, LOOP_READABLE | LOOP_WRITABLE);
    return channel->watches_writes;
}

/* The last records may have to wait for room. */
static void shut_once_sent(struct channel *channel)
{
    if (channel->tls && tls_send(channel->tls, NULL, 0) == 0 && tls_unsent(channel->tls) > 0 &&
        channel_watch_writes(channel))
        return;
    (void)shutdown(channel->watcher.fd, SHUT_WR);
}

void channel_wake_when_ready(struct loop_watcher *watcher, unsigned events)
{
    struct channel *channel = CONTAINER_OF(watcher, struct channel, watcher);
    channel_note_events(channel, events);
    channel_wake(channel);
}

static void discard_input(struct loop_task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, task);
    if (channel_unsent(channel) > 0)
        shut_once_sent(channel);
    char discarded[DISCARD_BYTES];
    for (int reads = 0; channel->may_read && reads < MAX_DISCARDS_PER_TURN; reads++) {
        if (channel_receive_raw(channel, discarded, sizeof discarded) < 0) {
            channel->owner->abort(channel);
            return;
        }
    }
    if (channel->may_read)
        channel_wake(channel);
}

static void stop_lingering(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    channel->owner->abort(channel);
}

void channel_linger(struct channel *channel)
{
    if (channel->tls)
        tls_end_output(channel->tls);
    shut_once_sent(channel);
    channel->is_lingering = true;
    channel->watcher.on_ready = channel_wake_when_ready;
    channel->task.run = discard_input;
    channel->timer.on_expiry = stop_lingering;
    channel_arm(channel, channel_idle_wait_ms(channel, CHANNEL_LINGER_MS));
    channel_wake(channel);
}

struct str channel_date(const struct channel *channel)
{
    struct http_service *service = channel->service;
    uint64_t now_ms = loop_now_ms(service->loop);
    if (now_ms >= service->date_expires_ms) {
        struct timespec now;
        struct tm parts;
        clock_gettime(CLOCK_REALTIME, &now);
        /* The process never leaves the C locale, so the names are English. */
        (void)strftime(service->date, sizeof service->date, "%a, %d %b %Y %H:%M:%S GMT",
                       gmtime_r(&now.tv_sec, &parts));
        service->date_expires_ms = now_ms + 1000 - (uint64_t)now.tv_nsec / 1000000;
    }
    return (struct str){ service->date, HTTP_DATE_LENGTH };
}
