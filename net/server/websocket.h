/* A client's WebSocket, made of an HTTP/1.1 connection. It answers pings and closes by itself, and holds no
 * buffer while it is idle.
 *
 * Ownership: it frees itself, and must not be used from `on_closed` on.
 * Threads:   that of the service's loop. Callbacks come from the loop, never from within these functions. */
#ifndef NET_SERVER_WEBSOCKET_H
#define NET_SERVER_WEBSOCKET_H

#include "net/server/service.h"
#include "net/websocket/protocol.h"

struct server_websocket;

struct websocket_handler {
    /* Text or binary data, of at most the service's largest body. It lasts for the call. */
    void (*on_message)(void *context, struct str message);
    void (*on_drained)(void *context);
    /* The server is leaving: finish what is under way, then close. May come more than once. */
    void (*on_stop)(void *context);
    /* The server waits no longer. What is sent now goes out if the socket takes it at once. */
    void (*on_abort)(void *context);
    /* The last call, whichever end closed. */
    void (*on_closed)(void *context);
};

/* Whether the exchange's connection could become one. No protocol may have been put before its own. */
bool server_websocket_is_possible(const struct server_exchange *exchange);

/* Answers such an exchange with 101 and releases it. `subprotocol` may be empty. Returns NULL, having done
 * neither, if memory ran out. */
struct server_websocket *server_websocket_accept(struct server_exchange *exchange, struct str key,
                                                 struct str subprotocol,
                                                 const struct websocket_handler *handler, void *context);

/* Takes over `frames`, which are whole; if they have failed, it closes. Returns false while the client is
 * behind, which `on_drained` or `on_closed` ends. What is sent meanwhile is kept. */
bool server_websocket_send(struct server_websocket *socket, struct buffer *frames);
bool server_websocket_is_behind(const struct server_websocket *socket);

struct pacer_client *server_websocket_client(struct server_websocket *socket);

/* What has been sent still goes out. No callback follows but `on_closed`. Only the first call counts. */
void server_websocket_close(struct server_websocket *socket, uint16_t code, struct str reason);

#endif
