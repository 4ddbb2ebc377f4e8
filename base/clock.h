/* The clocks that durations and spans are read from. Unlike a loop's, they run during a turn. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

enum { MS_PER_SECOND = 1000 };
enum { NS_PER_US = 1000, NS_PER_MS = 1000 * 1000, NS_PER_SECOND = 1000 * 1000 * 1000 };

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* The clock of `loop_now_us`. */
static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline uint64_t clock_monotonic_ms(void)
{
    return clock_now_ns() / NS_PER_MS;
}

static inline uint64_t clock_unix_ms(void)
{
    return clock_read_ns(CLOCK_REALTIME) / NS_PER_MS;
}

/* The processor time that the calling thread has used. */
static inline uint64_t clock_thread_cpu_ms(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_MS;
}

#endif
