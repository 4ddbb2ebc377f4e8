#include "tests/bench/gateways/native/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MIN_READ = 32 * 1024, BACKLOG = 4096 };

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
}

static int open_socket(void)
{
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0)
        die("socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* accepted sockets inherit it */
    return fd;
}

int net_listen(int port)
{
    struct sockaddr_in address = loopback(port);
    int fd = open_socket();
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, BACKLOG) < 0)
        die("listen");
    return fd;
}

int net_connect(int port)
{
    struct sockaddr_in address = loopback(port);
    int fd = open_socket();
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        die("connect");
    return fd;
}

void net_watch(int epoll_fd, int fd, void *owner)
{
    struct epoll_event event = { .events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data.ptr = owner };
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        die("epoll_ctl");
}

enum net_status net_read(int fd, struct bytes *into)
{
    bytes_reserve(into, MIN_READ);
    ssize_t count = read(fd, into->data + into->length, into->capacity - into->length);
    if (count <= 0)
        return count < 0 && errno == EAGAIN ? NET_BLOCKED : NET_CLOSED;
    into->length += (size_t)count;
    return NET_DONE;
}

bool net_drain(int fd, struct bytes *into, uint32_t events)
{
    bool closing = events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
    if (!closing && !(events & EPOLLIN))
        return true;
    enum net_status status;
    do /* a read that leaves room in the buffer has emptied the socket */
        status = net_read(fd, into);
    while (status == NET_DONE && (closing || into->length == into->capacity));
    return status != NET_CLOSED;
}

enum net_status net_write(int fd, const char *data, size_t length, size_t *sent)
{
    while (*sent < length) {
        ssize_t count = send(fd, data + *sent, length - *sent, MSG_NOSIGNAL);
        if (count < 0)
            return errno == EAGAIN ? NET_BLOCKED : NET_CLOSED;
        *sent += (size_t)count;
    }
    return NET_DONE;
}
