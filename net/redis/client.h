/* One worker's client for Redis. It sends each command to the server that has its key: the only one, the
 * primary that the sentinels name, or a node of the cluster, whose redirections it follows.
 *
 * A server that does not answer in time, or cannot be reached, counts as down. Commands for it are then
 * turned away at once, while the client reconnects and looks for its successor. No command runs twice.
 *
 * Threads: that of its loop. */
#ifndef NET_REDIS_CLIENT_H
#define NET_REDIS_CLIENT_H

#include "net/redis/connection.h"

struct redis_client;

/* Embed it, zeroed but for `done`. */
struct redis_call {
    /* Called once, from the loop and never from within a function of this header. The reply lasts until it
     * returns. It may reuse or free the call, send commands, and release the client. */
    void (*done)(struct redis_call *call, const struct redis_reply *reply);
    struct redis_call **slot;
};

/* Retains the server. Returns one reference, or NULL if memory ran out. That is a reference to `previous`,
 * NULL or a client of the same loop, if it has the same server. */
struct redis_client *redis_client_create(struct redis_server *server, struct loop *loop,
                                         struct redis_client *previous);
/* Connects without waiting for a command. Accepts NULL. */
void redis_client_connect(struct redis_client *client);

/* By the last release, each call must be done or cancelled. Accepts NULL. */
void redis_client_release(struct redis_client *client);

/* Copies a command. In a cluster its first key picks the node, so any others must be of the same slot. `call`
 * is NULL if the reply is of no interest. False, and `done` is never called, if the server is down, the queue
 * is full or memory ran out. */
bool redis_send(struct redis_client *client, const struct str *words, size_t count, struct redis_call *call);

/* `done` will not be called, but the command still runs. Accepts a call that is done, or zeroed. */
static inline void redis_cancel(struct redis_call *call)
{
    if (call->slot)
        *call->slot = NULL;
    call->slot = NULL;
}

/* Whether a server that holds keys answers. Blocks for up to the time-out for each that it asks, and logs why
 * not. */
bool redis_probe(struct redis_server *server);

#endif
