/* What net/client/client.h asks of a transport: to carry calls to one address, for one worker. */
#ifndef NET_CLIENT_TRANSPORT_H
#define NET_CLIENT_TRANSPORT_H

#include "net/client/answer.h"
#include "net/client/pool.h"
#include "net/client/stream.h"

struct transport;

struct transport_methods {
    size_t size; /* of the structure that begins with the `struct transport` */
    /* Sets up the rest of that structure, which is zeroed. False if memory ran out. */
    bool (*init)(struct transport *transport);
    /* No call is under way, and the pool is emptied afterwards. */
    void (*free)(struct transport *transport);
    /* Ends with `transport_settle`, now or later, or later with `deliver`. */
    void (*send)(struct transport *transport, struct http_call *call);
    /* Forgets the call, and stops its request where that is possible. */
    void (*abort)(struct transport *transport, struct http_call *call);
    void (*close)(struct pooled *connection);
};

struct transport {
    const struct transport_methods *methods;
    const struct http_origin *origin;
    struct loop *loop;
    struct address address;
    struct pool pool;
    struct list connections; /* those of its own that the pool alone would not find */
    size_t guess_bytes;      /* of the next HTTP/1.1 answer, with its head */
    /* Hands over a whole answer at once, which may destroy the transport. */
    void (*deliver)(struct http_call *call, struct answer_head *head);
};

/* How the connections of our own transports begin. They take this many bytes, whatever follows. */
enum { HTTP_CONNECTION_BYTES = 1024 };

struct http_connection {
    struct client_stream stream;
    struct transport *transport;
    struct pooled pooled;
    struct timer timer;
    struct list_link link;
};

/* A connection in the pool, with zeroes after it; or NULL, and the call is settled. */
struct http_connection *transport_connect(struct transport *transport, struct http_call *call);
void transport_disconnect(struct http_connection *connection);
/* Closes those in `connections`. */
void transport_close_all(struct transport *transport);

/* Gives back a call, with its whole answer or a recorded failure. The client looks at it later in the
 * turn. */
void transport_settle(struct loop *loop, struct http_call *call);

/* Each records a failure. `error` is an errno value. */
void transport_fail_to_connect(struct transport *transport, struct http_call *call, int error);
void transport_fail_midway(struct http_call *call, bool is_reused, const char *problem);

/* Steps through the headers to send, but for those of framing. `position` starts at 0. */
bool transport_next_header(const struct transport *transport, const struct http_call *call,
                           uint32_t *position, struct http_header *header);

/* HTTP/1.1 without TLS. A warm call is one send and one receive, into the buffer that becomes the answer.
 */
extern const struct transport_methods http1_methods;

/* HTTP/2 without TLS, by prior knowledge, through nghttp2. */
extern const struct transport_methods http2_methods;

/* TLS and proxies, and plain HTTP/1.1 on request: libcurl's multi interface on our loop. libcurl is set up by
 * the first such transport, and the process must ignore SIGPIPE. */
extern const struct transport_methods libcurl_methods;

#endif
