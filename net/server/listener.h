/* A listening socket, TCP or unix, that goes on working when the process runs out of descriptors.
 *
 * Threads: any may open it; from `listener_start` on, that of its loop. */
#ifndef NET_SERVER_LISTENER_H
#define NET_SERVER_LISTENER_H

#include <sys/types.h>

#include "base/diag.h"
#include "net/loop.h"

enum { LISTENER_NAME_BYTES = 128 };

struct listener {
    /* Each takes over a non-blocking socket. `on_overflow` gets one that there is no descriptor to spare
     * for, and must close it before it returns. */
    void (*on_accept)(struct listener *listener, int fd);
    void (*on_overflow)(struct listener *listener, int fd);
    mode_t socket_mode; /* of a unix socket's file; 0 leaves it to the umask */

    /* The rest is set by `listener_open`. */
    bool is_unix;
    char name[LISTENER_NAME_BYTES]; /* HOST:PORT as it was bound, or the socket's path */
    ino_t socket_inode;
    struct loop *loop;
    struct loop_watcher watcher;
    struct timer retry;
    int spare_fd;
};

/* `address` is HOST:PORT, [IPV6]:PORT, or a path that starts with "/", "." or "unix:". A socket file that
 * nothing listens on is replaced. It may block to resolve the host. Returns false with `diag` filled. */
bool listener_open(struct listener *listener, struct str address, struct diag *diag);

/* False, with errno set, on failure. */
bool listener_start(struct listener *listener, struct loop *loop);

/* Accepts the clients that have already connected, whom closing would reset. */
void listener_accept_waiting(struct listener *listener);

/* After `listener_open`, even if that failed. Closing again does nothing. */
void listener_close(struct listener *listener);

#endif
