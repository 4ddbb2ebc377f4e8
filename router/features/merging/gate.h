/* A subgraph's gate counts its requests in flight, and holds the entity fetches that wait while it is busy.
 *
 * Threads: all workers share a gate, under one lock. */
#ifndef ROUTER_FEATURES_MERGING_GATE_H
#define ROUTER_FEATURES_MERGING_GATE_H

#include <pthread.h>

#include "router/core/fetch.h"
#include "router/features/merging/congestion.h"
#include "router/features/merging/merger.h"

extern struct feature merging_feature;

/* Messages are posted under it too, so that their receiver can withdraw them, and leave. */
extern pthread_mutex_t gate_lock;

/* Of one URL of a subgraph, in one generation. Under the lock. */
struct gate {
    struct list waiting;
    uint32_t in_flight, with_entities;
    uint32_t called; /* waiters that have been told to leave, and have yet to */
    struct congestion congestion;
    struct usual_time usual;
    bool has_tags;
};

enum waiter_state {
    WAITER_AT_GATE,  /* -> CALLED, MERGED */
    WAITER_CALLED,   /* its message is to make it lead a flight -> MERGED, ALONE */
    WAITER_MERGED,   /* -> ANSWERED, ALONE */
    WAITER_ANSWERED, /* its message brings the result, if there is one */
    WAITER_ALONE,
};

struct waiter {
    struct fetch *fetch;                   /* others may read it under the lock, while it is at the gate */
    const struct program_target **targets; /* of its entities */
    struct form_summary form;
    uint64_t header_hash, deadline_ms;
    bool is_public;
    struct timer timer;
    struct loop_message message;

    /* Under the lock. */
    enum waiter_state state;
    struct list_link link;
    struct flight *flight;
    uint32_t position, merged_count;
    const struct fetch_result *result;
};

static inline struct loop *loop_of(const struct fetch *fetch)
{
    return fetch->worker_state->host->loop;
}

static inline uint16_t label_of(const struct fetch *fetch)
{
    return fetch_link(fetch)->endpoint->label;
}

struct gate *gate_of(const struct fetch *fetch);

/* These four run under the lock. */

/* Whether so many requests, and those that are about to leave, keep the subgraph busy. */
bool gate_is_busy(const struct fetch *fetch, uint32_t count);
/* Calls the oldest waiter, unless they do. */
void gate_call_next(const struct fetch *fetch, uint32_t count);
void gate_enter(struct waiter *waiter);
void gate_leave(struct waiter *waiter, enum waiter_state state);

/* The step that counts every request to the subgraph as it leaves, and its state. */
struct departure {
    uint64_t sent_us;
    uint32_t in_flight;
};

enum step_result gate_count_request(struct fetch *fetch, void *state);
enum step_result gate_end_request(struct fetch *fetch, void *state);
void gate_uncount_request(struct fetch *fetch, void *state);

/* The feature's state in a generation is a pointer to its gates. */
bool gates_create(void *state, const void *previous, struct generation *generation,
                  struct generation_build *build);

#endif
