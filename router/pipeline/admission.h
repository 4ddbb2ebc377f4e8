/* Holds the requests in flight, over all workers, to a limit.
 *
 * A worker keeps a few of the places that its requests give back, so that under steady load it never touches
 * the shared counter. The limit is never exceeded, but those places, at most a sixteenth of it, can be free
 * while another worker refuses a request.
 *
 * Threads: each worker has its own `admission`; they share `taken`. */
#ifndef ROUTER_PIPELINE_ADMISSION_H
#define ROUTER_PIPELINE_ADMISSION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Set the first two members, and leave `kept` zero. */
struct admission {
    atomic_uint *taken;
    uint32_t worker_count;
    uint32_t kept;
};

/* A limit of 0 is none. `admission_leave` follows each success, with the same limit. */
bool admission_enter(struct admission *admission, uint32_t limit);
void admission_leave(struct admission *admission, uint32_t limit);

#endif
