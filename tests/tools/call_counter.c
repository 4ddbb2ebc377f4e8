/* For LD_PRELOAD, with glibc: counts a process's allocations and locks, in all of its threads and libraries.
 * The two 64-bit counts are kept in the file that CALL_COUNTS names, which must be that long. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct counts {
    _Atomic uint64_t allocations, locks;
};

static struct counts before_mapping;
static struct counts *counts = &before_mapping;

__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("CALL_COUNTS");
    int fd = path ? open(path, O_RDWR) : -1;
    void *file = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        abort();
    close(fd);
    counts = file;
}

#define COUNTED(counter, type, name, parameters, arguments)                                                  \
    type name parameters                                                                                     \
    {                                                                                                        \
        static void *_Atomic next;                                                                           \
        if (!next)                                                                                           \
            next = dlsym(RTLD_NEXT, #name);                                                                  \
        counts->counter++;                                                                                   \
        __typeof__(name) *function = next;                                                                   \
        return function arguments;                                                                           \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names */
COUNTED(allocations, void *, malloc, (size_t size), (size))
COUNTED(allocations, void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(allocations, void *, realloc, (void *memory, size_t size), (memory, size))
COUNTED(allocations, void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(allocations, int, posix_memalign, (void **memory, size_t alignment, size_t size),
        (memory, alignment, size))
COUNTED(locks, int, pthread_mutex_lock, (pthread_mutex_t * lock), (lock))
COUNTED(locks, int, pthread_mutex_trylock, (pthread_mutex_t * lock), (lock))
COUNTED(locks, int, pthread_rwlock_rdlock, (pthread_rwlock_t * lock), (lock))
COUNTED(locks, int, pthread_rwlock_wrlock, (pthread_rwlock_t * lock), (lock))
COUNTED(locks, int, pthread_spin_lock, (pthread_spinlock_t * lock), (lock))
COUNTED(locks, int, sem_wait, (sem_t * lock), (lock))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
