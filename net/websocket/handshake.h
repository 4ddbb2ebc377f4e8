/* The keys and headers that open a WebSocket (RFC 6455, 4). */
#ifndef NET_WEBSOCKET_HANDSHAKE_H
#define NET_WEBSOCKET_HANDSHAKE_H

#include "net/http/headers.h"

/* With the NUL that ends each. */
enum { WEBSOCKET_KEY_SIZE = 25, WEBSOCKET_ACCEPT_SIZE = 29 };

/* A new Sec-WebSocket-Key, which lives in `room`. */
struct str websocket_make_key(char room[WEBSOCKET_KEY_SIZE]);
bool websocket_is_key(struct str text);

/* The Sec-WebSocket-Accept that answers `key`; it lives in `room`. */
struct str websocket_make_accept(struct str key, char room[WEBSOCKET_ACCEPT_SIZE]);

/* Whether a request or a response has "Upgrade: websocket" and "Connection: upgrade". */
bool websocket_is_upgrade(struct http_headers headers);

#endif
