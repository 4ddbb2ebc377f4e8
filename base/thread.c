#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#include "base/memory.h"

bool thread_start(pthread_t *thread, const char *name, bool is_deep, void *(*run)(void *argument),
                  void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (is_deep)
        pthread_attr_setstacksize(&attributes, THREAD_DEEP_STACK_BYTES);
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    /* A fault must still reach a sanitizer's handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error == 0)
        (void)pthread_setname_np(*thread, name);
    errno = error;
    return error == 0;
}

static struct {
    pthread_mutex_t lock;
    struct list waiting;
    unsigned thread_count;
} pool = { PTHREAD_MUTEX_INITIALIZER, { { &pool.waiting.ends, &pool.waiting.ends } }, 0 };

static void *run_jobs(void *first)
{
    for (struct list_link *link = first; link;) {
        struct thread_job *job = CONTAINER_OF(link, struct thread_job, link);
        job->run(job);
        memory_release_spares();
        pthread_mutex_lock(&pool.lock);
        link = list_first(&pool.waiting);
        if (link)
            list_remove(link);
        else
            pool.thread_count--;
        pthread_mutex_unlock(&pool.lock);
    }
    return NULL;
}

bool thread_pool_run(struct thread_job *job)
{
    pthread_t thread;
    bool is_taken = true;
    pthread_mutex_lock(&pool.lock);
    if (pool.thread_count == THREAD_POOL_MAX_THREADS) {
        list_push_back(&pool.waiting, &job->link);
    } else if ((is_taken = thread_start(&thread, "router-blocking", false, run_jobs, &job->link))) {
        pool.thread_count++;
        pthread_detach(thread);
    }
    pthread_mutex_unlock(&pool.lock);
    return is_taken;
}
