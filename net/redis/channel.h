/* Messages between the routers that share a Redis, such as "forget this". They lie in a stream, so each
 * router hears them in one order, at least once, or else learns that it may have missed some. One that opens
 * a channel first hears the latest 20,000 or so. What cannot be sent waits until Redis is back.
 *
 * It is cut off when Redis is silent for the server's time-out, or for a second if that is shorter.
 *
 * Threads: any. It has two connections on the background's loop, where its listener is called. */
#ifndef NET_REDIS_CHANNEL_H
#define NET_REDIS_CHANNEL_H

#include "net/redis/server.h"

enum { REDIS_CHANNEL_MAX_MESSAGE_BYTES = 4200 };

enum redis_channel_event_kind {
    REDIS_CHANNEL_MESSAGE,   /* of another router */
    REDIS_CHANNEL_ECHO,      /* one of its own */
    REDIS_CHANNEL_GAP,       /* messages before this position may have been lost */
    REDIS_CHANNEL_CUT_OFF,   /* nothing is heard for now; a channel also starts so, without this event */
    REDIS_CHANNEL_CONNECTED, /* it has caught up */
    REDIS_CHANNEL_CLOSED,    /* the last event; until it returns, the channel can still be used */
};

struct redis_channel_event {
    enum redis_channel_event_kind kind;
    struct str text; /* untrusted; a router sends an empty one as it connects */
    /* Of the first three kinds. Positions rise within an epoch, and mean the same at every router. */
    uint64_t epoch, position;
};

typedef void redis_channel_listener(void *context, const struct redis_channel_event *event);

/* Its key is "NAMESPACE:NAME". Blocks until it is connected or has failed to be, for at most a second.
 * Returns one reference, or NULL with `diag` filled and no event to come. */
struct redis_channel *redis_channel_open(struct redis_server *server, struct str namespace, const char *name,
                                         redis_channel_listener *listener, void *context, struct diag *diag);
/* Another reference to a channel if it has that server and namespace, or else NULL. Accepts NULL. */
struct redis_channel *redis_channel_reuse(struct redis_channel *channel, const struct redis_server *server,
                                          struct str namespace);
/* After the last, it tries once to send what waits, and closes. Accepts NULL. */
void redis_channel_release(struct redis_channel *channel);

/* Copies the text, and never waits. If too much is waiting, all routers get a gap in its place. */
void redis_channel_send(struct redis_channel *channel, struct str text);
/* Gives all routers a gap, and a new epoch. */
void redis_channel_send_gap(struct redis_channel *channel);

/* When the oldest message whose echo is still to come was given to it, by `clock_now_ns`: 0 if a gap is to
 * come, and UINT64_MAX if nothing is. */
uint64_t redis_channel_unechoed_since_ns(struct redis_channel *channel);

#endif
