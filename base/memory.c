#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

enum {
    MIN_BLOCK_BITS = 7,
    MIN_SHARED_BITS = 16,
    MAX_BLOCK_BITS = 31,
    SHARED_SLOTS = 32, /* for each size */
    SHARED_AGE_MS = 900,
    SPARE_SHARE_OF_BUDGET = 8,
    OVERDRAFT_SHARE_OF_BUDGET = 16,
    UNRETURNED_SHARE_OF_BUDGET = 32,
    PROCESS_BYTES = 11 << 20, /* code, libraries and what they allocate at the start */
    WORKER_BYTES = 192 << 10, /* its stack and its loop */
    BYTES_PER_HEAP = 192 << 20,
};

/* Recycling would hide a use after free from AddressSanitizer. */
#ifdef MEMORY_ADDRESS_SANITIZER
enum { MAX_SPARE_BYTES = 0 };
#else
enum { MAX_SPARE_BYTES = 64 << 20 };
#endif

struct spare {
    struct spare *next;
    uint64_t shared_ms;
};

struct spare_list {
    struct spare *first;
    size_t count;
    size_t unneeded; /* the lowest `count` since the last trim */
};

static atomic_size_t budget = SIZE_MAX;
static atomic_size_t limit = SIZE_MAX; /* what may be charged */
static atomic_size_t max_own_spare_bytes = MAX_SPARE_BYTES;
static atomic_size_t uncharged_bytes, bytes_at_start;
static atomic_uint workers = 1;

static atomic_size_t in_use;
static atomic_size_t unreturned; /* freed since malloc last gave its pages back */
static _Atomic(struct spare *) shared[MAX_BLOCK_BITS + 1][SHARED_SLOTS];
static atomic_size_t shared_bytes;

static _Thread_local struct spare_list spares[MAX_BLOCK_BITS + 1];
static _Thread_local size_t spare_bytes;
_Thread_local unsigned memory_overdrafts;
_Thread_local size_t memory_refused_bytes;

void memory_set_budget(size_t bytes)
{
    budget = bytes;
    limit = bytes - MIN(uncharged_bytes, (bytes - MIN(bytes, bytes_at_start)) / 4);
    /* Spares stay charged, so one thread's must not starve the others. */
    max_own_spare_bytes = MIN(MAX_SPARE_BYTES, limit / SPARE_SHARE_OF_BUDGET / workers);
}

void memory_start(size_t budget_bytes, unsigned worker_count)
{
    workers = worker_count;
    uncharged_bytes = PROCESS_BYTES + (size_t)WORKER_BYTES * workers;
    bytes_at_start = memory_in_use();
    memory_set_budget(budget_bytes);
    /* Each of malloc's heaps takes 64 MiB of addresses, and keeps what is freed there from the others. */
    (void)mallopt(M_ARENA_MAX, (int)MIN(1 + budget_bytes / BYTES_PER_HEAP, 2 * workers + 2));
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

size_t memory_room_for_worker(void)
{
    size_t used = memory_in_use();
    size_t spare = memory_spare_bytes();
    used -= MIN(used, spare);
    size_t most = limit;
    return used < most ? (most - used) / workers : 0;
}

bool memory_can_never_fit(size_t held_bytes)
{
    size_t needed = held_bytes + memory_refused_bytes;
    memory_refused_bytes = 0;
    /* The caches, and the spares of other threads, are not given up for a request. */
    return needed > (limit - MIN(limit, bytes_at_start)) / 4 * 3;
}

bool memory_is_overdrawn(void)
{
    if (memory_in_use() > limit)
        memory_release_spares();
    return memory_in_use() > limit;
}

static bool charge(size_t size, size_t overdraft)
{
    size_t total = atomic_fetch_add_explicit(&in_use, size, memory_order_relaxed) + size;
    size_t most = limit;
    if (total <= most || total - most <= overdraft)
        return true;
    memory_refund(size);
    return false;
}

bool memory_charge(size_t size)
{
    if (charge(size, 0))
        return true;
    memory_release_spares();
    if (charge(size, memory_overdrafts > 0 ? limit / OVERDRAFT_SHARE_OF_BUDGET : 0))
        return true;
    memory_refused_bytes = size;
    return false;
}

/* What is freed stays resident, and may be of no use for the sizes that are wanted next. */
static void keep_resident_within_budget(void)
{
    size_t freed = unreturned;
    if (freed > limit / UNRETURNED_SHARE_OF_BUDGET && memory_in_use() + freed > limit &&
        atomic_compare_exchange_strong(&unreturned, &freed, 0))
        (void)malloc_trim(0);
}

static void *allocate(size_t size, bool zeroed)
{
    if (size > (size_t)1 << MAX_BLOCK_BITS || !memory_charge(size))
        return NULL;
    keep_resident_within_budget();
    void *memory = zeroed ? calloc(1, size ? size : 1) : malloc(size);
    if (!memory)
        memory_refund(size);
    return memory;
}

void *memory_alloc(size_t size)
{
    return memory_should_fail() ? NULL : allocate(size, true);
}

void *memory_alloc_unzeroed(size_t size)
{
    return memory_should_fail() ? NULL : allocate(size, false);
}

void memory_free(void *memory, size_t size)
{
    if (!memory)
        return;
    free(memory);
    atomic_fetch_add_explicit(&unreturned, size, memory_order_relaxed);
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
    if (list->first) /* a prefetch of NULL walks the page tables each time */
        __builtin_prefetch(list->first);
    if (--list->count < list->unneeded)
        list->unneeded = list->count;
    spare_bytes -= (size_t)1 << bits;
    return block;
}

/* NULL if the slot is empty. */
static struct spare *take_shared(unsigned bits, unsigned slot)
{
    struct spare *block = shared[bits][slot] ? atomic_exchange(&shared[bits][slot], NULL) : NULL;
    if (block)
        shared_bytes -= (size_t)1 << bits;
    return block;
}

/* Frees it if there is no slot. */
static void share(struct spare *block, unsigned bits)
{
    for (unsigned slot = 0; MAX_SPARE_BYTES > 0 && bits >= MIN_SHARED_BITS && slot < SHARED_SLOTS; slot++) {
        struct spare *none = NULL;
        if (shared[bits][slot])
            continue;
        shared_bytes += (size_t)1 << bits;
        if (atomic_compare_exchange_strong(&shared[bits][slot], &none, block))
            return;
        shared_bytes -= (size_t)1 << bits;
    }
    memory_free(block, (size_t)1 << bits);
}

__attribute__((noinline)) static void share_from_now(struct spare *block, unsigned bits)
{
    block->shared_ms = clock_monotonic_ms();
    share(block, bits);
}

/* A new large block would cost a fault for each of its pages. */
__attribute__((noinline)) static void *take_shared_or_new(unsigned bits)
{
    struct spare *block = NULL;
    for (unsigned slot = 0; bits >= MIN_SHARED_BITS && slot < SHARED_SLOTS && !block; slot++)
        block = take_shared(bits, slot);
    return block ? block : allocate((size_t)1 << bits, false);
}

void *memory_take_block(size_t *size)
{
    unsigned bits = bits_for(*size);
    if (bits > MAX_BLOCK_BITS || memory_should_fail())
        return NULL;
    *size = (size_t)1 << bits;
    return spares[bits].first ? pop_spare(bits) : take_shared_or_new(bits);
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
    struct spare *spare = block;
    if (spare_bytes + size > max_own_spare_bytes) {
        share_from_now(spare, bits);
        return;
    }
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

static void free_shared(uint64_t before_ms)
{
    for (unsigned bits = MIN_SHARED_BITS; bits <= MAX_BLOCK_BITS && shared_bytes > 0; bits++) {
        for (unsigned slot = 0; slot < SHARED_SLOTS; slot++) {
            struct spare *block = take_shared(bits, slot);
            if (block && block->shared_ms >= before_ms)
                share(block, bits);
            else
                memory_free(block, (size_t)1 << bits);
        }
    }
}

size_t memory_spare_bytes(void)
{
    return spare_bytes + shared_bytes;
}

void memory_trim(void)
{
    for (unsigned bits = MIN_BLOCK_BITS; bits <= MAX_BLOCK_BITS; bits++)
        free_spares(bits, spares[bits].unneeded);
    free_shared(clock_monotonic_ms() - SHARED_AGE_MS);
}

void memory_release_spares(void)
{
    for (unsigned bits = MIN_BLOCK_BITS; bits <= MAX_BLOCK_BITS; bits++)
        free_spares(bits, spares[bits].count);
    free_shared(UINT64_MAX);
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
