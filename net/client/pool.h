/* One worker's connections to one address, and the decision which of them to keep. It does no I/O.
 *
 * Under HTTP_REUSE_AUTO a connection is leased, so that a prefork server's workers also come free for other
 * clients, whose waiting cannot be seen from here. Leases lengthen with the number of connections that
 * the server has been seen to hold, and when new connections starve, kept ones make way at once.
 *
 * Threads: one. */
#ifndef NET_CLIENT_POOL_H
#define NET_CLIENT_POOL_H

#include "net/client/options.h"
#include "net/loop.h"
#include "net/socket.h"

/* Over HTTP/1.1, a request that cannot be repeated only takes a connection that has been idle for less: no
 * server times one out that soon, so its close cannot cross the request. */
enum { POOL_FRESH_MS = 100 };

enum pooled_state {
    POOLED_NOT,     /* in no pool                                 -> WAITING */
    POOLED_WAITING, /* new, and not answered yet                  -> PASSED, BUSY */
    POOLED_PASSED,  /* likewise, but a newer one has been         -> BUSY */
    POOLED_BUSY,    /*                                            -> IDLE */
    POOLED_IDLE,    /*                                            -> BUSY */
};

/* Embed it, zeroed, in a connection. */
struct pooled {
    enum pooled_state state;
    uint32_t rounds; /* answers since `stall_ms`, while new connections waited */
    uint64_t stall_ms;
    uint64_t number;
    uint64_t since_ms; /* of its opening, then of its first answer */
    uint64_t idle_since_ms;
    uint64_t too_old_ms; /* when it will be */
    struct list_link link;
};

/* The process's one record of an address, for any thread. NULL if memory ran out. */
struct server_capacity *server_capacity_acquire(const struct address *address);
void server_capacity_release(struct server_capacity *capacity);
/* Whoever closes a connection first ties up a port for a minute. Counts such a close, and returns false if
 * there are so many that it must be a reset instead. */
bool server_capacity_spend_port(struct server_capacity *capacity, uint64_t now_ms);

struct pool {
    /* Ends an idle connection, and calls `pool_remove`. */
    void (*close)(struct pooled *connection);
    struct loop *loop;
    void (*count_connection)(unsigned tag, int change);
    unsigned tag;
    struct server_capacity *capacity;
    enum http_reuse reuse;
    bool is_multiplexed;
    bool leases; /* false where a new connection costs a handshake */
    uint32_t idle_timeout_ms, max_age_ms;
    uint32_t unit_ms; /* of all of its periods */
    uint32_t count;
    struct list waiting, passed, busy; /* oldest first */
    struct list idle;                  /* most recently used first */
    struct timer sweep;
};

/* False if memory ran out. */
bool pool_init(struct pool *pool, struct loop *loop, const struct address *address,
               const struct http_options *options, void (*close)(struct pooled *connection));
/* Calls `close` for each connection, whatever its state. */
void pool_free(struct pool *pool);

/* Connections cost a TLS handshake, so only starvation ends them early. */
void pool_set_costly(struct pool *pool);
/* The server takes many requests on one connection, so keeping it starves nobody. */
void pool_set_multiplexed(struct pool *pool);

void pool_add(struct pool *pool, struct pooled *connection);
void pool_remove(struct pool *pool, struct pooled *connection); /* Accepts one that is in no pool. */

/* An idle connection, now busy, or NULL. For a request that cannot be repeated it is a fresh one; if there
 * are only others, one of them is closed, to leave a worker free for the new connection. */
struct pooled *pool_take(struct pool *pool, bool is_repeatable);
/* Closes the longest idle connection unless it is fresh, and returns whether it did. */
bool pool_close_one_stale(struct pool *pool);

/* Whether the request about to be sent should ask the server to close afterwards. */
bool pool_is_last_request(const struct pool *pool);

/* Call it at the end of each answer; the connection is then busy. Returns whether it may be kept. */
bool pool_note_answer(struct pool *pool, struct pooled *connection, int fd);
/* Each does nothing to a connection that is not in the other's state. */
void pool_set_idle(struct pool *pool, struct pooled *connection);
void pool_set_busy(struct pool *pool, struct pooled *connection);

/* Call it before closing a socket that the server has not closed. True if the close will be a reset. */
bool pool_prepare_close(struct pool *pool, int fd);

#endif
