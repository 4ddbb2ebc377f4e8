#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef MEMORY_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 8 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum { SMALL_FIRST_CHUNK = 1024, FIRST_CHUNK = 4096, MAX_CHUNK = 256 * 1024, FIRST_ARRAY_BYTES = 32 };

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
};

/* Chunks grow with the arena. One made for a large allocation leaves the current chunk in use. */
static char *take_from_new_chunk(struct arena *arena, size_t size, size_t first_chunk)
{
    size_t usual = arena->size == 0 ? first_chunk : arena->size > MAX_CHUNK ? MAX_CHUNK : arena->size;
    size_t needed = sizeof(struct arena_chunk) + size;
    size_t chunk_size = needed > usual ? needed : usual;
    /* Blocks come in powers of two. */
    if (arena->limit > 0 &&
        arena->size + ((size_t)1 << (64 - __builtin_clzll(chunk_size - 1))) > arena->limit) {
        arena->is_full = true;
        return NULL;
    }
    struct arena_chunk *chunk = memory_take_block(&chunk_size);
    if (!chunk)
        return NULL;

    if (arena->fills_chunks && chunk_size == MAX_CHUNK)
        (void)madvise((char *)chunk - (uintptr_t)chunk % (uintptr_t)getpagesize(), chunk_size,
                      MADV_POPULATE_WRITE);
    *chunk = (struct arena_chunk){ arena->chunks, chunk_size };
    arena->chunks = chunk;
    arena->size += chunk_size;
    char *memory = (char *)(chunk + 1);
    ASAN_POISON_MEMORY_REGION(memory, chunk_size - sizeof *chunk);
    if (chunk_size - needed > arena->room) {
        arena->next = memory + size;
        arena->room = chunk_size - needed;
    }
    return memory;
}

static void *allocate(struct arena *arena, size_t size, size_t first_chunk)
{
    char *memory = NULL;
    if (size < SIZE_MAX / 2 && !memory_should_fail()) {
        size_t taken = (size + RED_ZONE + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
        if (arena->room > 0 && taken <= arena->room) {
            memory = arena->next;
            arena->next += taken;
            arena->room -= taken;
        } else {
            memory = take_from_new_chunk(arena, taken, first_chunk);
        }
    }
    if (!memory) {
        if (!arena->failed && !arena->is_full)
            memory_refused_bytes += arena->size;
        arena->failed = true;
        return NULL;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_alloc_slowly(struct arena *arena, size_t size)
{
    return allocate(arena, size, FIRST_CHUNK);
}

void *arena_start_small(struct arena *arena, size_t size)
{
    return allocate(arena, size, SMALL_FIRST_CHUNK);
}

void arena_free(struct arena *arena)
{
    /* The arena may live inside one of its own chunks. */
    struct arena_chunk *chunk = arena->chunks;
    *arena = (struct arena){ 0 };
    while (chunk) {
        struct arena_chunk *next = chunk->next;
        ASAN_UNPOISON_MEMORY_REGION(chunk, chunk->size);
        memory_give_block(chunk, chunk->size);
        chunk = next;
    }
}

struct str arena_try_copy(struct arena *arena, struct str text)
{
    char *copy = arena_alloc(arena, text.len + 1);
    if (!copy)
        return (struct str){ 0 };
    *(char *)mempcpy(copy, str_bytes(text), text.len) = '\0';
    return (struct str){ copy, text.len };
}

struct str arena_copy(struct arena *arena, struct str text)
{
    struct str copy = arena_try_copy(arena, text);
    if (!copy.ptr)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return copy;
}

struct str arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        guard_stop(GUARD_OUT_OF_MEMORY);

    char *text = arena_need(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return (struct str){ text, (size_t)length };
}

__attribute__((noinline)) static void *move_array(struct arena *arena, void *items, uint32_t *capacity,
                                                  size_t item_size)
{
    size_t grown = *capacity ? (size_t)*capacity * 2 : (FIRST_ARRAY_BYTES + item_size - 1) / item_size;
    if (grown > UINT32_MAX)
        guard_stop(GUARD_OUT_OF_MEMORY);
    void *moved = arena_take(arena, grown, item_size);
    size_t size = *capacity * item_size;
    *capacity = (uint32_t)grown;
    return size > 0 ? memcpy(moved, items, size) : moved;
}

/* Most calls give an array of pointers its first room. Apart from the rest, that saves no registers. */
void *arena_grow(struct arena *arena, void *items, uint32_t *capacity, size_t item_size)
{
    if (RED_ZONE > 0 || *capacity > 0 || item_size != sizeof(void *) || arena->room <= FIRST_ARRAY_BYTES)
        return move_array(arena, items, capacity, item_size);
    *capacity = FIRST_ARRAY_BYTES / sizeof(void *);
    return arena_alloc(arena, FIRST_ARRAY_BYTES);
}
