#include "net/client/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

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
    const int on = 1;
    if (address->any.sa_family != AF_UNIX)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(fd, &address->any, address->length) == 0 || errno == EINPROGRESS)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}
