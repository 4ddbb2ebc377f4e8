#include "net/loop.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"

static void read_clock(struct loop *loop)
{
    loop->now_us = clock_now_ns() / NS_PER_US;
    loop->now_ms = loop->now_us / 1000;
}

/* It only has to end the wait. Setting it again clears it, so it is never read. */
static void on_alarm(struct loop_watcher *watcher, unsigned events)
{
    (void)watcher;
    (void)events;
}

static void collect_mail(struct loop *loop)
{
    struct list_link *last = loop->inbox.ends.previous;
    for (struct loop_message *message = atomic_exchange(&loop->mailbox, NULL); message;
         message = message->next)
        list_insert_after(last, &message->link);
}

static void deliver_mail(struct loop_watcher *watcher, unsigned events)
{
    struct loop *loop = CONTAINER_OF(watcher, struct loop, doorbell);
    (void)events;
    eventfd_t rings;
    (void)eventfd_read(watcher->fd, &rings);
    collect_mail(loop);
    for (struct list_link *link; (link = list_first(&loop->inbox));) {
        struct loop_message *message = CONTAINER_OF(link, struct loop_message, link);
        list_remove(link);
        /* An exchange, to see what a sender wrote who found it still on its way. */
        (void)atomic_exchange(&message->is_posted, false);
        message->deliver(message);
    }
}

void loop_post(struct loop *loop, struct loop_message *message)
{
    struct loop_message *newest = atomic_load_explicit(&loop->mailbox, memory_order_relaxed);
    do
        message->next = newest;
    while (!atomic_compare_exchange_weak(&loop->mailbox, &newest, message));
    if (!newest)
        (void)eventfd_write(loop->doorbell.fd, 1);
}

void loop_post_once(struct loop *loop, struct loop_message *message)
{
    if (!atomic_exchange(&message->is_posted, true))
        loop_post(loop, message);
}

void loop_withdraw(struct loop *loop, struct loop_message *message)
{
    collect_mail(loop);
    list_remove(&message->link);
    message->is_posted = false;
}

static bool watch_own(struct loop *loop, struct loop_watcher *watcher, int fd)
{
    return fd >= 0 && loop_watch(loop, watcher, fd, LOOP_READABLE);
}

struct loop *loop_create(void)
{
    struct loop *loop = calloc(1, sizeof *loop);
    if (!loop)
        return NULL;
    list_init(&loop->tasks);
    list_init(&loop->sends);
    list_init(&loop->inbox);
    pacer_init(&loop->pacer);
    loop->alarm = (struct loop_watcher){ on_alarm, -1 };
    loop->doorbell = (struct loop_watcher){ deliver_mail, -1 };
    loop->alarm_ms = loop->advance_ms = TIMER_NEVER;
    read_clock(loop);
    timer_wheel_advance(&loop->wheel, loop->now_ms);

    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll_fd >= 0 &&
        watch_own(loop, &loop->alarm, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) &&
        watch_own(loop, &loop->doorbell, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)))
        return loop;

    int error = errno;
    loop_destroy(loop);
    errno = error;
    return NULL;
}

void loop_destroy(struct loop *loop)
{
    if (!loop)
        return;
    close(loop->alarm.fd);
    close(loop->doorbell.fd);
    close(loop->epoll_fd);
    free(loop);
}

static bool control(struct loop *loop, int operation, struct loop_watcher *watcher, unsigned interest)
{
    struct epoll_event event = { .data.ptr = watcher };
    if (interest & LOOP_READABLE)
        event.events |= EPOLLIN | EPOLLRDHUP;
    if (interest & LOOP_WRITABLE)
        event.events |= EPOLLOUT;
    if (!(interest & LOOP_LEVEL_TRIGGERED))
        event.events |= EPOLLET;
    return epoll_ctl(loop->epoll_fd, operation, watcher->fd, &event) == 0;
}

bool loop_watch(struct loop *loop, struct loop_watcher *watcher, int fd, unsigned interest)
{
    watcher->fd = fd;
    return control(loop, EPOLL_CTL_ADD, watcher, interest);
}

bool loop_change_interest(struct loop *loop, struct loop_watcher *watcher, unsigned interest)
{
    return control(loop, EPOLL_CTL_MOD, watcher, interest);
}

static void forget_events(struct loop *loop, const struct loop_watcher *watcher)
{
    for (int i = loop->batch_next; i < loop->batch_count; i++) {
        if (loop->batch[i].data.ptr == watcher)
            loop->batch[i].data.ptr = NULL;
    }
}

void loop_unwatch(struct loop *loop, struct loop_watcher *watcher)
{
    forget_events(loop, watcher);
    (void)control(loop, EPOLL_CTL_DEL, watcher, 0);
}

void loop_close(struct loop *loop, struct loop_watcher *watcher)
{
    /* Closing alone is not enough: while anything else refers to the socket, even a reader of /proc, epoll
     * goes on reporting it. */
    loop_unwatch(loop, watcher);
    close(watcher->fd);
    watcher->fd = -1;
}

void loop_arm_timer(struct loop *loop, struct timer *timer, uint64_t delay_ms)
{
    const uint64_t max_delay_ms = (uint64_t)1 << 40;
    timer_wheel_add(&loop->wheel, timer, loop->now_ms + (delay_ms < max_delay_ms ? delay_ms : max_delay_ms));
    if (timer->deadline_ms < loop->advance_ms)
        loop->advance_ms = timer->deadline_ms;
}

void loop_defer(struct loop *loop, struct loop_task *task)
{
    if (!list_is_linked(&task->link))
        list_push_back(&loop->tasks, &task->link);
}

bool loop_gather_send(struct loop *loop, struct loop_task *task, size_t bytes)
{
    bool is_gathered =
        loop->gathers_sends && bytes <= LOOP_MAX_GATHERED_BYTES && !list_is_linked(&task->link);
    if (is_gathered)
        list_push_back(&loop->sends, &task->link);
    return is_gathered;
}

void loop_cancel_task(struct loop_task *task)
{
    list_remove(&task->link);
}

static void set_alarm(struct loop *loop)
{
    if (loop->alarm_ms == loop->advance_ms)
        return;
    loop->alarm_ms = loop->advance_ms;
    struct itimerspec when = { 0 };
    if (loop->alarm_ms != TIMER_NEVER) {
        when.it_value.tv_sec = (time_t)(loop->alarm_ms / 1000);
        when.it_value.tv_nsec = (long)(loop->alarm_ms % 1000) * 1000000;
    }
    (void)timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static unsigned events_from(uint32_t epoll_events)
{
    if (epoll_events & (EPOLLERR | EPOLLHUP))
        return LOOP_READABLE | LOOP_WRITABLE | LOOP_PEER_CLOSED | LOOP_BROKEN;
    return (epoll_events & EPOLLIN ? LOOP_READABLE : 0) | (epoll_events & EPOLLOUT ? LOOP_WRITABLE : 0) |
           (epoll_events & EPOLLRDHUP ? LOOP_READABLE | LOOP_PEER_CLOSED : 0);
}

static void call_watchers(struct loop *loop)
{
    while (loop->batch_next < loop->batch_count) {
        const struct epoll_event *event = &loop->batch[loop->batch_next++];
        struct loop_watcher *watcher = event->data.ptr;
        if (watcher)
            watcher->on_ready(watcher, events_from(event->events));
    }
}

static void run_tasks(struct loop *loop, struct list *tasks)
{
    loop->gathers_sends = false;
    if (list_is_empty(tasks))
        return;
    struct list due;
    list_move(&due, tasks);
    for (struct list_link *link; (link = list_first(&due));) {
        struct loop_task *task = CONTAINER_OF(link, struct loop_task, link);
        list_remove(link);
        task->run(task);
    }
}

void loop_run_once(struct loop *loop, int max_wait_ms)
{
    set_alarm(loop);
    loop->batch_next = 0;
    int sleep_ms = list_is_empty(&loop->tasks) ? pacer_sleep_ms(&loop->pacer) : 0;
    if (sleep_ms >= 0 && (max_wait_ms < 0 || sleep_ms < max_wait_ms))
        max_wait_ms = sleep_ms;
    loop->batch_count = epoll_wait(loop->epoll_fd, loop->batch, LOOP_BATCH_SIZE, max_wait_ms);
    read_clock(loop);

    pacer_begin_turn(&loop->pacer, loop->now_us);
    loop->gathers_sends = loop->batch_count > 1;
    call_watchers(loop);
    run_tasks(loop, &loop->sends); /* before the tickets, among which are those that take long to plan */
    loop->gathers_sends = true;
    pacer_end_turn(&loop->pacer, loop->batch_count <= 0);
    run_tasks(loop, &loop->sends);
    if (loop->now_ms >= loop->advance_ms) {
        timer_wheel_advance(&loop->wheel, loop->now_ms);
        loop->advance_ms = timer_wheel_next_ms(&loop->wheel);
    }
    run_tasks(loop, &loop->tasks);
}

void loop_run(struct loop *loop)
{
    while (!loop->stopped)
        loop_run_once(loop, -1);
    loop->stopped = false;
}

void loop_stop(struct loop *loop)
{
    loop->stopped = true;
}
