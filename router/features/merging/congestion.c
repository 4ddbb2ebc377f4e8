#include "router/features/merging/congestion.h"

#include <stdbool.h>
#include <sys/param.h>

enum {
    AVERAGED_SAMPLES = 8,
    CONVINCING_SAMPLES = 4,
    NOISE_US = 1000,
    LOWEST_SLOW_LEVEL = 2, /* so that one slow query never holds others up */
    RETRIAL_MS = 1000,
};

void usual_time_add(struct usual_time *time, uint64_t took_us)
{
    if (time->samples >= CONVINCING_SAMPLES)
        took_us = MIN(took_us, 2 * time->mean_us + NOISE_US);
    time->samples += time->samples < AVERAGED_SAMPLES;
    time->mean_us = (time->mean_us * (time->samples - 1) + took_us) / time->samples;
}

static bool is_slow(const struct usual_time *time, const struct usual_time *below)
{
    return time->samples >= CONVINCING_SAMPLES && below->samples > 0 &&
           time->mean_us > below->mean_us + MAX(below->mean_us / 2, NOISE_US);
}

void congestion_note(struct congestion *congestion, uint32_t in_flight, uint64_t took_us, uint64_t now_ms)
{
    uint32_t level = 0;
    while (level + 1 < CONGESTION_LEVELS && in_flight > 1U << level)
        level++;
    usual_time_add(&congestion->times[level], took_us);
    congestion->sampled_ms[level] = now_ms;
    congestion->slow_level = 0;
    for (level = CONGESTION_LEVELS - 1; level >= LOWEST_SLOW_LEVEL; level--)
        if (is_slow(&congestion->times[level], &congestion->times[level - 1]))
            congestion->slow_level = level;
}

/* The slow level is tried again now and then, since the subgraph may have gained workers. */
uint32_t congestion_limit(const struct congestion *congestion, uint64_t now_ms)
{
    uint32_t level = congestion->slow_level;
    if (level == 0)
        return UINT32_MAX;
    return 1U << (now_ms >= congestion->sampled_ms[level] + RETRIAL_MS ? level : level - 1);
}
