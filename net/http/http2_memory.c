#include "net/http/http2_memory.h"

#include <stdalign.h>
#include <string.h>

#include "base/memory.h"

/* What a request needs is smaller, and is recycled. The larger parts last as long as the connection. */
enum { MAX_RECYCLED_BYTES = 2048 };

/* nghttp2 frees without a size. */
struct allocation {
    alignas(max_align_t) size_t size; /* with this header */
};

static void *allocate(size_t size, void *unused)
{
    (void)unused;
    if (size > SIZE_MAX / 2)
        return NULL;
    size += sizeof(struct allocation);
    memory_begin_overdraft();
    struct allocation *allocation =
        size <= MAX_RECYCLED_BYTES ? memory_take_block(&size) : memory_alloc(size);
    memory_end_overdraft();
    if (!allocation)
        return NULL;
    allocation->size = size;
    return allocation + 1;
}

static void release(void *memory, void *unused)
{
    (void)unused;
    if (!memory)
        return;
    struct allocation *allocation = (struct allocation *)memory - 1;
    if (allocation->size <= MAX_RECYCLED_BYTES)
        memory_give_block(allocation, allocation->size);
    else
        memory_free(allocation, allocation->size);
}

static void *allocate_zeroed(size_t count, size_t item_size, void *unused)
{
    size_t size;
    void *memory = __builtin_mul_overflow(count, item_size, &size) ? NULL : allocate(size, unused);
    return memory ? memset(memory, 0, size) : NULL;
}

static void *reallocate(void *old, size_t size, void *unused)
{
    void *memory = allocate(size, unused);
    if (memory && old) {
        size_t old_size = ((struct allocation *)old - 1)->size - sizeof(struct allocation);
        memcpy(memory, old, old_size < size ? old_size : size);
        release(old, unused);
    }
    return memory;
}

nghttp2_mem http2_memory = { NULL, allocate, release, allocate_zeroed, reallocate };
