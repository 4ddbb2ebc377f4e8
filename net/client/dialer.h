/* Finds a host's addresses, takes them in turn, and goes on to the next when one cannot be reached. Fetches,
 * subscriptions and Redis all reach their servers through it. */
#ifndef NET_CLIENT_DIALER_H
#define NET_CLIENT_DIALER_H

#include "net/client/options.h"
#include "net/client/url.h"
#include "net/loop.h"
#include "net/socket.h"

/* The addresses of one host, looked up on the thread pool and kept for all threads. An address that is
 * written out, or a unix socket, needs no look-up. A failed look-up leaves the last addresses in use. */
struct resolver;

/* Starts no look-up. NULL if memory ran out. */
struct resolver *resolver_create(const struct url *url, const struct http_options *options);
/* Does not wait for a look-up that is under way. Accepts NULL. */
void resolver_destroy(struct resolver *resolver);

struct peer {
    struct address address;
    struct transport *transport; /* the owner's; NULL at first */
    bool is_fallback;            /* of the less wanted family */
    bool is_retired;             /* no longer among the addresses; goes with its last dial */
    uint32_t dials;
    uint64_t avoided_until_ms;
    uint64_t failure_number; /* orders failures */
    struct list_link link;
};

/* One search for an address that works. Zero it before it starts. */
struct dial {
    struct dialer *dialer;
    struct peer *peer; /* the one being tried */
    uint16_t addresses_tried;
    bool has_looked_up;
    struct list_link link;
    struct timer timer;
};

/* One thread's view of a resolver's addresses. Set the members up to `first`, and leave the rest zero. */
struct dialer {
    struct resolver *resolver;
    struct loop *loop;
    void (*connect)(struct dial *dial); /* to its peer */
    /* It has no peer, and is over. `reason` is NULL if memory ran out. */
    void (*give_up)(struct dial *dial, const char *reason);
    /* Its peer has had long enough, since there is another to try. */
    void (*time_out)(struct dial *dial);
    void (*forget)(struct peer *peer); /* of one that has a transport */
    uint16_t first;                    /* where in the addresses the turns begin */

    struct list peers; /* whose turn is next comes first */
    uint32_t count;
    uint32_t version; /* of the resolver's that this reflects */
    int lookup_error;
    uint64_t failure_count, refresh_ms;
    struct list resolving;
    struct loop_message lookup;
    struct list_link lookup_link;
};

void dialer_init(struct dialer *dialer);
/* Its dials must have ended. Accepts one that is freed. */
void dialer_free(struct dialer *dialer);

/* Each leads to `connect` or `give_up`, now or later. Addresses are refreshed while they are in use, and
 * meanwhile the old ones serve, unless the dial `awaits_refresh`, which it does for a moment at most. */
void dial_start(struct dial *dial, struct dialer *dialer, bool awaits_refresh);
void dial_again(struct dial *dial);
/* For a unix socket whose queue is full. */
void dial_after_pause(struct dial *dial);
/* Its peer could not be reached, and is passed over for a while. False if the dial is over instead, since
 * there is no other or it `may_go_on` not. */
bool dial_fail_over(struct dial *dial, bool may_go_on);

/* Lets go of its peer. Accepts a dial that is over, or zeroed. */
void dial_end(struct dial *dial);

#endif
