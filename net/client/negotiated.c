/* The transport for connections that shake hands before they carry anything: TLS, and HTTP/2. A call is not
 * tied to one. It waits in line for the first that can take it, new or freed, and no more are opened than the
 * line needs. */
#include "net/client/transport.h"

#include <errno.h>

static bool carry(struct transport *transport, struct http_call *call)
{
    return http2_client_send(transport, call) ||
           (!transport->speaks_http2 && http1_client_send(transport, call));
}

static void on_lost(struct client_stream *stream, const char *reason)
{
    struct http_connection *connection = CONTAINER_OF(stream, struct http_connection, stream);
    transport_fail_handshake(connection->transport,
                             stream->has_tls_failed ? HTTP_FAILURE_TLS : HTTP_FAILURE_UNREACHABLE,
                             stream->error && !stream->has_tls_failed ? NULL : reason, stream->error);
    transport_disconnect(connection);
}

static void choose_protocol(struct client_stream *stream)
{
    struct http_connection *connection = CONTAINER_OF(stream, struct http_connection, stream);
    struct transport *transport = connection->transport;
    transport->speaks_http2 = !stream->tls || tls_chose_http2(stream->tls);
    if (transport->speaks_http2) {
        http2_client_adopt(connection);
    } else if (transport->origin->options.versions == HTTP_VERSIONS_2) {
        transport_fail_handshake(transport, HTTP_FAILURE_TLS, "the server does not speak HTTP/2", 0);
        transport_disconnect(connection);
    } else {
        transport->calls_per_connection = 1;
        transport_end_handshake(connection);
        http1_client_adopt(connection);
    }
}

static void open_connection(struct transport *transport)
{
    struct http_connection *connection = transport_connect(transport);
    if (!connection) {
        transport_fail_handshake(transport, HTTP_FAILURE_UNREACHABLE, NULL, errno);
        return;
    }
    bool offers_http2 = transport->origin->options.versions != HTTP_VERSIONS_1;
    connection->stream.protocols = offers_http2 ? STR("\2h2\10http/1.1") : STR("\10http/1.1");
    connection->stream.on_ready = choose_protocol;
    connection->stream.on_lost = on_lost;
    transport_begin_handshake(connection);
    client_stream_flush(&connection->stream);
}

/* Until a first handshake has shown how many calls a connection takes, one is taken to be enough. */
static bool needs_connection(const struct transport *transport)
{
    uint64_t now_ms = loop_now_ms(transport->loop);
    uint64_t each = transport->calls_per_connection > 0 ? transport->calls_per_connection : UINT32_MAX;
    uint64_t count = 0, places = 0;
    const struct list *list = &transport->handshakes;
    for (struct list_link *link = list_first(list); link; link = list_next(list, link), count++) {
        if (now_ms <
            CONTAINER_OF(link, struct http_connection, link)->handshake_ms + TRANSPORT_SLOW_HANDSHAKE_MS)
            places += each;
    }
    return count < TRANSPORT_MAX_HANDSHAKES && count < transport->waiting_count &&
           places < transport->waiting_count;
}

static void serve(struct loop_task *task)
{
    struct transport *transport = CONTAINER_OF(task, struct transport, serve);
    for (struct list_link *link = list_first(&transport->waiting), *next; link; link = next) {
        struct http_call *call = CONTAINER_OF(link, struct http_call, link);
        next = list_next(&transport->waiting, link);
        if (carry(transport, call))
            transport_dequeue(transport, call);
        else if (!call->needs_new_connection)
            break;
    }
    while (needs_connection(transport))
        open_connection(transport);
}

static void send_call(struct transport *transport, struct http_call *call)
{
    if (transport->waiting_count > 0 || !carry(transport, call))
        transport_enqueue(transport, call);
}

static void abort_call(struct transport *transport, struct http_call *call)
{
    if (call->is_on_http2)
        http2_client_abort(call);
    else
        http1_client_abort(transport, call);
}

static void close_pooled(struct pooled *pooled)
{
    struct http_connection *connection = CONTAINER_OF(pooled, struct http_connection, pooled);
    if (connection->is_http2)
        http2_client_close(connection);
    else
        transport_disconnect(connection);
}

static bool init(struct transport *transport)
{
    transport->serve.run = serve;
    transport->calls_per_connection =
        transport->origin->options.versions == HTTP_VERSIONS_1 || transport->pool.reuse == HTTP_REUSE_NEVER;
    pool_set_costly(&transport->pool);
    return true;
}

const struct transport_methods negotiated_methods = {
    sizeof(struct transport), init, transport_close_all, send_call, abort_call, close_pooled,
};
