/* The response cache's steps: a query's fetches are served from the store and fill it, and a mutation's
 * outdate it. docs/caching.md has the rules. */
#include "base/clock.h"
#include "router/features/cache/lookup.h"

enum {
    IDENTITY_BYTES = 512 << 10, /* for each worker */
    MAX_SPLIT_LISTS = 16,
    /* For this long, a mutation that may still be running keeps its types out of the store. */
    RUNNING_MUTATION_MS = 30 * 1000,
};

struct waiting {
    struct flight_waiter waiter;
    struct fetch *fetch;
    struct timer timer;
    uint64_t horizon;
    struct second_level_read *read;
};

struct cached_fetch {
    struct lookup *lookup; /* NULL if the fetch neither reads nor fills the store */
    struct flight *flight;
    struct waiting *waiting; /* until it is sent */
    uint64_t asked_ns;
};

static const struct program_fetch *planned_fetch(const struct fetch *fetch)
{
    return &fetch->request->program->fetches.items[fetch->asked->fetch];
}

/* Writes */

/* Returns false if the fetch provably had no effect. */
static bool tag_write(struct fetch *fetch, struct tagger *t)
{
    struct request *request = fetch->request;
    const struct subgraph_request *asked = fetch->asked;
    const struct fetch_result *result = fetch->result;
    if ((result && result->is_unsent) || asked->changes.is_probe)
        return false;
    const char **answers = arena_alloc(request->arena, asked_count(asked) * sizeof *answers);
    bool is_known = answers && result && result->body && result->status / 100 == 2 && fetch->is_settled &&
                    asked->answer.ptr && fetch->verdict <= ANSWER_WITH_ERRORS;
    if (is_known)
        execution_find_answers(request->execution, asked, answers);
    const struct program_target *last = NULL, *last_unknown = NULL;
    for (uint32_t i = 0; i < asked_count(asked); i++) {
        const struct program_target *target = execution_entity(request->execution, asked, i).target;
        const struct asked_selection selection = selection_of_target(t->schema, request->program, target);
        const char *answer = is_known ? answers[i] : NULL;
        if (target != last)
            tags_of_evicted(t, selection, fetch_settings(fetch));
        /* Below the mutation's own fetch, what did not come is not in the result. */
        if (answer || (target != last_unknown && (asked->is_mutation || asked->answer.ptr)))
            tags_of_write(t, selection, answer);
        last = target;
        last_unknown = answer ? last_unknown : target;
    }
    return true;
}

/* A field below a mutation field may have effects too, so each fetch outdates all of the result so far. */
static void see_write(struct fetch *fetch)
{
    struct cache_request *state = fetch->request->states[cache_feature.index];
    const struct fetch_result *result = fetch->result;
    struct tagger tagger = { fetch->worker_state->generation->schema, fetch->request->execution,
                             fetch->subgraph, .tags = &state->written };
    if (tag_write(fetch, &tagger)) {
        bool may_be_running = !result || result->timed_out || result->status == 504;
        peers_invalidate(tag_list_from(&state->written),
                         may_be_running && fetch->asked->is_mutation ? RUNNING_MUTATION_MS : 0);
    }
    if (state->written.failed || fetch->arena->failed)
        peers_invalidate_all();
    buffer_free(&tagger.scratch);
}

/* A mutation that began before a reload switched the cache on has passed none of its steps. */
static void see_earlier_writes(void)
{
    static _Atomic uint64_t seen;
    uint64_t count = fetch_uncached_mutations;
    if (seen == count)
        return;
    peers_invalidate_all();
    seen = count;
}

/* Reads */

/* The subgraph gets the operation's own directives, which are no part of any field's identity. An event says
 * that something has changed, so a subscription reads nothing either. */
static bool may_be_stored(const struct fetch *fetch)
{
    const struct operation *operation = fetch->request->operation;
    return planned_fetch(fetch)->operation == OPERATION_QUERY && operation && !fetch->outgoing.is_rewritten &&
           operation->definition->directives.count == 0 && !fetch->request->has_files;
}

static struct lookup *begin_lookup(struct fetch *fetch, bool serves, const struct cache_control *control)
{
    struct request *request = fetch->request;
    struct cache_request *state = request->states[cache_feature.index];
    struct lookup *lookup = arena_alloc(request->arena, sizeof *lookup);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){ fetch->worker_state,
                               fetch->subgraph,
                               request->arena,
                               request->execution,
                               request->program,
                               fetch->outgoing.headers,
                               request->caller,
                               serves,
                               .may_read = !control->is_present[CACHE_NO_CACHE],
                               .may_write = !control->is_present[CACHE_NO_STORE],
                               .route = fetch->outgoing.route,
                               .request = request,
                               .note = { .fetch = fetch->asked->fetch, .subgraph = fetch->subgraph } };
    lookup_init(lookup);
    if (serves) {
        lookup->note.start_ns = request->is_traced ? clock_now_ns() : 0;
        *state->notes_end = &lookup->note;
        state->notes_end = &lookup->note.next;
    }
    return lookup;
}

static void stop_waiting(struct waiting *waiting)
{
    flight_leave(&waiting->waiter);
    second_level_cancel(waiting->read);
    loop_cancel_timer(waiting->waiter.loop, &waiting->timer);
}

static void on_landed(struct loop_message *message)
{
    struct waiting *waiting = CONTAINER_OF(message, struct waiting, waiter.landed);
    loop_cancel_timer(waiting->waiter.loop, &waiting->timer);
    if (waiting->waiter.was_abandoned) /* one of the waiters takes its place, and the others wait again */
        waiting->horizon = 0;
    fetch_resume(waiting->fetch);
}

static void on_waited_out(struct timer *timer)
{
    struct waiting *waiting = CONTAINER_OF(timer, struct waiting, timer);
    stop_waiting(waiting);
    waiting->horizon = 1;
    fetch_resume(waiting->fetch);
}

/* Should it have to ask for itself, that is within the same time-out. */
static enum step_result await_flight(struct fetch *fetch, struct waiting *waiting)
{
    uint64_t now_ms = loop_now_ms(waiting->waiter.loop);
    uint64_t deadline_ms = subgraph_start_clock(fetch_link(fetch), &fetch->outgoing, now_ms);
    loop_arm_timer(waiting->waiter.loop, &waiting->timer, MAX(deadline_ms, now_ms) - now_ms);
    return STEP_SUSPEND;
}

/* The headers' step is to see a fetch that forbids nothing, since `client_tell_freshness` knows better. */
static enum step_result answer_from_store(struct fetch *fetch)
{
    static struct blob no_body = { .references = 1 };
    static struct http_header unlimited = { STR_INIT("cache-control"),
                                            STR_INIT("public,max-age=2147483647") };
    static const struct fetch_result results[] = {
        { .body = &no_body, .status = 200 },
        { .body = &no_body, .status = 200, .headers = { &unlimited, 1 } },
    };
    const struct response *response = fetch->request->response;
    fetch->result = &results[response && !response->is_batch &&
                             cache_settings(request_config(fetch->request))->tells_clients];
    fetch->is_settled = true;
    return STEP_ANSWERED;
}

/* Whether each list must have a request to itself, so that tags by position can be read. */
static bool keeps_lists_apart(const struct fetch *fetch)
{
    const struct cache_generation *state = fetch->worker_state->generation->states[cache_feature.index];
    return fetch->asked->list_count <= MAX_SPLIT_LISTS &&
           (fetch->asked->list_count > 1 || planned_fetch(fetch)->lists.count > 1) &&
           state->positional_tags[fetch->subgraph] != POSITIONAL_TAGS_UNSEEN;
}

/* Forks those to send, but for the last of them if the fetch does not wait. False if memory ran out. */
static bool fork_parts(struct fetch *fetch, struct cached_fetch *own, const struct findings *found)
{
    struct execution *execution = fetch->request->execution;
    bool is_apart = found->send_count > 0 && keeps_lists_apart(fetch);
    if (is_apart)
        execution_omit_empty_lists(fetch->asked);
    for (uint32_t first = 0, end; first < found->send_count; first = end) {
        uint32_t list = execution_entity(execution, fetch->asked, found->to_send[first]).list;
        for (end = is_apart ? first + 1 : found->send_count;
             end < found->send_count &&
             execution_entity(execution, fetch->asked, found->to_send[end]).list == list;)
            end++;
        if (end == found->send_count && !found->waits)
            break;
        if (!fetch_fork(fetch, found->to_send + first, end - first))
            return false;
        own->flight->parts++;
    }
    return true;
}

/* It runs again when Redis has answered, and after each wait for another fetch. */
static enum step_result read_store(struct fetch *fetch, struct cached_fetch *own)
{
    struct lookup *lookup = own->lookup;
    struct waiting *waiting = own->waiting;
    struct findings found;
    if (!lookup_read(lookup, fetch->asked, &waiting->waiter, &waiting->horizon, &found))
        return fetch_answer(fetch, &fetch_out_of_memory);
    if (found.refresh_count > 0)
        lookup_refresh(lookup, fetch->asked, found.to_refresh, found.refresh_count);
    if (lookup->note.start_ns > 0)
        lookup->note.end_ns = clock_now_ns();
    if (found.send_count == 0 && !found.waits)
        return answer_from_store(fetch);
    if (lookup->asks_redis) {
        lookup->asks_redis = false;
        waiting->horizon = 0;
        waiting->read = second_level_read(lookup, fetch, found.to_send, found.send_count);
        return waiting->read ? STEP_SUSPEND : read_store(fetch, own);
    }

    lookup_count_misses(lookup, fetch->asked, found.to_send, found.send_count);
    *own = (struct cached_fetch){ lookup, found.flight, NULL, clock_now_ns() };
    bool has_forked = fork_parts(fetch, own, &found);
    if (has_forked && !found.waits)
        return STEP_CONTINUE;
    flight_land(own->flight, false);
    *own = (struct cached_fetch){ .lookup = lookup, .waiting = waiting };
    if (has_forked)
        return await_flight(fetch, waiting);
    stop_waiting(waiting);
    return fetch_answer(fetch, &fetch_out_of_memory);
}

static enum step_result send_fetch(struct fetch *fetch, void *state)
{
    static const struct fetch_result malformed = {
        .code = "INVALID_CACHE_CONTROL_HEADER",
        .reason = STR_INIT("the Cache-Control that it would be sent is malformed"),
        .is_unsent = true,
    };
    struct cached_fetch *own = state;
    if (own->waiting) {
        own->lookup->plans = NULL; /* the answer that it waited for may have narrowed their audiences */
        return read_store(fetch, own);
    }
    if (!client_need_state(fetch->request))
        return fetch_answer(fetch, &fetch_out_of_memory);
    const struct config *config = request_config(fetch->request);
    bool serves = config->caches_responses && fetch_settings(fetch)->cache.enabled;
    if (!may_be_stored(fetch) || (!serves && !cache_settings(config)->advises))
        return STEP_CONTINUE;
    const struct cache_control control = cache_control_parse(fetch->outgoing.headers);
    if (serves && control.is_malformed)
        return fetch_answer(fetch, &malformed);
    struct waiting *waiting = arena_alloc(fetch->arena, sizeof *waiting);
    if (!waiting || !(own->lookup = begin_lookup(fetch, serves, &control)))
        return fetch_answer(fetch, &fetch_out_of_memory);
    if (!serves) {
        own->asked_ns = clock_now_ns();
        return STEP_CONTINUE;
    }
    *waiting = (struct waiting){ { fetch->worker_state->host->loop, .landed.deliver = on_landed },
                                 fetch,
                                 .timer.on_expiry = on_waited_out };
    own->waiting = waiting;
    own->lookup->asks_redis = second_level_is_readable(own->lookup);
    see_earlier_writes();
    return read_store(fetch, own);
}

/* The subgraph is down or busy. Any other refusal may be about the caller, and stands. */
static bool is_outage(const struct fetch_result *result)
{
    return !result->out_of_memory && (!result->body || result->status >= 500);
}

/* It runs below the core's step, so before the execution has the result; and above it, for what that has
 * shed. */
static enum step_result serve_stale(struct fetch *fetch, void *state)
{
    (void)state;
    if (fetch->is_settled || !is_outage(fetch->result) || !may_be_stored(fetch))
        return STEP_CONTINUE;
    struct lookup *lookup = NULL;
    for (struct cache_note *note = fetch->request->cache_notes; note; note = note->next)
        if (note->fetch == fetch->asked->fetch)
            lookup = CONTAINER_OF(note, struct lookup, note);
    if (!lookup || lookup_read_stale(lookup, fetch->asked) == 0)
        return STEP_CONTINUE;
    fetch->is_settled = true;
    fetch->verdict = ANSWER_MALFORMED;
    const struct fetch_result *result = fetch->result;
    if (fetch->asked->entities_left > 0)
        execution_fail(lookup->execution, fetch->asked,
                       (struct fetch_failure){ .code = result->body ? "SUBREQUEST_HTTP_ERROR" : result->code,
                                               .reason = result->body
                                                             ? STR("it answered with a status of 5xx")
                                                             : result->reason });
    return STEP_CONTINUE;
}

static enum step_result take_result(struct fetch *fetch, void *state)
{
    struct cached_fetch *own = state;
    serve_stale(fetch, NULL);
    invalidation_obey(fetch->worker_state->generation, fetch->asked->answer);
    if (planned_fetch(fetch)->operation == OPERATION_MUTATION)
        see_write(fetch);
    if (own->lookup && fetch->outgoing.is_rewritten)
        freshness_add(&own->lookup->freshness, CACHE_NO_STORE);
    else if (own->lookup)
        lookup_write(own->lookup, fetch->asked, fetch->result,
                     fetch->is_settled ? fetch->verdict : ANSWER_MALFORMED, own->asked_ns);
    if (!own->lookup || !own->lookup->serves)
        client_note_answer(fetch);
    flight_land(own->flight, false);
    return STEP_CONTINUE;
}

static void cancel_fetch(struct fetch *fetch, void *state)
{
    struct cached_fetch *own = state;
    if (own->waiting)
        stop_waiting(own->waiting);
    flight_land(own->flight, true);
    if (planned_fetch(fetch)->operation == OPERATION_MUTATION)
        see_write(fetch);
}

static void count_part(void *state)
{
    struct cached_fetch *own = state;
    if (own->flight)
        own->flight->parts++;
}

/* The feature */

static bool sees_fetches(const struct generation *generation)
{
    return generation->config->caches_responses || cache_settings(generation->config)->advises;
}

static bool tells_clients(const struct generation *generation)
{
    return generation->config->caches_responses && cache_settings(generation->config)->tells_clients;
}

static bool tells_cdn(const struct generation *generation)
{
    return generation->config->caches_responses && cache_settings(generation->config)->cdn.enabled;
}

static bool may_serve_stale(const struct generation *generation, uint32_t subgraph)
{
    return generation->config->caches_responses &&
           cache_settings_for(generation->subgraph_settings[subgraph])->stale_if_error_ms > 0;
}

static bool has_endpoint(const struct generation *generation)
{
    const struct cache_settings *settings = cache_settings(generation->config);
    return generation->config->caches_responses && settings->takes_invalidations && settings->path.ptr;
}

static struct feature_address address(const struct config *config)
{
    const struct cache_settings *settings = cache_settings(config);
    return (struct feature_address){ "Cache invalidation", settings->listen, settings->path, 0 };
}

static bool create(void *own, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    struct cache_generation *state = own;
    const struct cache_generation *old = previous;
    state->subgraph_count = generation->subgraphs->count;
    if (!sees_fetches(generation))
        return true;
    state->positional_tags = memory_alloc((state->subgraph_count + 1) * sizeof *state->positional_tags);
    if (!state->positional_tags)
        return diag_out_of_memory(&build->diag);
    return second_level_create(&state->second_level, old ? &old->second_level : NULL, generation, build);
}

static void destroy(void *own)
{
    struct cache_generation *state = own;
    second_level_destroy(&state->second_level);
    memory_free((void *)state->positional_tags, (state->subgraph_count + 1) * sizeof *state->positional_tags);
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    struct cache_worker *worker = state;
    const struct cache_worker *old = previous;
    const struct cache_generation *shared = worker_state->generation->states[cache_feature.index];
    worker->worker_state = worker_state;
    cache_init(&worker->identities, IDENTITY_BYTES);
    list_init(&worker->refreshes);
    return second_level_connect(&worker->redis, old ? &old->redis : NULL, &shared->second_level,
                                worker_state->host->loop);
}

static void activate(void *state)
{
    struct cache_worker *worker = state;
    const struct generation *generation = worker->worker_state->generation;
    peers_set_ttl_without_redis(cache_settings(generation->config)->ttl_without_redis_ms);
    second_level_activate(&worker->redis);
    size_t max_bytes = MIN(cache_settings(generation->config)->max_bytes, memory_budget() / 2);
    store_resize(sees_fetches(generation) ? max_bytes : 0);
}

static void disconnect(void *state)
{
    struct cache_worker *worker = state;
    if (!worker->worker_state)
        return;
    refreshes_cancel(worker);
    second_level_disconnect(&worker->redis);
    if (worker->is_advice_due)
        loop_cancel_timer(worker->worker_state->host->loop, &worker->advice_timer);
    cache_free(&worker->identities);
}

static void drain(void)
{
    advice_finish();
    store_resize(0);
}

static const struct step steps[] = {
    { PHASE_CACHE, sees_fetches,
      .fetch = { send_fetch, take_result, cancel_fetch, sizeof(struct cached_fetch), .fork = count_part,
                 .follow = fetch_follow_idly, .distinguish = client_distinguish } },
    { PHASE_BODY,
      .fetch = { .back = serve_stale, .applies_to = may_serve_stale, .follow = fetch_follow_idly } },
    { PHASE_PAYLOAD_HEADERS, tells_clients, .payload.run = client_tell_freshness },
    { PHASE_PAYLOAD_HEADERS, tells_cdn, .payload.run = client_tell_labels },
    { PHASE_SERVE, has_endpoint, .serve = invalidation_serve },
    { 0 },
};

struct feature cache_feature = {
    .settings = &cache_table,
    .steps = steps,
    .address = address,
    .drain = drain,
    .generation_size = sizeof(struct cache_generation),
    .create = create,
    .destroy = destroy,
    .write_notes = client_write_notes,
    .read_notes = client_read_notes,
    .worker_size = sizeof(struct cache_worker),
    .connect = connect_worker,
    .activate = activate,
    .disconnect = disconnect,
};
