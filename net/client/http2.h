/* HTTP/2 without TLS, by prior knowledge, through nghttp2. */
#ifndef NET_CLIENT_HTTP2_H
#define NET_CLIENT_HTTP2_H

#include "net/client/transport.h"

extern const struct transport_methods http2_methods;

#endif
