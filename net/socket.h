/* `send` and `recv` for the paths that every request takes. Both give what those would, with errno.
 *
 * They bypass libc's wrappers, which spend two atomic operations on the chance that the thread is cancelled.
 */
#ifndef NET_SOCKET_H
#define NET_SOCKET_H

#include <sys/types.h>
#include <sys/uio.h>

ssize_t socket_receive(int fd, void *to, size_t room);
/* Never raises SIGPIPE. */
ssize_t socket_send(int fd, struct iovec *parts, size_t count);

#endif
