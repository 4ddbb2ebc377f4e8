/* nghttp2's memory, for a server's sessions and a client's: charged to the budget, and recycled. */
#ifndef NET_HTTP_HTTP2_MEMORY_H
#define NET_HTTP_HTTP2_MEMORY_H

#include <nghttp2/nghttp2.h>

extern nghttp2_mem http2_memory;

#endif
