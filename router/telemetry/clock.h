/* The clocks that durations and spans are read from. Unlike a loop's, they run during a turn. */
#ifndef ROUTER_TELEMETRY_CLOCK_H
#define ROUTER_TELEMETRY_CLOCK_H

#include <stdint.h>
#include <time.h>

enum { NS_PER_US = 1000, NS_PER_SECOND = 1000 * 1000 * 1000 };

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

#endif
