/* TCP on 127.0.0.1; no other address can be expressed. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_NET_H
#define TESTS_BENCH_GATEWAYS_NATIVE_NET_H

#include <stdbool.h>

#include "tests/bench/gateways/native/util.h"

enum net_status { NET_DONE, NET_BLOCKED, NET_CLOSED };

/* Both return blocking sockets and die on failure. */
int net_listen(int port);
int net_connect(int port);

/* Makes the socket non-blocking and adds it to the epoll set, edge-triggered both ways. */
void net_watch(int epoll_fd, int fd, void *owner);

/* One read from any descriptor, appended to the buffer. */
enum net_status net_read(int fd, struct bytes *into);

/* Reads all that a watched socket holds; false once the peer has closed it. */
bool net_drain(int fd, struct bytes *into, uint32_t events);

/* Writes data[*sent..length) and advances *sent. */
enum net_status net_write(int fd, const char *data, size_t length, size_t *sent);

#endif
