/* Background threads, which leave every signal to the others. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

#include "base/list.h"

enum { THREAD_DEEP_STACK_BYTES = 32 << 20 };

/* `name` has at most 15 bytes. `is_deep` is for one that parses, validates or plans, which recurse to bounded
 * depths; only the pages that are touched count. False, with errno set, if the system refused. */
bool thread_start(pthread_t *thread, const char *name, bool is_deep, void *(*run)(void *argument),
                  void *argument);

struct thread_job {
    void (*run)(struct thread_job *job); /* may block, and free the job; it reports back by `loop_post` */
    struct list_link link;
};

enum { THREAD_POOL_MAX_THREADS = 64 };

/* Runs the job on a thread that has no other, so that one that hangs delays none; only past the limit does it
 * wait its turn. Threads end when no job is left, and nothing waits for them. False if the system refused. */
bool thread_pool_run(struct thread_job *job);

#endif
