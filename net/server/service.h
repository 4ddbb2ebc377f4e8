/* What the inbound connections of one loop share: their limits, and the handler of their exchanges. An
 * exchange is one request and its response, whatever version of HTTP carries them.
 *
 * Ownership: the handler owns an exchange from `on_request` until it releases it, which may be long after the
 *            client has gone. The request's bytes and the arena last until then.
 * Threads:   that of the service's loop. Callbacks come from the loop, never from within these functions. */
#ifndef NET_SERVER_SERVICE_H
#define NET_SERVER_SERVICE_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/list.h"
#include "net/http/parser.h"
#include "net/remote.h"

struct server_exchange;
struct loop;
struct pacer_client;

struct http_response {
    int status;
    struct str content_type;
    struct http_headers headers; /* fit to send; the protocol adds the date and the framing */
};

/* Empty for a status that the router has no use for, which a status line allows. */
struct str http_reason_phrase(int status);

enum http_flow {
    HTTP_FLOW_OPEN,    /* the payload has left or soon will, and another may follow */
    HTTP_FLOW_BLOCKED, /* the client is behind: send no more until `on_drained` */
    HTTP_FLOW_ENDED,   /* that was the last payload, or the client has gone */
};

enum http_body_progress { HTTP_BODY_GOES_ON, HTTP_BODY_ENDED, HTTP_BODY_BROKEN };

struct server_protocol {
    enum http_flow (*send)(struct server_exchange *exchange, const struct http_response *response,
                           struct buffer *payload, bool is_last);
    void (*release)(struct server_exchange *exchange);
    enum http_body_progress (*read)(struct server_exchange *exchange, struct buffer *to);
    const char *version; /* of HTTP */
};

struct server_exchange {
    const struct server_protocol *protocol;
    struct arena arena;
    struct pacer_client *client; /* lasts until `on_abort`, or the last payload */
    struct remote peer;

    struct str method, path, query;
    struct http_headers headers;
    struct str content_type, content_encoding; /* `ptr` is NULL if there is none */
    struct str body;                           /* followed by BUFFER_PADDING zero bytes, unless it is empty */

    /* The rest is the handler's to set, but for `has_unread_body`. */
    void *context;
    void (*on_readable)(struct server_exchange *exchange);
    /* The client has closed the connection, reset the stream, or stopped reading. A half-close counts only in
     * the middle of a response that is endless or, in HTTP/1, has several payloads. */
    void (*on_abort)(struct server_exchange *exchange);
    void (*on_drained)(struct server_exchange *exchange);
    size_t held_bytes; /* by the handler, outside the arena, when memory ran out */
    bool had_effects;  /* a failure must not invite the client to repeat the request */
    /* Set before the first payload of a response that has no end of its own. A server that is leaving then
     * hardly waits for the client to read the rest. */
    bool is_endless;
    bool has_unread_body; /* in place of `body`; see `server_exchange_read` */
};

/* While it has an unread body: appends some of what has arrived, and sets `to->failed` if memory ran out.
 * `on_readable` follows once there may be more. The client is held back until the next call, and the handler
 * bounds the body's length and time. Until its end, a response must be a single payload. */
static inline enum http_body_progress server_exchange_read(struct server_exchange *exchange,
                                                           struct buffer *to)
{
    return exchange->protocol->read(exchange, to);
}

/* Sends the next part of the body; `response` goes with the first, and is NULL after that. Takes over the
 * memory of `payload`, which is not an arena's, and leaves it empty. If the payload has failed, the client is
 * told that memory ran out, which itself takes none. */
static inline enum http_flow server_exchange_send(struct server_exchange *exchange,
                                                  const struct http_response *response,
                                                  struct buffer *payload, bool is_last)
{
    return exchange->protocol->send(exchange, response, payload, is_last);
}

/* What has been sent still goes out. If the last payload has not been sent, the client is cut off. */
static inline void server_exchange_release(struct server_exchange *exchange)
{
    exchange->protocol->release(exchange);
}

/* They may change at any time. */
struct http_server_limits {
    struct http_head_limits head;
    size_t max_body_bytes;
    uint32_t head_timeout_ms;      /* for a new connection's first byte, and from there for the whole head */
    uint32_t body_timeout_ms;      /* for the whole body */
    uint32_t idle_timeout_ms;      /* between requests */
    uint32_t write_timeout_ms;     /* without progress */
    uint32_t handshake_timeout_ms; /* of TLS */
    uint32_t max_streams;          /* of an HTTP/2 connection; with 0, HTTP/2 is not served */
    size_t max_header_list_bytes;  /* as HTTP/2 counts them */
    bool streams_forms;            /* a POST of multipart/form-data is handed over with its body unread */
};

enum http_refusal_kind {
    HTTP_REFUSAL_MALFORMED, /* see `fault` */
    HTTP_REFUSAL_TLS_EXPECTED,
    HTTP_REFUSAL_HEADER_LIST_TOO_LARGE,
    HTTP_REFUSAL_BODY_TOO_LARGE,
    HTTP_REFUSAL_HEAD_TIMEOUT,
    HTTP_REFUSAL_BODY_TIMEOUT,
    HTTP_REFUSAL_TOO_MANY_CONNECTIONS,
    HTTP_REFUSAL_OUT_OF_MEMORY,
    HTTP_REFUSAL_OUT_OF_MEMORY_AFTER_EFFECTS,
    HTTP_REFUSAL_NEVER_FITS, /* in the memory budget */
};

/* Why the server itself answers a request, and then closes the connection or the HTTP/2 stream. */
struct http_refusal {
    enum http_refusal_kind kind;
    enum http_result fault;
};

static inline struct http_refusal http_refusal_for_memory(bool had_effects)
{
    return (struct http_refusal){ .kind = had_effects ? HTTP_REFUSAL_OUT_OF_MEMORY_AFTER_EFFECTS
                                                      : HTTP_REFUSAL_OUT_OF_MEMORY };
}

/* The same, right after an allocation for the exchange has failed; it tells whether to try again. */
static inline struct http_refusal server_exchange_refusal(const struct server_exchange *exchange)
{
    size_t held_bytes = exchange->arena.size + exchange->body.len + exchange->held_bytes;
    return memory_can_never_fit(held_bytes) && !exchange->had_effects
               ? (struct http_refusal){ .kind = HTTP_REFUSAL_NEVER_FITS }
               : http_refusal_for_memory(exchange->had_effects);
}

static inline int http_refusal_status(struct http_refusal refusal)
{
    static const int statuses[] = {
        [HTTP_REFUSAL_TLS_EXPECTED] = 400,   [HTTP_REFUSAL_HEADER_LIST_TOO_LARGE] = 431,
        [HTTP_REFUSAL_BODY_TOO_LARGE] = 413, [HTTP_REFUSAL_HEAD_TIMEOUT] = 408,
        [HTTP_REFUSAL_BODY_TIMEOUT] = 408,   [HTTP_REFUSAL_TOO_MANY_CONNECTIONS] = 503,
        [HTTP_REFUSAL_OUT_OF_MEMORY] = 503,  [HTTP_REFUSAL_OUT_OF_MEMORY_AFTER_EFFECTS] = 500,
        [HTTP_REFUSAL_NEVER_FITS] = 503,
    };
    return refusal.kind == HTTP_REFUSAL_MALFORMED ? http_result_status(refusal.fault)
                                                  : statuses[refusal.kind];
}

#define HTTP_REFUSAL_CONTENT_TYPE "application/json; charset=utf-8"

enum { HTTP_MAX_REFUSAL_BYTES = 512, HTTP_MAX_ADDED_HEADERS = 10, HTTP_DATE_LENGTH = 29 };

struct http_service {
    struct loop *loop;
    struct http_server_limits limits;
    bool is_shedding;        /* its clients are past the limit, which is the reason for every refusal */
    bool sends_clients_away; /* each response tells its client to close; may change at any time */

    /* A whole request has arrived, or the head of one that has an unread body. */
    void (*on_request)(struct http_service *service, struct server_exchange *exchange);
    /* Called once for each descriptor that the service was given. May be NULL. */
    void (*on_closed)(struct http_service *service);
    /* Writes a refusal's JSON body as a C string, without allocating. */
    void (*describe_refusal)(const struct http_service *service, struct http_refusal refusal,
                             char body[HTTP_MAX_REFUSAL_BYTES]);
    /* The server has refused the exchange for its body's size or slowness, with that JSON. May be NULL. */
    void (*on_body_refused)(struct http_service *service, const struct server_exchange *exchange, int status,
                            const char *json);
    /* Gives headers for the response to a request, also for a refusal, without allocating. They are copied at
     * once. May be NULL, and may change at any time. */
    uint32_t (*add_headers)(const struct http_service *service, const struct server_exchange *exchange,
                            struct http_header headers[HTTP_MAX_ADDED_HEADERS]);

    /* The rest is the server's own, and starts as an empty list and zeros. */
    struct list connections;
    bool is_stopping;
    uint64_t date_expires_ms;
    char date[HTTP_DATE_LENGTH + 1];
};

/* `exchange` may be NULL. */
static inline void http_service_refuse(struct http_service *service, struct http_refusal refusal,
                                       const struct server_exchange *exchange,
                                       char body[HTTP_MAX_REFUSAL_BYTES])
{
    service->describe_refusal(service, refusal, body);
    if (exchange && service->on_body_refused &&
        (refusal.kind == HTTP_REFUSAL_BODY_TOO_LARGE || refusal.kind == HTTP_REFUSAL_BODY_TIMEOUT))
        service->on_body_refused(service, exchange, http_refusal_status(refusal), body);
}

static inline uint32_t http_service_headers(const struct http_service *service,
                                            const struct server_exchange *exchange,
                                            struct http_header headers[HTTP_MAX_ADDED_HEADERS])
{
    return service->add_headers ? service->add_headers(service, exchange, headers) : 0;
}

#endif
