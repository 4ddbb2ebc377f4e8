/* The URL and options of a Redis server, its sentinels or a cluster, prepared once for the clients of all
 * workers.
 *
 * Ownership: it copies the options. Messages never repeat a password.
 * Threads:   immutable, but for its origins; any thread may retain and release it. */
#ifndef NET_REDIS_SERVER_H
#define NET_REDIS_SERVER_H

#include <stdatomic.h>

#include "base/arena.h"
#include "net/client/origin.h"

enum redis_event {
    REDIS_EVENT_ANSWERED,
    REDIS_EVENT_REFUSED, /* with an error */
    REDIS_EVENT_UNANSWERED,
    REDIS_EVENT_NOT_SENT,
    REDIS_EVENT_CONNECTED,
    REDIS_EVENT_DISCONNECTED,
};

/* Texts that are not set are empty. */
struct redis_options {
    struct str url;                /* as docs/redis.md has it; or several of them, one on each line */
    struct str username, password; /* in place of the URL's */
    struct str certificate_authorities, certificate_chain, key; /* PEM */
    uint32_t timeout_ms;                                        /* of connecting, and of each command */
    void (*count)(enum redis_event event);                      /* on a client's thread; may be NULL */
};

enum redis_topology { REDIS_SINGLE, REDIS_SENTINEL, REDIS_CLUSTER };
enum { REDIS_MAX_SEEDS = 64 };

/* The commands that open a connection. The last is PING. */
struct redis_greeting {
    struct str commands;
    uint32_t count;
    bool needs_only_ping; /* the others may be refused */
};

struct redis_server {
    atomic_uint references;
    struct arena arena;
    struct redis_options options;
    enum redis_topology topology;
    struct http_origin *seeds[REDIS_MAX_SEEDS]; /* what the URL names: the server, sentinels, or some nodes */
    uint32_t seed_count;
    struct str name;         /* of the first, for the log */
    struct str service_name; /* by which the sentinels know the primary */
    struct redis_greeting greeting, sentinel_greeting;
};

/* Opens no connection. Returns one reference, or NULL with `diag` filled. That is a reference to `previous`,
 * which may be NULL, if it has the same options. */
struct redis_server *redis_server_create(const struct redis_options *options, struct redis_server *previous,
                                         struct diag *diag);
struct redis_server *redis_server_retain(struct redis_server *server);
void redis_server_release(struct redis_server *server); /* Accepts NULL. */

/* For a node that another has named, with the same TLS settings. NULL with `diag` filled. */
struct http_origin *redis_server_reach(const struct redis_server *server, struct str authority,
                                       struct diag *diag);

#endif
