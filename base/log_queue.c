#include "base/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "base/thread.h"

/* One half fills while the other is written. Each starts over when it is empty, so that a log that keeps up
 * touches only their first pages. */
static char halves[2][LOG_QUEUE_BYTES];

static atomic_bool is_started;
static void (*report_dropped)(uint64_t count);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static pthread_cond_t has_lines = PTHREAD_COND_INITIALIZER;
static pthread_cond_t has_progressed = PTHREAD_COND_INITIALIZER;
static int output_fd;
static unsigned filling;
static size_t filled;
static bool is_writing;
static uint64_t dropped;

/* A log that cannot be written has nowhere to say so. */
static void write_all(int fd, struct str bytes)
{
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.ptr, bytes.len);
        if (written > 0)
            bytes = (struct str){ bytes.ptr + written, bytes.len - (size_t)written };
        else if (written < 0 && errno == EAGAIN)
            (void)poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (written == 0 || errno != EINTR)
            return;
    }
}

/* Whole lines, and no more than a pipe keeps together, since other processes may write to it too. */
static void write_lines(int fd, struct str lines)
{
    while (lines.len > 0) {
        const char *last = memrchr(lines.ptr, '\n', lines.len < PIPE_BUF ? lines.len : PIPE_BUF);
        size_t length = last ? (size_t)(last - lines.ptr) + 1 : lines.len;
        write_all(fd, (struct str){ lines.ptr, length });
        lines = (struct str){ lines.ptr + length, lines.len - length };
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&has_progressed);
        pthread_mutex_unlock(&lock);
    }
}

static void *run(void *unused)
{
    for (uint64_t reported = 0;;) {
        pthread_mutex_lock(&lock);
        is_writing = false;
        pthread_cond_broadcast(&has_progressed);
        while (filled == 0)
            pthread_cond_wait(&has_lines, &lock);
        struct str lines = { halves[filling], filled };
        int fd = output_fd;
        uint64_t unreported = dropped - reported;
        filling ^= 1;
        filled = 0;
        is_writing = true;
        pthread_mutex_unlock(&lock);

        if (unreported > 0)
            report_dropped(unreported);
        reported += unreported;
        write_lines(fd, lines);
    }
    return unused;
}

bool log_queue_start(void (*report)(uint64_t dropped))
{
    pthread_t thread;
    report_dropped = report;
    if (!thread_start(&thread, "router-log", run, NULL))
        return false;
    /* It may be stuck in a write when the process exits, so it is never joined. */
    pthread_detach(thread);
    is_started = true;
    return true;
}

void log_queue_push(int fd, struct str line, bool is_urgent)
{
    if (!is_started) {
        write_all(fd, line);
        return;
    }
    pthread_mutex_lock(&lock);
    output_fd = fd;
    if (filled + line.len <= LOG_QUEUE_BYTES - (is_urgent ? 0 : LOG_QUEUE_RESERVE_BYTES)) {
        memcpy(halves[filling] + filled, line.ptr, line.len);
        filled += line.len;
    } else {
        dropped++;
    }
    pthread_cond_signal(&has_lines);
    pthread_mutex_unlock(&lock);
}

static bool wait_for_progress(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LOG_QUEUE_PATIENCE_MS / 1000;
    return pthread_cond_clockwait(&has_progressed, &lock, CLOCK_MONOTONIC, &deadline) == 0;
}

void log_queue_flush(void)
{
    pthread_mutex_lock(&lock);
    while ((filled > 0 || is_writing) && wait_for_progress())
        continue;
    pthread_mutex_unlock(&lock);
}

uint64_t log_queue_dropped(void)
{
    pthread_mutex_lock(&lock);
    uint64_t count = dropped;
    pthread_mutex_unlock(&lock);
    return count;
}
