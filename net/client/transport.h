/* What net/client/client.h asks of a transport: to carry calls to one address, for one worker. */
#ifndef NET_CLIENT_TRANSPORT_H
#define NET_CLIENT_TRANSPORT_H

#include "net/client/answer.h"
#include "net/client/pool.h"
#include "net/client/stream.h"

struct transport;

struct transport_methods {
    size_t size; /* of the structure that begins with the `struct transport` */
    /* Sets up the rest of that structure, which is zeroed. False if memory ran out. May be NULL. */
    bool (*init)(struct transport *transport);
    /* No call is under way, and the pool is emptied afterwards. */
    void (*free)(struct transport *transport);
    /* Ends with `transport_settle`, now or later, or later with `deliver`. */
    void (*send)(struct transport *transport, struct http_call *call);
    /* Forgets a call that has a carrier, and stops its request where that is possible. */
    void (*abort)(struct transport *transport, struct http_call *call);
    void (*close)(struct pooled *connection);
};

struct transport {
    const struct transport_methods *methods;
    const struct http_origin *origin;
    struct loop *loop;
    struct address address;
    struct pool pool;
    struct list waiting; /* calls that no connection can take yet, oldest first */
    uint32_t waiting_count;
    struct loop_task serve; /* looks after them */

    /* Of our own transports. */
    struct list handshakes;        /* connections that the server has yet to show ready */
    struct list connections;       /* others that the pool alone would not find: HTTP/2, and closing ones */
    uint32_t calls_per_connection; /* as the last handshake showed; 0 before the first */
    bool speaks_http2;             /* likewise */
    size_t guess_bytes;            /* of the next HTTP/1.1 answer, with its head */
    /* Hands over a whole answer at once, which may destroy the transport. */
    void (*deliver)(struct http_call *call, struct answer_head *head);
};

/* For each address and worker. A handshake takes a millisecond of CPU and tens of kilobytes at both ends. */
enum { TRANSPORT_MAX_HANDSHAKES = 16 };

void transport_enqueue(struct transport *transport, struct http_call *call);
void transport_dequeue(struct transport *transport, struct http_call *call);
/* The oldest of the calls that wait, or NULL. */
struct http_call *transport_first_waiting(const struct transport *transport);

/* Call it when one of those may have become able to go on. */
static inline void transport_wake(struct transport *transport)
{
    if (transport->waiting_count > 0)
        loop_defer(transport->loop, &transport->serve);
}

/* Gives back a call, with its whole answer or a recorded failure. The client looks at it later in the
 * turn. */
void transport_settle(struct loop *loop, struct http_call *call);

/* Each records a failure. `error` is an errno value. */
void transport_fail_to_connect(struct transport *transport, struct http_call *call, int error);
void transport_fail_midway(struct http_call *call, bool is_reused, const char *problem);

/* Records that an HTTP/2 server has turned the call away unprocessed. One that limits a connection's requests
 * may do so many times; one that has taken none on the connection, only a few. */
enum { TRANSPORT_MAX_REFUSALS = 100 };
void transport_refuse(struct http_call *call, bool has_taken_others);

/* Whether OpenSSL's words say that the server has refused the router's certificate, or the lack of one. Under
 * TLS 1.3 that only shows after the router's part of the handshake is over. */
bool transport_is_certificate_alert(const char *problem);

/* Steps through the headers to send, but for those of framing. `position` starts at 0. */
bool transport_next_header(const struct transport *transport, const struct http_call *call,
                           uint32_t *position, struct http_header *header);

/* How the connections of our own transports begin. They take this many bytes, whatever follows. */
enum { HTTP_CONNECTION_BYTES = 1024 };

struct http_connection {
    struct client_stream stream;
    struct transport *transport;
    struct pooled pooled;
    bool is_http2;
    uint64_t handshake_ms; /* when the last one began */
    struct timer timer;
    struct list_link link;
};

/* A connection in the pool, with zeroes after it; or NULL, with errno set. */
struct http_connection *transport_connect(struct transport *transport);
void transport_disconnect(struct http_connection *connection);
/* Closes those in `handshakes` and `connections`. */
void transport_close_all(struct transport *transport);

/* One that has taken this long may be waiting for a host that is gone, so no call counts on it. */
enum { TRANSPORT_SLOW_HANDSHAKE_MS = 2000 };
/* Lists the connection in `handshakes`, and closes it if it stays there for long. */
void transport_begin_handshake(struct http_connection *connection);
void transport_end_handshake(struct http_connection *connection);
/* Settles the waiting calls that a failed handshake was for. Without a `problem`, `error` says it all. */
void transport_fail_handshake(struct transport *transport, enum http_failure failure, const char *problem,
                              int error);

/* Each carries the call on an open connection, or returns false if none can take it now. */
bool http1_client_send(struct transport *transport, struct http_call *call);
bool http2_client_send(struct transport *transport, struct http_call *call);
void http1_client_abort(struct transport *transport, struct http_call *call);
void http2_client_abort(struct http_call *call);
/* Each takes over a new connection. The first gives it the oldest call that waits. */
void http1_client_adopt(struct http_connection *base);
void http2_client_adopt(struct http_connection *base);
void http2_client_close(struct http_connection *base);

/* HTTP/1.1 without TLS. A warm call is one send and one receive, into the buffer that becomes the answer.
 */
extern const struct transport_methods http1_methods;

/* TLS, with HTTP/1.1 or HTTP/2 as ALPN decides; and HTTP/2 without TLS, by prior knowledge. */
extern const struct transport_methods negotiated_methods;

/* Proxies, downloads, and any URL on request: libcurl's multi interface on our loop. libcurl is set up by the
 * first such transport, and the process must ignore SIGPIPE. */
extern const struct transport_methods libcurl_methods;

#endif
