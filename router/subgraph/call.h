/* One request to a subgraph, through all of its attempts: the end of the fetch chain, with its queue,
 * time-out, restart grace, retries and circuit breaker. A call that gets no answer is logged here.
 *
 * Threads: a call belongs to that of its loop; an endpoint is shared by all. */
#ifndef ROUTER_SUBGRAPH_CALL_H
#define ROUTER_SUBGRAPH_CALL_H

#include "net/client/client.h"
#include "router/subgraph/health.h"
#include "router/subgraph/message.h"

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
    struct restart_grace grace;
    atomic_uint surplus; /* of the links' `fetches`, each past an allowance */
    struct queue *queue; /* NULL without `max_connections`: each worker then makes its own requests */
};

/* A generation's way to an endpoint. One that is connected belongs to the thread of its loop. */
struct subgraph_link {
    struct endpoint *endpoint;
    uint32_t timeout_ms;
    uint32_t
        overdue_ms;   /* a request that is given up after this long without an answer counts as a failure */
    uint32_t fetches; /* that requests of this loop wait for */
    struct loop *loop;
    struct http_client *client; /* NULL if the requests are a queue's to make */
};

/* Set the first two members, and leave the rest zero. */
struct subgraph_call {
    /* Called once, from the loop, and borrows the result. It may free the call, and destroy the client. */
    void (*done)(void *context, const struct fetch_result *result);
    void *context;

    const struct subgraph_link *link;
    const struct fetch_result *refusal; /* if set, nothing was sent, and the timer reports it */
    bool is_mutation, is_subscription;
    bool was_resent; /* after a broken connection, with no sign of a restart */
    uint32_t attempts;
    /* A worker that gives up on a queue's call reads these. The times count from `began_ms`. */
    atomic_uint sends, first_sent_ms, last_sent_ms;
    uint64_t began_ms, deadline_ms;
    uint64_t last_deadline_ms; /* of the client's request */
    struct timer timer;
    struct job *job;           /* if a queue makes the request; and otherwise: */
    _Atomic uint64_t asked_ms; /* when the latest attempt began; 0 once the breaker has had its verdict */
    uint64_t restart_wait_began_ms;             /* when it began to wait for a restart; 0 if it has not */
    const struct fetch_result *pending_failure; /* a failure that stands unless a restart shows itself */
    struct buffer compressed;
    struct timer backoff;
    struct http_call http;
};

/* Borrows what `outgoing` points to, until the call is done or cancelled. */
void subgraph_call_start(struct subgraph_call *call, const struct subgraph_link *link,
                         struct outgoing *outgoing);
/* `done` will not be called. Returns whether the request may have left. */
bool subgraph_call_cancel(struct subgraph_call *call);

/* For whoever waits for another's call. The first starts the time-out, unless that has begun, and returns
 * when it ends. The second logs the failure. */
enum { TIMEOUT_REASON_BYTES = 64 };
uint64_t subgraph_start_clock(const struct subgraph_link *link, struct outgoing *outgoing, uint64_t now_ms);
struct fetch_result subgraph_time_out(const struct subgraph_link *link, uint64_t allowed_ms,
                                      char reason[TIMEOUT_REASON_BYTES]);

/* Counts a fetch that is refused, unsent, because its subgraph is overloaded. */
void subgraph_count_shed(const struct subgraph_link *link);

/* For a fetch that gets no answer for another reason. */
void subgraph_log_failure(const struct subgraph_link *link, struct str reason);

#endif
