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

/* Between these two, which nest, this thread may pass the budget by a sixteenth. That is for a connection's
 * own workings: sending gives memory back, and a failure would cost every request that it carries. */
void memory_begin_overdraft(void);
void memory_end_overdraft(void);

/* For what a library allocates by itself. False past the budget. */
bool memory_charge(size_t size);
void memory_refund(size_t size);

/* Zeroed memory of an exact size, for what lives long; NULL past the budget. */
void *memory_alloc(size_t size);
void memory_free(void *memory, size_t size); /* Accepts NULL. */

/* Blocks have power-of-two sizes, are not zeroed, and are recycled through a list per thread, so that a
 * warm request reaches neither malloc nor the shared counter. `size` is rounded up in place; giving a
 * block back takes either size. NULL past the budget. */
void *memory_take_block(size_t *size);
void memory_give_block(void *block, size_t size); /* Accepts NULL. */
void memory_free_block(void *block, size_t size); /* Likewise, but does not recycle it. */

/* What this thread's spare blocks add up to. They count as in use. */
size_t memory_spare_bytes(void);
/* Frees this thread's spare blocks that nothing has needed since the last call. */
void memory_trim(void);
/* Frees all of this thread's spare blocks; a thread calls it before it ends. */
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
