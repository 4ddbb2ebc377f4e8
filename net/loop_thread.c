#include "net/loop_thread.h"

#include <malloc.h>

#include "base/memory.h"
#include "base/thread.h"

enum { TRIM_INTERVAL_MS = 1000, WORTH_RETURNING_BYTES = 2 << 20, OWN_MAPPING_BYTES = 512 << 10 };

void loop_thread_prepare_process(void)
{
    /* Left alone, glibc raises both thresholds to the size of the largest block that it has seen freed. */
    (void)mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    (void)mallopt(M_TRIM_THRESHOLD, WORTH_RETURNING_BYTES);
}

static void trim(struct timer *timer)
{
    struct loop_thread *thread = CONTAINER_OF(timer, struct loop_thread, trim);
    size_t before = memory_in_use();
    if (before > thread->peak_bytes)
        thread->peak_bytes = before;
    memory_trim();

    size_t after = memory_in_use();
    if (after + WORTH_RETURNING_BYTES <= thread->peak_bytes) {
        (void)malloc_trim(0);
        thread->peak_bytes = after;
    }
}

static void on_stop(struct loop_message *message)
{
    CONTAINER_OF(message, struct loop_thread, stop)->is_stopping = true;
}

static void *run(void *argument)
{
    struct loop_thread *thread = argument;
    while (!thread->is_stopping || (thread->has_work && thread->has_work(thread))) {
        loop_run_once(thread->loop, -1);
        /* With no spares there is no timer, so an idle process sleeps. */
        if (!timer_is_armed(&thread->trim) && memory_spare_bytes() > 0)
            loop_arm_timer(thread->loop, &thread->trim, TRIM_INTERVAL_MS);
    }
    if (thread->on_end)
        thread->on_end(thread);
    memory_release_spares();
    return NULL;
}

bool loop_thread_start(struct loop_thread *thread, const char *name, struct loop *loop)
{
    thread->loop = loop;
    thread->stop.deliver = on_stop;
    thread->trim.on_expiry = trim;
    thread->is_started = loop && thread_start(&thread->id, name, thread->is_deep, run, thread);
    return thread->is_started;
}

void loop_thread_join(struct loop_thread *thread)
{
    if (!thread->is_started)
        return;
    loop_post(thread->loop, &thread->stop);
    pthread_join(thread->id, NULL);
    thread->is_started = false;
}

static pthread_mutex_t background_lock = PTHREAD_MUTEX_INITIALIZER;
static struct loop_thread background;
static atomic_uint holds;

static bool is_held(struct loop_thread *thread)
{
    (void)thread;
    return holds > 0;
}

struct loop *background_hold(void)
{
    pthread_mutex_lock(&background_lock);
    if (!background.is_started) {
        loop_destroy(background.loop);
        background = (struct loop_thread){ .is_deep = true, .has_work = is_held };
        loop_thread_start(&background, "router-periodic", loop_create());
    }
    struct loop *loop = background.is_started ? background.loop : NULL;
    holds += loop != NULL;
    pthread_mutex_unlock(&background_lock);
    return loop;
}

void background_let_go(void)
{
    holds--;
}

void background_stop(void)
{
    pthread_mutex_lock(&background_lock);
    loop_thread_join(&background);
    loop_destroy(background.loop);
    background.loop = NULL;
    pthread_mutex_unlock(&background_lock);
}
