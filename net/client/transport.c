#include "net/client/transport.h"

#include <errno.h>

void transport_settle(struct loop *loop, struct http_call *call)
{
    call->state = HTTP_CALL_SETTLED;
    call->carrier = NULL;
    loop_defer(loop, &call->task);
}

static enum http_failure classify_connect_error(int error)
{
    switch (error) {
    case EAGAIN:
        return HTTP_FAILURE_QUEUE_FULL;
    case ENOMEM:
        return HTTP_FAILURE_OUT_OF_MEMORY;
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOSPC:
        return HTTP_FAILURE_RESOURCES;
    default:
        return HTTP_FAILURE_UNREACHABLE;
    }
}

void transport_fail_to_connect(struct transport *transport, struct http_call *call, int error)
{
    struct address_text address = address_describe(&transport->address);
    http_answer_fail(call, classify_connect_error(error), "cannot connect to %s: %s", address.chars,
                     strerrordesc_np(error));
}

void transport_fail_midway(struct http_call *call, bool is_reused, const char *problem)
{
    bool has_begun = call->input.len > 0;
    http_answer_fail(call, is_reused && !has_begun ? HTTP_FAILURE_STALE : HTTP_FAILURE_BROKEN,
                     "the connection ended %s: %s",
                     has_begun ? "in the middle of the answer" : "without an answer", problem);
}

bool transport_next_header(const struct transport *transport, const struct http_call *call,
                           uint32_t *position, struct http_header *header)
{
    const struct http_headers usual = transport->origin->headers;
    const struct http_request *request = &call->request;
    while (*position < usual.count) {
        *header = usual.items[(*position)++];
        if (!http_headers_find(request->headers, header->name))
            return true;
    }
    uint32_t index = (*position)++ - usual.count;
    if (index < request->headers.count) {
        *header = request->headers.items[index];
        return true;
    }
    *header = (struct http_header){ STR("content-encoding"), coding_name(request->coding) };
    return index == request->headers.count && request->coding != CODING_IDENTITY;
}

struct http_connection *transport_connect(struct transport *transport, struct http_call *call)
{
    size_t size = HTTP_CONNECTION_BYTES;
    struct http_connection *connection = memory_take_block(&size);
    int error = ENOMEM;
    if (connection) {
        memset(connection, 0, size);
        connection->transport = transport;
        connection->stream.is_shared = true;
        if (client_stream_connect(&connection->stream, transport->origin, transport->loop,
                                  &transport->address)) {
            pool_add(&transport->pool, &connection->pooled);
            return connection;
        }
        error = connection->stream.error;
        transport_disconnect(connection);
    }
    transport_fail_to_connect(transport, call, error);
    transport_settle(transport->loop, call);
    return NULL;
}

void transport_disconnect(struct http_connection *connection)
{
    struct transport *transport = connection->transport;
    struct client_stream *stream = &connection->stream;
    if (stream->watcher.fd >= 0 && !stream->peer_closed && stream->error == 0)
        pool_prepare_close(&transport->pool, stream->watcher.fd);
    pool_remove(&transport->pool, &connection->pooled);
    client_stream_free(stream);
    client_stream_close(stream, NULL);
    loop_cancel_timer(transport->loop, &connection->timer);
    list_remove(&connection->link);
    memory_give_block(connection, HTTP_CONNECTION_BYTES);
}

void transport_close_all(struct transport *transport)
{
    for (struct list_link *link; (link = list_first(&transport->connections));)
        transport->methods->close(&CONTAINER_OF(link, struct http_connection, link)->pooled);
}
