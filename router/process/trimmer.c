#include "router/process/trimmer.h"

#include <malloc.h>

#include "base/memory.h"

enum { TRIM_INTERVAL_MS = 1000, WORTH_RETURNING_BYTES = 2 << 20, OWN_MAPPING_BYTES = 512 << 10 };

void trimmer_prepare_process(void)
{
#ifdef __GLIBC__
    /* Left alone, glibc raises both thresholds to the size of the largest block that it has seen freed. */
    (void)mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    (void)mallopt(M_TRIM_THRESHOLD, WORTH_RETURNING_BYTES);
#endif
}

static void return_free_pages(void)
{
#ifdef __GLIBC__
    (void)malloc_trim(0);
#endif
}

static void trim(struct timer *timer)
{
    struct trimmer *trimmer = CONTAINER_OF(timer, struct trimmer, timer);
    size_t before = memory_in_use();
    if (before > trimmer->peak_bytes)
        trimmer->peak_bytes = before;
    memory_trim();

    size_t after = memory_in_use();
    if (after + WORTH_RETURNING_BYTES <= trimmer->peak_bytes) {
        return_free_pages();
        trimmer->peak_bytes = after;
    }
}

void trimmer_after_turn(struct trimmer *trimmer, struct loop *loop)
{
    if (timer_is_armed(&trimmer->timer) || memory_spare_bytes() == 0)
        return;
    trimmer->timer.on_expiry = trim;
    loop_arm_timer(loop, &trimmer->timer, TRIM_INTERVAL_MS);
}
