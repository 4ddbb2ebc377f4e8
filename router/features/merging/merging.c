/* While a subgraph is busy, entity fetches wait at its gate, and leave as one request when a place is free.
 *
 * That request is a fetch of its own, a flight, which has no client. It runs on the worker of its oldest
 * fetch, and has that one's headers. Whoever gets no sound answer from it asks for itself. */
#include <sys/param.h>

#include "base/memory.h"
#include "router/config/setting.h"
#include "router/core/sharing.h"
#include "router/features/merging/gate.h"
#include "router/metrics/metrics.h"

static struct settings_table table = TRAFFIC_SWITCH(
    "merge_entity_fetches",
    "Entity fetches that wait for a busy subgraph leave as one request. See [Merging](merging.md).");

static METRIC merged_requests = {
    COUNTER("router_merge_requests_total", "Requests that carried several fetches."), { SUBGRAPH_LABEL }
};
static METRIC merged_fetches = { COUNTER("router_merge_fetches_total", "Fetches that those carried."),
                                 { SUBGRAPH_LABEL } };
static METRIC merged_entities = { COUNTER("router_merge_entities_total",
                                          "Entities of those fetches, repeats included."),
                                  { SUBGRAPH_LABEL, TYPE_LABEL } };
static METRIC repeated_fetches = { COUNTER("router_merge_fallbacks_total",
                                           "Merged fetches that then had to ask for themselves."),
                                   { SUBGRAPH_LABEL } };

enum {
    /* Of one flight. Common servers refuse a body of 100 KB. */
    MAX_BYTES = 64 << 10,
    MAX_ENTITIES = 256,
    MAX_FETCHES = 128,
    MAX_FORMS = 16,
    MAX_CANDIDATES = 512, /* that are looked at for it */
    WAIT_SHARE = 4,       /* of its time, at most, a fetch waits at the gate */
};

struct flight {
    struct merger merger; /* whose arena holds all else */
    struct worker_state *worker_state;
    struct fetch *fetch;
    struct loop_message abandon; /* from the last waiter to leave */

    /* Under the lock. */
    struct waiter *members[MAX_FETCHES]; /* NULL where it has left */
    uint32_t member_count;
};

/* Flights */

static void destroy(struct flight *flight)
{
    for (uint32_t i = 0; i < flight->merger.count; i++)
        program_release(flight->merger.fetches[i].program);
    loop_withdraw(flight->worker_state->host->loop, &flight->abandon);
    flight->worker_state->host->awaited_replies--;
    worker_state_release(flight->worker_state);
    struct arena arena = flight->merger.arena;
    arena_free(&arena);
}

static void on_abandoned(struct loop_message *message)
{
    struct flight *flight = CONTAINER_OF(message, struct flight, abandon);
    fetch_cancel(flight->fetch);
    destroy(flight);
}

/* Takes over the result, which is NULL if the fetch is to ask for itself. */
static void answer_member(struct flight *flight, uint32_t position, const struct fetch_result *result)
{
    pthread_mutex_lock(&gate_lock);
    struct waiter *waiter = flight->members[position];
    if (waiter) {
        waiter->state = WAITER_ANSWERED;
        waiter->result = result;
        waiter->merged_count = flight->merger.count;
        loop_post(loop_of(waiter->fetch), &waiter->message);
    }
    pthread_mutex_unlock(&gate_lock);
    if (!waiter)
        fetch_result_free(result);
}

static void on_answer(struct fetch *fetch)
{
    struct flight *flight = fetch->context;
    struct merger *merger = &flight->merger;
    bool is_sound = merger_read_result(merger, fetch->result);
    pthread_mutex_lock(&gate_lock);
    gate_of(fetch)->has_tags |= merger->has_tags;
    pthread_mutex_unlock(&gate_lock);
    for (uint32_t i = 0; i < merger->count; i++)
        answer_member(flight, i, is_sound ? merger_share(merger, i, fetch_settings(fetch)) : NULL);
    destroy(flight);
}

/* Under the lock. */
struct group {
    const struct waiter *leader;
    struct waiter *waiters[MAX_FETCHES];
    uint32_t count, entity_count, max_entities;
    size_t bytes;
};

static bool has_equal_headers(const struct waiter *a, const struct waiter *b)
{
    return a->header_hash == b->header_hash &&
           sharing_headers_equal(fetch_settings(a->fetch), a->fetch->outgoing.headers,
                                 b->fetch->outgoing.headers);
}

static bool may_join(const struct group *chosen, const struct waiter *waiter)
{
    return chosen->count < MAX_FETCHES && chosen->bytes + waiter->fetch->outgoing.body.len <= MAX_BYTES &&
           chosen->entity_count + waiter->fetch->asked->entity_count <= chosen->max_entities &&
           ((chosen->leader->is_public && waiter->is_public) || has_equal_headers(chosen->leader, waiter));
}

static void join(struct group *chosen, struct waiter *waiter)
{
    chosen->waiters[chosen->count++] = waiter;
    chosen->bytes += waiter->fetch->outgoing.body.len;
    chosen->entity_count += waiter->fetch->asked->entity_count;
}

static uint32_t max_entities(const struct fetch *fetch)
{
    return fetch->max_entities > 0 ? MIN(fetch->max_entities, MAX_ENTITIES) : MAX_ENTITIES;
}

/* Form by form, since one more entity costs a subgraph far less than one more selection. */
static void choose_companions(struct group *chosen, const struct gate *gate)
{
    bool mixes = fetch_settings(chosen->leader->fetch)->batch_entity_fetches && !gate->has_tags &&
                 !chosen->leader->form.is_exclusive;
    struct waiter *candidates[MAX_CANDIDATES];
    uint32_t count = 0;
    for (struct list_link *at = list_first(&gate->waiting); at && count < MAX_CANDIDATES;
         at = list_next(&gate->waiting, at))
        candidates[count++] = CONTAINER_OF(at, struct waiter, link);
    const struct waiter *like = chosen->leader;
    for (uint32_t forms = 0; like && forms < MAX_FORMS; forms++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < count; i++) {
            struct waiter *waiter = candidates[i];
            if (!may_join(chosen, waiter))
                continue;
            if (waiter->form.hash == like->form.hash)
                join(chosen, waiter);
            else if (mixes && !waiter->form.is_exclusive)
                candidates[kept++] = waiter;
        }
        like = kept > 0 ? candidates[0] : NULL;
        count = kept;
    }
}

static struct http_headers copy_headers(struct http_headers headers, struct arena *arena)
{
    struct http_header *storage = arena_alloc(arena, message_headers_size(headers) + 1);
    char *texts = storage ? (char *)(storage + headers.count) : NULL;
    return storage ? message_copy_headers(headers, storage, &texts) : (struct http_headers){ 0 };
}

/* Its client may leave at any time, so the flight borrows nothing. */
static struct merged_fetch copy_fetch(const struct waiter *waiter, const struct waiter *leader,
                                      struct arena *arena)
{
    const struct fetch *fetch = waiter->fetch;
    uint32_t count = fetch->asked->entity_count;
    const struct program_target **targets = arena_alloc(arena, count * sizeof(void *));
    if (targets)
        memcpy(targets, waiter->targets, count * sizeof(void *));
    return (struct merged_fetch){ arena_try_copy(arena, fetch->outgoing.body),
                                  (struct program *)fetch->request->program,
                                  targets,
                                  count,
                                  copy_headers(fetch->outgoing.headers, arena),
                                  has_equal_headers(waiter, leader),
                                  .is_public = waiter->is_public };
}

/* Under the lock. NULL if the leader has no companion, or memory ran out. */
static struct flight *create(struct waiter *leader)
{
    struct group chosen = { leader, .max_entities = max_entities(leader->fetch) };
    join(&chosen, leader);
    choose_companions(&chosen, gate_of(leader->fetch));
    if (chosen.count == 1)
        return NULL;
    struct arena arena = { 0 };
    struct flight *flight = arena_alloc(&arena, sizeof *flight);
    struct merged_fetch *fetches = arena_alloc(&arena, chosen.count * sizeof *fetches);
    for (uint32_t i = 0; !arena.failed && i < chosen.count; i++)
        fetches[i] = copy_fetch(chosen.waiters[i], leader, &arena);
    if (arena.failed) {
        arena_free(&arena);
        return NULL;
    }
    *flight = (struct flight){ { arena, fetches, .count = chosen.count },
                               worker_state_retain(leader->fetch->worker_state),
                               .abandon.deliver = on_abandoned,
                               .member_count = chosen.count };
    flight->worker_state->host->awaited_replies++;
    for (uint32_t i = 0; i < chosen.count; i++) {
        struct waiter *waiter = flight->members[i] = chosen.waiters[i];
        if (waiter != leader)
            gate_leave(waiter, WAITER_MERGED);
        waiter->flight = flight;
        waiter->position = i;
        program_retain(fetches[i].program);
    }
    return flight;
}

static void count_flight(const struct merger *merger, uint16_t label)
{
    metrics_add(&merged_requests, label, 1);
    metrics_add(&merged_fetches, label, merger->count);
    struct str name = STR("");
    uint16_t type = 0;
    for (const struct merged_fetch *own = merger->fetches; own < merger->fetches + merger->count; own++) {
        for (uint32_t i = 0; metrics_are_on && i < own->entity_count; i++) {
            struct str next = program_str(own->program, own->targets[i]->type_name);
            if (!str_equal(next, name))
                type = metrics_type_label(name = next);
            series_add(series_of(&merged_entities, label, type, 0), 1);
        }
    }
}

static void start(struct flight *flight, const struct fetch *first)
{
    struct str body = merger_write_body(&flight->merger);
    struct fetch *fetch =
        body.len > 0 ? fetch_create(first->worker_state, first->subgraph, PHASE_SIGN) : NULL;
    if (!fetch) {
        for (uint32_t i = 0; i < flight->merger.count; i++)
            answer_member(flight, i, NULL);
        destroy(flight);
        return;
    }
    flight->fetch = fetch;
    fetch->outgoing = first->outgoing;
    fetch->outgoing.body = body;
    fetch->outgoing.headers = flight->merger.fetches->headers;
    fetch->outgoing.is_untimed = true;
    fetch->merged_count = flight->merger.count;
    fetch->done = on_answer;
    fetch->context = flight;
    count_flight(&flight->merger, label_of(fetch));
    fetch_start(fetch);
}

/* For a waiter that is called. It keeps its place until its request has taken one. */
static void lead(struct waiter *waiter)
{
    struct fetch *fetch = waiter->fetch;
    pthread_mutex_lock(&gate_lock);
    struct flight *flight = create(waiter);
    waiter->state = flight ? WAITER_MERGED : WAITER_ALONE;
    pthread_mutex_unlock(&gate_lock);
    if (flight) {
        start(flight, fetch);
    } else {
        loop_cancel_timer(loop_of(fetch), &waiter->timer);
        fetch_resume(fetch); /* on the way out, which does not end it */
    }
    pthread_mutex_lock(&gate_lock);
    gate_of(fetch)->called--;
    gate_call_next(fetch, gate_of(fetch)->in_flight);
    pthread_mutex_unlock(&gate_lock);
}

/* Waiters */

static void leave(struct fetch *fetch, void *state)
{
    struct waiter *waiter = state;
    if (!waiter->fetch)
        return;
    pthread_mutex_lock(&gate_lock);
    switch (waiter->state) {
    case WAITER_AT_GATE:
        gate_leave(waiter, WAITER_ALONE);
        break;
    case WAITER_CALLED:
        gate_of(fetch)->called--;
        gate_call_next(fetch, gate_of(fetch)->with_entities);
        break;
    case WAITER_MERGED:
        waiter->flight->members[waiter->position] = NULL;
        if (--waiter->flight->member_count == 0)
            loop_post(waiter->flight->worker_state->host->loop, &waiter->flight->abandon);
        break;
    case WAITER_ANSWERED:
    case WAITER_ALONE:
        break;
    }
    waiter->state = WAITER_ALONE;
    pthread_mutex_unlock(&gate_lock);
    loop_withdraw(loop_of(fetch), &waiter->message);
    loop_cancel_timer(loop_of(fetch), &waiter->timer);
    fetch_result_free(waiter->result);
    waiter->result = NULL;
}

static void ask_alone(struct waiter *waiter)
{
    metrics_add(&repeated_fetches, label_of(waiter->fetch), 1);
    leave(waiter->fetch, waiter);
    fetch_resume(waiter->fetch);
}

static void on_message(struct loop_message *message)
{
    struct waiter *waiter = CONTAINER_OF(message, struct waiter, message);
    const struct fetch_result *result = waiter->result;
    if (waiter->state == WAITER_CALLED) {
        lead(waiter);
    } else if (!result) {
        ask_alone(waiter);
    } else {
        loop_cancel_timer(loop_of(waiter->fetch), &waiter->timer);
        waiter->fetch->merged_count = waiter->merged_count;
        fetch_resume_with(waiter->fetch, result);
        fetch_result_free(result);
    }
}

/* First its wait at the gate ends. Halfway through its time it gives up a flight that takes unusually long,
 * as one may for another's entity. */
static void on_timer(struct timer *timer)
{
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, timer);
    struct fetch *fetch = waiter->fetch;
    uint64_t now_ms = loop_now_ms(loop_of(fetch));
    uint64_t halfway_ms = (fetch->outgoing.began_ms + waiter->deadline_ms) / 2;
    pthread_mutex_lock(&gate_lock);
    enum waiter_state state = waiter->state;
    if (state == WAITER_AT_GATE)
        gate_leave(waiter, WAITER_CALLED);
    uint64_t usual_ms = gate_of(fetch)->usual.mean_us / 1000;
    pthread_mutex_unlock(&gate_lock);

    if (state == WAITER_MERGED && now_ms >= waiter->deadline_ms) {
        char reason[TIMEOUT_REASON_BYTES];
        const struct fetch_result result =
            subgraph_time_out(fetch_link(fetch), waiter->deadline_ms - fetch->outgoing.began_ms, reason);
        leave(fetch, waiter);
        fetch_resume_with(fetch, &result);
    } else if (state == WAITER_MERGED && now_ms >= halfway_ms &&
               now_ms + 2 * usual_ms < waiter->deadline_ms) {
        ask_alone(waiter);
    } else {
        uint64_t due_ms = now_ms < halfway_ms ? halfway_ms : waiter->deadline_ms;
        loop_arm_timer(loop_of(fetch), timer, MAX(due_ms, now_ms + 1) - now_ms);
        if (state == WAITER_AT_GATE)
            lead(waiter);
    }
}

/* One that goes again, or without its keys, has had trouble already. */
static bool may_merge(const struct fetch *fetch)
{
    const struct subgraph_request *asked = fetch->asked;
    return fetch->request && asked->entity_count > 0 && asked->entity_count < max_entities(fetch) &&
           !fetch->outgoing.is_mutation && !fetch->outgoing.is_rewritten &&
           fetch->outgoing.body.len < MAX_BYTES && asked->changes.repeats == 0 && !asked->changes.omissions &&
           !breaker_is_open(&fetch_link(fetch)->endpoint->breaker);
}

/* False if memory ran out. */
static bool describe(struct waiter *waiter, const struct fetch *fetch)
{
    const struct request *request = fetch->request;
    const struct schema *schema = fetch->worker_state->generation->schema;
    waiter->targets = arena_alloc(fetch->arena, fetch->asked->entity_count * sizeof(void *));
    waiter->header_hash = sharing_hash_headers(fetch_settings(fetch), fetch->outgoing.headers, 0);
    waiter->is_public = true;
    for (uint32_t i = 0; waiter->targets && i < fetch->asked->entity_count; i++) {
        const struct program_target *target = execution_entity(request->execution, fetch->asked, i).target;
        waiter->targets[i] = target;
        if (waiter->is_public && (i == 0 || target != waiter->targets[i - 1]))
            waiter->is_public = sharing_policy_of(fetch_settings(fetch),
                                                  selection_of_target(schema, request->program, target))
                                    .is_public;
    }
    return waiter->targets && merger_summarise(fetch->outgoing.body, fetch->arena, &waiter->form);
}

static enum step_result merge(struct fetch *fetch, void *state)
{
    struct waiter *waiter = state;
    if (waiter->fetch || !may_merge(fetch))
        return STEP_CONTINUE;
    struct gate *gate = gate_of(fetch);
    fetch->outgoing.is_mergeable = true;
    pthread_mutex_lock(&gate_lock);
    bool must_wait = gate_is_busy(fetch, gate->in_flight);
    pthread_mutex_unlock(&gate_lock);
    if (!must_wait || !describe(waiter, fetch))
        return STEP_CONTINUE;

    uint64_t now_ms = loop_now_ms(loop_of(fetch));
    waiter->fetch = fetch;
    waiter->deadline_ms = subgraph_start_clock(fetch_link(fetch), &fetch->outgoing, now_ms);
    waiter->timer.on_expiry = on_timer;
    waiter->message.deliver = on_message;
    uint64_t max_wait_ms = (MAX(waiter->deadline_ms, now_ms) - now_ms) / WAIT_SHARE;
    pthread_mutex_lock(&gate_lock);
    /* That it is busy may be a wrong guess, or what holds the places may hang. */
    if (fetch_settings(fetch)->max_connections == 0)
        max_wait_ms = MIN(max_wait_ms, 2 * gate->usual.mean_us / 1000 + 1);
    gate_enter(waiter);
    pthread_mutex_unlock(&gate_lock);
    loop_arm_timer(loop_of(fetch), &waiter->timer, max_wait_ms);
    return STEP_SUSPEND;
}

static bool merges(const struct generation *generation, uint32_t subgraph)
{
    return config_switch_is_on(generation->subgraph_settings[subgraph], &table);
}

static const struct step steps[] = {
    { PHASE_SHARE, .fetch = { merge, NULL, leave, sizeof(struct waiter), .applies_to = merges } },
    { PHASE_SIGN, .fetch = { gate_count_request, gate_end_request, gate_uncount_request,
                             sizeof(struct departure), .applies_to = merges } },
    { 0 },
};

struct feature merging_feature = {
    .settings = &table, .steps = steps, .generation_size = sizeof(struct gate *), .create = gates_create
};
