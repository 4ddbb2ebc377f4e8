/* Keeps a socket until the server has closed it too, for a moment at most, and drops what it still sends.
 * Closed at once, it would answer those bytes with a reset, which servers log as an error.
 *
 * Threads: that of the loop. */
#ifndef NET_CLIENT_LINGER_H
#define NET_CLIENT_LINGER_H

#include "net/loop.h"

/* Takes over `fd`, which is not watched. `count` includes it until it is closed, and the loop must run while
 * that is not 0. */
void linger_start(struct loop *loop, int fd, size_t *count);

#endif
