#include "net/client/exporter.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/hash.h"
#include "base/memory.h"
#include "net/client/origin.h"
#include "net/http/cache_control.h"
#include "net/loop_thread.h"

enum { FIRST_BACKOFF_MS = 250, MAX_BACKOFF_DOUBLINGS = 5, MAX_BACKOFF_MS = 3600 * 1000, FLUSH_MS = 2000 };
enum { MAX_ANSWER_BYTES = 1 << 20, IDLE_TIMEOUT_MS = 30000, LOOKUP_INTERVAL_MS = 5000 };
/* For the queue, and again for the batches on their way, so that a dead server has no request shed. */
enum { SHARE_OF_BUDGET = 16 };

/* First in the queue, and then on its way to the server, through all of its attempts. */
struct batch {
    struct exporter *exporter;
    struct list_link link;
    struct buffer bytes; /* the items, and once it has left the queue, the request's body */
    uint32_t count;
    bool is_full;

    uint32_t attempts;
    bool is_last_attempt;
    struct timer deadline;
    struct timer timer; /* of the attempt, and between attempts of the pause */
    struct http_call call;
};

static struct batch *batch_at(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct batch, link) : NULL;
}

static void free_batch(struct batch *batch)
{
    buffer_free(&batch->bytes);
    memory_free(batch, sizeof *batch);
}

static void count(struct exporter *exporter, enum export_result result, uint32_t items)
{
    if (exporter->count && items > 0)
        exporter->count(exporter, result, items);
}

/* Under the lock. False if there was no room. */
static bool enqueue(struct exporter *exporter, struct str item, bool *has_filled)
{
    const struct export_batching *batching = &exporter->batching;
    size_t share = memory_budget() / SHARE_OF_BUDGET;
    size_t max_batch_bytes = MIN(exporter->max_batch_bytes, share / batching->max_concurrent_exports);
    if (exporter->queued_count == batching->max_queue_size ||
        exporter->queued_bytes + item.len > MIN(exporter->max_queue_bytes, share))
        return false;
    struct batch *batch = batch_at(list_last(&exporter->queue));
    if (batch && !batch->is_full && batch->bytes.len + item.len > max_batch_bytes)
        *has_filled = batch->is_full = true;
    if ((!batch || batch->is_full) && !(batch = memory_alloc(sizeof *batch)))
        return false;
    if (!buffer_reserve(&batch->bytes, item.len)) {
        batch->bytes.failed = false; /* what it holds is still whole */
        if (batch->count == 0)
            free_batch(batch);
        return false;
    }
    buffer_append(&batch->bytes, item);
    if (batch->count++ == 0)
        list_push_back(&exporter->queue, &batch->link);
    exporter->queued_count++;
    exporter->queued_bytes += item.len;
    batch->is_full = batch->count == MIN(batching->max_export_batch_size, batching->max_queue_size);
    *has_filled |= batch->is_full;
    return true;
}

void exporter_add(struct exporter *exporter, struct str item)
{
    bool has_filled = false;
    pthread_mutex_lock(&exporter->lock);
    bool is_queued = enqueue(exporter, item, &has_filled);
    pthread_mutex_unlock(&exporter->lock);
    if (!is_queued)
        count(exporter, EXPORT_DROPPED, 1);
    if (has_filled)
        loop_post_once(exporter->loop, &exporter->wake);
}

/* The oldest batch, which is never empty, or NULL. */
static struct batch *dequeue(struct exporter *exporter, bool must_be_full)
{
    pthread_mutex_lock(&exporter->lock);
    struct batch *batch = batch_at(list_first(&exporter->queue));
    if (batch && must_be_full && !batch->is_full)
        batch = NULL;
    if (batch) {
        list_remove(&batch->link);
        exporter->queued_count -= batch->count;
        exporter->queued_bytes -= batch->bytes.len;
    }
    pthread_mutex_unlock(&exporter->lock);
    return batch;
}

static void end_export(struct batch *batch, uint32_t failed_count)
{
    struct exporter *exporter = batch->exporter;
    http_client_abort(&batch->call);
    loop_cancel_timer(exporter->loop, &batch->deadline);
    loop_cancel_timer(exporter->loop, &batch->timer);
    count(exporter, EXPORT_FAILED, failed_count);
    count(exporter, EXPORT_ACCEPTED, batch->count - failed_count);
    list_remove(&batch->link);
    exporter->export_count--;
    free_batch(batch);
    loop_defer(exporter->loop, &exporter->task);
}

static void attempt(struct batch *batch)
{
    struct exporter *exporter = batch->exporter;
    batch->is_last_attempt = ++batch->attempts == exporter->max_attempts;
    batch->call.request = (struct http_request){ .body = buffer_str(&batch->bytes),
                                                 .coding = exporter->coding,
                                                 .is_repeatable = true };
    if (exporter->attempt_timeout_ms > 0)
        loop_arm_timer(exporter->loop, &batch->timer, exporter->attempt_timeout_ms);
    http_client_send(exporter->client, &batch->call);
}

/* 0 for a date. */
static uint64_t retry_after_ms(struct http_headers headers)
{
    uint32_t seconds;
    (void)cache_control_seconds(http_headers_value(headers, STR("retry-after")), &seconds);
    return (uint64_t)seconds * MS_PER_SECOND;
}

static struct export_verdict judge(struct exporter *exporter, const struct http_outcome *outcome)
{
    if (!outcome->body)
        return (struct export_verdict){ .may_retry = outcome->failure != HTTP_FAILURE_MALFORMED &&
                                                     outcome->failure != HTTP_FAILURE_TOO_LARGE,
                                        .details = { LOG_STR("reason", outcome->reason) } };
    int status = outcome->status;
    struct export_verdict verdict = { .is_accepted = status / 100 == 2,
                                      .may_retry = status == 429 || (status >= 502 && status <= 504),
                                      .delay_ms = retry_after_ms(outcome->headers),
                                      .details = { LOG_INT("status", status) } };
    if (exporter->judge)
        exporter->judge(exporter, outcome, &verdict);
    return verdict;
}

static uint64_t backoff_ms(const struct batch *batch, uint64_t asked_ms)
{
    uint64_t least_ms = (uint64_t)FIRST_BACKOFF_MS << MIN(batch->attempts - 1, MAX_BACKOFF_DOUBLINGS);
    if (asked_ms > 0)
        least_ms = MAX(MIN(asked_ms, MAX_BACKOFF_MS), FIRST_BACKOFF_MS);
    return least_ms + random_number() % (least_ms / 2);
}

static void on_outcome(struct http_call *call, const struct http_outcome *outcome)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);
    struct exporter *exporter = batch->exporter;
    const struct export_verdict verdict = judge(exporter, outcome);
    bool is_news =
        verdict.is_accepted ? verdict.rejected_count > 0 : batch->attempts == 1 || !verdict.may_retry;
    if (is_news && log_is_enabled(LOG_LEVEL_WARN))
        log_write(LOG_LEVEL_WARN, &exporter->log_limit,
                  outcome->body ? exporter->refusal_message : exporter->silence_message, verdict.details,
                  verdict.details[1].key ? 2 : 1);
    if (verdict.is_accepted)
        end_export(batch, (uint32_t)MIN(verdict.rejected_count, batch->count));
    else if (verdict.may_retry && exporter->state == EXPORTER_RUNNING && !batch->is_last_attempt)
        loop_arm_timer(exporter->loop, &batch->timer, backoff_ms(batch, verdict.delay_ms));
    else
        end_export(batch, batch->count);
}

static bool is_pausing(const struct batch *batch)
{
    return batch->call.state == HTTP_CALL_DONE;
}

static void time_out(struct batch *batch)
{
    http_client_abort(&batch->call);
    on_outcome(&batch->call, &(struct http_outcome){ .failure = HTTP_FAILURE_BROKEN,
                                                     .reason = STR("the request timed out") });
}

static void on_batch_timer(struct timer *timer)
{
    struct batch *batch = CONTAINER_OF(timer, struct batch, timer);
    if (is_pausing(batch))
        attempt(batch);
    else
        time_out(batch);
}

static void give_up(struct timer *deadline)
{
    struct batch *batch = CONTAINER_OF(deadline, struct batch, deadline);
    batch->is_last_attempt = true;
    if (is_pausing(batch))
        end_export(batch, batch->count);
    else
        time_out(batch);
}

static void start_export(struct exporter *exporter, struct batch *batch)
{
    struct buffer items = batch->bytes;
    batch->bytes = (struct buffer){ 0 };
    exporter->write_body(exporter, buffer_str(&items), batch->count, &batch->bytes);
    buffer_free(&items);
    if (batch->bytes.failed) {
        count(exporter, EXPORT_DROPPED, batch->count);
        free_batch(batch);
        return;
    }
    list_push_back(&exporter->exports, &batch->link);
    exporter->export_count++;
    batch->exporter = exporter;
    batch->deadline.on_expiry = give_up;
    batch->timer.on_expiry = on_batch_timer;
    batch->call.done = on_outcome;
    loop_arm_timer(exporter->loop, &batch->deadline, exporter->batching.max_export_timeout_ms);
    attempt(batch);
}

static void start_exports(struct exporter *exporter)
{
    while (exporter->export_count < exporter->batching.max_concurrent_exports) {
        struct batch *batch = dequeue(exporter, exporter->state == EXPORTER_RUNNING && !exporter->is_due);
        if (!batch || !batch->is_full)
            exporter->is_due = false;
        if (!batch)
            break;
        start_export(exporter, batch);
    }
}

static void on_timer(struct timer *timer)
{
    struct exporter *exporter = CONTAINER_OF(timer, struct exporter, timer);
    if (exporter->state != EXPORTER_RUNNING)
        exporter->state = EXPORTER_ABANDONING;
    else if (exporter->collect && exporter->export_count == 0 && !exporter->is_due)
        exporter->collect(exporter);
    exporter->is_due = true;
    loop_defer(exporter->loop, &exporter->task);
}

static void on_wake(struct loop_message *message)
{
    struct exporter *exporter = CONTAINER_OF(message, struct exporter, wake);
    loop_defer(exporter->loop, &exporter->task);
}

/* Exports that wait to try again do so now, and no attempt follows. */
static void on_stop(struct loop_message *message)
{
    struct exporter *exporter = CONTAINER_OF(message, struct exporter, stop);
    exporter->state = EXPORTER_FLUSHING;
    if (exporter->collect)
        exporter->collect(exporter);
    loop_defer(exporter->loop, &exporter->task);
    loop_arm_timer(exporter->loop, &exporter->timer, FLUSH_MS);
    for (struct list_link *link = list_first(&exporter->exports); link;
         link = list_next(&exporter->exports, link))
        if (is_pausing(batch_at(link)))
            loop_arm_timer(exporter->loop, &batch_at(link)->timer, 0);
}

static void finish(struct exporter *exporter)
{
    for (struct batch *batch; (batch = batch_at(list_first(&exporter->exports)));)
        give_up(&batch->deadline);
    for (struct batch *batch; (batch = dequeue(exporter, false));)
        free_batch(batch);
    http_client_destroy(exporter->client);
    loop_cancel_timer(exporter->loop, &exporter->timer);
    loop_cancel_task(&exporter->task);
    loop_withdraw(exporter->loop, &exporter->wake);
    background_let_go();
    sem_post(&exporter->stopped);
}

static void work(struct loop_task *task)
{
    struct exporter *exporter = CONTAINER_OF(task, struct exporter, task);
    if (exporter->state == EXPORTER_RUNNING && !timer_is_armed(&exporter->timer))
        loop_arm_timer(exporter->loop, &exporter->timer, exporter->batching.scheduled_delay_ms);
    if (exporter->state != EXPORTER_ABANDONING && exporter->client)
        start_exports(exporter);
    /* The batches' blocks came from the workers, and would pile up here. */
    memory_release_spares();
    if (exporter->state == EXPORTER_ABANDONING ||
        (exporter->state == EXPORTER_FLUSHING && exporter->export_count == 0))
        finish(exporter);
}

bool exporter_start(struct exporter *exporter, struct http_options options, struct diag *diag)
{
    options.max_answer_bytes = MAX_ANSWER_BYTES;
    options.reuse = HTTP_REUSE_ALWAYS;
    options.idle_timeout_ms = IDLE_TIMEOUT_MS;
    options.lookup_interval_ms = LOOKUP_INTERVAL_MS;
    if (!(exporter->origin = http_origin_create(&options, diag)))
        return false;
    pthread_mutex_init(&exporter->lock, NULL);
    sem_init(&exporter->stopped, 0, 0);
    list_init(&exporter->exports);
    list_init(&exporter->queue);
    exporter->task.run = work;
    exporter->wake.deliver = on_wake;
    exporter->stop.deliver = on_stop;
    exporter->timer.on_expiry = on_timer;
    if (!(exporter->loop = background_hold()))
        return diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the background thread.");
    if (!(exporter->client = http_client_create(exporter->origin, exporter->loop)))
        return diag_out_of_memory(diag);
    loop_post_once(exporter->loop, &exporter->wake);
    return true;
}

void exporter_stop(struct exporter *exporter)
{
    if (exporter->loop)
        loop_post(exporter->loop, &exporter->stop);
}

void exporter_join(struct exporter *exporter)
{
    while (exporter->loop && sem_wait(&exporter->stopped) != 0)
        continue;
    http_origin_destroy(exporter->origin);
    exporter->origin = NULL;
    exporter->loop = NULL;
}
