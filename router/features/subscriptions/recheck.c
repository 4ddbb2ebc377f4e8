/* After a reload, each goes through the new generation's checks, as if its client had just sent it. One that
 * passes, and would be asked for and written as before, goes on without losing an event, and lets go of the
 * old generation. Any other ends, and its client is told to reconnect. So it is for one with a token, after a
 * key set has changed, and for one with a session, after a logout and as its verdict expires. */
#include "router/features/subscriptions/subscriber.h"

#define CODE_TOKEN_EXPIRED "SUBSCRIPTION_JWT_EXPIRED"

enum {
    RECHECKS_PER_TURN = 64, /* each may have a signature to verify */
    MAX_TOKEN_WATCH_MS = 60 * 1000,
};

struct probe {
    struct request request;
    struct arena arena; /* holds the probe itself */
    struct subscriber *subscriber;
    void (*then)(struct subscriber *subscriber); /* NULL if the probe was abandoned */
};

void subscriber_set_stale(struct subscriber *subscriber, bool is_stale)
{
    struct subscribers *all = subscriber->group->all;
    subscriber->is_stale = is_stale;
    list_remove(&subscriber->link);
    list_push_back(is_stale ? &all->stale : &all->current, &subscriber->link);
    if (is_stale)
        loop_defer(all->host->loop, &all->recheck);
}

/* The wait is made in parts: keys may change, and the loop's clock is not the one that tokens expire by. */
static void watch_token(struct subscriber *subscriber)
{
    uint64_t left_ms = caller_time_left_ms(&subscriber->caller);
    uint64_t recheck_ms = subscriber->caller.recheck_ms,
             now_ms = loop_now_ms(subscriber->request->host->loop);
    if (recheck_ms > 0 && !subscriber->is_stale)
        left_ms = recheck_ms > now_ms ? recheck_ms - now_ms : 0;
    uint32_t heartbeat_ms = request_config(subscriber->request)->streams.heartbeat_ms;
    uint32_t part_ms = heartbeat_ms < MAX_TOKEN_WATCH_MS ? heartbeat_ms : MAX_TOKEN_WATCH_MS;
    loop_arm_timer(subscriber->request->host->loop, &subscriber->token_timer,
                   left_ms < part_ms ? left_ms : part_ms);
}

static void on_token_timer(struct timer *timer)
{
    struct subscriber *subscriber = CONTAINER_OF(timer, struct subscriber, token_timer);
    struct request *request = subscriber->request;
    if (caller_time_left_ms(&subscriber->caller) == 0) {
        request_interrupt(request, CODE_TOKEN_EXPIRED,
                          "The token has expired. Reconnect with a new one, and subscribe again.");
        return;
    }
    uint64_t recheck_ms = subscriber->caller.recheck_ms;
    bool is_due = recheck_ms > 0 && recheck_ms <= loop_now_ms(request->host->loop);
    if (!subscriber->is_stale && (is_due || caller_is_outdated(&subscriber->caller)))
        subscriber_set_stale(subscriber, true);
    watch_token(subscriber);
}

void subscriber_follow_caller(struct subscriber *subscriber, const struct caller *caller)
{
    if (!caller) {
        subscriber->caller = (struct caller){ 0 };
        loop_cancel_timer(subscriber->request->host->loop, &subscriber->token_timer);
        return;
    }
    subscriber->token_timer.on_expiry = on_token_timer;
    subscriber->caller = (struct caller){ .valid_until_s = caller->valid_until_s,
                                          .recheck_ms = caller->recheck_ms,
                                          .current_version = caller->current_version,
                                          .version = caller->version };
    watch_token(subscriber);
}

static void recheck_later(struct subscriber *subscriber)
{
    subscriber_set_stale(subscriber, true);
}

static void end_as_changed(struct subscriber *subscriber)
{
    struct request *request = subscriber->request;
    bool has_new_schema = request->worker_state->generation->supergraph_hash !=
                          request->host->worker_state->generation->supergraph_hash;
    if (request->worker_state != request->host->worker_state)
        subscriber->end_reason = has_new_schema ? END_SCHEMA_RELOAD : END_CONFIG_RELOAD;
    if (request->worker_state == request->host->worker_state)
        request_interrupt(
            request, CODE_TOKEN_EXPIRED,
            subscriber->caller.recheck_ms > 0
                ? "The session has ended or changed. Reconnect, and subscribe again."
                : "The token is no longer valid. Reconnect with a new one, and subscribe again.");
    else if (has_new_schema)
        request_interrupt(request, "SUBSCRIPTION_SCHEMA_RELOAD",
                          "The schema has changed in a way that affects this subscription. Reconnect, and "
                          "subscribe again.");
    else
        request_interrupt(request, "SUBSCRIPTION_CONFIG_RELOAD",
                          "The router's configuration has changed in a way that affects this subscription. "
                          "Reconnect, and subscribe again.");
}

static void end_as_unchecked(struct subscriber *subscriber)
{
    request_interrupt(subscriber->request, "AUTH_UNAVAILABLE",
                      "The router cannot find out whether the session still holds. Subscribe again later.");
}

static void resume_events(struct subscriber *subscriber)
{
    subscriber_send_queued(subscriber, false);
    if (subscriber->queue.count > 0 && subscriber_may_be_logged_out(subscriber))
        subscriber_set_stale(subscriber, true);
    worker_group_resume_ending(subscriber->group);
}

/* A subgraph that was given the session's cookie still takes the stream for that of the first subject. */
static bool has_same_subject(const struct subscriber *subscriber, const struct caller *caller)
{
    return subscriber->caller.recheck_ms == 0 ||
           (caller && caller->current_version == subscriber->caller.current_version);
}

/* Moves the subscriber to the probe's worker state, if it means the same there. */
static bool renew_subscriber(struct subscriber *subscriber, struct request *probe)
{
    struct subscription_spec spec;
    if (!subscription_settings(request_config(probe))->enabled ||
        !has_same_subject(subscriber, probe->caller) ||
        subscriber_make_spec(probe, probe->arena, &spec) != SPEC_MADE ||
        !digest_equal(&spec.group_key, &subscriber->group->entry.key) ||
        !worker_group_renew(subscriber->group, &spec))
        return false;
    struct worker_state *old = subscriber->request->worker_state;
    subscriber->request->worker_state = worker_state_retain(probe->worker_state);
    worker_state_release(old);
    subscriber_set_stale(subscriber, false);
    subscriber_follow_caller(subscriber, probe->caller);
    subscriber_watch_lifetime(subscriber);
    return true;
}

static bool take_verdict(struct request *request, struct payload *payload)
{
    struct probe *probe = CONTAINER_OF(request, struct probe, request);
    buffer_free(&payload->json);
    if (request->worker_state != request->host->worker_state || request->host->is_stopping)
        probe->then = recheck_later;
    else if (payload->outcome == OUTCOME_OVERLOADED && probe->subscriber->caller.recheck_ms > 0)
        probe->then = end_as_unchecked;
    else if (payload->kind != PAYLOAD_EVENT || !renew_subscriber(probe->subscriber, request))
        probe->then = end_as_changed;
    else
        probe->then = resume_events;
    return true;
}

static void end_probe(struct request *request)
{
    struct probe *probe = CONTAINER_OF(request, struct probe, request);
    probe->subscriber->probe = NULL;
    if (probe->then)
        probe->then(probe->subscriber);
    arena_free(&probe->arena);
}

static void recheck(struct subscriber *subscriber)
{
    static const struct request_adapter adapter = { take_verdict, end_probe };
    struct request *own = subscriber->request;
    struct arena arena = { 0 };
    struct probe *probe = arena_alloc(&arena, sizeof *probe);
    if (!probe) {
        end_as_changed(subscriber);
        return;
    }
    *probe = (struct probe){
        .request = { .adapter = &adapter,
                     .arena = &probe->arena,
                     .requester = own->requester,
                     .params = own->params,
                     .headers = own->requester ? *own->requester->headers : own->headers,
                     .can_subscribe = true,
                     .connection_init = own->connection_init,
                     .label_seed = own->label_seed },
        .arena = arena,
        .subscriber = subscriber,
    };
    subscriber->probe = &probe->request;
    request_run(&probe->request, own->host, host_chains(own->host)->recheck);
}

void subscribers_recheck_some(struct loop_task *task)
{
    struct subscribers *all = CONTAINER_OF(task, struct subscribers, recheck);
    for (int count = 0; count < RECHECKS_PER_TURN; count++) {
        struct list_link *link = list_first(&all->stale);
        if (!link)
            return;
        list_remove(link);
        recheck(CONTAINER_OF(link, struct subscriber, link));
    }
    loop_defer(all->host->loop, task);
}
