/* A subgraph's circuit breaker and its budget of retries, for the whole process. Zeroed state is ready.
 *
 * Threads: any. */
#ifndef ROUTER_SUBGRAPH_HEALTH_H
#define ROUTER_SUBGRAPH_HEALTH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct breaker {
    uint32_t max_failures; /* in a row; 0 never opens */
    uint32_t open_for_ms;
    atomic_uint failures;
    _Atomic uint64_t open_until_ms; /* 0 while closed */
};

/* While it is open, this admits one trial in each period. */
bool breaker_admits(struct breaker *breaker, uint64_t now_ms);
bool breaker_is_open(const struct breaker *breaker);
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

#endif
