/* One request to a subgraph, through all of its attempts: the end of the fetch chain, with its queue,
 * time-out, retries and circuit breaker. A call that gets no answer is logged here.
 *
 * Threads: a call belongs to that of its loop; an endpoint is shared by all. */
#ifndef ROUTER_SUBGRAPH_CALL_H
#define ROUTER_SUBGRAPH_CALL_H

#include <stdatomic.h>

#include "net/client/client.h"
#include "router/subgraph/message.h"

/* This and the budget of retries are for the whole process, and any thread. Zeroed state is ready. */
struct breaker {
    uint32_t max_failures; /* in a row; 0 never opens */
    uint32_t open_for_ms;
    atomic_uint failures;
    _Atomic uint64_t open_until_ms; /* 0 while closed */
};

bool breaker_is_open(const struct breaker *breaker);
/* While it is open, this admits one trial in each period. */
bool breaker_admits(struct breaker *breaker, uint64_t now_ms);
/* Each returns true if it has opened, or closed, the breaker. */
bool breaker_note_failure(struct breaker *breaker, uint64_t now_ms);
bool breaker_note_success(struct breaker *breaker);

/* Retries are limited to a few each second plus a share of recent requests, so that they cannot multiply the
 * load on a subgraph that is failing because of it. */
enum { RETRY_ALLOWANCE_PER_SECOND = 10, RETRY_REQUESTS_EACH = 5, RETRY_MAX_SAVED = 100 };

struct retry_budget {
    atomic_int saved_requests;
    _Atomic uint64_t second;
    atomic_uint allowance_spent;
};

void retry_budget_note_request(struct retry_budget *budget);
bool retry_budget_spend(struct retry_budget *budget, uint64_t now_ms);

/* How one subgraph is reached. Generations share an endpoint for as long as the config says the same of it.
 */
struct endpoint {
    atomic_uint references;
    struct str name;
    uint16_t label; /* for metrics */
    struct http_origin *origin;
    enum coding compression;
    uint32_t max_attempts, backoff_ms;
    struct breaker breaker;
    struct retry_budget retry_budget;
    struct queue *queue; /* NULL without `max_connections`: each worker then makes its own requests */
};

/* A generation's way to an endpoint. One that is connected belongs to the thread of its loop. */
struct subgraph_link {
    struct endpoint *endpoint;
    uint32_t timeout_ms;
    struct loop *loop;
    struct http_client *client; /* NULL if the requests are a queue's to make */
};

/* The thread of an endpoint that has `max_connections`. NULL if memory, descriptors or threads ran out. */
struct queue *queue_create(struct endpoint *endpoint);
/* Each call must be done or cancelled. Waits for the thread to end. Accepts NULL. */
void queue_destroy(struct queue *queue);

/* Set the first two members, and leave the rest zero. */
struct subgraph_call {
    /* Called once, from the loop, and borrows the result. It may free the call, and destroy the client. */
    void (*done)(void *context, const struct fetch_result *result);
    void *context;

    const struct subgraph_link *link;
    const struct fetch_result *refusal; /* if set, nothing was sent, and the timer reports it */
    bool is_mutation;
    uint32_t allowed_ms;
    struct timer timer;
    struct job *job;      /* if a queue makes the request; and otherwise: */
    uint64_t deadline_ms; /* no retry starts after it */
    uint32_t attempts;
    struct buffer compressed;
    struct timer backoff;
    struct http_call http;
};

/* Borrows what `outgoing` points to, until the call is done or cancelled. */
void subgraph_call_start(struct subgraph_call *call, const struct subgraph_link *link,
                         const struct outgoing *outgoing);
/* `done` will not be called. Returns whether the request may have left. */
bool subgraph_call_cancel(struct subgraph_call *call);

/* For whoever waits for another's call: how long it may, and what follows if that is in vain. The second logs
 * the failure, and counts it against the subgraph. */
enum { TIMEOUT_REASON_BYTES = 64 };
uint32_t subgraph_allowed_ms(const struct subgraph_link *link, uint64_t deadline_ms);
struct fetch_result subgraph_time_out(const struct subgraph_link *link, uint32_t allowed_ms,
                                      char reason[TIMEOUT_REASON_BYTES]);

/* For a fetch that gets no answer for another reason. */
void subgraph_log_failure(const struct subgraph_link *link, struct str reason);

#endif
