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

bool program_fetch_is_deferred(const struct program *program, uint32_t fetch)
{
    if (program->increments.count == 0)
        return false;
    PROGRAM_EACH (awaited, program, indexes, program->increments.items[0].fetches)
        if (*awaited == fetch)
            return false;
    return true;
}

const struct program_shape *program_shape_of_type(const struct program *program,
                                                  const struct program_shape *shape, struct str type_name)
{
    struct program_range types = shape->cases.count > 0
                                     ? program->tables.items[shape->table].types
                                     : (struct program_range){ shape->type, shape->type != PROGRAM_NONE };
    for (uint32_t i = 0; i < types.count; i++) {
        const struct program_name *type = &program->names.items[types.first + i];
        if (str_equal(program_str(program, type->text), type_name))
            return program_shape_for(program, shape, type->branch);
    }
    return NULL;
}
