#include "router/features/uploads/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "router/metrics/metrics.h"

static METRIC spooled = { GAUGE("router_upload_spool_bytes", "Bytes of uploaded files that are on disk.") };

/* A reload changes the quota, but not what it counts. */
static _Atomic uint64_t spooled_bytes;

int spool_open_file(const char *directory)
{
    return open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

static void write_pending(struct thread_job *job)
{
    struct spool *spool = CONTAINER_OF(job, struct spool, job);
    if (spool->fd < 0 && (spool->fd = spool_open_file(spool->directory)) >= 0)
        (void)posix_fadvise(spool->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (spool->fd < 0 || !file_write_all(spool->fd, buffer_str(&spool->pending)))
        spool->error = errno;
    loop_post(spool->host->loop, &spool->written);
}

static void on_written(struct loop_message *message)
{
    struct spool *spool = CONTAINER_OF(message, struct spool, written);
    spool->host->awaited_replies--;
    spool->is_writing = false;
    buffer_free(&spool->pending);
    if (spool->on_written)
        spool->on_written(spool->context);
    spool_release(spool);
}

struct spool *spool_create(struct request_host *host, struct str directory)
{
    struct spool *spool = memory_alloc(sizeof *spool + directory.len + 1);
    if (!spool)
        return NULL;
    *spool = (struct spool){
        .fd = -1, .references = 1, .host = host, .job.run = write_pending, .written.deliver = on_written
    };
    *str_copy(spool->directory, directory) = '\0';
    return spool;
}

bool spool_write(struct spool *spool, uint64_t quota_bytes)
{
    size_t count = spool->pending.len;
    if (atomic_fetch_add(&spooled_bytes, count) + count > quota_bytes) {
        spooled_bytes -= count;
        return false;
    }
    metrics_add(&spooled, 0, (int64_t)count);
    spool->size += count;
    spool->is_writing = true;
    spool->host->awaited_replies++;
    if (!thread_pool_run(&spool_retain(spool)->job)) {
        spool->error = errno;
        loop_post(spool->host->loop, &spool->written);
    }
    return true;
}

bool spool_read(const struct spool *spool, uint64_t offset, char *to, size_t count)
{
    errno = EIO; /* for a short read */
    return pread(spool->fd, to, count, (off_t)offset) == (ssize_t)count;
}

void spool_abandon(struct spool *spool)
{
    if (!spool)
        return;
    spool->on_written = NULL;
    if (!spool->is_writing)
        buffer_free(&spool->pending);
    spool_release(spool);
}

struct spool *spool_retain(struct spool *spool)
{
    spool->references++;
    return spool;
}

/* Freeing a gigabyte of a file takes the kernel a good part of a second. */
static void close_file(struct thread_job *job)
{
    struct spool *spool = CONTAINER_OF(job, struct spool, job);
    if (spool->fd >= 0)
        close(spool->fd);
    memory_free(spool, sizeof *spool + strlen(spool->directory) + 1);
}

void spool_release(struct spool *spool)
{
    if (--spool->references > 0)
        return;
    spooled_bytes -= spool->size;
    metrics_add(&spooled, 0, -(int64_t)spool->size);
    spool->job.run = close_file;
    if (spool->fd < 0 || !thread_pool_run(&spool->job))
        close_file(&spool->job);
}
