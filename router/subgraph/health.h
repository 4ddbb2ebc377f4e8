/* What the process remembers of a subgraph's failures, to decide whether to ask it, and whether to ask again.
 * Zeroed state is ready.
 *
 * Threads: any; nothing takes a lock. */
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
    atomic_int saved;        /* in requests, of which a retry costs RETRY_REQUESTS_EACH */
    _Atomic uint64_t second; /* the last whose allowance has been added */
};

void retry_budget_note_request(struct retry_budget *budget);
bool retry_budget_spend(struct retry_budget *budget, uint64_t now_ms);

/* The time that a subgraph has to come back, from the first refused connection after a good answer. */
struct restart_grace {
    uint32_t length_ms;
    _Atomic uint64_t ends_ms; /* 0 until the first answer, and UINT64_MAX while it answers */
    _Atomic uint64_t refused_ms;
};

/* It writes only after an outage, so that workers do not contend. */
static inline void restart_grace_note_answer(struct restart_grace *grace)
{
    if (atomic_load_explicit(&grace->ends_ms, memory_order_relaxed) != UINT64_MAX)
        grace->ends_ms = UINT64_MAX;
}

void restart_grace_note_refusal(struct restart_grace *grace, uint64_t now_ms);

#endif
