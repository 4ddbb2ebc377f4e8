/* TLS and proxies, and plain HTTP/1.1 on request: libcurl's multi interface on our loop. libcurl is set up by
 * the first such transport, and the process must ignore SIGPIPE. */
#ifndef NET_CLIENT_CURL_H
#define NET_CLIENT_CURL_H

#include "net/client/transport.h"

extern const struct transport_methods libcurl_methods;

/* Whoever uses libcurl calls this first, from any thread. False if the library cannot start. */
bool libcurl_prepare(void);

#endif
