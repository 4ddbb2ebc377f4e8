/* One request to a subgraph on its way through the fetch chain: out through the steps until one answers, and
 * then back through those before it.
 *
 * Ownership: a fetch frees itself once it is done or cancelled. What its maker lends it must last until then.
 * Threads:   that of its worker state. */
#ifndef ROUTER_CORE_FETCH_H
#define ROUTER_CORE_FETCH_H

#include "router/core/request.h"

struct fetch {
    /* Set by its maker. The first three are NULL in a fetch that starts below PHASE_BODY. */
    struct request *request;
    struct subgraph_request *asked; /* its entities; see executor/execution.h */
    struct arena *arena;            /* for its headers */
    /* Called once, from the loop: never from within a function of this header that starts or cancels a fetch.
     */
    void (*done)(struct fetch *fetch);
    void *context;
    struct list_link link; /* it leaves this list as it ends, and its parts join it */

    struct worker_state *worker_state;
    uint32_t subgraph;
    uint64_t id; /* 0 unless a step has given it one */
    struct outgoing outgoing;
    const struct fetch_result *result; /* on the way back */
    bool is_settled;                   /* the execution has the result */
    enum answer_verdict verdict;       /* then, if that has a body */
    step_chain answered_at;            /* the step whose `out` has returned STEP_ANSWERED, or NULL */

    /* What steps tell each other. */
    bool is_shared;        /* an equal fetch of another client's was sent in its place */
    uint32_t merged_count; /* of fetches that its answer's request carried, if those were several */
    uint32_t max_entities; /* that one request may have; 0 for any number */

    /* The rest is its own. */
    step_chain first, step;
    size_t size, state_offset;
    const struct fetch_result *copy; /* of the result */
    struct loop_task task;
    uint64_t states[];
};

/* How many fetches of mutations have ended in this process, whatever came of them. An invalidation of the
 * response cache counts too. */
extern _Atomic uint64_t fetch_ended_mutations;
/* Those of them whose generation has no response cache. One may end after a reload has switched that on. */
extern _Atomic uint64_t fetch_uncached_mutations;

/* One that is to pass the steps from that phase on. NULL if memory ran out. */
struct fetch *fetch_create(struct worker_state *worker_state, uint32_t subgraph, enum phase first);
void fetch_start(struct fetch *fetch);
/* `done` will not be called. */
void fetch_cancel(struct fetch *fetch);

/* For a step's `out` to answer with, or its `back` to replace the result. Copies it, and returns
 * STEP_ANSWERED. A step that has given the execution every entity answers too, with an empty result. */
enum step_result fetch_answer(struct fetch *fetch, const struct fetch_result *result);

/* For a suspended step, from the loop. The first runs it again. The second is for one on the way out, and
 * answers with a result that it borrows. The fetch may have ended on return. */
void fetch_resume(struct fetch *fetch);
void fetch_resume_with(struct fetch *fetch, const struct fetch_result *result);

/* For a step's `out`, above PHASE_BODY: moves the entities at these rising indexes, which are not all, to a
 * part that goes on from the next step. The steps so far see it come back, each with a copy of its state.
 * False if memory ran out. */
bool fetch_fork(struct fetch *fetch, const uint32_t *indexes, uint32_t count);

/* As `follow`, for a step that has nothing to do then. */
void fetch_follow_idly(struct fetch *fetch);

/* The headers and the route that PHASE_HEADERS would give a fetch of this request, in `arena`. False if
 * memory ran out. */
bool fetch_derive(struct request *request, uint32_t subgraph, struct arena *arena, struct outgoing *outgoing);

static inline const struct config_subgraph *fetch_settings(const struct fetch *fetch)
{
    return fetch->worker_state->generation->subgraph_settings[fetch->subgraph];
}

static inline struct subgraph_link *fetch_link(const struct fetch *fetch)
{
    return subgraphs_link(fetch->worker_state->client, fetch->subgraph, fetch->outgoing.route);
}

#endif
