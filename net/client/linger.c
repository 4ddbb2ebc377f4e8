#include "net/client/linger.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

enum { LINGER_MS = 500, READ_BYTES = 32 * 1024 };

struct lingerer {
    struct loop *loop;
    struct loop_watcher watcher;
    struct timer timer;
    size_t *count;
};

static void on_timer(struct timer *timer)
{
    struct lingerer *linger = CONTAINER_OF(timer, struct lingerer, timer);
    loop_cancel_timer(linger->loop, timer);
    loop_close(linger->loop, &linger->watcher);
    --*linger->count;
    memory_free(linger, sizeof *linger);
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    char dropped[READ_BYTES];
    ssize_t count = recv(watcher->fd, dropped, sizeof dropped, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        on_timer(&CONTAINER_OF(watcher, struct lingerer, watcher)->timer);
}

void linger_start(struct loop *loop, int fd, size_t *count)
{
    struct lingerer *linger = memory_alloc(sizeof *linger);
    if (linger)
        *linger = (struct lingerer){ loop, { on_ready, fd }, { .on_expiry = on_timer }, count };
    if (!linger || !loop_watch(loop, &linger->watcher, fd, LOOP_READABLE | LOOP_LEVEL_TRIGGERED)) {
        close(fd);
        memory_free(linger, sizeof *linger);
        return;
    }
    ++*count;
    loop_arm_timer(loop, &linger->timer, LINGER_MS);
}
