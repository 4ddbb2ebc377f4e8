#include "router/subgraph/call.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "net/client/origin.h"
#include "net/loop_thread.h"
#include "router/metrics/metrics.h"

enum { MAX_BACKOFF_DOUBLINGS = 6 };

static METRIC retries = { COUNTER("router_subgraph_retries_total", "Attempts after the first."),
                          { SUBGRAPH_LABEL } };
static METRIC breaker_openings = { COUNTER("router_subgraph_circuit_breaker_opened_total",
                                           "Times that the circuit breaker opened."),
                                   { SUBGRAPH_LABEL } };

bool breaker_admits(struct breaker *breaker, uint64_t now_ms)
{
    uint64_t until_ms = breaker->open_until_ms;
    return until_ms == 0 ||
           (now_ms >= until_ms && atomic_compare_exchange_strong(&breaker->open_until_ms, &until_ms,
                                                                 now_ms + breaker->open_for_ms));
}

bool breaker_is_open(const struct breaker *breaker)
{
    return breaker->open_until_ms != 0;
}

bool breaker_note_failure(struct breaker *breaker, uint64_t now_ms)
{
    if (breaker->max_failures == 0 || breaker_is_open(breaker) || ++breaker->failures < breaker->max_failures)
        return false;
    return atomic_exchange(&breaker->open_until_ms, now_ms + breaker->open_for_ms) == 0;
}

bool breaker_note_success(struct breaker *breaker)
{
    if (breaker->failures == 0 && !breaker_is_open(breaker))
        return false;
    breaker->failures = 0;
    return atomic_exchange(&breaker->open_until_ms, 0) != 0;
}

void retry_budget_note_request(struct retry_budget *budget)
{
    if (budget->saved_requests < RETRY_MAX_SAVED * RETRY_REQUESTS_EACH)
        budget->saved_requests++;
}

bool retry_budget_spend(struct retry_budget *budget, uint64_t now_ms)
{
    if (budget->second < now_ms / 1000) {
        budget->second = now_ms / 1000;
        budget->allowance_spent = 0;
    }
    if (++budget->allowance_spent <= RETRY_ALLOWANCE_PER_SECOND)
        return true;
    if (atomic_fetch_sub(&budget->saved_requests, RETRY_REQUESTS_EACH) >= RETRY_REQUESTS_EACH)
        return true;
    budget->saved_requests += RETRY_REQUESTS_EACH;
    return false;
}

static void endpoint_note_failure(struct endpoint *endpoint, uint64_t now_ms)
{
    if (!breaker_note_failure(&endpoint->breaker, now_ms))
        return;
    metrics_add(&breaker_openings, endpoint->label, 1);
    log_limited(LOG_LEVEL_WARN, "A subgraph's circuit breaker has opened",
                LOG_STR("subgraph", endpoint->name));
}

/* A 500 in JSON comes from the GraphQL server itself, and is about the query rather than the subgraph. */
static bool is_outage(const struct http_outcome *outcome)
{
    switch (outcome->failure) {
    case HTTP_FAILURE_NONE:
        return outcome->status > 500 ||
               (outcome->status == 500 &&
                !memmem(str_bytes(outcome->content_type), outcome->content_type.len, "json", 4));
    case HTTP_FAILURE_UNREACHABLE:
    case HTTP_FAILURE_QUEUE_FULL:
    case HTTP_FAILURE_STALE:
    case HTTP_FAILURE_BROKEN:
    case HTTP_FAILURE_MALFORMED:
        return true;
    case HTTP_FAILURE_TOO_LARGE:
    case HTTP_FAILURE_RESOURCES:
    case HTTP_FAILURE_OUT_OF_MEMORY:
        break;
    }
    return false;
}

static void note_health(const struct subgraph_link *link, const struct http_outcome *outcome)
{
    struct endpoint *endpoint = link->endpoint;
    if (is_outage(outcome) || outcome->status >= 500)
        endpoint_note_failure(endpoint, loop_now_ms(link->loop));
    else if (outcome->body && breaker_note_success(&endpoint->breaker))
        log_limited(LOG_LEVEL_INFO, "A subgraph's circuit breaker has closed",
                    LOG_STR("subgraph", endpoint->name));
}

/* Up to half as much again at random, so that requests that failed together do not return together. */
static uint64_t backoff_ms(const struct subgraph_call *call)
{
    uint32_t doublings =
        call->attempts - 1 < MAX_BACKOFF_DOUBLINGS ? call->attempts - 1 : MAX_BACKOFF_DOUBLINGS;
    uint64_t least_ms = (uint64_t)call->link->endpoint->backoff_ms << doublings;
    uint64_t noise = hash_bytes(STR("backoff"), (uintptr_t)call + loop_now_us(call->link->loop));
    return least_ms + noise % (least_ms / 2 + 1);
}

static bool schedule_retry(struct subgraph_call *call, const struct http_outcome *outcome)
{
    struct endpoint *endpoint = call->link->endpoint;
    bool may_send = call->http.request.is_repeatable || outcome->is_unsent;
    if (call->attempts >= endpoint->max_attempts || !may_send || !is_outage(outcome) ||
        breaker_is_open(&endpoint->breaker))
        return false;
    uint64_t now_ms = loop_now_ms(call->link->loop);
    uint64_t delay_ms = backoff_ms(call);
    if (now_ms + delay_ms >= call->deadline_ms || !retry_budget_spend(&endpoint->retry_budget, now_ms))
        return false;
    log_debug("Retrying a subgraph request", LOG_STR("subgraph", endpoint->name),
              LOG_INT("status", outcome->status), LOG_STR("reason", outcome->reason));
    loop_arm_timer(call->link->loop, &call->backoff, delay_ms);
    return true;
}

static void finish(struct subgraph_call *call, const struct fetch_result *result)
{
    loop_cancel_timer(call->link->loop, &call->timer);
    if (!result->body && !result->out_of_memory)
        subgraph_log_failure(call->link, result->reason);
    call->done(call->context, result);
}

static void on_outcome(struct http_call *http, const struct http_outcome *outcome)
{
    struct subgraph_call *call = CONTAINER_OF(http, struct subgraph_call, http);
    if (call->link->endpoint->breaker.max_failures > 0)
        note_health(call->link, outcome);
    if (schedule_retry(call, outcome))
        return;
    if (call->compressed.data)
        buffer_free(&call->compressed);
    const struct fetch_result result = {
        .body = outcome->body,
        .status = outcome->body ? outcome->status : 0,
        .content_type = outcome->content_type,
        .headers = outcome->headers,
        .code = "SUBREQUEST_HTTP_ERROR",
        .reason = outcome->reason,
        .is_unsent =
            outcome->is_unsent && !http->request.is_repeatable, /* or an earlier attempt may have left */
        .out_of_memory = outcome->failure == HTTP_FAILURE_OUT_OF_MEMORY,
    };
    finish(call, &result);
}

static void on_backoff(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, backoff);
    metrics_add(&retries, call->link->endpoint->label, 1);
    call->attempts++;
    http_client_send(call->link->client, &call->http);
}

/* For a call that has its link and its deadline. */
static void send_first(struct subgraph_call *call, const struct outgoing *outgoing)
{
    struct endpoint *endpoint = call->link->endpoint;
    struct http_request *request = &call->http.request;
    call->attempts = 1;
    call->backoff.on_expiry = on_backoff;
    call->http.done = on_outcome;
    *request = (struct http_request){ .body = outgoing->body,
                                      .coding = outgoing->coding,
                                      .headers = outgoing->headers,
                                      .is_repeatable = !outgoing->is_mutation };
    /* Without the memory to compress it, the body goes as it is. */
    if (endpoint->compression != request->coding &&
        coding_compress(endpoint->compression, request->body, &call->compressed)) {
        request->body = buffer_str(&call->compressed);
        request->coding = endpoint->compression;
    }
    if (endpoint->max_attempts > 1)
        retry_budget_note_request(&endpoint->retry_budget);
    http_client_send(call->link->client, &call->http);
}

/* A subgraph goes on working for a client that has left, so that job keeps its place under the cap. But a
 * subgraph that never answers must not keep it for ever. */
enum { ABANDONED_TIMEOUT_MS = 30000 };

static METRIC queued_fetches = { GAUGE("router_subgraph_queued_requests",
                                       "Fetches that wait for a place under max_connections."),
                                 { SUBGRAPH_LABEL } };

/* A thread that makes all of the process's requests to a subgraph that has `max_connections`: no more than
 * that are under way, while the rest wait in order. It owns the connections, so the cap also covers idle
 * ones, and holds across workers and generations.
 *
 * Threads: a job belongs to the thread that sent it. */
struct queue {
    struct subgraph_link link;
    struct loop_thread thread;
    pthread_mutex_t lock; /* so that a worker can withdraw a reply, and leave */
    struct list waiting, running;
    uint32_t free_places;
};

/* The worker and the queue each hold a reference, so either may leave first. */
struct job {
    atomic_uint references;
    struct queue *queue;
    const struct outgoing *outgoing;
    atomic_bool is_claimed; /* by the first of the queue, to send it, and the worker, to cancel it */
    struct loop *home;      /* the worker's; NULL once cancelled. Under the lock */
    struct loop_message start, cancel, reply;
    struct subgraph_call *owner;

    /* The queue's, until it has replied. */
    struct list_link link;
    bool is_running;
    struct timer abandoned;
    struct subgraph_call call;
    const struct fetch_result *result;
};

static void release(struct job *job)
{
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    outgoing_free(job->outgoing);
    fetch_result_free(job->result);
    memory_free(job, sizeof *job);
}

static void start_waiting(struct queue *queue)
{
    for (struct list_link *link; queue->free_places > 0 && (link = list_first(&queue->waiting));) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        /* Its worker has said that it never left. The cancellation is on its way, and starts the next. */
        if (atomic_exchange(&job->is_claimed, true))
            return;
        pthread_mutex_lock(&queue->lock);
        if (job->home && job->outgoing->is_queued)
            *job->outgoing->is_queued = false;
        pthread_mutex_unlock(&queue->lock);
        list_remove(link);
        list_push_back(&queue->running, link);
        job->is_running = true;
        queue->free_places--;
        metrics_add(&queued_fetches, queue->link.endpoint->label, -1);
        send_first(&job->call, job->outgoing);
    }
}

static void remove_job(struct job *job)
{
    struct queue *queue = job->queue;
    if (job->is_running) {
        subgraph_call_cancel(&job->call);
        queue->free_places++;
    } else {
        metrics_add(&queued_fetches, queue->link.endpoint->label, -1);
    }
    list_remove(&job->link);
    loop_cancel_timer(queue->link.loop, &job->abandoned);
    release(job);
    start_waiting(queue);
}

static void on_job_result(void *context, const struct fetch_result *result)
{
    struct job *job = context;
    job->result = fetch_result_copy(result);
    pthread_mutex_lock(&job->queue->lock);
    if (job->home)
        loop_post(job->home, &job->reply);
    pthread_mutex_unlock(&job->queue->lock);
    remove_job(job);
}

static void on_abandoned_timeout(struct timer *timer)
{
    remove_job(CONTAINER_OF(timer, struct job, abandoned));
}

static void on_start(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, start);
    list_push_back(&job->queue->waiting, &job->link);
    metrics_add(&queued_fetches, job->queue->link.endpoint->label, 1);
    start_waiting(job->queue);
}

static void on_cancel(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, cancel);
    if (list_is_linked(&job->link)) {
        /* Nothing more is sent, but an answer that is on its way is waited for. */
        struct http_call *call = &job->call.http;
        call->request.is_repeatable = false;
        if (job->is_running && call->state == HTTP_CALL_CARRIED && call->was_sent)
            loop_arm_timer(job->queue->link.loop, &job->abandoned, ABANDONED_TIMEOUT_MS);
        else
            remove_job(job);
    }
    release(job);
}

static void on_thread_end(struct loop_thread *thread)
{
    struct queue *queue = CONTAINER_OF(thread, struct queue, thread);
    for (struct list_link *link; (link = list_first(&queue->running));)
        remove_job(CONTAINER_OF(link, struct job, link));
    http_client_destroy(queue->link.client);
}

struct queue *queue_create(struct endpoint *endpoint)
{
    struct queue *queue = memory_alloc(sizeof *queue);
    if (!queue)
        return NULL;
    struct loop *loop = loop_create();
    queue->link =
        (struct subgraph_link){ endpoint, 0, loop, loop ? http_client_create(endpoint->origin, loop) : NULL };
    queue->free_places = endpoint->origin->options.max_connections;
    queue->thread.on_end = on_thread_end;
    pthread_mutex_init(&queue->lock, NULL);
    list_init(&queue->waiting);
    list_init(&queue->running);
    if (queue->link.client && loop_thread_start(&queue->thread, "router-queue", loop))
        return queue;
    http_client_destroy(queue->link.client);
    queue_destroy(queue);
    return NULL;
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    loop_thread_join(&queue->thread);
    loop_destroy(queue->link.loop);
    pthread_mutex_destroy(&queue->lock);
    memory_free(queue, sizeof *queue);
}

static void on_reply(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, reply);
    loop_cancel_timer(job->home, &job->owner->timer);
    job->owner->done(job->owner->context, job->result);
    release(job);
}

/* Copies `outgoing`. NULL if memory ran out. */
static struct job *queue_send(struct subgraph_call *owner, const struct outgoing *outgoing)
{
    struct queue *queue = owner->link->endpoint->queue;
    const struct outgoing *copy = outgoing_copy(outgoing);
    struct job *job = copy ? memory_alloc(sizeof *job) : NULL;
    if (!job) {
        outgoing_free(copy);
        return NULL;
    }
    *job = (struct job){
        .references = 2,
        .queue = queue,
        .outgoing = copy,
        .home = owner->link->loop,
        .start.deliver = on_start,
        .cancel.deliver = on_cancel,
        .reply.deliver = on_reply,
        .owner = owner,
        .abandoned.on_expiry = on_abandoned_timeout,
        .call = { on_job_result, job, &queue->link, .deadline_ms = owner->deadline_ms },
    };
    loop_post(queue->link.loop, &job->start);
    return job;
}

/* `done` will not be called. Returns false if it still waited, and so will never be sent. */
static bool queue_cancel(struct job *job)
{
    bool was_started = atomic_exchange(&job->is_claimed, true);
    struct queue *queue = job->queue;
    struct loop *home = job->home;
    pthread_mutex_lock(&queue->lock);
    job->home = NULL;
    pthread_mutex_unlock(&queue->lock);
    loop_withdraw(home, &job->reply);
    /* The message takes over the worker's reference. */
    loop_post(queue->link.loop, &job->cancel);
    return was_started;
}

void subgraph_log_failure(const struct subgraph_link *link, struct str reason)
{
    log_limited(LOG_LEVEL_WARN, "A subgraph gave no answer", LOG_STR("subgraph", link->endpoint->name),
                LOG_STR("reason", reason));
}

uint32_t subgraph_allowed_ms(const struct subgraph_link *link, uint64_t deadline_ms)
{
    uint64_t now_ms = loop_now_ms(link->loop);
    uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
    return left_ms < link->timeout_ms ? (uint32_t)left_ms : link->timeout_ms;
}

struct fetch_result subgraph_time_out(const struct subgraph_link *link, uint32_t allowed_ms,
                                      char reason[TIMEOUT_REASON_BYTES])
{
    endpoint_note_failure(link->endpoint, loop_now_ms(link->loop));
    (void)snprintf(reason, TIMEOUT_REASON_BYTES, "the request timed out after %u ms", allowed_ms);
    subgraph_log_failure(link, str_from(reason));
    return (struct fetch_result){ .code = "GATEWAY_TIMEOUT", .reason = str_from(reason), .timed_out = true };
}

static void on_timer(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, timer);
    if (call->refusal) {
        finish(call, call->refusal);
        return;
    }
    bool may_have_left = subgraph_call_cancel(call);
    char reason[TIMEOUT_REASON_BYTES];
    struct fetch_result result = subgraph_time_out(call->link, call->allowed_ms, reason);
    /* An earlier attempt of a query may have left. */
    result.is_unsent = !may_have_left && call->is_mutation;
    call->done(call->context, &result);
}

void subgraph_call_start(struct subgraph_call *call, const struct subgraph_link *link,
                         const struct outgoing *outgoing)
{
    static const struct fetch_result open_breaker = {
        .code = "SUBREQUEST_HTTP_ERROR",
        .reason = STR_INIT("the circuit breaker is open after repeated failures"),
        .is_unsent = true,
    };
    uint64_t now_ms = loop_now_ms(link->loop);
    call->link = link;
    call->is_mutation = outgoing->is_mutation;
    call->allowed_ms = subgraph_allowed_ms(link, outgoing->deadline_ms);
    call->deadline_ms = now_ms + call->allowed_ms;
    call->timer.on_expiry = on_timer;

    if (!breaker_admits(&link->endpoint->breaker, now_ms))
        call->refusal = &open_breaker;
    else if (link->client)
        send_first(call, outgoing);
    else if (!(call->job = queue_send(call, outgoing)))
        call->refusal = &fetch_out_of_memory;
    if (call->refusal || !outgoing->is_untimed)
        loop_arm_timer(link->loop, &call->timer, call->refusal ? 0 : call->allowed_ms);
}

bool subgraph_call_cancel(struct subgraph_call *call)
{
    loop_cancel_timer(call->link->loop, &call->timer);
    if (call->job)
        return queue_cancel(call->job);
    http_client_abort(&call->http);
    loop_cancel_timer(call->link->loop, &call->backoff);
    buffer_free(&call->compressed);
    return call->http.was_sent;
}
