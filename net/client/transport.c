#include "net/client/transport.h"

#include <errno.h>

enum { HANDSHAKE_TIMEOUT_MS = 10000, FRUITLESS_REFUSAL_WEIGHT = 13 };

void transport_enqueue(struct transport *transport, struct http_call *call)
{
    list_push_back(&transport->waiting, &call->link);
    transport->waiting_count++;
    transport_wake(transport);
}

void transport_dequeue(struct transport *transport, struct http_call *call)
{
    list_remove(&call->link);
    transport->waiting_count--;
}

struct http_call *transport_first_waiting(const struct transport *transport)
{
    struct list_link *link = list_first(&transport->waiting);
    return link ? CONTAINER_OF(link, struct http_call, link) : NULL;
}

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

bool transport_is_certificate_alert(const char *problem)
{
    const char *alert = strstr(problem, " alert ");
    return alert && (strstr(alert, "certificate") || strstr(alert, "unknown ca"));
}

void transport_fail_midway(struct http_call *call, bool is_reused, const char *problem)
{
    call->is_cut_short = call->input.len > 0;
    if (!call->is_cut_short && transport_is_certificate_alert(problem)) {
        call->was_sent = false;
        http_answer_fail(call, HTTP_FAILURE_TLS, "TLS failed: %s", problem);
        return;
    }
    http_answer_fail(call, is_reused && !call->is_cut_short ? HTTP_FAILURE_STALE : HTTP_FAILURE_BROKEN,
                     "the connection ended %s: %s",
                     call->is_cut_short ? "in the middle of the answer" : "without an answer", problem);
}

void transport_refuse(struct http_call *call, bool has_taken_others)
{
    call->was_sent = false;
    call->refusals += has_taken_others ? 1 : FRUITLESS_REFUSAL_WEIGHT;
    http_answer_fail(call, HTTP_FAILURE_REFUSED, "the server refused the HTTP/2 stream");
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

struct http_connection *transport_connect(struct transport *transport)
{
    size_t size = HTTP_CONNECTION_BYTES;
    struct http_connection *connection = memory_take_block(&size);
    if (!connection) {
        errno = ENOMEM;
        return NULL;
    }
    memset(connection, 0, size);
    connection->transport = transport;
    connection->stream.is_shared = true;
    if (client_stream_connect(&connection->stream, transport->origin, transport->loop, &transport->address)) {
        pool_add(&transport->pool, &connection->pooled);
        return connection;
    }
    int error = connection->stream.error;
    transport_disconnect(connection);
    errno = error;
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
    transport_wake(transport);
}

void transport_close_all(struct transport *transport)
{
    for (struct list_link *link;
         (link = list_first(&transport->connections)) || (link = list_first(&transport->handshakes));)
        transport->methods->close(&CONTAINER_OF(link, struct http_connection, link)->pooled);
}

static void on_slow_handshake(struct timer *timer)
{
    struct http_connection *connection = CONTAINER_OF(timer, struct http_connection, timer);
    struct transport *transport = connection->transport;
    transport_wake(transport);
    /* A new one may be in a busy server's queue, but one that has served answers at once or is dead. */
    if (connection->pooled.state != POOLED_BUSY &&
        loop_now_ms(transport->loop) < connection->handshake_ms + HANDSHAKE_TIMEOUT_MS)
        loop_arm_timer(transport->loop, timer, HANDSHAKE_TIMEOUT_MS);
    else
        transport->methods->close(&connection->pooled);
}

void transport_begin_handshake(struct http_connection *connection)
{
    struct transport *transport = connection->transport;
    list_remove(&connection->link);
    list_push_back(&transport->handshakes, &connection->link);
    connection->handshake_ms = loop_now_ms(transport->loop);
    connection->timer.on_expiry = on_slow_handshake;
    loop_arm_timer(transport->loop, &connection->timer, TRANSPORT_SLOW_HANDSHAKE_MS);
}

void transport_end_handshake(struct http_connection *connection)
{
    list_remove(&connection->link);
    loop_cancel_timer(connection->transport->loop, &connection->timer);
    transport_wake(connection->transport);
}

void transport_fail_handshake(struct transport *transport, enum http_failure failure, const char *problem,
                              int error)
{
    uint32_t count = transport->calls_per_connection > 0 ? transport->calls_per_connection : UINT32_MAX;
    for (struct http_call *call; count > 0 && (call = transport_first_waiting(transport)); count--) {
        transport_dequeue(transport, call);
        if (problem)
            http_answer_fail(call, failure, "cannot connect to %s: %s",
                             address_describe(&transport->address).chars, problem);
        else
            transport_fail_to_connect(transport, call, error);
        transport_settle(transport->loop, call);
    }
    transport_wake(transport);
}
