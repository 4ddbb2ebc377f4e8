#include "router/features/merging/gate.h"

#include <sys/param.h>

#include "router/metrics/metrics.h"

static METRIC waiting_fetches = {
    GAUGE("router_merge_waiting_fetches", "Entity fetches that wait for a busy subgraph."), { SUBGRAPH_LABEL }
};

pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;

struct gate *gate_of(const struct fetch *fetch)
{
    struct gate *const *gates = fetch->worker_state->generation->states[merging_feature.index];
    /* Redirected fetches never wait, and are counted at one further gate. */
    const struct subgraphs *client = fetch->worker_state->client;
    return *gates + MIN(fetch_link(fetch) - client->items, client->link_count);
}

bool gate_is_busy(const struct fetch *fetch, uint32_t count)
{
    const struct gate *gate = gate_of(fetch);
    uint32_t places = fetch_settings(fetch)->max_connections;
    return count + gate->called >=
           (places > 0 ? places : congestion_limit(&gate->congestion, loop_now_ms(loop_of(fetch))));
}

void gate_leave(struct waiter *waiter, enum waiter_state state)
{
    list_remove(&waiter->link);
    waiter->state = state;
    gate_of(waiter->fetch)->called += state == WAITER_CALLED;
    metrics_add(&waiting_fetches, label_of(waiter->fetch), -1);
}

void gate_call_next(const struct fetch *fetch, uint32_t count)
{
    struct list_link *first = list_first(&gate_of(fetch)->waiting);
    if (!first || gate_is_busy(fetch, count))
        return;
    struct waiter *waiter = CONTAINER_OF(first, struct waiter, link);
    gate_leave(waiter, WAITER_CALLED);
    loop_post(loop_of(waiter->fetch), &waiter->message);
}

void gate_enter(struct waiter *waiter)
{
    struct gate *gate = gate_of(waiter->fetch);
    list_push_back(&gate->waiting, &waiter->link);
    metrics_add(&waiting_fetches, label_of(waiter->fetch), 1);
    gate_call_next(waiter->fetch, gate->in_flight);
}

enum step_result gate_count_request(struct fetch *fetch, void *state)
{
    struct gate *gate = gate_of(fetch);
    pthread_mutex_lock(&gate_lock);
    *(struct departure *)state = (struct departure){ loop_now_us(loop_of(fetch)), ++gate->in_flight };
    gate->with_entities += fetch->outgoing.is_mergeable;
    pthread_mutex_unlock(&gate_lock);
    return STEP_CONTINUE;
}

/* Other requests pass the gate at will, so they must not keep it shut. */
void gate_uncount_request(struct fetch *fetch, void *state)
{
    const struct departure *departure = state;
    struct gate *gate = gate_of(fetch);
    uint64_t took_us = loop_now_us(loop_of(fetch)) - departure->sent_us;
    bool was_answered = fetch->result && fetch->result->body;
    pthread_mutex_lock(&gate_lock);
    if (was_answered)
        usual_time_add(&gate->usual, took_us);
    /* A flight is slow for its size, and would make the subgraph seem busy for ever. */
    if (was_answered && fetch->merged_count == 0 && !fetch->outgoing.is_mutation)
        congestion_note(&gate->congestion, departure->in_flight, took_us, loop_now_ms(loop_of(fetch)));
    gate->in_flight--;
    gate->with_entities -= fetch->outgoing.is_mergeable;
    gate_call_next(fetch, gate->with_entities);
    pthread_mutex_unlock(&gate_lock);
}

enum step_result gate_end_request(struct fetch *fetch, void *state)
{
    gate_uncount_request(fetch, state);
    return STEP_CONTINUE;
}

/* Under load a subgraph is never seen idle, so what is known of it must outlive a reload. */
bool gates_create(void *state, const void *previous, struct generation *generation,
                  struct generation_build *build)
{
    const struct subgraphs *subgraphs = generation->subgraphs;
    struct gate *gates = *(struct gate **)state =
        arena_alloc(&generation->arena, (subgraphs->link_count + 1) * sizeof *gates);
    if (!gates)
        return diag_out_of_memory(&build->diag);
    pthread_mutex_lock(&gate_lock);
    for (uint32_t i = 0; i <= subgraphs->link_count; i++) {
        gates[i] = (struct gate){ 0 };
        list_init(&gates[i].waiting);
        for (uint32_t j = 0;
             previous && i < subgraphs->link_count && j < build->previous->subgraphs->link_count; j++) {
            const struct gate *old = *(struct gate *const *)previous + j;
            if (build->previous->subgraphs->items[j].endpoint != subgraphs->items[i].endpoint)
                continue;
            gates[i].congestion = old->congestion;
            gates[i].usual = old->usual;
        }
    }
    pthread_mutex_unlock(&gate_lock);
    return true;
}
