#include "router/features/subscriptions/event_group.h"

#include "router/features/subscriptions/members.h"
#include "router/metrics/metrics.h"
#include "router/subgraph/subgraphs.h"

static METRIC open_upstreams = { GAUGE("router_subgraph_open_subscriptions",
                                       "Subscriptions to the subgraph, after sharing."),
                                 { SUBGRAPH_LABEL } };
static METRIC received_events = {
    COUNTER("router_subgraph_subscription_events_total", "Events that the subgraph sent."), { SUBGRAPH_LABEL }
};
static const char *const modes[] = { "callback", "passthrough" };
static METRIC events_by_mode = { COUNTER("apollo.router.operations.subscriptions.events",
                                         "Events that subgraphs sent."),
                                 { WORD_LABEL("subscriptions.mode", modes) } };
static METRIC unopened = { REJECTED_SUBSCRIPTIONS, { SUBGRAPH_LABEL, FIXED_LABEL("reason", "subgraph") } };
static METRIC ended = { COUNTER("apollo.router.operations.subscriptions.terminated.subgraph",
                                "Subscriptions to the subgraph that it ended, or whose connection was lost."),
                        { SUBGRAPH_LABEL } };

/* Apollo Router has another name for the subgraph's label in each mode. */
#define BEGUN(label, mode)                                                                                   \
    COUNTER("apollo.router.operations.subscriptions", "Subscriptions that clients opened."),                 \
    {                                                                                                        \
        TEXT_LABEL(label, &metrics_schema_names), TRUTH_LABEL("subscriptions.deduplicated"),                 \
            FIXED_LABEL("subscriptions.mode", mode)                                                          \
    }
static METRIC begun[] = { { BEGUN("subgraph.name", "callback") },
                          { BEGUN("subgraph.service.name", "passthrough") } };

enum { PAUSE_AT_EVENTS = 32, PAUSE_AT_BYTES = 1 << 20, MAX_REFUSALS = 3 };

/* A worker is never far behind, however slow its clients are. The backlog, though, grows where an upstream
 * goes at the pace of a faster group, or cannot be held back. */
enum { MAX_UNRECEIPTED = 16, MAX_BACKLOG_EVENTS = 4096, MAX_BACKLOG_BYTES = 64 << 20 };

struct shared_upstream {
    struct digest_entry entry; /* in the thread's upstreams while groups may join */
    struct upstream_thread *thread;
    struct upstream *upstream;
    struct list groups;
    struct loop_task task;     /* replaces or destroys the upstream, which cannot be done during its report */
    struct endpoint *endpoint; /* which, unlike a spec, keeps no generation alive */
    struct blob *refusals[MAX_REFUSALS];
    uint32_t refusal_count;
    bool has_event, is_passthrough;
    struct subscription_spec *revised; /* for the next upstream */
};

struct event_group {
    struct digest_entry entry;      /* in the thread's groups while links may join */
    struct shared_upstream *shared; /* NULL once that has ended */
    struct list_link in_shared;
    struct upstream_thread *thread;
    struct subscription_spec *spec;
    struct worker_state *worker_state;
    struct list links;
    struct event_queue backlog;
    struct request *running; /* that of an event_run */
    struct ending ending;    /* follows the backlog */
    struct loop_task task;
};

/* An event answers the program's first fetch; the others then run as a query's would, within one request
 * time-out. */
struct event_run {
    struct request request;
    struct arena arena; /* holds the run itself */
    struct event_group *group;
    struct subscription_spec *spec; /* the group may be renewed meanwhile */
    struct blob *event;
    bool is_refusal;
};

struct renewal {
    struct loop_message message;
    struct group_link *link;
    struct subscription_spec *spec;
};

static const struct ending out_of_memory = { .kind = ENDING_OUT_OF_MEMORY };

struct queued_event {
    struct queued_event *next;
    struct blob *event;
};

bool event_queue_push(struct event_queue *queue, struct blob *event)
{
    struct queued_event *place = memory_alloc(sizeof *place);
    if (!place)
        return false;
    blob_retain(event);
    place->event = event;
    *(queue->first ? &queue->last->next : &queue->first) = place;
    queue->last = place;
    queue->count++;
    queue->bytes += event->bytes.len;
    return true;
}

struct blob *event_queue_pop(struct event_queue *queue)
{
    struct queued_event *place = queue->first;
    if (!place)
        return NULL;
    struct blob *event = place->event;
    queue->first = place->next;
    queue->count--;
    queue->bytes -= event->bytes.len;
    memory_free(place, sizeof *place);
    return event;
}

void event_queue_clear(struct event_queue *queue)
{
    while (queue->first)
        blob_release(event_queue_pop(queue));
}

void delivery_free(struct delivery *delivery)
{
    blob_release(delivery->event);
    memory_free(delivery, sizeof *delivery);
}

static struct ending ending_share(struct ending ending)
{
    if (ending.text)
        blob_retain(ending.text);
    return ending;
}

static struct group_link *link_at(struct list_link *at)
{
    return at ? CONTAINER_OF(at, struct group_link, in_group) : NULL;
}

static struct event_group *group_at(struct list_link *at)
{
    return at ? CONTAINER_OF(at, struct event_group, in_shared) : NULL;
}

static void reap(struct loop_task *task)
{
    struct shared_upstream *shared = CONTAINER_OF(task, struct shared_upstream, task);
    for (uint32_t i = 0; i < shared->refusal_count; i++)
        blob_release(shared->refusals[i]);
    spec_release(shared->revised);
    shared->upstream->destroy(shared->upstream);
    metrics_add(&open_upstreams, shared->endpoint->label, -1);
    endpoint_release(shared->endpoint);
    shared->thread->upstream_count--;
    memory_free(shared, sizeof *shared);
}

static void close_upstream(struct shared_upstream *shared)
{
    shared->upstream->is_over = true;
    digest_table_remove(&shared->thread->upstreams, &shared->entry);
    shared->task.run = reap;
    loop_defer(shared->thread->loop, &shared->task);
}

static bool is_behind(const struct event_group *group)
{
    return group->backlog.count >= PAUSE_AT_EVENTS || group->backlog.bytes >= PAUSE_AT_BYTES ||
           group->ending.kind != ENDING_NONE;
}

static void resume_upstream_for(const struct event_group *group)
{
    struct upstream *upstream = group->shared ? group->shared->upstream : NULL;
    if (upstream && upstream->is_paused && !is_behind(group)) {
        upstream->is_paused = false;
        upstream->resume(upstream);
    }
}

static void destroy_group(struct event_group *group)
{
    list_remove(&group->in_shared);
    if (group->shared && list_is_empty(&group->shared->groups))
        close_upstream(group->shared);
    digest_table_remove(&group->thread->groups, &group->entry);
    if (group->running)
        request_abandon(group->running);
    loop_cancel_task(&group->task);
    event_queue_clear(&group->backlog);
    blob_release(group->ending.text);
    worker_state_release(group->worker_state);
    spec_release(group->spec);
    memory_free(group, sizeof *group);
}

/* The ending follows the backlog, unless the group has one. */
static void end_later(struct event_group *group, struct ending ending)
{
    digest_table_remove(&group->thread->groups, &group->entry);
    if (group->ending.kind == ENDING_NONE)
        group->ending = ending_share(ending);
    loop_defer(group->thread->loop, &group->task);
}

/* Takes over the ending, which replaces any other and the backlog. */
static void end_now(struct event_group *group, struct ending ending)
{
    event_queue_clear(&group->backlog);
    blob_release(group->ending.text);
    group->ending = ending;
    end_later(group, ending);
}

static bool deliver(struct event_group *group, struct blob *event)
{
    for (struct list_link *at = list_first(&group->links); at; at = list_next(&group->links, at)) {
        struct group_link *link = link_at(at);
        struct delivery *delivery = memory_alloc(sizeof *delivery);
        if (!delivery)
            return false;
        blob_retain(event);
        *delivery = (struct delivery){ .message.deliver = link->on_delivery, .link = link, .event = event };
        link->unreceipted++;
        loop_post(link->home, &delivery->message);
    }
    return true;
}

/* Keeps only the errors of a written response. */
static struct ending describe_refusal(const struct blob *response)
{
    struct member errors = { .key = STR("errors") };
    if (!response || !members_read(response->bytes, &errors, 1))
        return out_of_memory;
    struct buffer json = { 0 };
    buffer_append(&json, STR("{\"errors\":"));
    buffer_append(&json, errors.json.len > 0
                             ? errors.json
                             : STR("[{\"message\":\"The subgraph ended the subscription.\"}]"));
    buffer_append_char(&json, '}');
    return ending_with(ENDING_WRITTEN_REFUSAL, NULL, &json);
}

static struct ending describe_loss(const struct subscription_spec *spec, struct ending loss)
{
    struct buffer json = { 0 };
    if (spec->generation->execution_options.error_policies[spec->subgraph].shows_message)
        error_response_write(
            &json, loss.code, "",
            "The subscription to subgraph \"%.*s\" failed: %.*s. Reconnect, and subscribe again.",
            STR_ARG(spec_endpoint(spec)->name), STR_ARG(loss.text->bytes));
    else
        error_response_write(&json, loss.code, "",
                             "The subscription to a subgraph failed. Reconnect, and subscribe again.");
    return ending_with(ENDING_WRITTEN_LOSS, NULL, &json);
}

static bool on_written(struct request *request, struct payload *payload)
{
    const struct event_run *run = CONTAINER_OF(request, struct event_run, request);
    struct event_group *group = run->group;
    struct blob *response = blob_from(&payload->json, 0);
    group->running = NULL;
    if (run->is_refusal)
        end_now(group, describe_refusal(response));
    else if (!response || !deliver(group, response))
        end_now(group, out_of_memory);
    blob_release(response);
    loop_defer(group->thread->loop, &group->task);
    return true;
}

static void on_run_end(struct request *request)
{
    struct event_run *run = CONTAINER_OF(request, struct event_run, request);
    blob_release(run->event);
    spec_release(run->spec);
    arena_free(&run->arena);
}

static void run_event(struct event_group *group, struct blob *event, bool is_refusal)
{
    static const struct request_adapter adapter = { on_written, on_run_end };
    struct arena arena = { 0 };
    struct event_run *run = arena_alloc(&arena, sizeof *run);
    if (!run) {
        end_now(group, out_of_memory);
        return;
    }
    struct subscription_spec *spec = spec_retain(group->spec);
    blob_retain(event);
    *run = (struct event_run){
        .request = { .adapter = &adapter,
                     .arena = &run->arena,
                     .program = spec->program,
                     .values = spec->values,
                     .subgraph_headers = spec->headers,
                     .subgraph_routes = spec->routes,
                     .event_notes = spec->event_notes },
        .arena = arena,
        .group = group,
        .spec = spec,
        .event = event,
        .is_refusal = is_refusal,
    };
    struct request *request = group->running = &run->request;
    struct subgraph_request *root = spec_start_execution(spec, request->arena, &request->execution);
    request->out_of_memory = !root;
    request->event = root;
    if (root) {
        enum answer_verdict verdict = execution_answer(request->execution, root, 200, event);
        if (verdict == ANSWER_MALFORMED || verdict == ANSWER_ILL_FITTING)
            log_limited(LOG_LEVEL_WARN, "A subgraph's event does not fit its schema",
                        LOG_STR("subgraph", spec_endpoint(spec)->name));
    }
    struct request_host *host = &group->thread->host;
    host->worker_state = group->worker_state;
    request_run(request, host, host_chains(host)->execute);
}

static bool is_waiting_for_workers(const struct event_group *group)
{
    for (struct list_link *at = list_first(&group->links); at; at = list_next(&group->links, at)) {
        if (link_at(at)->unreceipted >= MAX_UNRECEIPTED)
            return true;
    }
    return false;
}

static void end_link(struct group_link *link, struct ending ending)
{
    list_remove(&link->in_group);
    link->group = NULL;
    link->ending = ending_share(ending);
    loop_post(link->home, &link->end);
}

static void advance(struct loop_task *task)
{
    struct event_group *group = CONTAINER_OF(task, struct event_group, task);
    if (group->running || is_waiting_for_workers(group))
        return;
    struct blob *event = event_queue_pop(&group->backlog);
    if (event) {
        run_event(group, event, false);
        blob_release(event);
        resume_upstream_for(group);
    } else if (group->ending.kind == ENDING_REFUSED) {
        /* As for any answer, the executor gives the errors their paths, and redacts them. */
        run_event(group, group->ending.text, true);
    } else if (group->ending.kind == ENDING_LOST) {
        end_now(group, describe_loss(group->spec, group->ending));
    } else if (group->ending.kind != ENDING_NONE) {
        while (!list_is_empty(&group->links))
            end_link(link_at(list_first(&group->links)), group->ending);
        destroy_group(group);
    }
}

/* A group whose backlog is full ends, after it, and takes no more. */
static void add_to_backlog(struct event_group *group, struct blob *event)
{
    if (group->ending.kind != ENDING_NONE)
        return;
    if (group->backlog.count >= MAX_BACKLOG_EVENTS || group->backlog.bytes >= MAX_BACKLOG_BYTES) {
        log_limited(LOG_LEVEL_WARN, "A subscription was ended: events came faster than its fetches ran");
        struct buffer reason = { 0 };
        buffer_append(&reason, STR("events came faster than their other fields could be fetched"));
        struct ending ending = ending_with(ENDING_LOST, "SUBSCRIPTION_QUEUE_FULL", &reason);
        end_later(group, ending);
        blob_release(ending.text);
    } else if (!event_queue_push(&group->backlog, event)) {
        end_later(group, out_of_memory);
    }
    loop_defer(group->thread->loop, &group->task);
}

/* Whether the subgraph is to be asked again, without an input field's default that it no longer knows. */
static bool retries(struct shared_upstream *shared, struct blob *response)
{
    if (shared->has_event || shared->refusal_count == MAX_REFUSALS)
        return false;
    shared->refusals[shared->refusal_count] = response;
    shared->revised =
        spec_revise(group_at(list_first(&shared->groups))->spec, shared->refusals, shared->refusal_count + 1);
    if (!shared->revised)
        return false;
    blob_retain(shared->refusals[shared->refusal_count++]);
    shared->upstream->is_over = true;
    loop_defer(shared->thread->loop, &shared->task);
    return true;
}

static void on_event(struct upstream *upstream, struct blob *event)
{
    struct shared_upstream *shared = upstream->context;
    if (retries(shared, event)) /* many servers send their refusal as a result */
        return;
    shared->has_event = true;
    metrics_add(&received_events, shared->endpoint->label, 1);
    metrics_add(&events_by_mode, shared->is_passthrough, 1);
    bool all_are_behind = true;
    for (struct list_link *at = list_first(&shared->groups); at; at = list_next(&shared->groups, at)) {
        add_to_backlog(group_at(at), event);
        all_are_behind &= is_behind(group_at(at));
    }
    upstream->is_paused |= all_are_behind;
}

static void on_end(struct upstream *upstream, struct ending ending)
{
    struct shared_upstream *shared = upstream->context;
    if (ending.kind == ENDING_REFUSED && retries(shared, ending.text))
        return;
    if (ending.kind != ENDING_OUT_OF_MEMORY) {
        bool was_open = upstream->is_open || shared->has_event || ending.kind == ENDING_COMPLETE;
        metrics_add(was_open ? &ended : &unopened, shared->endpoint->label, 1);
    }
    if (ending.kind == ENDING_LOST)
        log_limited(LOG_LEVEL_WARN, "A subscription to a subgraph failed",
                    LOG_STR("subgraph", shared->endpoint->name), LOG_STR("reason", ending.text->bytes));
    for (struct event_group *group; (group = group_at(list_first(&shared->groups)));) {
        list_remove(&group->in_shared);
        group->shared = NULL;
        end_later(group, ending);
    }
    close_upstream(shared);
}

/* In place of any other. False if memory ran out. */
static bool start_upstream(struct shared_upstream *shared, struct subscription_spec *spec)
{
    struct upstream *upstream;
    if (!spec->passthrough)
        upstream = callback_upstream_start(shared->thread, spec);
    else if (spec->passthrough->protocol == CONFIG_STREAM_SSE)
        upstream = sse_upstream_start(shared->thread, spec);
    else
        upstream = websocket_upstream_start(shared->thread, spec);
    if (!upstream)
        return false;
    if (shared->upstream)
        shared->upstream->destroy(shared->upstream);
    upstream->on_event = on_event;
    upstream->on_end = on_end;
    upstream->context = shared;
    shared->upstream = upstream;
    return true;
}

static void subscribe_again(struct loop_task *task)
{
    struct shared_upstream *shared = CONTAINER_OF(task, struct shared_upstream, task);
    if (!start_upstream(shared, shared->revised))
        on_end(shared->upstream, out_of_memory);
    spec_release(shared->revised);
    shared->revised = NULL;
}

/* What cannot be listed, for lack of memory, is just not shared. NULL if memory ran out. */
static struct shared_upstream *find_upstream(struct upstream_thread *thread, struct subscription_spec *spec)
{
    struct digest_entry *entry =
        spec->is_shared ? digest_table_find(&thread->upstreams, &spec->upstream_key) : NULL;
    if (entry)
        return CONTAINER_OF(entry, struct shared_upstream, entry);

    struct shared_upstream *shared = memory_alloc(sizeof *shared);
    if (!shared)
        return NULL;
    *shared = (struct shared_upstream){ .entry.key = spec->upstream_key,
                                        .thread = thread,
                                        .task.run = subscribe_again,
                                        .is_passthrough = spec->passthrough };
    if (!start_upstream(shared, spec)) {
        memory_free(shared, sizeof *shared);
        return NULL;
    }
    shared->endpoint = endpoint_retain(spec_endpoint(spec));
    list_init(&shared->groups);
    if (spec->is_shared)
        (void)digest_table_add(&thread->upstreams, &shared->entry);
    thread->upstream_count++;
    metrics_add(&open_upstreams, shared->endpoint->label, 1);
    return shared;
}

/* Workers reload one after the other, so a spec may also be older than the group's. False if memory or
 * descriptors ran out. */
static bool adopt_spec(struct event_group *group, struct subscription_spec *spec)
{
    if (group->spec && spec->reloads <= group->spec->reloads)
        return true;
    struct worker_state *worker_state = upstream_thread_connect(group->thread, spec->generation);
    if (!worker_state)
        return false;
    worker_state_release(group->worker_state);
    spec_release(group->spec);
    group->worker_state = worker_state;
    group->spec = spec_retain(spec);
    return true;
}

/* Starts one if need be, to which a link must be added at once. NULL if memory or descriptors ran out. */
static struct event_group *find_group(struct upstream_thread *thread, struct subscription_spec *spec)
{
    struct digest_entry *entry =
        spec->is_shared ? digest_table_find(&thread->groups, &spec->group_key) : NULL;
    if (entry)
        return CONTAINER_OF(entry, struct event_group, entry);

    struct event_group *group = memory_alloc(sizeof *group);
    if (!group)
        return NULL;
    *group = (struct event_group){ .entry.key = spec->group_key, .thread = thread, .task.run = advance };
    list_init(&group->links);
    group->shared = adopt_spec(group, spec) ? find_upstream(thread, spec) : NULL;
    if (!group->shared) {
        destroy_group(group);
        return NULL;
    }
    if (spec->is_shared)
        (void)digest_table_add(&thread->groups, &group->entry);
    list_push_back(&group->shared->groups, &group->in_shared);
    resume_upstream_for(group);
    return group;
}

void count_subscription(const struct subscription_spec *spec, bool is_deduplicated)
{
    series_add(series_of(&begun[spec->passthrough != NULL], spec_endpoint(spec)->label, is_deduplicated, 0),
               1);
}

static void on_join(struct loop_message *message)
{
    struct group_link *link = CONTAINER_OF(message, struct group_link, join);
    size_t upstream_count = link->thread->upstream_count;
    link->group = find_group(link->thread, link->spec);
    if (link->group) {
        count_subscription(link->spec, link->thread->upstream_count == upstream_count);
        if (!adopt_spec(link->group, link->spec))
            end_later(link->group, out_of_memory);
        list_push_back(&link->group->links, &link->in_group);
    } else {
        end_link(link, out_of_memory);
    }
    spec_release(link->spec);
}

void group_link_post_join(struct group_link *link)
{
    link->join.deliver = on_join;
    loop_post(link->thread->loop, &link->join);
}

static void on_receipt(struct loop_message *message)
{
    struct delivery *delivery = CONTAINER_OF(message, struct delivery, message);
    struct group_link *link = delivery->link;
    delivery_free(delivery);
    if (link->unreceipted-- == MAX_UNRECEIPTED && link->group)
        loop_defer(link->thread->loop, &link->group->task);
}

void group_link_post_receipt(struct delivery *delivery)
{
    delivery->message.deliver = on_receipt;
    loop_post(delivery->link->thread->loop, &delivery->message);
}

static void on_renewal(struct loop_message *message)
{
    struct renewal *renewal = CONTAINER_OF(message, struct renewal, message);
    if (renewal->link->group && !adopt_spec(renewal->link->group, renewal->spec))
        end_later(renewal->link->group, out_of_memory);
    spec_release(renewal->spec);
    memory_free(renewal, sizeof *renewal);
}

bool group_link_post_renewal(struct group_link *link, struct subscription_spec *spec)
{
    struct renewal *renewal = spec ? memory_alloc(sizeof *renewal) : NULL;
    if (!renewal) {
        spec_release(spec);
        return false;
    }
    *renewal = (struct renewal){ { .deliver = on_renewal }, link, spec };
    loop_post(link->thread->loop, &renewal->message);
    return true;
}

static void on_leave(struct loop_message *message)
{
    struct group_link *link = CONTAINER_OF(message, struct group_link, leave);
    struct event_group *group = link->group;
    list_remove(&link->in_group);
    if (group && list_is_empty(&group->links))
        destroy_group(group);
    else if (group)
        loop_defer(link->thread->loop, &group->task);
    loop_post(link->home, &link->gone);
}

void group_link_post_leave(struct group_link *link)
{
    link->leave.deliver = on_leave;
    loop_post(link->thread->loop, &link->leave);
}
