/* The process-wide byte budget, and the blocks that arenas and buffers are made of.
 *
 * A container kills a process rather than fail its malloc, so all memory that input can grow is charged
 * here, and is refused once the budget is spent.
 *
 * Threads: any thread may allocate and free, also what another allocated. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__)
#define MEMORY_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define MEMORY_ADDRESS_SANITIZER 1
#endif
#endif

/* The budget is unlimited until it is set. */
void memory_set_budget(size_t bytes);
size_t memory_budget(void);
size_t memory_in_use(void);

/* Sets the first budget of a process that serves, before its workers start. From then on a part of any budget
 * is set aside for code and stacks, so that it bounds the resident memory. */
void memory_start(size_t budget_bytes, unsigned worker_count);

/* One worker's share of what could still be charged. */
size_t memory_room_for_worker(void);

/* The size of this thread's last refused allocation, to which its maker adds what that was to extend. */
extern _Thread_local size_t memory_refused_bytes;
/* After a refusal: whether that and `held_bytes` are more than one request can expect of an idle process. */
bool memory_can_never_fit(size_t held_bytes);

extern _Thread_local unsigned memory_overdrafts;

/* Between these two, which nest, this thread may pass the budget by a sixteenth. That is for a connection's
 * own workings: sending gives memory back, and a failure would cost every request that it carries. It is also
 * for health checks, and so for reading any request's head. */
static inline void memory_begin_overdraft(void)
{
    memory_overdrafts++;
}

static inline void memory_end_overdraft(void)
{
    memory_overdrafts--;
}

/* While it is, what an overdraft has given must not be kept for long. */
bool memory_is_overdrawn(void);

/* For what a library allocates by itself. False past the budget. */
bool memory_charge(size_t size);
void memory_refund(size_t size);

/* Zeroed memory of an exact size, for what lives long; NULL past the budget. */
void *memory_alloc(size_t size);
void *memory_alloc_unzeroed(size_t size);
void memory_free(void *memory, size_t size); /* Accepts NULL. */

/* Blocks have power-of-two sizes, are not zeroed, and are recycled through a list per thread, so that a
 * warm request reaches neither malloc nor the shared counter. `size` is rounded up in place; giving a
 * block back takes either size. NULL past the budget. */
void *memory_take_block(size_t *size);
void memory_give_block(void *block, size_t size); /* Accepts NULL. */
void memory_free_block(void *block, size_t size); /* Likewise, but does not recycle it. */

/* Spare blocks are this thread's, and the large ones that threads had no room for, which any may take or
 * free. They count as in use. */
size_t memory_spare_bytes(void);
/* Frees those that nothing has needed since the last call, which should be a second ago. */
void memory_trim(void);
/* Frees them all; a thread calls it before it ends. */
void memory_release_spares(void);

#ifdef MEMORY_FAULT_INJECTION
/* Makes this thread's `nth` allocation from now fail, counting from 1, also those served from within an
 * arena or a buffer. 0 disarms. */
void memory_fail_at(size_t nth);
bool memory_fault_pending(void);
bool memory_should_fail(void);
#else
static inline bool memory_should_fail(void)
{
    return false;
}
#endif

#endif
