/* A response in several payloads over HTTP: multipart/mixed, or server-sent events.
 *
 * Threads: that of the worker. */
#ifndef ROUTER_INBOUND_STREAM_H
#define ROUTER_INBOUND_STREAM_H

#include "net/loop.h"
#include "net/server/service.h"
#include "router/core/request.h"
#include "router/inbound/media.h"

/* Its members are its own. */
struct http_stream {
    struct request_adapter adapter;
    struct request *request; /* NULL once it has ended */
    struct response *response;
    struct request_host *host;
    enum stream_format format;
    enum http_flow flow;
    bool has_last;         /* the last payload has been framed */
    struct buffer waiting; /* what came while the flow was blocked */
    struct timer heartbeat;
    struct loop_task leaving; /* a send has found the client gone, or has ended the stream early */
};

/* The format for a response that starts with `first`, or STREAM_NONE if it is to be plain JSON. */
enum stream_format stream_format_for(struct acceptance accepted, const struct payload *first);

/* For an adapter's `send`, whose result it gives. Takes over the response, and becomes the request's adapter
 * from `first` on. `stream` is room in its arena. */
bool stream_begin(struct http_stream *stream, struct request *request, enum stream_format format,
                  struct payload *first);

#endif
