/* Runs work that input controls (loading, parsing, validating, planning) under a budget of steps, and
 * abandons it when the steps or the memory run out.
 *
 * Abandoning unwinds the stack, so guarded code owns nothing but arena memory. In return it checks no
 * allocation: `arena_need`, vectors and maps never fail. Guards nest, and belong to their thread. */
#ifndef BASE_GUARD_H
#define BASE_GUARD_H

#include <stdint.h>

#define GUARD_UNLIMITED INT64_MAX

enum guard_result {
    GUARD_DONE,
    GUARD_OUT_OF_MEMORY,
    GUARD_OUT_OF_STEPS,
    GUARD_STOPPED, /* by the work itself, which has recorded why */
};

enum guard_result guard_run(int64_t max_steps, void (*work)(void *context), void *context);

/* Leaves the innermost `guard_run` with `result`. */
_Noreturn void guard_stop(enum guard_result result) __attribute__((cold));

extern _Thread_local int64_t guard_steps_left;
extern _Thread_local uint64_t guard_steps_spent; /* under all of the guards that this thread has left */

/* A step is about one pass through a small loop body: some ten nanoseconds. */
static inline void guard_spend(int64_t steps)
{
    guard_steps_left -= steps;
    if (guard_steps_left < 0)
        guard_stop(GUARD_OUT_OF_STEPS);
}

#endif
