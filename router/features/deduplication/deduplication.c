/* Lets equal queries that are in flight, on any worker, share one request to their subgraph.
 *
 * That request is a fetch of its own, a flight, which has no client. It runs on the worker that began it, for
 * as long as any fetch waits for it. */
#include <pthread.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/memory.h"
#include "router/config/setting.h"
#include "router/core/sharing.h"
#include "router/features/deduplication/executions.h"

static struct settings_table table = TRAFFIC_SWITCH(
    "deduplicate_query", "Identical queries in flight share one fetch, if their headers are equal too.");

struct flight {
    struct worker_state *worker_state;
    struct fetch *fetch;
    struct loop_message abandon; /* from the last waiter to leave */
    const struct endpoint *endpoint;
    const struct outgoing *outgoing;
    uint64_t joinable_until_ms;
    atomic_bool is_queued;

    /* Under the lock. */
    uint64_t mutations_before; /* that had ended before it was sent */
    struct hash_entry entry;
    struct list waiters;
};

struct waiter {
    struct fetch *fetch;
    uint64_t deadline_ms;
    bool has_joined; /* a flight that another began */
    struct timer timer;
    struct loop_message reply;

    /* Under the lock. */
    struct flight *flight; /* NULL once it has replied */
    struct list_link link;
    const struct fetch_result *result; /* NULL if the fetch is to ask for itself */
};

/* Messages are posted under it too, so that their receiver can withdraw them, and leave. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table joinable;

static struct loop *loop_of(const struct worker_state *worker_state)
{
    return worker_state->host->loop;
}

static void destroy(struct flight *flight)
{
    pthread_mutex_lock(&lock);
    if (joinable.count == 0)
        hash_table_free(&joinable);
    pthread_mutex_unlock(&lock);
    loop_withdraw(loop_of(flight->worker_state), &flight->abandon);
    flight->worker_state->host->awaited_replies--;
    worker_state_release(flight->worker_state);
    outgoing_free(flight->outgoing);
    memory_free(flight, sizeof *flight);
}

static void on_abandoned(struct loop_message *message)
{
    struct flight *flight = CONTAINER_OF(message, struct flight, abandon);
    fetch_cancel(flight->fetch);
    destroy(flight);
}

/* A cookie may start a session, so its answer serves one waiter, and each of the others asks for itself. */
static void on_landed(struct fetch *fetch)
{
    struct flight *flight = fetch->context;
    const struct fetch_result *result = fetch->result;
    bool sets_cookie = http_headers_find(result->headers, STR("set-cookie")) != NULL;
    pthread_mutex_lock(&lock);
    hash_table_remove(&joinable, &flight->entry);
    for (struct list_link *link; (link = list_first(&flight->waiters));
         result = sets_cookie ? NULL : result) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        list_remove(link);
        waiter->flight = NULL;
        waiter->result = result ? fetch_result_copy(result) : NULL;
        loop_post(loop_of(waiter->fetch->worker_state), &waiter->reply);
    }
    pthread_mutex_unlock(&lock);
    destroy(flight);
}

/* Under the lock. The flight is yet to be started. NULL if memory ran out. */
static struct flight *create(const struct waiter *waiter, uint64_t hash)
{
    const struct fetch *first = waiter->fetch;
    struct flight *flight = memory_alloc(sizeof *flight);
    const struct outgoing *outgoing = flight ? outgoing_copy(&first->outgoing) : NULL;
    struct fetch *fetch = outgoing ? fetch_create(first->worker_state, first->subgraph, PHASE_SIGN) : NULL;
    if (!fetch) {
        outgoing_free(outgoing);
        memory_free(flight, sizeof *flight);
        return NULL;
    }
    *flight = (struct flight){
        .worker_state = worker_state_retain(first->worker_state),
        .fetch = fetch,
        .abandon.deliver = on_abandoned,
        .endpoint = fetch_link(first)->endpoint,
        .outgoing = outgoing,
        .is_queued = fetch_link(first)->endpoint->queue != NULL,
        .mutations_before = fetch_ended_mutations,
        /* Otherwise newcomers could keep a flight that hangs alive for ever. */
        .joinable_until_ms = waiter->deadline_ms,
        .entry.hash = hash,
    };
    list_init(&flight->waiters);
    (void)hash_table_add(&joinable, &flight->entry);
    first->worker_state->host->awaited_replies++;
    fetch->outgoing = *outgoing;
    fetch->outgoing.is_untimed = true;
    fetch->outgoing.is_queued = &flight->is_queued;
    fetch->done = on_landed;
    fetch->context = flight;
    return flight;
}

/* Under the lock. A mutation at any subgraph outdates a flight, since subgraphs often share a database. */
static struct flight *find_equal(const struct fetch *fetch, uint64_t hash)
{
    HASH_TABLE_EACH (flight, &joinable, hash, struct flight, entry) {
        if (flight->endpoint != fetch_link(fetch)->endpoint ||
            !str_equal(flight->outgoing->body, fetch->outgoing.body) ||
            !sharing_headers_equal(fetch_settings(fetch), flight->outgoing->headers, fetch->outgoing.headers))
            continue;
        uint64_t mutations = fetch_ended_mutations; /* first, since the queue may send it at any moment */
        if (flight->is_queued)
            flight->mutations_before = mutations;
        if (flight->mutations_before == mutations &&
            loop_now_ms(loop_of(fetch->worker_state)) < flight->joinable_until_ms)
            return flight;
        hash_table_remove(&joinable, &flight->entry);
        break;
    }
    return NULL;
}

static void leave(struct fetch *fetch, void *state)
{
    struct waiter *waiter = state;
    if (!waiter->fetch)
        return;
    pthread_mutex_lock(&lock);
    struct flight *flight = waiter->flight;
    list_remove(&waiter->link);
    if (flight && list_is_empty(&flight->waiters)) {
        hash_table_remove(&joinable, &flight->entry);
        loop_post(loop_of(flight->worker_state), &flight->abandon);
    }
    pthread_mutex_unlock(&lock);
    loop_withdraw(loop_of(fetch->worker_state), &waiter->reply);
    loop_cancel_timer(loop_of(fetch->worker_state), &waiter->timer);
    fetch_result_free(waiter->result);
}

static void resume_with_shared(struct fetch *fetch, struct fetch_result result)
{
    fetch->is_shared = true;
    result.headers = sharing_answer_headers(fetch_settings(fetch), result.headers, fetch->arena);
    fetch_resume_with(fetch, result.headers.items ? &result : &fetch_out_of_memory);
}

static void on_reply(struct loop_message *message)
{
    struct waiter *waiter = CONTAINER_OF(message, struct waiter, reply);
    const struct fetch_result *result = waiter->result;
    struct fetch *fetch = waiter->fetch;
    struct loop *loop = loop_of(fetch->worker_state);
    loop_cancel_timer(loop, &waiter->timer);
    /* A queue refuses a flight by the time of the fetch that began it. One that has most of its own starts
     * over. */
    bool starts_over = result && result->timed_out && waiter->has_joined &&
                       loop_now_ms(loop) < (fetch->outgoing.began_ms + waiter->deadline_ms) / 2;
    if (starts_over)
        *waiter = (struct waiter){ 0 };
    if (!result || starts_over)
        fetch_resume(fetch);
    else if (waiter->has_joined && fetch->request)
        resume_with_shared(fetch, *result);
    else
        fetch_resume_with(fetch, result);
    fetch_result_free(result);
}

static void on_timeout(struct timer *timer)
{
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, timer);
    leave(waiter->fetch, waiter);
    char reason[TIMEOUT_REASON_BYTES];
    const struct fetch_result result = subgraph_time_out(
        fetch_link(waiter->fetch), waiter->deadline_ms - waiter->fetch->outgoing.began_ms, reason);
    fetch_resume_with(waiter->fetch, &result);
}

static enum step_result share(struct fetch *fetch, void *state)
{
    struct waiter *waiter = state;
    if (fetch->outgoing.is_mutation || fetch->outgoing.is_rewritten || waiter->fetch ||
        executions_was_refused(fetch) || breaker_is_open(&fetch_link(fetch)->endpoint->breaker))
        return STEP_CONTINUE;
    uint64_t now_ms = loop_now_ms(loop_of(fetch->worker_state));
    /* Should it have to ask again, that is within the same time-out. */
    *waiter = (struct waiter){ fetch, subgraph_start_clock(fetch_link(fetch), &fetch->outgoing, now_ms),
                               .timer.on_expiry = on_timeout, .reply.deliver = on_reply };
    uint64_t hash = sharing_hash_headers(fetch_settings(fetch), fetch->outgoing.headers,
                                         hash_bytes(fetch->outgoing.body, 0));
    pthread_mutex_lock(&lock);
    struct flight *equal = find_equal(fetch, hash);
    struct flight *flight = waiter->flight = equal ? equal : create(waiter, hash);
    if (flight)
        list_push_back(&flight->waiters, &waiter->link);
    pthread_mutex_unlock(&lock);
    if (!flight)
        return fetch_answer(fetch, &fetch_out_of_memory);

    loop_arm_timer(loop_of(fetch->worker_state), &waiter->timer, MAX(waiter->deadline_ms, now_ms) - now_ms);
    waiter->has_joined = equal;
    if (equal)
        count_shared_fetches(fetch_link(fetch), 1);
    else
        fetch_start(flight->fetch);
    return STEP_SUSPEND;
}

static bool shares_queries(const struct generation *generation, uint32_t subgraph)
{
    return config_switch_is_on(generation->subgraph_settings[subgraph], &table);
}

static bool shares_any(const struct generation *generation)
{
    for (uint32_t i = 0; i < generation->subgraphs->count; i++)
        if (shares_queries(generation, i))
            return true;
    return false;
}

static const struct step steps[] = {
    { PHASE_DISPATCH, shares_any, .request = { executions_join, .end = executions_leave } },
    { PHASE_GUARD, .fetch = { executions_begin_fetch, executions_end_fetch, .applies_to = shares_queries,
                              .follow = fetch_follow_idly } },
    { PHASE_OBSERVE,
      .fetch = { executions_count_fetch, .applies_to = shares_queries, .follow = fetch_follow_idly } },
    { PHASE_SHARE, .fetch = { share, NULL, leave, sizeof(struct waiter), .applies_to = shares_queries } },
    { PHASE_WRITTEN, shares_any, .payload.run = executions_publish },
    { 0 },
};

struct feature deduplication_feature = { .settings = &table, .steps = steps };
