/* Background threads, which leave every signal to the others. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* `name` has at most 15 bytes. False if the system refused. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument);

#endif
