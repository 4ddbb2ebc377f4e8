#include "router/subgraph/health.h"

bool breaker_admits(struct breaker *breaker, uint64_t now_ms)
{
    uint64_t until_ms = breaker->open_until_ms;
    return until_ms == 0 ||
           (now_ms >= until_ms && atomic_compare_exchange_strong(&breaker->open_until_ms, &until_ms,
                                                                 now_ms + breaker->open_for_ms));
}

bool breaker_is_open(const struct breaker *breaker)
{
    return breaker->open_until_ms != 0;
}

bool breaker_note_failure(struct breaker *breaker, uint64_t now_ms)
{
    if (breaker->max_failures == 0 || breaker_is_open(breaker) || ++breaker->failures < breaker->max_failures)
        return false;
    return atomic_exchange(&breaker->open_until_ms, now_ms + breaker->open_for_ms) == 0;
}

bool breaker_note_success(struct breaker *breaker)
{
    if (breaker->failures == 0 && !breaker_is_open(breaker))
        return false;
    breaker->failures = 0;
    return atomic_exchange(&breaker->open_until_ms, 0) != 0;
}

void retry_budget_note_request(struct retry_budget *budget)
{
    if (budget->saved_requests < RETRY_MAX_SAVED * RETRY_REQUESTS_EACH)
        budget->saved_requests++;
}

bool retry_budget_spend(struct retry_budget *budget, uint64_t now_ms)
{
    if (budget->second < now_ms / 1000) {
        budget->second = now_ms / 1000;
        budget->allowance_spent = 0;
    }
    if (++budget->allowance_spent <= RETRY_ALLOWANCE_PER_SECOND)
        return true;
    if (atomic_fetch_sub(&budget->saved_requests, RETRY_REQUESTS_EACH) >= RETRY_REQUESTS_EACH)
        return true;
    budget->saved_requests += RETRY_REQUESTS_EACH;
    return false;
}
