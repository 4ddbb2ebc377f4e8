/* Background threads, which leave every signal to the others. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/* `name` has at most 15 bytes. False, with errno set, if the system refused. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument);

/* For one that parses, validates or plans, which recurse to bounded depths. Only the pages that are touched
 * count. */
bool thread_start_deep(pthread_t *thread, const char *name, void *(*run)(void *argument), void *argument);

#endif
