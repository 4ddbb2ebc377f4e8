#include "net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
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
    if (count == 1)
        return CALL(sendto, fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL, NULL, 0);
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

void socket_set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

int socket_error(int fd)
{
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

struct address address_of_path(struct str path)
{
    struct address address = { .local.sun_family = AF_UNIX, .length = sizeof address.local };
    memcpy(address.local.sun_path, path.ptr, path.len);
    return address;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->length == b->length && memcmp(&a->local, &b->local, a->length) == 0;
}

struct address_text address_host(const struct address *address)
{
    struct address_text text = { "" };
    char numbers[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_UNIX)
        memcpy(text.chars, address->local.sun_path, sizeof address->local.sun_path);
    else if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, text.chars, sizeof text.chars);
    else if (inet_ntop(AF_INET6, &address->v6.sin6_addr, numbers, sizeof numbers))
        (void)snprintf(text.chars, sizeof text.chars, "[%s]", numbers);
    return text;
}

struct address_text address_describe(const struct address *address)
{
    struct address_text text = address_host(address);
    if (address->any.sa_family != AF_UNIX) {
        size_t length = strlen(text.chars);
        unsigned port =
            ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
        (void)snprintf(text.chars + length, sizeof text.chars - length, ":%u", port);
    }
    return text;
}

int address_connect(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address->any.sa_family != AF_UNIX)
        socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(fd, &address->any, address->length) == 0 || errno == EINPROGRESS)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}
