/* The part of the config that is about subscriptions; see router/config/config.h. */
#ifndef ROUTER_CONFIG_SUBSCRIPTION_CONFIG_H
#define ROUTER_CONFIG_SUBSCRIPTION_CONFIG_H

#include <stdint.h>

#include "base/str.h"

/* Apollo Router names the first two after their libraries, and each library's subprotocol has the name of the
 * other one's value. */
enum config_stream_protocol {
    CONFIG_STREAM_WEBSOCKET,        /* graphql_ws: the subprotocol graphql-transport-ws */
    CONFIG_STREAM_LEGACY_WEBSOCKET, /* graphql_transport_ws: the subprotocol graphql-ws */
    CONFIG_STREAM_SSE,
    CONFIG_STREAM_ACTIONCABLE,
};

/* How a connection that the router holds open carries a subgraph's events. */
struct config_passthrough {
    enum config_stream_protocol protocol;
    uint32_t heartbeat_ms; /* 0 for none */
    struct str path;       /* if unset, that of the subgraph's URL */
    struct str channel;    /* of ActionCable */
    bool forwards_connection_init;
};

enum config_callback_place {
    CONFIG_CALLBACK_NOWHERE,
    CONFIG_CALLBACK_ON_MAIN,
    CONFIG_CALLBACK_ON_HEALTH,
    CONFIG_CALLBACK_ON_METRICS,
    CONFIG_CALLBACK_ON_OWN,
};

#endif
