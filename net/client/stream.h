/* A connection to an origin: the one way out for fetches, subscriptions and Redis. It finds the addresses,
 * tunnels through the proxy and speaks TLS as the origin says. It sets no deadline, and holds no buffer while
 * it is idle.
 *
 * Threads: that of its loop. Callbacks come from the loop, and from no function here but
 * `client_stream_read`. They may close and free the stream. */
#ifndef NET_CLIENT_STREAM_H
#define NET_CLIENT_STREAM_H

#include "base/buffer.h"
#include "net/client/dialer.h"
#include "net/client/origin.h"
#include "net/tls.h"

enum client_stream_state {
    CLIENT_STREAM_CLOSED,
    CLIENT_STREAM_STARTING,   /* -> CONNECTING */
    CLIENT_STREAM_CONNECTING, /* to one address after another -> any below */
    CLIENT_STREAM_TUNNELLING, /* waits for the proxy's answer -> SECURING, OPEN */
    CLIENT_STREAM_SECURING,   /* perhaps after a wait for other handshakes -> OPEN */
    CLIENT_STREAM_OPEN,
};

/* Set the callbacks and perhaps the two members after them, and leave the rest zero. */
struct client_stream {
    /* Takes what it can use off `input`. The rest, which it must bound, is offered again with the next bytes
     * or after a pause. */
    void (*on_input)(struct client_stream *stream, struct str *input);
    /* The stream is closed by then. `reason` is a clause with no full stop. */
    void (*on_lost)(struct client_stream *stream, const char *reason);
    /* In place of `on_input`, for an owner that reads by itself: the stream is open, and may have input or
     * room. Only a failure to open then leads to `on_lost`. */
    void (*on_ready)(struct client_stream *stream);

    /* A worker's requests all wait for this one. So it waits for no look-up once addresses are known, may
     * take the last descriptors, reads all that has come, and is opened again at the address that worked. */
    bool is_shared;
    struct str protocols; /* to offer by ALPN */

    struct buffer output; /* append to it at any time, and call `client_stream_flush` */

    enum client_stream_state state;
    bool may_read, peer_closed; /* as far as the loop and the last read have shown */
    bool has_tls_failed;        /* and not the socket under it */
    bool is_paused, has_unoffered_input, watches_writes;
    bool *was_closed;       /* tells the caller of `on_input` */
    uint16_t first_address; /* add 1 to have a shared stream move on when it is next opened */
    uint32_t server;        /* a hash of the address */
    int error;              /* the errno value of the socket's failure, or 0 */
    const struct http_origin *origin;
    struct loop *loop;
    struct tls_session *tls;
    struct handshake_line *line; /* in which it shakes hands or waits, unless it is shared */
    struct list_link line_link;  /* while it waits */
    struct buffer input;
    struct loop_watcher watcher;
    struct loop_task task;
    struct dial dial;
    struct dialer dialer;
};

/* Each borrows the origin until the stream is closed. The second is for an owner that has dialled by itself,
 * and for no proxy. It returns false with `error` set. In clear text the stream is then open at once, since a
 * connection within this machine is usually made by then, and sending or receiving shows if it is not. */
void client_stream_open(struct client_stream *stream, const struct http_origin *origin, struct loop *loop);
bool client_stream_connect(struct client_stream *stream, const struct http_origin *origin, struct loop *loop,
                           const struct address *address);

/* Each returns how many bytes moved, which is 0 if it has to wait; or -1 if none ever will, for the reason
 * that the third gives. */
ssize_t client_stream_send(struct client_stream *stream, struct iovec *parts, size_t count);
ssize_t client_stream_receive(struct client_stream *stream, char *to, size_t room);
const char *client_stream_problem(struct client_stream *stream);

/* Writes and reads, or calls `on_ready`, later in the turn. */
void client_stream_flush(struct client_stream *stream);
/* For an open stream, without waiting for the loop. */
void client_stream_write(struct client_stream *stream);
void client_stream_read(struct client_stream *stream);

/* While it is paused, nothing is read or offered, which in time holds the server back. */
void client_stream_pause(struct client_stream *stream);
void client_stream_resume(struct client_stream *stream);

/* Sends what the socket takes at once. No callback follows. Accepts a stream that is closed. If the
 * server has been asked to close, `lingering` may be a count, which includes the socket for the moment that
 * the server is given to do so; the loop must run while that is not 0. Otherwise it is NULL. */
void client_stream_close(struct client_stream *stream, size_t *lingering);
/* Drops what is unsent or unread. A stream that is closed and freed may be opened again. */
void client_stream_free(struct client_stream *stream);

#endif
