/* What a client's WebSocket (websocket.c) and its operations (socket_operation.c) know of each other.
 *
 * Threads: that of the worker. */
#ifndef ROUTER_INBOUND_WEBSOCKET_H
#define ROUTER_INBOUND_WEBSOCKET_H

#include "net/server/websocket.h"
#include "router/core/request.h"
#include "router/inbound/socket_message.h"

enum socket_state {
    SOCKET_AWAITS_INIT, /*                                             -> IDENTIFYING */
    SOCKET_IDENTIFYING, /* not acknowledged; operations wait to start  -> READY, LEAVING */
    SOCKET_READY,       /*                                             -> EXPIRED, LEAVING */
    SOCKET_EXPIRED,     /* its token no longer counts; ends when idle  -> LEAVING */
    SOCKET_LEAVING,     /* leaves new operations unanswered; ends when idle */
};

/* It lasts until the socket has closed and its last operation has ended. */
struct socket_connection {
    struct server_websocket *socket; /* NULL once it has closed */
    struct request_host *host;
    struct greeting *greeting;
    struct remote peer;
    enum socket_protocol protocol;
    enum socket_state state;
    uint32_t operation_count; /* with mutations that the client has stopped, but whose work goes on */
    struct list operations;   /* without those */
    struct list held_back;    /* not started while it is identifying; after that, behind */
    struct list channels;     /* ActionCable's identifiers that it has subscribed to */
    uint32_t channel_count;
    struct timer timer;    /* for connection_init, and then for heartbeats */
    struct request *probe; /* while one runs */
};

/* The current one, which a reload may replace between any two calls from the loop. */
static inline const struct config *connection_config(const struct socket_connection *connection)
{
    return connection->host->worker_state->generation->config;
}

/* Call it when the state has changed or an operation has ended. Frees the connection if it is over, which it
 * never is while it has its socket. */
void connection_settle(struct socket_connection *connection);
/* Starts the probe. `deadline_ms` is 0 for that of any request. False if memory ran out. */
bool connection_identify(struct socket_connection *connection, uint64_t deadline_ms);
void connection_refuse_for_memory(struct socket_connection *connection);

/* It starts at once, unless the connection is identifying. */
void socket_operation_add(struct socket_connection *connection, const struct message *message);
/* NULL if none of that ID is under way. */
struct socket_operation *socket_operation_find(const struct socket_connection *connection,
                                               const struct json_value *id);
/* The client hears no more of it, and its ID is free. */
void socket_operation_drop(struct socket_operation *operation);

void socket_operations_drop(struct socket_connection *connection);
void socket_operations_start_waiting(struct socket_connection *connection);
/* For the socket's handler. The first lets those that were held back go on, in turn, until the client is
 * behind again. */
void socket_operations_on_drained(void *context);
void socket_operations_on_abort(void *context);

#endif
