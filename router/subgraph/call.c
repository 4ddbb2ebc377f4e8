#include "router/subgraph/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/simd.h"
#include "router/metrics/metrics.h"
#include "router/subgraph/queue.h"

enum {
    MAX_BACKOFF_DOUBLINGS = 6,
    /* A restarting subgraph is tried after a fraction of the time waited so far, within these bounds. */
    RESTART_POLL_FRACTION = 8,
    MIN_RESTART_POLL_MS = 10,
    MAX_RESTART_POLL_MS = 250,
    /* A server that is stopping drops its connections a moment before it refuses new ones. */
    STOPPING_MS = 100,
};

static METRIC retries = { COUNTER("router_subgraph_retries_total", "Attempts after the first."),
                          { SUBGRAPH_LABEL } };
static METRIC breaker_openings = { COUNTER("router_subgraph_circuit_breaker_opened_total",
                                           "Times that the circuit breaker opened."),
                                   { SUBGRAPH_LABEL } };
static METRIC shed_fetches = { COUNTER(
                                   "router_subgraph_shed_requests_total",
                                   "Fetches that were refused unsent because the subgraph was overloaded."),
                               { SUBGRAPH_LABEL } };
static METRIC large_answers = { COUNTER("apollo.router.limits.subgraph_response_size.exceeded",
                                        "Answers that were larger than their limit."),
                                { SUBGRAPH_LABEL } };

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
    case HTTP_FAILURE_TLS:
    case HTTP_FAILURE_STALE:
    case HTTP_FAILURE_REFUSED:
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

/* For an attempt that is given up. It is the subgraph's failure only if that had its time, and not if another
 * subgraph or the queue used it up. For any thread. */
static void note_silence(struct subgraph_call *call, uint64_t now_ms)
{
    uint64_t asked_ms = call->asked_ms;
    if (call->link->endpoint->breaker.max_failures > 0 && asked_ms > 0 &&
        now_ms >= asked_ms + call->link->overdue_ms &&
        atomic_compare_exchange_strong(&call->asked_ms, &asked_ms, 0))
        endpoint_note_failure(call->link->endpoint, now_ms);
}

/* Up to half as much again at random, so that requests that failed together do not return together. */
static uint64_t with_jitter(const struct subgraph_call *call, uint64_t least_ms)
{
    uint64_t noise = hash_bytes(STR("backoff"), (uintptr_t)call + loop_now_us(call->link->loop));
    return least_ms + noise % (least_ms / 2 + 1);
}

static void attempt(struct subgraph_call *call, uint64_t now_ms)
{
    unsigned sends = atomic_load_explicit(&call->sends, memory_order_relaxed);
    unsigned waited_ms = (unsigned)(MAX(now_ms, call->began_ms) - call->began_ms);
    if (sends == 0)
        atomic_store_explicit(&call->first_sent_ms, waited_ms, memory_order_relaxed);
    atomic_store_explicit(&call->last_sent_ms, waited_ms, memory_order_relaxed);
    atomic_store_explicit(&call->sends, sends + 1, memory_order_release);
    atomic_store_explicit(&call->asked_ms, now_ms, memory_order_relaxed);
    http_client_send(call->link->client, &call->http);
}

static void on_retry(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, backoff);
    metrics_add(&retries, call->link->endpoint->label, 1);
    call->attempts++;
    attempt(call, loop_now_ms(call->link->loop));
}

static bool may_send_again(const struct subgraph_call *call, const struct http_outcome *outcome)
{
    return call->http.request.is_repeatable || outcome->is_unsent;
}

static bool schedule_retry(struct subgraph_call *call, const struct http_outcome *outcome)
{
    struct endpoint *endpoint = call->link->endpoint;
    if (call->attempts >= endpoint->max_attempts || !may_send_again(call, outcome) || !is_outage(outcome) ||
        breaker_is_open(&endpoint->breaker))
        return false;
    uint64_t now_ms = loop_now_ms(call->link->loop);
    uint64_t delay_ms =
        with_jitter(call, (uint64_t)endpoint->backoff_ms << MIN(call->attempts - 1, MAX_BACKOFF_DOUBLINGS));
    if (now_ms + delay_ms >= call->deadline_ms || !retry_budget_spend(&endpoint->retry_budget, now_ms))
        return false;
    log_debug("Retrying a subgraph request", LOG_STR("subgraph", endpoint->name),
              LOG_INT("status", outcome->status), LOG_STR("reason", outcome->reason));
    call->backoff.on_expiry = on_retry;
    loop_arm_timer(call->link->loop, &call->backoff, delay_ms);
    return true;
}

static inline void finish(struct subgraph_call *call, const struct fetch_result *result)
{
    loop_cancel_timer(call->link->loop, &call->timer);
    if (!result->body && !result->out_of_memory)
        subgraph_log_failure(call->link, result->reason);
    call->done(call->context, result);
}

static void note_delays(const struct subgraph_call *call, struct fetch_result *result)
{
    unsigned sends = call->sends;
    result->queued_ms = sends > 0 ? call->first_sent_ms : result->queued_ms;
    if (sends > 1) {
        result->resends = sends - 1;
        result->retried_ms = call->last_sent_ms - result->queued_ms;
    }
}

static void report(struct subgraph_call *call, const struct http_outcome *outcome)
{
    if (call->compressed.data)
        buffer_free(&call->compressed);
    if (outcome->failure == HTTP_FAILURE_TOO_LARGE)
        metrics_add(&large_answers, call->link->endpoint->label, 1);
    struct fetch_result result = {
        .body = outcome->body,
        .status = outcome->body ? outcome->status : 0,
        .content_type = outcome->content_type,
        .headers = outcome->headers,
        .code = "SUBREQUEST_HTTP_ERROR",
        .reason = outcome->reason,
        .is_unsent =
            outcome->is_unsent && !call->http.request.is_repeatable, /* or an earlier attempt may have left */
        .out_of_memory = outcome->failure == HTTP_FAILURE_OUT_OF_MEMORY,
    };
    note_delays(call, &result);
    finish(call, &result);
}

/* `is_news` unless the breaker has counted the attempt already. */
static void conclude(struct subgraph_call *call, const struct http_outcome *outcome, bool is_news)
{
    if (is_news)
        note_health(call->link, outcome);
    if (!schedule_retry(call, outcome))
        report(call, outcome);
}

static void on_restart_poll(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, backoff);
    const struct fetch_result *pending_failure = call->pending_failure;
    const struct restart_grace *grace = &call->link->endpoint->grace;
    call->pending_failure = NULL;
    if (!pending_failure || grace->refused_ms + STOPPING_MS >= call->restart_wait_began_ms)
        attempt(call, loop_now_ms(call->link->loop));
    else
        conclude(call, &(struct http_outcome){ HTTP_FAILURE_BROKEN, .reason = pending_failure->reason },
                 true);
    fetch_result_free(pending_failure);
}

/* Whether the failed call now waits for its subgraph to come back. A refused connection shows that it is
 * away. A broken one may only be its first sign, so a query goes again once, if no answer
 * had begun and no retry would follow. Otherwise it goes again only if someone is refused meanwhile. */
static bool await_restart(struct subgraph_call *call, const struct http_outcome *outcome)
{
    struct endpoint *endpoint = call->link->endpoint;
    struct restart_grace *grace = &endpoint->grace;
    uint64_t now_ms = loop_now_ms(call->link->loop);
    bool is_broken = outcome->failure == HTTP_FAILURE_BROKEN;
    bool is_refused = outcome->failure == HTTP_FAILURE_UNREACHABLE || (is_broken && outcome->is_unsent);
    if (is_refused)
        restart_grace_note_refusal(grace, now_ms);
    if (!(is_refused || is_broken) || !may_send_again(call, outcome) || call->is_subscription)
        return false;

    if (call->restart_wait_began_ms == 0)
        call->restart_wait_began_ms = now_ms;
    uint64_t ends_ms = grace->ends_ms;
    ends_ms = MIN(ends_ms, call->restart_wait_began_ms + grace->length_ms);
    uint64_t poll_ms =
        MIN(MIN_RESTART_POLL_MS + (now_ms - call->restart_wait_began_ms) / RESTART_POLL_FRACTION,
            MAX_RESTART_POLL_MS);
    uint64_t due_ms = now_ms + with_jitter(call, is_refused ? poll_ms : STOPPING_MS);
    due_ms = MIN(due_ms, ends_ms);
    if (now_ms >= ends_ms || due_ms >= call->deadline_ms)
        return false;

    if (!is_refused && (outcome->is_cut_short || call->was_resent || endpoint->max_attempts > 1))
        call->pending_failure = fetch_result_copy(&(struct fetch_result){ .reason = outcome->reason });
    call->was_resent |= !is_refused;
    call->backoff.on_expiry = on_restart_poll;
    loop_arm_timer(call->link->loop, &call->backoff, due_ms - now_ms);
    return true;
}

/* Out of line, so that a plain answer does not pay for its registers. */
__attribute__((noinline)) static void weigh_outcome(struct subgraph_call *call,
                                                    const struct http_outcome *outcome)
{
    bool is_news = call->link->endpoint->breaker.max_failures > 0 && atomic_exchange(&call->asked_ms, 0) > 0;
    if (outcome->body || !await_restart(call, outcome))
        conclude(call, outcome, is_news);
}

static void on_outcome(struct http_call *http, const struct http_outcome *outcome)
{
    struct subgraph_call *call = CONTAINER_OF(http, struct subgraph_call, http);
    struct endpoint *endpoint = call->link->endpoint;
    bool is_good = outcome->body && outcome->status < 500;
    if (is_good)
        restart_grace_note_answer(&endpoint->grace);
    if (is_good && endpoint->breaker.max_failures == 0)
        report(call, outcome);
    else
        weigh_outcome(call, outcome);
}

/* For a call that has its link and its deadline. */
static ALWAYS_INLINE void send_first(struct subgraph_call *call, const struct outgoing *outgoing,
                                     uint64_t now_ms)
{
    struct endpoint *endpoint = call->link->endpoint;
    struct http_request *request = &call->http.request;
    call->attempts = 1;
    call->is_subscription = outgoing->is_subscription;
    call->http.done = on_outcome;
    *request = (struct http_request){ .body = outgoing->body,
                                      .coding = outgoing->coding,
                                      .headers = outgoing->headers,
                                      .is_repeatable = !outgoing->is_mutation,
                                      .source = outgoing->source };
    /* Without the memory to compress it, the body goes as it is. */
    if (endpoint->compression != request->coding && !request->source &&
        coding_compress(endpoint->compression, request->body, &call->compressed)) {
        request->body = buffer_str(&call->compressed);
        request->coding = endpoint->compression;
    }
    if (endpoint->max_attempts > 1)
        retry_budget_note_request(&endpoint->retry_budget);
    attempt(call, now_ms);
}

/* A subgraph goes on working for a client that has left, so that job keeps its place under the cap. But a
 * subgraph that never answers must not keep it for ever. */
enum { ABANDONED_TIMEOUT_MS = 30000 };

/* A call that a queue makes for a worker. Each of the two holds a reference, so either may leave first. */
struct job {
    atomic_uint references;
    struct queue *queue;
    const struct outgoing *outgoing;
    /* By the first of the queue, to send or refuse it, and the worker, to cancel it. */
    atomic_bool is_claimed;
    struct loop *home; /* the worker's; NULL once cancelled. Under the queue's lock */
    struct loop_message start, cancel, reply;
    struct subgraph_call *owner;

    /* The queue's, until it has replied. */
    struct queue_ticket ticket;
    struct timer abandoned;
    struct subgraph_link link;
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

static void remove_job(struct job *job, bool was_answered)
{
    subgraph_call_cancel(&job->call);
    queue_leave(job->queue, &job->ticket, was_answered);
    loop_cancel_timer(job->link.loop, &job->abandoned);
    release(job);
}

static void on_job_result(void *context, const struct fetch_result *result)
{
    struct job *job = context;
    job->result = fetch_result_copy(result);
    pthread_mutex_lock(&job->queue->lock);
    if (job->home)
        loop_post(job->home, &job->reply);
    pthread_mutex_unlock(&job->queue->lock);
    remove_job(job, result->body && job->call.attempts == 1 && job->call.restart_wait_began_ms == 0);
}

static void on_turn(struct queue_ticket *ticket, bool has_place)
{
    struct job *job = CONTAINER_OF(ticket, struct job, ticket);
    const struct fetch_result too_late = {
        .code = "GATEWAY_TIMEOUT",
        .reason = STR_INIT(
            "the request was not sent, since it waited too long for a connection to be answered in time"),
        .timed_out = true,
        .is_unsent = true,
        .queued_ms = (uint32_t)(MAX(loop_now_ms(job->link.loop), job->call.began_ms) - job->call.began_ms),
    };
    if (atomic_exchange(&job->is_claimed, true)) {
        remove_job(job, false);
    } else if (has_place) {
        pthread_mutex_lock(&job->queue->lock);
        if (job->home && job->outgoing->is_queued)
            *job->outgoing->is_queued = false;
        pthread_mutex_unlock(&job->queue->lock);
        send_first(&job->call, job->outgoing, loop_now_ms(job->link.loop));
    } else {
        subgraph_count_shed(&job->link);
        finish(&job->call, &too_late);
    }
}

static void on_start(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, start);
    queue_join(job->queue, &job->ticket);
}

static void on_abandoned_timeout(struct timer *timer)
{
    remove_job(CONTAINER_OF(timer, struct job, abandoned), false);
}

static void on_overdue(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, timer);
    note_silence(call, loop_now_ms(call->link->loop));
}

/* Nothing more is sent, but an answer that is on its way is waited for, and has the whole time-out to come.
 */
static void on_cancel(struct loop_message *message)
{
    struct job *job = CONTAINER_OF(message, struct job, cancel);
    struct subgraph_call *call = &job->call;
    if (call->http.state == HTTP_CALL_CARRIED && call->http.was_sent) {
        uint64_t now_ms = loop_now_ms(job->link.loop);
        uint64_t overdue_ms = call->asked_ms + job->link.timeout_ms;
        call->http.request.is_repeatable = false;
        call->deadline_ms = 0;
        loop_arm_timer(job->link.loop, &call->timer, MAX(overdue_ms, now_ms) - now_ms);
        loop_arm_timer(job->link.loop, &job->abandoned, ABANDONED_TIMEOUT_MS);
    } else if (list_is_linked(&job->ticket.link)) {
        remove_job(job, false);
    }
    release(job);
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
        /* By the age of the client's request, so that one which has had some work done is not dropped
           halfway. */
        .ticket = { on_turn, outgoing->deadline_ms, owner->began_ms, owner->deadline_ms,
                    .is_mutation = outgoing->is_mutation },
        .abandoned.on_expiry = on_abandoned_timeout,
        .link = *owner->link,
        .call = { on_job_result, job, &job->link, .began_ms = owner->began_ms,
                  .deadline_ms = owner->deadline_ms, .timer.on_expiry = on_overdue },
    };
    job->link.loop = queue->loop;
    job->link.client = queue->client;
    loop_post(queue->loop, &job->start);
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
    note_silence(&job->call, loop_now_ms(home));
    /* The message takes over the worker's reference. */
    loop_post(queue->loop, &job->cancel);
    return was_started;
}

void subgraph_log_failure(const struct subgraph_link *link, struct str reason)
{
    log_limited(LOG_LEVEL_WARN, "A subgraph gave no answer", LOG_STR("subgraph", link->endpoint->name),
                LOG_STR("reason", reason));
}

void subgraph_count_shed(const struct subgraph_link *link)
{
    metrics_add(&shed_fetches, link->endpoint->label, 1);
}

uint64_t subgraph_start_clock(const struct subgraph_link *link, struct outgoing *outgoing, uint64_t now_ms)
{
    if (outgoing->began_ms == 0)
        outgoing->began_ms = now_ms;
    return MIN(outgoing->began_ms + link->timeout_ms, MAX(outgoing->deadline_ms, outgoing->began_ms));
}

struct fetch_result subgraph_time_out(const struct subgraph_link *link, uint64_t allowed_ms,
                                      char reason[TIMEOUT_REASON_BYTES])
{
    (void)snprintf(reason, TIMEOUT_REASON_BYTES, "the request timed out after %" PRIu64 " ms", allowed_ms);
    subgraph_log_failure(link, str_from(reason));
    return (struct fetch_result){ .code = "GATEWAY_TIMEOUT", .reason = str_from(reason), .timed_out = true };
}

/* A mutation that has left will run, so the time that it waited is not held against it. Nor is the time
 * for which the subgraph has gone on reading its source. */
static bool extend_time(struct subgraph_call *call)
{
    uint64_t asked_ms = call->job ? call->job->call.asked_ms : call->asked_ms;
    const struct body_source *source = call->job ? call->job->outgoing->source : call->http.request.source;
    uint64_t deadline_ms = MIN(asked_ms + call->link->timeout_ms, call->last_deadline_ms) +
                           body_source_progress_ms(source, asked_ms);
    uint64_t now_ms = loop_now_ms(call->link->loop);
    if (!call->is_mutation || asked_ms == 0 || deadline_ms <= now_ms)
        return false;
    loop_arm_timer(call->link->loop, &call->timer, deadline_ms - now_ms);
    return true;
}

static void on_timer(struct timer *timer)
{
    struct subgraph_call *call = CONTAINER_OF(timer, struct subgraph_call, timer);
    if (call->refusal) {
        finish(call, call->refusal);
    } else if (!extend_time(call)) {
        char reason[TIMEOUT_REASON_BYTES];
        struct fetch_result result =
            subgraph_time_out(call->link, call->deadline_ms - call->began_ms, reason);
        result.queued_ms = (uint32_t)(call->deadline_ms - call->began_ms);
        note_delays(call->job ? &call->job->call : call, &result);
        /* Unless it is still queued, an earlier attempt of a query may have left. */
        result.is_unsent = !subgraph_call_cancel(call) && (call->is_mutation || call->job);
        call->done(call->context, &result);
    }
}

void subgraph_call_start(struct subgraph_call *call, const struct subgraph_link *link,
                         struct outgoing *outgoing)
{
    static const struct fetch_result open_breaker = {
        .code = "SUBREQUEST_HTTP_ERROR",
        .reason = STR_INIT("the circuit breaker is open after repeated failures"),
        .is_unsent = true,
    };
    uint64_t now_ms = loop_now_ms(link->loop);
    call->link = link;
    call->is_mutation = outgoing->is_mutation;
    call->deadline_ms = subgraph_start_clock(link, outgoing, now_ms);
    call->began_ms = outgoing->began_ms;
    call->last_deadline_ms = outgoing->deadline_ms;
    call->timer.on_expiry = on_timer;

    if (link->endpoint->breaker.max_failures > 0 && !breaker_admits(&link->endpoint->breaker, now_ms))
        call->refusal = &open_breaker;
    else if (link->client)
        send_first(call, outgoing, now_ms);
    else if (!(call->job = queue_send(call, outgoing)))
        call->refusal = &fetch_out_of_memory;
    if (call->refusal || !outgoing->is_untimed)
        loop_arm_timer(link->loop, &call->timer, call->refusal ? 0 : MAX(call->deadline_ms, now_ms) - now_ms);
}

bool subgraph_call_cancel(struct subgraph_call *call)
{
    loop_cancel_timer(call->link->loop, &call->timer);
    if (call->job)
        return queue_cancel(call->job);
    note_silence(call, loop_now_ms(call->link->loop));
    fetch_result_free(call->pending_failure);
    http_client_abort(&call->http);
    loop_cancel_timer(call->link->loop, &call->backoff);
    buffer_free(&call->compressed);
    return call->http.was_sent;
}
