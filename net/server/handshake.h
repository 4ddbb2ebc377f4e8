/* A TLS connection until its handshake has chosen the protocol. Private to net/server/. */
#ifndef NET_SERVER_HANDSHAKE_H
#define NET_SERVER_HANDSHAKE_H

#include "net/server/service.h"
#include "net/server/tls_context.h"

/* Takes over `fd`. */
void handshake_begin(struct http_service *service, int fd, const struct tls_context *context);

#endif
