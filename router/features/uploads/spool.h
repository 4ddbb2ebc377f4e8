/* The files of one request, end to end in one file that has no name. So the system frees its space whenever
 * it is closed, even if the process is killed. It is opened, written and closed on the thread pool.
 *
 * Threads: its owner's loop, until all is written. From then on any thread may read, retain and release. */
#ifndef ROUTER_FEATURES_UPLOADS_SPOOL_H
#define ROUTER_FEATURES_UPLOADS_SPOOL_H

#include "base/thread.h"
#include "router/core/worker_state.h"

struct spool {
    /* The owner's. It appends to `pending`, unless that is being written. */
    struct buffer pending;
    void (*on_written)(void *context);
    void *context;

    bool is_writing;
    int error;     /* the errno value of a write that failed, or 0 */
    uint64_t size; /* without `pending`; it counts towards the quota */
    int fd;
    atomic_uint references;
    struct request_host *host;
    struct thread_job job;
    struct loop_message written;
    char directory[];
};

/* The descriptor of a new file that has no name, or -1 with errno set. Blocks. */
int spool_open_file(const char *directory);

/* Returns the owner's reference, or NULL if memory ran out. */
struct spool *spool_create(struct request_host *host, struct str directory);
/* Gives that up. `on_written` will not be called. Accepts NULL. */
void spool_abandon(struct spool *spool);

/* Starts to write `pending`, which is empty by `on_written`. False if all the spools of the process would
 * then hold more than `quota_bytes`. */
bool spool_write(struct spool *spool, uint64_t quota_bytes);

/* False with errno set. The kernel reads ahead, so this hardly ever waits for the disk. */
bool spool_read(const struct spool *spool, uint64_t offset, char *to, size_t count);

struct spool *spool_retain(struct spool *spool);
void spool_release(struct spool *spool);

#endif
