#include "base/guard.h"

#include <assert.h>
#include <setjmp.h>
#include <stddef.h>

_Thread_local int64_t guard_steps_left = GUARD_UNLIMITED;
_Thread_local uint64_t guard_steps_spent;
static _Thread_local jmp_buf *innermost;
static _Thread_local enum guard_result stopped_with;

enum guard_result guard_run(int64_t max_steps, void (*work)(void *context), void *context)
{
    jmp_buf exit;
    jmp_buf *const outer = innermost;
    const int64_t outer_steps = guard_steps_left;

    innermost = &exit;
    guard_steps_left = max_steps;
    if (setjmp(exit) == 0) {
        work(context);
        stopped_with = GUARD_DONE;
    }
    guard_steps_spent += (uint64_t)max_steps - (uint64_t)guard_steps_left;
    innermost = outer;
    guard_steps_left = outer_steps;
    return stopped_with;
}

_Noreturn void guard_stop(enum guard_result result)
{
    assert(innermost != NULL);
    stopped_with = result;
    longjmp(*innermost, 1);
}
