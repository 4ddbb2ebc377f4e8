#include "router/features/telemetry/tracing.h"

#include <endian.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/list.h"
#include "base/simd.h"
#include "base/utf8.h"
#include "net/client/client.h"
#include "net/client/origin.h"
#include "net/loop_thread.h"
#include "router/config/config.h"
#include "router/config/quantity.h"
#include "router/metrics/metrics.h"
#include "router/version.h"

/* Spans in OTLP's binary encoding: the Protocol Buffers message ExportTraceServiceRequest. */

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_LENGTH = 2 };

/* Field numbers, by message, from opentelemetry/proto. */
enum { REQUEST_RESOURCE_SPANS = 1 };
enum { RESOURCE_SPANS_RESOURCE = 1, RESOURCE_SPANS_SCOPE_SPANS = 2 };
enum { RESOURCE_ATTRIBUTES = 1 };
enum { SCOPE_SPANS_SCOPE = 1, SCOPE_SPANS_SPANS = 2 };
enum { SCOPE_NAME = 1, SCOPE_VERSION = 2 };
enum { PAIR_KEY = 1, PAIR_VALUE = 2 };
enum { VALUE_STRING = 1, VALUE_BOOL = 2, VALUE_INT = 3 };
enum { STATUS_CODE = 3 };
enum {
    SPAN_TRACE_ID = 1,
    SPAN_SPAN_ID = 2,
    SPAN_TRACE_STATE = 3,
    SPAN_PARENT_SPAN_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_STATUS = 15,
};

enum { STATUS_CODE_ERROR = 2, MAX_VARINT_BYTES = 10 };

static size_t encode_varint(uint64_t number, uint8_t *bytes)
{
    size_t length = 0;
    for (; number > 0x7f; number >>= 7)
        bytes[length++] = (uint8_t)(number | 0x80);
    bytes[length] = (uint8_t)number;
    return length + 1;
}

static inline void put_varint(struct buffer *out, uint64_t number)
{
    if (buffer_reserve(out, MAX_VARINT_BYTES))
        out->len += encode_varint(number, (uint8_t *)out->data + out->len);
}

static void put_integer(struct buffer *out, unsigned field, uint64_t number)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, number);
}

static void put_fixed64(struct buffer *out, unsigned field, uint64_t number)
{
    uint64_t bytes = htole64(number);
    put_varint(out, field << 3 | WIRE_FIXED64);
    buffer_append(out, (struct str){ (const char *)&bytes, sizeof bytes });
}

static inline void put_bytes(struct buffer *out, unsigned field, struct str bytes)
{
    put_varint(out, field << 3 | WIRE_LENGTH);
    put_varint(out, bytes.len);
    buffer_append(out, bytes);
}

/* One string that is not UTF-8 would make a collector refuse the whole batch. */
static void put_string(struct buffer *out, unsigned field, struct str text)
{
    put_bytes(out, field, text);
    for (size_t i = simd_plain_length(text); i < text.len && !out->failed;) {
        uint32_t code;
        size_t length = utf8_decode((struct str){ text.ptr + i, text.len - i }, &code);
        if (length == 0)
            out->data[out->len - text.len + i++] = '?';
        i += length;
    }
}

static void put_span_id(struct buffer *out, unsigned field, uint64_t id)
{
    uint64_t bytes = htobe64(id);
    put_bytes(out, field, (struct str){ (const char *)&bytes, sizeof bytes });
}

/* Returns where the content starts. It leaves one byte for the length, which is enough for most. */
static size_t open_message(struct buffer *out, unsigned field)
{
    put_bytes(out, field, STR(""));
    return out->len;
}

static void close_message(struct buffer *out, size_t start)
{
    size_t length = out->len - start;
    size_t extra = (size_t)(63 - __builtin_clzll(length | 1)) / 7;
    if (out->failed || !buffer_reserve(out, extra))
        return;
    if (extra > 0)
        memmove(out->data + start + extra, out->data + start, length);
    encode_varint(length, (uint8_t *)out->data + start - 1);
    out->len += extra;
}

static void put_attribute(struct buffer *out, unsigned field, struct str key, struct log_field value)
{
    size_t pair = open_message(out, field);
    put_string(out, PAIR_KEY, key);
    size_t any = open_message(out, PAIR_VALUE);
    if (value.kind == LOG_FIELD_TEXT)
        put_string(out, VALUE_STRING, value.text);
    else
        put_integer(out, value.kind == LOG_FIELD_BOOLEAN ? VALUE_BOOL : VALUE_INT, (uint64_t)value.number);
    close_message(out, any);
    close_message(out, pair);
}

/* What it appends may be joined to more, to make the spans of a request. */
static void write_span(struct buffer *out, const struct span *span)
{
    const struct trace_context *context = &span->context;
    const uint64_t trace_id[] = { htobe64(context->trace_id.high), htobe64(context->trace_id.low) };
    size_t message = open_message(out, SCOPE_SPANS_SPANS);
    put_bytes(out, SPAN_TRACE_ID, (struct str){ (const char *)trace_id, sizeof trace_id });
    put_span_id(out, SPAN_SPAN_ID, context->span_id);
    if (context->state.len > 0)
        put_string(out, SPAN_TRACE_STATE, context->state);
    if (span->parent_id != 0)
        put_span_id(out, SPAN_PARENT_SPAN_ID, span->parent_id);
    put_string(out, SPAN_NAME, span->name);
    put_integer(out, SPAN_KIND, span->kind);
    put_fixed64(out, SPAN_START_TIME, span->start_ns);
    put_fixed64(out, SPAN_END_TIME, span->end_ns);
    for (size_t i = 0; i < span->attribute_count; i++)
        put_attribute(out, SPAN_ATTRIBUTES, str_from(span->attributes[i].key), span->attributes[i]);
    if (span->has_failed) {
        size_t status = open_message(out, SPAN_STATUS);
        put_integer(out, STATUS_CODE, STATUS_CODE_ERROR);
        close_message(out, status);
    }
    close_message(out, message);
}

static void write_request(struct buffer *out, struct str resource_attributes, struct str spans)
{
    size_t resource_spans = open_message(out, REQUEST_RESOURCE_SPANS);
    put_bytes(out, RESOURCE_SPANS_RESOURCE, resource_attributes);
    size_t scope_spans = open_message(out, RESOURCE_SPANS_SCOPE_SPANS);
    size_t scope = open_message(out, SCOPE_SPANS_SCOPE);
    put_string(out, SCOPE_NAME, STR("router"));
    put_string(out, SCOPE_VERSION, STR(ROUTER_VERSION));
    close_message(out, scope);
    buffer_append(out, spans);
    close_message(out, scope_spans);
    close_message(out, resource_spans);
}

enum span_fate { SPAN_EXPORTED, SPAN_DROPPED, SPAN_FAILED };
static const char *const fates[] = { "exported", "dropped", "failed" };
static METRIC span_fates = { COUNTER("router_spans_total", "Sampled spans, by what became of them."),
                             { WORD_LABEL("result", fates) } };

enum { FIRST_BACKOFF_MS = 250, MAX_BACKOFF_DOUBLINGS = 5, MAX_RETRY_AFTER_SECONDS = 3600 };
enum {
    EXPORTER_FLUSH_MS = 2000,
    MAX_ANSWER_BYTES = 1 << 20,
    IDLE_TIMEOUT_MS = 30000,
    LOOKUP_INTERVAL_MS = 5000
};

/* A batch of spans, first in the queue and then on its way to the collector, through all of its attempts. */
struct span_batch {
    struct list_link link;
    struct buffer bytes; /* the encoded spans, and once it has left the queue, the request's body */
    uint32_t count;

    uint32_t attempts;
    struct timer deadline, backoff;
    struct http_call call;
};

static struct {
    struct config_batching batching;
    struct buffer resource;
    struct http_origin *origin;
    struct loop *loop;
    struct loop_message wake, stop;
    sem_t stopped;

    pthread_mutex_t lock; /* of the next two */
    struct list queue;    /* all batches but the last are full */
    uint32_t queued_spans;

    /* The background's. */
    enum { EXPORTER_RUNNING, EXPORTER_FLUSHING, EXPORTER_ABANDONING } state;
    struct http_client *client;
    struct timer timer; /* of the schedule, and then of the flush */
    struct loop_task task;
    bool is_due; /* a batch need not be full */
    struct list exports;
    uint32_t export_count;
} exporter = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool exporter_is_on;

static struct span_batch *batch_at(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct span_batch, link) : NULL;
}

static void free_batch(struct span_batch *batch)
{
    buffer_free(&batch->bytes);
    memory_free(batch, sizeof *batch);
}

static bool is_full(const struct span_batch *batch)
{
    return batch->count == exporter.batching.max_export_batch_size ||
           batch->count == exporter.batching.max_queue_size;
}

/* Under the lock. Returns the batch that has the span now, or NULL if there was no room. */
static struct span_batch *enqueue(struct str span)
{
    if (exporter.queued_spans == exporter.batching.max_queue_size)
        return NULL;
    struct span_batch *batch = batch_at(list_last(&exporter.queue));
    if (!batch || is_full(batch))
        batch = memory_alloc(sizeof *batch);
    if (!batch)
        return NULL;
    if (!buffer_reserve(&batch->bytes, span.len)) {
        batch->bytes.failed = false; /* what it holds is still whole */
        if (batch->count == 0)
            free_batch(batch);
        return NULL;
    }
    buffer_append(&batch->bytes, span);
    if (batch->count++ == 0)
        list_push_back(&exporter.queue, &batch->link);
    exporter.queued_spans++;
    return batch;
}

/* The oldest batch, which is never empty, or NULL. */
static struct span_batch *dequeue(bool must_be_full)
{
    pthread_mutex_lock(&exporter.lock);
    struct span_batch *batch = batch_at(list_first(&exporter.queue));
    if (batch && must_be_full && !is_full(batch))
        batch = NULL;
    if (batch) {
        list_remove(&batch->link);
        exporter.queued_spans -= batch->count;
    }
    pthread_mutex_unlock(&exporter.lock);
    return batch;
}

static void end_export(struct span_batch *batch, enum span_fate fate)
{
    http_client_abort(&batch->call);
    loop_cancel_timer(exporter.loop, &batch->deadline);
    loop_cancel_timer(exporter.loop, &batch->backoff);
    metrics_add(&span_fates, fate, batch->count);
    list_remove(&batch->link);
    exporter.export_count--;
    free_batch(batch);
    loop_defer(exporter.loop, &exporter.task);
}

static void attempt(struct span_batch *batch)
{
    batch->attempts++;
    batch->call.request = (struct http_request){ .body = buffer_str(&batch->bytes), .is_repeatable = true };
    http_client_send(exporter.client, &batch->call);
}

static bool may_retry(const struct http_outcome *outcome)
{
    if (outcome->body)
        return outcome->status == 429 || (outcome->status >= 502 && outcome->status <= 504);
    return outcome->failure != HTTP_FAILURE_MALFORMED && outcome->failure != HTTP_FAILURE_TOO_LARGE;
}

static uint64_t backoff_ms(const struct span_batch *batch, const struct http_outcome *outcome)
{
    uint32_t doublings = batch->attempts - 1;
    uint64_t least_ms = (uint64_t)FIRST_BACKOFF_MS
                        << (doublings < MAX_BACKOFF_DOUBLINGS ? doublings : MAX_BACKOFF_DOUBLINGS);
    struct str asked = http_headers_value(outcome->headers, STR("retry-after"));
    uint64_t seconds;
    if (asked.ptr && quantity_parse(QUANTITY_COUNT, asked, &seconds) && seconds > 0)
        least_ms = 1000 * (seconds < MAX_RETRY_AFTER_SECONDS ? seconds : MAX_RETRY_AFTER_SECONDS);
    return least_ms + trace_new_id() % (least_ms / 2);
}

static void log_failure(const struct http_outcome *outcome)
{
    if (outcome->body)
        log_limited(LOG_LEVEL_WARN, "The collector refused spans", LOG_INT("status", outcome->status));
    else
        log_limited(LOG_LEVEL_WARN, "The collector gave no answer", LOG_STR("reason", outcome->reason));
}

/* It tries again while OTLP allows it, until the time is up, and logs the first failure. */
static void on_outcome(struct http_call *call, const struct http_outcome *outcome)
{
    struct span_batch *batch = CONTAINER_OF(call, struct span_batch, call);
    bool was_accepted = outcome->body && outcome->status / 100 == 2;
    if (!was_accepted && batch->attempts == 1)
        log_failure(outcome);
    if (was_accepted || exporter.state != EXPORTER_RUNNING || !may_retry(outcome))
        end_export(batch, was_accepted ? SPAN_EXPORTED : SPAN_FAILED);
    else
        loop_arm_timer(exporter.loop, &batch->backoff, backoff_ms(batch, outcome));
}

static void on_backoff(struct timer *timer)
{
    attempt(CONTAINER_OF(timer, struct span_batch, backoff));
}

static void give_up(struct timer *deadline)
{
    struct span_batch *batch = CONTAINER_OF(deadline, struct span_batch, deadline);
    if (batch->attempts == 1 && !timer_is_armed(&batch->backoff))
        log_failure(&(struct http_outcome){ .reason = STR("the request timed out") });
    end_export(batch, SPAN_FAILED);
}

static void start_export(struct span_batch *batch)
{
    struct buffer spans = batch->bytes;
    batch->bytes = (struct buffer){ 0 };
    write_request(&batch->bytes, buffer_str(&exporter.resource), buffer_str(&spans));
    buffer_free(&spans);
    if (batch->bytes.failed) {
        metrics_add(&span_fates, SPAN_DROPPED, batch->count);
        free_batch(batch);
        return;
    }
    list_push_back(&exporter.exports, &batch->link);
    exporter.export_count++;
    batch->deadline.on_expiry = give_up;
    batch->backoff.on_expiry = on_backoff;
    batch->call.done = on_outcome;
    loop_arm_timer(exporter.loop, &batch->deadline, exporter.batching.max_export_timeout_ms);
    attempt(batch);
}

static void start_exports(void)
{
    while (exporter.export_count < exporter.batching.max_concurrent_exports) {
        struct span_batch *batch = dequeue(exporter.state == EXPORTER_RUNNING && !exporter.is_due);
        if (!batch || !is_full(batch))
            exporter.is_due = false;
        if (!batch)
            break;
        start_export(batch);
    }
}

static void on_timer(struct timer *timer)
{
    (void)timer;
    exporter.is_due = true;
    loop_defer(exporter.loop, &exporter.task);
    if (exporter.state != EXPORTER_RUNNING)
        exporter.state = EXPORTER_ABANDONING;
}

static void on_wake(struct loop_message *message)
{
    (void)message;
    loop_defer(exporter.loop, &exporter.task);
}

/* Exports that wait to try again do so now, and no attempt follows. */
static void on_stop(struct loop_message *message)
{
    (void)message;
    exporter.state = EXPORTER_FLUSHING;
    loop_defer(exporter.loop, &exporter.task);
    loop_arm_timer(exporter.loop, &exporter.timer, EXPORTER_FLUSH_MS);
    for (struct list_link *link = list_first(&exporter.exports); link;
         link = list_next(&exporter.exports, link))
        if (timer_is_armed(&batch_at(link)->backoff))
            loop_arm_timer(exporter.loop, &batch_at(link)->backoff, 0);
}

static void finish(void)
{
    for (struct span_batch *batch; (batch = batch_at(list_first(&exporter.exports)));)
        give_up(&batch->deadline);
    for (struct span_batch *batch; (batch = dequeue(false));)
        free_batch(batch);
    http_client_destroy(exporter.client);
    loop_cancel_timer(exporter.loop, &exporter.timer);
    loop_cancel_task(&exporter.task);
    background_let_go();
    sem_post(&exporter.stopped);
}

static void work(struct loop_task *task)
{
    (void)task;
    if (exporter.state == EXPORTER_RUNNING && !timer_is_armed(&exporter.timer))
        loop_arm_timer(exporter.loop, &exporter.timer, exporter.batching.scheduled_delay_ms);
    if (exporter.state != EXPORTER_ABANDONING)
        start_exports();
    /* The batches' blocks came from the workers, and would pile up here. */
    memory_release_spares();
    if (exporter.state == EXPORTER_ABANDONING ||
        (exporter.state == EXPORTER_FLUSHING && exporter.export_count == 0))
        finish();
}

static struct http_origin *create_origin(const struct config_exporter *config, struct diag *diag)
{
    struct http_header headers[CONFIG_MAX_PAIRS + 1] = { { STR("content-type"),
                                                           STR("application/x-protobuf") } };
    VEC_EACH (header, config->headers)
        headers[1 + header_index] = (struct http_header){ header.key, header.value };
    const struct http_options options = {
        .url = config->endpoint,
        .headers = { headers, 1 + config->headers.count },
        .max_answer_bytes = MAX_ANSWER_BYTES,
        .uses_curl = str_starts_with(config->endpoint, STR("https")),
        .reuse = HTTP_REUSE_ALWAYS,
        .idle_timeout_ms = IDLE_TIMEOUT_MS,
        .lookup_interval_ms = LOOKUP_INTERVAL_MS,
    };
    return http_origin_create(&options, diag);
}

bool exporter_start(const struct config_exporter *config, struct diag *diag)
{
    if (!config->enabled)
        return true;
    exporter.origin = create_origin(config, diag);
    if (!exporter.origin)
        return false;
    exporter.batching = config->batching;
    exporter.task.run = work;
    sem_init(&exporter.stopped, 0, 0);
    exporter.wake.deliver = on_wake;
    exporter.stop.deliver = on_stop;
    exporter.timer.on_expiry = on_timer;
    list_init(&exporter.exports);
    list_init(&exporter.queue);
    VEC_EACH (attribute, config->resource)
        put_attribute(&exporter.resource, RESOURCE_ATTRIBUTES, attribute.key, LOG_STR(NULL, attribute.value));

    exporter.loop = exporter.resource.failed ? NULL : background_hold();
    exporter.client = exporter.loop ? http_client_create(exporter.origin, exporter.loop) : NULL;
    exporter_is_on = exporter.client != NULL;
    if (exporter.loop)
        loop_post_once(exporter.loop, &exporter.wake);
    return exporter_is_on || diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that exports spans.");
}

void exporter_add(const struct span *span)
{
    enum { USUAL_SPAN_BYTES = 400 };
    struct buffer encoded = { 0 };
    buffer_reserve(&encoded, USUAL_SPAN_BYTES);
    write_span(&encoded, span);
    pthread_mutex_lock(&exporter.lock);
    const struct span_batch *batch = encoded.failed ? NULL : enqueue(buffer_str(&encoded));
    bool has_filled = batch && is_full(batch);
    pthread_mutex_unlock(&exporter.lock);
    buffer_free(&encoded);
    if (!batch)
        metrics_add(&span_fates, SPAN_DROPPED, 1);
    else if (has_filled)
        loop_post_once(exporter.loop, &exporter.wake);
}

void exporter_stop(void)
{
    if (exporter.loop) {
        loop_post(exporter.loop, &exporter.stop);
        while (sem_wait(&exporter.stopped) != 0)
            continue;
    }
    exporter_is_on = false;
    http_origin_destroy(exporter.origin);
    buffer_free(&exporter.resource);
    exporter.loop = NULL;
    exporter.origin = NULL;
}
