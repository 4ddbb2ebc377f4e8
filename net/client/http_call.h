/* One request and its answer, on whichever transport carries it. */
#ifndef NET_CLIENT_HTTP_CALL_H
#define NET_CLIENT_HTTP_CALL_H

#include "base/blob.h"
#include "net/client/dialer.h"
#include "net/http/body_source.h"
#include "net/http/coding.h"
#include "net/http/headers.h"

enum http_failure {
    HTTP_FAILURE_NONE,
    HTTP_FAILURE_UNREACHABLE, /* no connection was made, so nothing was sent */
    HTTP_FAILURE_QUEUE_FULL,  /* likewise, but only for the moment; never an outcome */
    HTTP_FAILURE_TLS,         /* likewise, since one side refused the other's handshake */
    HTTP_FAILURE_STALE,       /* the server closed a connection that it had kept; never an outcome */
    HTTP_FAILURE_REFUSED,     /* its HTTP/2 connection turned it away unprocessed; never an outcome */
    HTTP_FAILURE_BROKEN,      /* the connection ended before the answer did */
    HTTP_FAILURE_MALFORMED,
    HTTP_FAILURE_TOO_LARGE,
    HTTP_FAILURE_RESOURCES, /* this process ran out of descriptors, ports or the like */
    HTTP_FAILURE_OUT_OF_MEMORY,
};

/* Valid during the callback only; retain the body to keep it. */
struct http_outcome {
    enum http_failure failure;
    struct str reason; /* of a failure: a clause with no full stop */
    bool is_unsent;    /* it failed, and the server provably has not acted on it */
    bool is_cut_short; /* it broke after a part of the answer had come */
    int status;
    struct http_headers headers;
    struct str content_type;
    struct blob *body; /* decompressed; NULL after a failure */
};

enum http_call_state {
    HTTP_CALL_DONE,    /* or not begun            -> any other */
    HTTP_CALL_DIALING, /* waits for an address    -> CARRIED, SETTLED */
    HTTP_CALL_CARRIED, /* a transport has it      -> SETTLED, DONE */
    HTTP_CALL_SETTLED, /* `task` will look at it  -> any other */
};

/* What it points to is borrowed until the call is done or aborted. */
struct http_request {
    struct str body;
    enum coding coding;          /* that `body` already has */
    struct http_headers headers; /* fit to send, and none about framing or the connection */
    bool is_repeatable;          /* if false, it only goes again if the server cannot have acted on it */
    struct body_source *source;  /* in place of `body`, or NULL; `headers` then has its Content-Type */
    struct str target; /* of a download: a path and a query in place of the origin's; may be empty */
};

static inline uint64_t http_request_length(const struct http_request *request)
{
    return request->source ? request->source->length : request->body.len;
}

/* The caller owns it and sets the first two members; the rest is the client's. */
struct http_call {
    struct http_request request;
    void (*done)(struct http_call *call, const struct http_outcome *outcome);

    enum http_call_state state;
    enum http_failure failure;
    bool was_sent; /* the server may have acted on this try; once the call is done, on any */
    bool was_sent_before, was_stale, is_cut_short;
    bool needs_new_connection, is_on_http2;
    uint8_t refusals; /* see `transport_refuse` */
    struct dial dial;
    void *carrier;       /* the transport's connection, stream or transfer; NULL while it waits for one */
    struct buffer input; /* the answer's head in HTTP/1.1 form and its body; or the reason of a failure */
    size_t head_length;
    struct list_link link;
    struct loop_task task;
};

#endif
