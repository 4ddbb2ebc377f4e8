/* Subscriptions leave the request chain once they have passed its checks. This file has each worker's open
 * ones; event_group.h says how events reach them. A client that is behind has a queue of its own, and is cut
 * off when that is full. */
#include "router/features/subscriptions/callback_upstream.h"
#include "router/features/subscriptions/subscriber.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"

static const char *const end_reasons[] = {
    NULL, "server_close", "subgraph_error", "client_disconnect", "schema_reload", "config_reload"
};
static METRIC rejected = { REJECTED_SUBSCRIPTIONS,
                           { FIXED_LABEL("reason", "max_opened_subscriptions_limit_reached") } };
static METRIC ended = { COUNTER("apollo.router.operations.subscriptions.terminated.client",
                                "Subscriptions of clients that have ended."),
                        { SUBGRAPH_LABEL, WORD_LABEL("reason", end_reasons) } };
static struct metric_texts operation_names;
static METRIC open_subscriptions = { UP_DOWN_COUNTER("apollo.router.opened.subscriptions",
                                                     "Subscriptions of clients."),
                                     { TEXT_LABEL("graphql.operation.name", &operation_names) } };
static METRIC cut_off = { COUNTER("router_subscriptions_cut_off_total",
                                  "Subscriptions that were ended because their queue was full.") };

enum {
    SUBSCRIBERS_PER_TURN = 256, /* each costs a system call, and the worker has requests to serve as well */
    MAX_CALLBACK_CONNECTIONS = 4096,
};

static atomic_uint opened; /* over all workers */

static struct subscribers *subscribers_of(const struct request *request)
{
    const struct subscriptions_state *own = request->worker_state->states[subscriptions_feature.index];
    return own->subscribers;
}

void subscriber_send_queued(struct subscriber *subscriber, bool is_ending)
{
    while (subscriber->queue.count > 0 && !subscriber_may_be_logged_out(subscriber) &&
           (is_ending || !request_is_held_back(subscriber->request))) {
        struct blob *event = event_queue_pop(&subscriber->queue);
        request_send_event(subscriber->request, event->bytes);
        blob_release(event);
    }
}

static void take_event(struct subscriber *subscriber, struct blob *event)
{
    struct request *request = subscriber->request;
    struct event_queue *queue = &subscriber->queue;
    const struct config *config = request_config(request);
    bool must_wait = subscriber_may_be_logged_out(subscriber);
    if (must_wait && !subscriber->is_stale)
        subscriber_set_stale(subscriber, true);
    if (!must_wait && !request_is_held_back(request) && queue->count == 0) {
        request_send_event(request, event->bytes);
    } else if (queue->count >= subscription_settings(config)->queue_capacity ||
               (config->limits.max_response_bytes > 0 && queue->bytes >= config->limits.max_response_bytes)) {
        metrics_add(&cut_off, 0, 1);
        log_limited(LOG_LEVEL_WARN, "A subscription was cut off: its client reads too slowly",
                    LOG_INT("queued_events", queue->count));
        request_interrupt(request, "SUBSCRIPTION_QUEUE_FULL",
                          "Events were lost, because the client read them too slowly "
                          "(subscription.queue_capacity). Reconnect, and subscribe again.");
    } else if (!event_queue_push(queue, event)) {
        request_refuse_for_memory(request);
        request_finish(request);
    }
}

static void take_ending(struct subscriber *subscriber, struct ending ending)
{
    struct request *request = subscriber->request;
    subscriber_send_queued(subscriber, true);
    /* A subgraph's own errors are a result, and no failure of the transport. */
    bool is_refusal = ending.kind == ENDING_WRITTEN_REFUSAL;
    subscriber->end_reason = ending.kind == ENDING_COMPLETE ? END_COMPLETE : END_SUBGRAPH_ERROR;
    if (ending.kind == ENDING_COMPLETE)
        request_complete_stream(request);
    else if (is_refusal || ending.kind == ENDING_WRITTEN_LOSS)
        request_respond(request, &(struct payload){ .kind = is_refusal ? PAYLOAD_EVENT : PAYLOAD_FAILURE,
                                                    .shared = ending.text->bytes,
                                                    .has_errors = true });
    else
        request_refuse_for_memory(request);
    request_finish(request);
}

/* A member that takes an event may make any leave. */
static void hand_out(struct worker_group *group, struct delivery *delivery)
{
    if (!group->next)
        group->next = list_first(&group->members);
    for (int count = 0; group->next && group->next != &group->members.ends; count++) {
        if (count == SUBSCRIBERS_PER_TURN)
            return;
        struct subscriber *member = CONTAINER_OF(group->next, struct subscriber, in_group);
        group->next = group->next->next;
        take_event(member, delivery->event);
    }
    group->next = NULL;
    list_remove(&delivery->in_queue);
    if (list_is_empty(&group->members))
        delivery_free(delivery);
    else
        group_link_post_receipt(delivery);
}

/* One event a turn, so that a client whose bytes leave at the end of the turn is not taken for slow. */
static void advance(struct loop_task *task)
{
    struct worker_group *group = CONTAINER_OF(task, struct worker_group, task);
    struct list_link *first = list_first(&group->deliveries);
    if (first) {
        hand_out(group, CONTAINER_OF(first, struct delivery, in_queue));
    } else {
        for (int count = 0; count < SUBSCRIBERS_PER_TURN && (first = list_first(&group->members)); count++) {
            struct subscriber *member = CONTAINER_OF(first, struct subscriber, in_group);
            if (member->is_stale && member->queue.count > 0 && subscriber_may_be_logged_out(member))
                return; /* until its recheck has ended, or it has left */
            take_ending(member, group->link.ending);
        }
    }
    if (!list_is_empty(&group->members) && (group->has_ended || !list_is_empty(&group->deliveries)))
        loop_defer(group->link.home, task);
}

static void on_delivery(struct loop_message *message)
{
    struct delivery *delivery = CONTAINER_OF(message, struct delivery, message);
    struct worker_group *group = CONTAINER_OF(delivery->link, struct worker_group, link);
    list_push_back(&group->deliveries, &delivery->in_queue);
    loop_defer(group->link.home, &group->task);
}

static void on_group_end(struct loop_message *message)
{
    struct worker_group *group = CONTAINER_OF(message, struct worker_group, link.end);
    group->has_ended = true;
    digest_table_remove(&group->all->groups, &group->entry);
    loop_defer(group->link.home, &group->task);
}

static void on_group_gone(struct loop_message *message)
{
    struct worker_group *group = CONTAINER_OF(message, struct worker_group, link.gone);
    for (struct list_link *link; (link = list_first(&group->deliveries));) {
        list_remove(link);
        delivery_free(CONTAINER_OF(link, struct delivery, in_queue));
    }
    loop_cancel_task(&group->task);
    blob_release(group->link.ending.text);
    group->all->host->awaited_replies--;
    memory_free(group, sizeof *group);
}

/* Whichever worker asks, a shared upstream has one thread. The others go to each in turn. */
static uint32_t thread_index(struct subscribers *all, const struct subscription_spec *spec)
{
    uint32_t count = all->host->admission.worker_count;
    if (!spec->passthrough)
        return THREAD_FOR_CALLBACKS;
    uint32_t number = spec->is_shared ? spec->upstream_key.bytes[0] : all->unshared_count++;
    return number % (count < MAX_UPSTREAM_THREADS ? count : MAX_UPSTREAM_THREADS);
}

/* NULL if memory, descriptors or threads ran out. */
static struct worker_group *start_group(struct subscribers *all, const struct subscription_spec *spec)
{
    struct upstream_thread *thread = upstream_thread_start(thread_index(all, spec));
    struct worker_group *group = thread ? memory_alloc(sizeof *group) : NULL;
    struct subscription_spec *copy = group ? spec_copy(spec) : NULL;
    if (!copy) {
        memory_free(group, sizeof *group);
        return NULL;
    }
    *group = (struct worker_group){
        .entry.key = spec->group_key,
        .all = all,
        .link = { .thread = thread,
                  .spec = copy,
                  .home = all->host->loop,
                  .on_delivery = on_delivery,
                  .end.deliver = on_group_end,
                  .gone.deliver = on_group_gone },
        .task.run = advance,
        .renewed_at = spec->reloads,
    };
    list_init(&group->members);
    list_init(&group->deliveries);
    if (spec->is_shared)
        (void)digest_table_add(&all->groups, &group->entry);
    all->host->awaited_replies++;
    group_link_post_join(&group->link);
    return group;
}

bool worker_group_renew(struct worker_group *group, const struct subscription_spec *spec)
{
    if (spec->reloads > group->renewed_at && group_link_post_renewal(&group->link, spec_copy(spec)))
        group->renewed_at = spec->reloads;
    return spec->reloads <= group->renewed_at;
}

static bool join_group(struct subscribers *all, struct subscriber *subscriber,
                       const struct subscription_spec *spec)
{
    struct digest_entry *entry = spec->is_shared ? digest_table_find(&all->groups, &spec->group_key) : NULL;
    subscriber->group = entry ? CONTAINER_OF(entry, struct worker_group, entry) : start_group(all, spec);
    if (!subscriber->group || !worker_group_renew(subscriber->group, spec))
        return false;
    if (entry)
        count_subscription(spec, true);
    /* In front, it misses an event that is already on its way round. */
    list_push_front(&subscriber->group->members, &subscriber->in_group);
    return true;
}

void worker_group_resume_ending(struct worker_group *group)
{
    if (group->has_ended)
        loop_defer(group->link.home, &group->task);
}

static void leave_group(struct subscriber *subscriber)
{
    struct worker_group *group = subscriber->group;
    if (group->next == &subscriber->in_group)
        group->next = group->next->next;
    list_remove(&subscriber->in_group);
    if (!list_is_empty(&group->members)) {
        worker_group_resume_ending(group);
        return;
    }
    digest_table_remove(&group->all->groups, &group->entry);
    group_link_post_leave(&group->link);
}

static void on_lifetime_timer(struct timer *timer)
{
    struct subscriber *subscriber = CONTAINER_OF(timer, struct subscriber, lifetime_timer);
    subscriber_send_queued(subscriber, true);
    request_interrupt(subscriber->request, "SUBSCRIPTION_MAX_LIFETIME_EXCEEDED",
                      "The subscription has reached its maximum lifetime (subscription.max_lifetime). "
                      "Subscribe again.");
}

void subscriber_watch_lifetime(struct subscriber *subscriber)
{
    struct loop *loop = subscriber->request->host->loop;
    uint32_t lifetime_ms = subscription_settings(request_config(subscriber->request))->max_lifetime_ms;
    uint64_t age_ms = loop_now_ms(loop) - subscriber->opened_ms;
    if (lifetime_ms > 0)
        loop_arm_timer(loop, &subscriber->lifetime_timer, lifetime_ms > age_ms ? lifetime_ms - age_ms : 0);
    else
        loop_cancel_timer(loop, &subscriber->lifetime_timer);
}

enum spec_result subscriber_make_spec(struct request *request, struct arena *arena,
                                      struct subscription_spec *spec)
{
    struct subscribers *all = subscribers_of(request);
    enum spec_result result = spec_make(request, &all->memo, arena, spec);
    /* A request that was suspended across a reload has an older generation. */
    spec->reloads = request->worker_state == all->host->worker_state ? all->reloads : 0;
    return result;
}

static enum step_result step_stream(struct request *request)
{
    subscriber_send_queued(request->states[subscriptions_feature.index], false);
    return STEP_SUSPEND;
}

static void step_stream_end(struct request *request)
{
    struct subscriber *subscriber = request->states[subscriptions_feature.index];
    if (subscriber->probe)
        request_abandon(subscriber->probe);
    leave_group(subscriber);
    list_remove(&subscriber->link);
    loop_cancel_timer(request->host->loop, &subscriber->token_timer);
    loop_cancel_timer(request->host->loop, &subscriber->lifetime_timer);
    event_queue_clear(&subscriber->queue);
    metrics_add(&open_subscriptions, subscriber->name_label, -1);
    bool has_left = request->is_abandoned && subscriber->end_reason == END_OTHER;
    series_add(
        series_of(&ended, subscriber->subgraph_label, has_left ? END_CLIENT_LEFT : subscriber->end_reason, 0),
        1);
    memory_free(subscriber, sizeof *subscriber);
    atomic_fetch_sub(&opened, 1);
}

static const struct step stream_step = { PHASE_DISPATCH,
                                         .request = { .run = step_stream, .end = step_stream_end } };
static const struct step *const streaming[] = { &stream_step, NULL };

static enum step_result open_subscription(struct request *request, const struct subscription_spec *spec)
{
    uint32_t limit = subscription_settings(request_config(request))->max_opened;
    if (atomic_fetch_add(&opened, 1) >= limit) {
        atomic_fetch_sub(&opened, 1);
        metrics_add(&rejected, 0, 1);
        log_limited(LOG_LEVEL_WARN, "A subscription was refused: too many are open", LOG_INT("limit", limit));
        return request_refuse_with(request, OUTCOME_OVERLOADED, "SUBSCRIPTION_MAX_LIMIT", DIAG_NO_OFFSET,
                                   "The router has too many subscriptions open "
                                   "(subscription.max_opened_subscriptions). Try again later.");
    }
    struct subscriber *subscriber = memory_alloc(sizeof *subscriber);
    if (!subscriber || !join_group(subscribers_of(request), subscriber, spec)) {
        memory_free(subscriber, sizeof *subscriber);
        atomic_fetch_sub(&opened, 1);
        return request_refuse_for_memory(request);
    }
    subscriber->subgraph_label = request->worker_state->client->items[spec->subgraph].endpoint->label;
    subscriber->name_label = metrics_text_label(&operation_names, request->operation->definition->name.text);
    metrics_add(&open_subscriptions, subscriber->name_label, 1);
    subscriber->request = request;
    subscriber->lifetime_timer.on_expiry = on_lifetime_timer;
    subscriber->opened_ms = loop_now_ms(request->host->loop);
    subscriber_follow_caller(subscriber, request->caller);
    subscriber_watch_lifetime(subscriber);
    subscriber_set_stale(subscriber, request->worker_state != request->host->worker_state);
    request_hand_over(request, streaming);
    request->states[subscriptions_feature.index] = subscriber;
    request_open_stream(request);
    return STEP_SUSPEND;
}

/* The step that follows all checks. It lets other operations pass. A subscription ends in it, with the
 * earlier steps undone, so that it is no request in flight and has no deadline. */
static enum step_result take_subscription(struct request *request)
{
    if (!request->is_subscription)
        return STEP_CONTINUE;
    if (!subscription_settings(request_config(request))->enabled)
        return request_refuse_with(request, OUTCOME_INVALID, "SUBSCRIPTION_DISABLED", DIAG_NO_OFFSET,
                                   "Subscriptions are switched off (subscription.enabled).");
    struct arena scratch = { 0 };
    struct subscription_spec spec;
    enum spec_result made = subscriber_make_spec(request, &scratch, &spec);
    enum step_result result = STEP_CONTINUE;
    if (made == SPEC_MADE)
        result = open_subscription(request, &spec);
    else if (made == SPEC_OUT_OF_MEMORY)
        result = request_refuse_for_memory(request);
    arena_free(&scratch);
    return result;
}

static bool has_subscriptions(const struct generation *generation)
{
    return generation->schema->roots[OPERATION_SUBSCRIPTION];
}

static bool takes_callbacks(const struct generation *generation)
{
    return subscription_settings(generation->config)->callback.public_url.ptr;
}

static const struct step steps[] = {
    { PHASE_DISPATCH, has_subscriptions, .request.run = take_subscription },
    { PHASE_SERVE, takes_callbacks, .serve = callbacks_serve },
    { 0 },
};

static struct feature_address address(const struct config *config)
{
    return (struct feature_address){ "Subscription callback", subscription_settings(config)->callback.listen,
                                     subscription_settings(config)->callback.path, MAX_CALLBACK_CONNECTIONS };
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    const struct subscriptions_state *before = previous;
    struct subscribers *all = before ? before->subscribers : memory_alloc(sizeof *all);
    if (!all)
        return false;
    if (all->references++ == 0) {
        all->host = worker_state->host;
        all->recheck.run = subscribers_recheck_some;
        list_init(&all->current);
        list_init(&all->stale);
    }
    ((struct subscriptions_state *)state)->subscribers = all;
    return true;
}

static void activate(void *state)
{
    struct subscribers *all = ((struct subscriptions_state *)state)->subscribers;
    all->reloads++;
    program_memo_clear(&all->memo);
    for (struct list_link *link; (link = list_first(&all->current));)
        subscriber_set_stale(CONTAINER_OF(link, struct subscriber, link), true);
}

static void disconnect(void *state)
{
    struct subscriptions_state *own = state;
    struct subscribers *all = own->subscribers;
    list_remove(&own->link);
    if (!all || --all->references > 0)
        return;
    loop_cancel_task(&all->recheck);
    program_memo_clear(&all->memo);
    memory_free(all, sizeof *all);
}

struct feature subscriptions_feature = {
    .settings = &subscriptions_table,
    .steps = steps,
    .address = address,
    .drain = upstream_thread_stop_all,
    .worker_size = sizeof(struct subscriptions_state),
    .connect = connect_worker,
    .activate = activate,
    .disconnect = disconnect,
};
