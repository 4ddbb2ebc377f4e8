#include "net/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "net/socket.h"

enum { BACKLOG = 65535, MAX_ACCEPTS_PER_TURN = 64, RETRY_MS = 50 };

/* `mode` is 0 unless it is a unix socket. Returns the socket, or -1 with errno set. */
static int listen_on(const struct sockaddr *address, socklen_t length, mode_t mode)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address->sa_family != AF_UNIX) {
        /* Not SO_REUSEPORT, with which a second router would quietly take half of the clients. */
        socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* accepted sockets inherit it */
    }
    if (address->sa_family == AF_INET6)
        socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* The mode is set before the socket listens, so that nobody connects under the umask's. */
    if (bind(fd, address, length) == 0 &&
        (mode == 0 || chmod(((const struct sockaddr_un *)address)->sun_path, mode) == 0) &&
        listen(fd, BACKLOG) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static bool fail(struct diag *diag, struct str address, const char *cause)
{
    return diag_fail(diag, DIAG_NO_OFFSET, "Cannot listen on %.*s: %s.", STR_ARG(address), cause);
}

static bool fail_by_errno(struct diag *diag, struct str address)
{
    return fail(diag, address,
                errno == EADDRINUSE ? "the address is already in use, perhaps by another router"
                                    : strerror(errno));
}

/* 0 if there is no such file. */
static ino_t inode_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

static bool is_abandoned_socket(const struct address *address)
{
    int fd = address_connect(address);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == ECONNREFUSED;
}

static bool open_unix(struct listener *listener, struct str path, struct diag *diag)
{
    if (path.len == 0 || path.len >= sizeof((struct sockaddr_un *)NULL)->sun_path)
        return fail(diag, path, "a socket's path must have from 1 to 107 bytes");
    const struct address address = address_of_path(path);
    struct stat status;
    bool exists = lstat(address.local.sun_path, &status) == 0;
    if (exists && !S_ISSOCK(status.st_mode))
        return fail(diag, path, "a file that is not a socket is in the way");
    if (exists && is_abandoned_socket(&address))
        (void)unlink(address.local.sun_path);

    listener->watcher.fd = listen_on(&address.any, address.length, listener->socket_mode);
    if (listener->watcher.fd < 0)
        return fail_by_errno(diag, path);
    listener->is_unix = true;
    listener->socket_inode = inode_of(address.local.sun_path);
    memcpy(listener->name, address.local.sun_path, sizeof address.local.sun_path);
    return true;
}

/* "localhost" names both families, and clients try IPv4 if they try only one. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *first)
{
    for (const struct addrinfo *found = first; found; found = found->ai_next) {
        if (found->ai_family == AF_INET)
            return found;
    }
    return first;
}

static bool open_tcp(struct listener *listener, struct str address, struct diag *diag)
{
    char text[NI_MAXHOST];
    (void)snprintf(text, sizeof text, "%.*s", STR_ARG(address));
    char *host = text;
    char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return fail(diag, address, "expected HOST:PORT");
    *colon = '\0';
    if (host[0] == '[' && colon[-1] == ']') {
        host++;
        colon[-1] = '\0';
    }

    const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;
    int status = getaddrinfo(host, colon + 1, &hints, &found);
    if (status != 0)
        return fail(diag, address, gai_strerror(status));
    const struct addrinfo *chosen = prefer_ipv4(found);
    listener->watcher.fd = listen_on(chosen->ai_addr, chosen->ai_addrlen, 0);
    struct address bound = { .length = sizeof bound.local };
    if (listener->watcher.fd < 0)
        fail_by_errno(diag, address);
    else if (getsockname(listener->watcher.fd, &bound.any, &bound.length) == 0)
        (void)snprintf(listener->name, sizeof listener->name, "%s", address_describe(&bound).chars);
    freeaddrinfo(found);
    return listener->watcher.fd >= 0;
}

bool listener_open(struct listener *listener, struct str address, struct diag *diag)
{
    *listener = (struct listener){ .on_accept = listener->on_accept,
                                   .on_overflow = listener->on_overflow,
                                   .socket_mode = listener->socket_mode,
                                   .watcher.fd = -1,
                                   .spare_fd = -1 };
    if (str_starts_with(address, STR("unix:"))) {
        size_t scheme = str_starts_with(address, STR("unix://")) ? strlen("unix://") : strlen("unix:");
        return open_unix(listener, (struct str){ address.ptr + scheme, address.len - scheme }, diag);
    }
    bool is_path = str_starts_with(address, STR("/")) || str_starts_with(address, STR("."));
    return is_path ? open_unix(listener, address, diag) : open_tcp(listener, address, diag);
}

static int accept_socket(const struct listener *listener)
{
    return accept4(listener->watcher.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void take_spare(struct listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = fcntl(listener->watcher.fd, F_DUPFD_CLOEXEC, 0);
}

/* Gives up the spare descriptor for a moment, so that a client is refused rather than left waiting. Returns 0
 * or an errno value, as does `accept_one`. */
static int accept_overflow(struct listener *listener)
{
    close(listener->spare_fd);
    listener->spare_fd = -1;
    int fd = accept_socket(listener);
    int error = fd < 0 ? errno : 0;
    if (fd >= 0) {
        log_limited(LOG_LEVEL_WARN, "A connection was refused for lack of file descriptors");
        listener->on_overflow(listener, fd);
    }
    take_spare(listener);
    return error;
}

static int accept_one(struct listener *listener)
{
    int fd = accept_socket(listener);
    if (fd >= 0) {
        listener->on_accept(listener, fd);
        return 0;
    }
    if ((errno == EMFILE || errno == ENFILE) && listener->spare_fd >= 0)
        return accept_overflow(listener);
    return errno == ECONNABORTED ? 0 : errno;
}

static void accept_some(struct listener *listener, int max_count)
{
    take_spare(listener);
    int error = 0;
    for (int count = 0; count < max_count && !error; count++)
        error = accept_one(listener);
    if (error == EAGAIN)
        return;
    if (error) {
        log_limited(LOG_LEVEL_WARN, "Cannot accept a connection", LOG_ERRNO(error));
        loop_arm_timer(listener->loop, &listener->retry, RETRY_MS);
    } else {
        /* Asks for another report, after the other sockets have had their turn. */
        (void)loop_change_interest(listener->loop, &listener->watcher, LOOP_READABLE);
    }
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    accept_some(CONTAINER_OF(watcher, struct listener, watcher), MAX_ACCEPTS_PER_TURN);
}

static void on_retry(struct timer *timer)
{
    accept_some(CONTAINER_OF(timer, struct listener, retry), MAX_ACCEPTS_PER_TURN);
}

bool listener_start(struct listener *listener, struct loop *loop)
{
    listener->watcher.on_ready = on_ready;
    listener->retry.on_expiry = on_retry;
    if (!loop_watch(loop, &listener->watcher, listener->watcher.fd, LOOP_READABLE))
        return false;
    listener->loop = loop;
    take_spare(listener);
    return true;
}

void listener_accept_waiting(struct listener *listener)
{
    accept_some(listener, BACKLOG);
}

void listener_close(struct listener *listener)
{
    if (listener->watcher.fd < 0)
        return;
    /* A successor may have put its own socket there. */
    if (listener->is_unix && inode_of(listener->name) == listener->socket_inode)
        (void)unlink(listener->name);
    if (listener->loop) {
        loop_cancel_timer(listener->loop, &listener->retry);
        loop_unwatch(listener->loop, &listener->watcher);
    }
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    close(listener->watcher.fd);
    listener->watcher.fd = -1;
}
