/* The URLs that a client can reach: http://, https://, and unix:///socket with an optional ?path=/target.
 * ws:// and wss://, which a subgraph with subscriptions may have, are read as the first two.
 *
 * Ownership: a URL's parts live in the arena, each followed by a NUL. Messages never repeat a password. */
#ifndef NET_CLIENT_URL_H
#define NET_CLIENT_URL_H

#include <stdint.h>

#include "base/str.h"

struct arena;
struct diag;

enum url_scheme { URL_HTTP, URL_HTTPS, URL_UNIX };

struct url {
    enum url_scheme scheme;
    struct str host; /* a name or an address, without brackets; or the path of the socket */
    uint16_t port;
    struct str authority;   /* for the Host header */
    struct str target;      /* the path and the query */
    struct str credentials; /* "user:password", decoded; empty if there are none */
};

/* Each returns false with `diag` filled, and needs no guard. */
bool url_parse(struct str text, struct arena *arena, struct url *url, struct diag *diag);
bool url_check(struct str text, struct diag *diag);
bool url_check_proxy(struct str text, struct diag *diag);

#endif
