/* An event loop on epoll, with timers, deferred tasks and a mailbox.
 *
 * Ownership: watchers, timers, tasks and messages are embedded in their owners (see CONTAINER_OF), zeroed
 *            but for their callback. The loop allocates nothing for them. Once unwatched or cancelled they
 *            may be freed at once, even from a callback.
 * Threads:   a loop belongs to the thread that runs it; others may only post to it. */
#ifndef NET_LOOP_H
#define NET_LOOP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/list.h"
#include "net/pacer.h"
#include "net/timer_wheel.h"

enum loop_event {
    LOOP_READABLE = 1 << 0,
    LOOP_WRITABLE = 1 << 1,
    /* Reported with LOOP_READABLE: the peer has sent all that it will, so a short read is not the last. */
    LOOP_PEER_CLOSED = 1 << 2,
    /* An error, or both directions are shut. Reported with all of the above, whatever was asked for. */
    LOOP_BROKEN = 1 << 3,
    /* Only in an interest: report for as long as the condition holds, not only when it arises. */
    LOOP_LEVEL_TRIGGERED = 1 << 4,
};

struct loop_watcher {
    void (*on_ready)(struct loop_watcher *watcher, unsigned events);
    int fd; /* set by `loop_watch` */
};

struct loop_task {
    void (*run)(struct loop_task *task);
    struct list_link link;
};

struct loop_message {
    void (*deliver)(struct loop_message *message);
    struct loop_message *next;
    struct list_link link;
    atomic_bool is_posted;
};

enum { LOOP_BATCH_SIZE = 128 };

/* Its members are its own. They are here so that reading the time is no call. */
struct loop {
    int epoll_fd;
    bool stopped;
    uint64_t now_us, now_ms;
    struct list tasks, sends;
    bool gathers_sends;
    struct pacer pacer;

    /* A time-out on each epoll_wait would set and cancel a kernel timer each turn. The alarm is only set
     * again when it has rung or must ring sooner, which under steady load is almost never. */
    struct loop_watcher alarm;
    uint64_t alarm_ms;   /* what it is set to */
    uint64_t advance_ms; /* no timer is due before this */

    int batch_next, batch_count;
    struct epoll_event batch[LOOP_BATCH_SIZE];
    struct timer_wheel wheel;

    struct loop_watcher doorbell;
    _Atomic(struct loop_message *) mailbox; /* newest first */
    struct list inbox;                      /* what has been taken from it, oldest first */
};

/* NULL, with errno set, on failure. */
struct loop *loop_create(void);
/* Forgets whatever is still registered or posted. Accepts NULL. */
void loop_destroy(struct loop *loop);

/* Runs turns until `loop_stop`. A turn waits for events, then calls watchers, tickets, timers and tasks,
 * in that order. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* One turn, which waits at most `max_wait_ms`, or for ever if that is negative. */
void loop_run_once(struct loop *loop, int max_wait_ms);

/* Monotonic time, as of this turn's start. */
static inline uint64_t loop_now_ms(const struct loop *loop)
{
    return loop->now_ms;
}

static inline uint64_t loop_now_us(const struct loop *loop)
{
    return loop->now_us;
}

/* Watching is edge-triggered: register once for both directions, and expect a new report only after a read
 * or write has come up short. Both return false, with errno set, on failure. */
bool loop_watch(struct loop *loop, struct loop_watcher *watcher, int fd, unsigned interest);
bool loop_change_interest(struct loop *loop, struct loop_watcher *watcher, unsigned interest);
/* Leaves the descriptor open. */
void loop_unwatch(struct loop *loop, struct loop_watcher *watcher);
/* Unwatches, closes, and sets `fd` to -1. */
void loop_close(struct loop *loop, struct loop_watcher *watcher);

/* Calls the timer once, `delay_ms` after this turn's start. Arming again moves it. */
void loop_arm_timer(struct loop *loop, struct timer *timer, uint64_t delay_ms);

/* Accepts an unarmed timer. */
static inline void loop_cancel_timer(struct loop *loop, struct timer *timer)
{
    timer_wheel_remove(&loop->wheel, timer);
}

/* Runs the task once, at the end of this turn; one deferred by a task runs in the next turn, which then does
 * not wait. Does nothing if it is already deferred. */
void loop_defer(struct loop *loop, struct loop_task *task);
void loop_cancel_task(struct loop_task *task); /* Accepts a task that is not deferred. */

enum { LOOP_MAX_GATHERED_BYTES = 32 * 1024 };

/* For a task that sends `bytes`. If they are few and this turn has other work, returns true, and runs the
 * task with others like it once the turn's watchers, or its tickets, are done. Sends that follow each other
 * wake their peers less often, and find the kernel's code in the processor's cache. */
bool loop_gather_send(struct loop *loop, struct loop_task *task, size_t bytes);

static inline struct pacer *loop_pacer(struct loop *loop)
{
    return &loop->pacer;
}

/* From any thread; takes no lock and cannot fail. The loop's thread delivers each sender's messages in order.
 * The message must live until then, and the loop until this returns. */
void loop_post(struct loop *loop, struct loop_message *message);
/* Likewise, but does nothing if the message is already on its way. */
void loop_post_once(struct loop *loop, struct loop_message *message);
/* On the loop's thread, once nobody can be posting the message: if it is on its way, it is not delivered. */
void loop_withdraw(struct loop *loop, struct loop_message *message);

#endif
