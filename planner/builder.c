#include "planner/builder.h"

enum { TEXT_PER_SLOT = 48 };

#define RESERVE(builder, array, room)                                                                        \
    do {                                                                                                     \
        (builder).array.capacity = (room);                                                                   \
        (builder).array.items =                                                                              \
            arena_alloc((builder).arena, (size_t)(room) * sizeof *(builder).array.items);                    \
    } while (0)

/* The largest arrays start at about their final size, since growing leaves each old copy in the arena. */
struct builder builder_start(struct planner *planner)
{
    struct builder builder = { .planner = planner,
                               .arena = planner->arena,
                               .text = buffer_in(planner->arena) };
    RESERVE(builder, outputs, planner->slot_count);
    RESERVE(builder, scans, planner->slot_count);
    RESERVE(builder, indexes, 4 * planner->slot_count);
    if (!buffer_reserve(&builder.text, (size_t)planner->slot_count * TEXT_PER_SLOT) || planner->arena->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return builder;
}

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
