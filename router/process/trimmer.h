/* Gives a thread's spare memory back to the system once nothing has needed it for a while. With no spares
 * there is no timer, so an idle process sleeps.
 *
 * Threads: that of its loop. */
#ifndef ROUTER_PROCESS_TRIMMER_H
#define ROUTER_PROCESS_TRIMMER_H

#include <stddef.h>

#include "net/loop.h"

/* Zero it. */
struct trimmer {
    struct timer timer;
    size_t peak_bytes; /* since memory last went back to the system */
};

/* Tunes malloc so that freed memory can go back at all. Call it once, before any other thread exists. */
void trimmer_prepare_process(void);

/* Call it after each turn of the loop. */
void trimmer_after_turn(struct trimmer *trimmer, struct loop *loop);

#endif
