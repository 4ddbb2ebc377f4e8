#include "planner/program.h"

#include "base/memory.h"

void program_retain(struct program *program)
{
    atomic_fetch_add_explicit(&program->references, 1, memory_order_relaxed);
}

void program_release(struct program *program)
{
    if (program && atomic_fetch_sub_explicit(&program->references, 1, memory_order_acq_rel) == 1)
        memory_free(program, program->size);
}
