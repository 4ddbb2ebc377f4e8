/* A server's URL and options, prepared once for the clients of all workers.
 *
 * Ownership: it copies the options, and must outlive its clients.
 * Threads:   immutable, but for its resolver and the sessions in `tls`. */
#ifndef NET_CLIENT_ORIGIN_H
#define NET_CLIENT_ORIGIN_H

#include "base/arena.h"
#include "net/client/options.h"
#include "net/client/url.h"

struct diag;

enum http_transport_kind { HTTP_TRANSPORT_1, HTTP_TRANSPORT_NEGOTIATED, HTTP_TRANSPORT_CURL };

struct http_origin {
    struct arena arena;
    struct http_options options; /* each text is followed by a NUL */
    struct url url;
    struct url next_hop; /* the proxy's URL, or else `url` */
    bool has_proxy;
    struct str proxy_authorization; /* may be empty */
    enum http_transport_kind transport;
    struct resolver *resolver; /* of the next hop */
    struct tls_client *tls;    /* NULL where none is needed */

    struct http_headers headers; /* Host, then the options' and those that the options imply */
    struct str request_line;     /* of HTTP/1.1 */
    struct str plain_head;       /* the request line and `headers` */
};

/* Opens no connection. Returns NULL with `diag` filled. */
struct http_origin *http_origin_create(const struct http_options *options, struct diag *diag);
void http_origin_destroy(struct http_origin *origin); /* Accepts NULL. */

/* Whether these options, headers aside, would make the same origin. */
bool http_origin_has_options(const struct http_origin *origin, const struct http_options *options);

#endif
