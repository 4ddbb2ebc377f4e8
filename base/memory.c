#include "base/memory.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum { MIN_BLOCK_BITS = 7, MAX_BLOCK_BITS = 31, SPARE_SHARE_OF_BUDGET = 8, OVERDRAFT_SHARE_OF_BUDGET = 16 };

/* Recycling would hide a use after free from AddressSanitizer. */
#ifdef MEMORY_ADDRESS_SANITIZER
static const size_t max_spare_bytes = 0;
#else
static const size_t max_spare_bytes = (size_t)64 << 20;
#endif

struct spare {
    struct spare *next;
};

struct spare_list {
    struct spare *first;
    size_t count;
    size_t unneeded; /* the lowest `count` since the last trim */
};

static atomic_size_t budget = SIZE_MAX;
static atomic_size_t in_use;
static _Thread_local struct spare_list spares[MAX_BLOCK_BITS + 1];
static _Thread_local size_t spare_bytes;
static _Thread_local unsigned overdrafts;

void memory_set_budget(size_t bytes)
{
    atomic_store_explicit(&budget, bytes, memory_order_relaxed);
}

size_t memory_budget(void)
{
    return atomic_load_explicit(&budget, memory_order_relaxed);
}

size_t memory_in_use(void)
{
    return atomic_load_explicit(&in_use, memory_order_relaxed);
}

void memory_refund(size_t size)
{
    atomic_fetch_sub_explicit(&in_use, size, memory_order_relaxed);
}

void memory_begin_overdraft(void)
{
    overdrafts++;
}

void memory_end_overdraft(void)
{
    overdrafts--;
}

static bool charge(size_t size)
{
    size_t total = atomic_fetch_add_explicit(&in_use, size, memory_order_relaxed) + size;
    size_t limit = memory_budget();
    if (total <= limit || (overdrafts > 0 && total - limit <= limit / OVERDRAFT_SHARE_OF_BUDGET))
        return true;
    memory_refund(size);
    return false;
}

bool memory_charge(size_t size)
{
    if (charge(size))
        return true;
    memory_release_spares();
    return charge(size);
}

static void *allocate(size_t size, bool zeroed)
{
    if (size > (size_t)1 << MAX_BLOCK_BITS || !memory_charge(size))
        return NULL;
    void *memory = zeroed ? calloc(1, size ? size : 1) : malloc(size);
    if (!memory)
        memory_refund(size);
    return memory;
}

void *memory_alloc(size_t size)
{
    return memory_should_fail() ? NULL : allocate(size, true);
}

void memory_free(void *memory, size_t size)
{
    if (!memory)
        return;
    free(memory);
    memory_refund(size);
}

static unsigned bits_for(size_t size)
{
    return size <= (size_t)1 << MIN_BLOCK_BITS ? MIN_BLOCK_BITS : 64 - (unsigned)__builtin_clzll(size - 1);
}

static void *pop_spare(unsigned bits)
{
    struct spare_list *list = &spares[bits];
    struct spare *block = list->first;
    list->first = block->next;
    __builtin_prefetch(list->first);
    if (--list->count < list->unneeded)
        list->unneeded = list->count;
    spare_bytes -= (size_t)1 << bits;
    return block;
}

void *memory_take_block(size_t *size)
{
    unsigned bits = bits_for(*size);
    if (bits > MAX_BLOCK_BITS || memory_should_fail())
        return NULL;
    *size = (size_t)1 << bits;
    return spares[bits].first ? pop_spare(bits) : allocate(*size, false);
}

void memory_free_block(void *block, size_t size)
{
    memory_free(block, (size_t)1 << bits_for(size));
}

void memory_give_block(void *block, size_t size)
{
    if (!block)
        return;
    unsigned bits = bits_for(size);
    size = (size_t)1 << bits;
    /* Spares stay charged, so one thread's must not starve the others. */
    if (spare_bytes + size > max_spare_bytes ||
        spare_bytes + size > memory_budget() / SPARE_SHARE_OF_BUDGET) {
        memory_free(block, size);
        return;
    }
    struct spare *spare = block;
    spare->next = spares[bits].first;
    spares[bits].first = spare;
    spares[bits].count++;
    spare_bytes += size;
}

static void free_spares(unsigned bits, size_t count)
{
    for (; count > 0 && spares[bits].first; count--)
        memory_free(pop_spare(bits), (size_t)1 << bits);
    spares[bits].unneeded = spares[bits].count;
}

size_t memory_spare_bytes(void)
{
    return spare_bytes;
}

void memory_trim(void)
{
    for (unsigned bits = MIN_BLOCK_BITS; bits <= MAX_BLOCK_BITS; bits++)
        free_spares(bits, spares[bits].unneeded);
}

void memory_release_spares(void)
{
    for (unsigned bits = MIN_BLOCK_BITS; bits <= MAX_BLOCK_BITS; bits++)
        free_spares(bits, spares[bits].count);
}

#ifdef MEMORY_FAULT_INJECTION
static _Thread_local size_t allocations_until_fault;

void memory_fail_at(size_t nth)
{
    allocations_until_fault = nth;
}

bool memory_fault_pending(void)
{
    return allocations_until_fault > 0;
}

bool memory_should_fail(void)
{
    return allocations_until_fault > 0 && --allocations_until_fault == 0;
}
#endif
