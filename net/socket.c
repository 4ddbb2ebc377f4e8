#include "net/socket.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Joining this much costs less than the kernel's reading of a message header and its vectors. */
enum { MAX_JOINED_BYTES = 2048 };

/* Sanitizers only check the wrappers. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(MEMORY_FAULT_INJECTION)
#define CALL(name, ...) name(__VA_ARGS__)
#else
#define CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)
#endif

ssize_t socket_receive(int fd, void *to, size_t room)
{
    return CALL(recvfrom, fd, to, room, 0, NULL, NULL);
}

ssize_t socket_send(int fd, struct iovec *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;
    if (total > MAX_JOINED_BYTES) {
        const struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
        return CALL(sendmsg, fd, &message, MSG_NOSIGNAL);
    }
    char joined[MAX_JOINED_BYTES];
    char *end = joined;
    for (size_t i = 0; i < count; i++)
        end = parts[i].iov_len > 0 ? mempcpy(end, parts[i].iov_base, parts[i].iov_len) : end;
    return CALL(sendto, fd, total > 0 ? joined : "", total, MSG_NOSIGNAL, NULL, 0);
}
