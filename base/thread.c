#include "base/thread.h"

#include <errno.h>
#include <signal.h>

enum { DEEP_STACK_BYTES = 32 << 20 };

static bool start(pthread_t *thread, const pthread_attr_t *attributes, const char *name,
                  void *(*run)(void *argument), void *argument)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    /* A fault must still reach a sanitizer's handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error == 0)
        (void)pthread_setname_np(*thread, name);
    errno = error;
    return error == 0;
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument)
{
    return start(thread, NULL, name, run, argument);
}

bool thread_start_deep(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DEEP_STACK_BYTES);
    bool has_started = start(thread, &attributes, name, run, argument);
    pthread_attr_destroy(&attributes);
    return has_started;
}
