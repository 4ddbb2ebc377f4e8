/* Who is asking: the id of a client's request, and where it has come from. Each is worked out only when it is
 * asked for. The members of a batch have one requester, and each operation on a WebSocket has its own.
 *
 * Every function accepts NULL, which a request has that no one client has sent. A text's `ptr` is NULL if
 * there is none, or memory ran out. Threads: that of the worker. */
#ifndef ROUTER_CORE_REQUESTER_H
#define ROUTER_CORE_REQUESTER_H

#include "net/http/headers.h"
#include "net/remote.h"

struct config;

struct requester {
    /* Set by the adapter, which leaves the rest zero. */
    const struct http_headers *headers; /* as they came, whatever steps have made of the request's */
    const struct remote *peer;
    struct str method;
    struct arena *arena;

    const char *new_id;
    bool is_id_used, is_address_used;
};

enum { UUID_BYTES = 36, REQUESTER_MAX_ID_BYTES = 200 };

/* A random one. */
struct str uuid_make(char room[UUID_BYTES]);

/* The client's X-Request-Id, if that is sane. */
struct str requester_given_id(const struct requester *requester);
/* One that no client can choose. */
struct str requester_new_id(struct requester *requester);
/* The request's id: the first of those two that there is. */
struct str requester_id(struct requester *requester);

/* These believe the headers X-Forwarded-For, -Proto and -Host only of `server.trusted_proxies`. */
struct remote requester_address(struct requester *requester, const struct config *config);
struct str requester_scheme(const struct requester *requester, const struct config *config);
struct str requester_host(const struct requester *requester, const struct config *config);

#endif
