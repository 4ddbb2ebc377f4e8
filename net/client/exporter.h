/* Sends items, such as spans or usage records, to one server: in batches, from the background's loop, and
 * again after a failure that may pass. The queue is bounded, also by a share of the memory
 * budget, so a dead server costs only items.
 *
 * Threads: any may add, between the start and the stop. The callbacks run on the background's thread. */
#ifndef NET_CLIENT_EXPORTER_H
#define NET_CLIENT_EXPORTER_H

#include <pthread.h>
#include <semaphore.h>

#include "base/log.h"
#include "net/client/client.h"
#include "net/client/options.h"

struct diag;

struct export_batching {
    uint32_t scheduled_delay_ms;    /* after which a batch need not be full */
    uint32_t max_export_timeout_ms; /* for a batch, with all of its attempts */
    uint32_t max_queue_size, max_export_batch_size, max_concurrent_exports;
};

enum export_result { EXPORT_ACCEPTED, EXPORT_DROPPED, EXPORT_FAILED };

/* What one attempt came to. */
struct export_verdict {
    bool is_accepted, may_retry;
    uint64_t delay_ms;           /* that the server asks for before the next attempt, or 0 */
    uint64_t rejected_count;     /* of the items of a batch that is accepted */
    struct log_field details[2]; /* of a refusal, for the log; those without a key are left out */
};

struct exporter {
    /* Set these before the start, and leave the rest zero. */
    struct export_batching batching;
    size_t max_batch_bytes, max_queue_bytes;       /* of items; a batch of one item may be larger */
    uint32_t max_attempts, attempt_timeout_ms;     /* with 0, only the batch's time bounds them */
    enum coding coding;                            /* that `write_body` gives the body */
    const char *refusal_message, *silence_message; /* logged for a batch's first failure */
    /* Fills the empty `body`. `items` are a batch's, one after the other. */
    void (*write_body)(struct exporter *exporter, struct str items, uint32_t count, struct buffer *body);
    /* The next three may be NULL. This one may add items. It is called when a batch is due and none is left
     * from before, and at the stop. */
    void (*collect)(struct exporter *exporter);
    /* Corrects the verdict on an answer, which so far is HTTP's: 2xx is accepted, and 429, 502, 503 and 504
     * may be tried again, after Retry-After. */
    void (*judge)(struct exporter *exporter, const struct http_outcome *outcome,
                  struct export_verdict *verdict);
    void (*count)(struct exporter *exporter, enum export_result result, uint32_t items); /* on any thread */

    /* The rest is its own. */
    struct http_origin *origin;
    struct loop *loop; /* NULL unless it has started */
    struct loop_message wake, stop;
    sem_t stopped;
    struct log_limit log_limit;

    pthread_mutex_t lock; /* of the next three */
    struct list queue;    /* all batches but the last are full */
    uint32_t queued_count;
    size_t queued_bytes;

    enum { EXPORTER_RUNNING, EXPORTER_FLUSHING, EXPORTER_ABANDONING } state;
    struct http_client *client;
    struct timer timer; /* of the schedule, and then of the flush */
    struct loop_task task;
    bool is_due;
    struct list exports;
    uint32_t export_count;
};

/* Of `options` it needs only the URL, the headers and what concerns TLS and HTTP's version, and copies them.
 * Opens no connection, and follows no redirect. Returns false with `diag` filled. */
bool exporter_start(struct exporter *exporter, struct http_options options, struct diag *diag);

/* Copies the item, under a lock. Never waits for the server: without room, the item is counted as dropped. */
void exporter_add(struct exporter *exporter, struct str item);

/* The first has what is queued sent, for at most two seconds, and the second waits for that; so several can
 * stop at once. Both accept an exporter that has not started. It may then be set up anew. */
void exporter_stop(struct exporter *exporter);
void exporter_join(struct exporter *exporter);

#endif
