/* Who is asking: the id of a client's request, and where it has come from. Each is worked out only when it is
 * asked for. The members of a batch have one asker, and each operation on a WebSocket has its own.
 *
 * Every function accepts NULL, which a request has that no one client has sent. A text's `ptr` is NULL if
 * there is none, or memory ran out. Threads: that of the worker. */
#ifndef ROUTER_CORE_ASKER_H
#define ROUTER_CORE_ASKER_H

#include "net/http/headers.h"
#include "net/remote.h"

struct config;

struct asker {
    /* Set by the adapter, which leaves the rest zero. */
    const struct http_headers *headers; /* as they came, whatever steps have made of the request's */
    const struct remote *peer;
    struct str method;
    struct arena *arena;

    const char *new_id;
    bool is_id_used, is_address_used;
};

enum { UUID_BYTES = 36, ASKER_MAX_ID_BYTES = 200 };

/* A random one. */
struct str uuid_make(char room[UUID_BYTES]);

/* The client's X-Request-Id, if that is sane. */
struct str asker_given_id(const struct asker *asker);
/* One that no client can choose. */
struct str asker_new_id(struct asker *asker);
/* The request's id: the first of those two that there is. */
struct str asker_id(struct asker *asker);

/* These believe the headers X-Forwarded-For, -Proto and -Host only of `server.trusted_proxies`. */
struct remote asker_address(struct asker *asker, const struct config *config);
struct str asker_scheme(const struct asker *asker, const struct config *config);
struct str asker_host(const struct asker *asker, const struct config *config);

#endif
