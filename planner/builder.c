#include "planner/builder.h"

struct program_text builder_join(struct builder *builder, struct str prefix, struct str text,
                                 struct str suffix)
{
    struct buffer *pool = &builder->text;
    size_t length = prefix.len + text.len + suffix.len;
    guard_spend(2 + (int64_t)length / 16);
    if (pool->len + length > INT32_MAX)
        guard_stop(GUARD_OUT_OF_STEPS);
    struct program_text added = { (uint32_t)pool->len, (uint32_t)length };
    buffer_append(pool, prefix);
    buffer_append(pool, text);
    buffer_append(pool, suffix);
    return added;
}

static void *copy_to(char **next, const void *items, size_t size)
{
    void *copy = *next;
    if (size > 0)
        memcpy(copy, items, size);
    *next += size;
    return copy;
}

struct program *builder_finish(struct builder *builder)
{
    struct str text = buffer_need(&builder->text);
    size_t size = sizeof(struct program) + text.len + PROGRAM_TEXT_PADDING;
#define ADD_SIZE(type, name) size += builder->name.count * sizeof(type);
    PROGRAM_ARRAYS(ADD_SIZE)
#undef ADD_SIZE

    struct program *program = memory_alloc(size);
    if (!program)
        guard_stop(GUARD_OUT_OF_MEMORY);
    atomic_init(&program->references, 1);
    program->size = size;

    char *next = (char *)(program + 1);
#define COPY_ARRAY(type, name)                                                                               \
    _Static_assert(_Alignof(type) == _Alignof(uint32_t), "the arrays follow each other without gaps");       \
    program->name.count = builder->name.count;                                                               \
    program->name.items = copy_to(&next, builder->name.items, builder->name.count * sizeof(type));
    PROGRAM_ARRAYS(COPY_ARRAY)
#undef COPY_ARRAY
    program->text = (struct str){ copy_to(&next, text.ptr, text.len), text.len };
    return program;
}
