/* A client's socket, with or without TLS, whatever protocol it carries. Each kind of connection starts
 * with one. Private to net/server/.
 *
 * Threads: that of the service's loop. */
#ifndef NET_SERVER_CHANNEL_H
#define NET_SERVER_CHANNEL_H

#include <errno.h>
#include <sys/socket.h>

#include "net/loop.h"
#include "net/server/service.h"
#include "net/socket.h"
#include "net/tls.h"

struct channel;

enum {
    CHANNEL_BODY_READ_BYTES = 64 * 1024 - BUFFER_PADDING,
    CHANNEL_LINGER_MS = 5000, /* for a client that is still sending to read its last response, and stop */
    CHANNEL_GRACE_MS = 500,   /* for that, or to finish what is on its way, when the server is leaving */
};

/* Each function may free the connection. */
struct channel_owner {
    size_t size; /* of the connection */
    void (*on_ready)(struct loop_watcher *watcher, unsigned events);
    void (*on_task)(struct loop_task *task);
    void (*on_timer)(struct timer *timer);
    void (*stop)(struct channel *channel);  /* finish what is under way, then close */
    void (*abort)(struct channel *channel); /* close now */
};

struct channel {
    struct loop_watcher watcher;
    struct loop_task task;
    struct timer timer;
    const struct channel_owner *owner;
    struct http_service *service;
    struct tls_session *tls; /* NULL in clear text */
    struct list_link link;   /* in the service's connections */
    struct pacer_client client;
    struct remote peer;
    bool may_read; /* no read has come up short since the loop's last report */
    bool peer_closed;
    bool watches_writes;
    bool is_lingering;
    bool is_dismissed; /* it has been told to stop, though its service may go on */
};

static inline bool channel_is_stopping(const struct channel *channel)
{
    return channel->is_dismissed || channel->service->is_stopping;
}

static inline void channel_wake(struct channel *channel)
{
    loop_defer(channel->service->loop, &channel->task);
}

static inline void channel_arm(struct channel *channel, uint32_t timeout_ms)
{
    loop_arm_timer(channel->service->loop, &channel->timer, timeout_ms);
}

/* An `on_ready` that leaves all to the task. */
void channel_wake_when_ready(struct loop_watcher *watcher, unsigned events);

/* Returns a connection that is zeroed but for its channel; or NULL, and the socket is still the caller's. */
void *channel_open(const struct channel_owner *owner, struct http_service *service, int fd);
/* The same with the socket of `from`, which closing that then leaves open. */
void *channel_take_over(const struct channel_owner *owner, struct channel *from);
/* Frees the connection. `is_complete` tells a TLS client that it has been sent all that was meant for it. */
void channel_close(struct channel *channel, bool is_complete);
/* A plain close would leave the kernel holding the unsent bytes, for a client that is not taking them. */
void channel_reset_on_close(struct channel *channel);

/* For a connection that mostly writes a little and waits: has the kernel give up on a client that has
 * vanished after the write time-out, and not after a quarter of an hour. */
void channel_expect_acknowledgements(struct channel *channel);

/* Whether the request, whose head has been read, is to be handed over with its body unread. */
static inline bool channel_streams_body(const struct channel *channel, const struct server_exchange *exchange)
{
    if (!channel->service->limits.streams_forms)
        return false;
    struct str parameters = exchange->content_type;
    return http_word_is(str_trim(str_cut(&parameters, ';')), STR("multipart/form-data")) &&
           str_equal(exchange->method, STR("POST"));
}

/* The value of a Date header. */
struct str channel_date(const struct channel *channel);

/* How long to wait for a client that has no request under way, which is otherwise `timeout_ms`. */
static inline uint32_t channel_idle_wait_ms(const struct channel *channel, uint32_t timeout_ms)
{
    return channel_is_stopping(channel) || memory_is_overdrawn() ? CHANNEL_GRACE_MS : timeout_ms;
}

/* How long an endless stream's client may go without reading. */
static inline uint32_t channel_stream_timeout_ms(const struct channel *channel)
{
    return channel_is_stopping(channel) ? CHANNEL_GRACE_MS : channel->service->limits.write_timeout_ms;
}

static inline void channel_note_events(struct channel *channel, unsigned events)
{
    channel->may_read |= (events & LOOP_READABLE) != 0;
    channel->peer_closed |= (events & LOOP_PEER_CLOSED) != 0;
}

static inline ssize_t channel_receive_raw(struct channel *channel, char *to, size_t room)
{
    ssize_t count = socket_receive(channel->watcher.fd, to, room);
    if (count < 0 && errno == EAGAIN) {
        channel->may_read = false;
        return 0;
    }
    if (count <= 0)
        return -1;
    /* A short read has emptied the socket, so more input brings a new report. An end that has already been
     * reported does not. */
    channel->may_read = (size_t)count == room || channel->peer_closed;
    return count;
}

/* Returns how many bytes came, or -1 if no more will. */
static inline ssize_t channel_receive(struct channel *channel, char *to, size_t room)
{
    if (channel->tls)
        return tls_receive(channel->tls, (struct iovec){ to, room }, channel->peer_closed,
                           &channel->may_read);
    return channel_receive_raw(channel, to, room);
}

/* Returns how many bytes it took, or -1 if the connection is broken. Some may not have reached the socket:
 * while `channel_unsent` is above 0, call this again when there is room, even with no parts. */
static inline ssize_t channel_send(struct channel *channel, struct iovec *parts, size_t count)
{
    if (channel->tls)
        return tls_send(channel->tls, parts, count);
    ssize_t written = socket_send(channel->watcher.fd, parts, count);
    return written < 0 && errno == EAGAIN ? 0 : written;
}

static inline ssize_t channel_send_text(struct channel *channel, struct str text)
{
    return channel_send(channel, &(struct iovec){ (char *)text.ptr, text.len }, 1);
}

static inline size_t channel_unsent(const struct channel *channel)
{
    return channel->tls ? tls_unsent(channel->tls) : 0;
}

/* Most connections never fill their socket, and so are spared the reports that it has room until they call
 * this. False on failure. */
bool channel_watch_writes(struct channel *channel);

/* Closing a socket with unread input resets it, which can destroy a response that the client has yet to read.
 * So this only ends the output. It then drops the input until the client closes or its time is up, and the
 * owner hears nothing more but `abort`. */
void channel_linger(struct channel *channel);

#endif
