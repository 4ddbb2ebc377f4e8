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

static void save(struct retry_budget *budget, uint64_t requests)
{
    enum { MOST = RETRY_MAX_SAVED * RETRY_REQUESTS_EACH };
    for (int saved = budget->saved; saved < MOST;) {
        int sum = requests < (uint64_t)(MOST - saved) ? saved + (int)requests : MOST;
        if (atomic_compare_exchange_weak(&budget->saved, &saved, sum))
            return;
    }
}

void retry_budget_note_request(struct retry_budget *budget)
{
    save(budget, 1);
}

bool retry_budget_spend(struct retry_budget *budget, uint64_t now_ms)
{
    uint64_t last = budget->second;
    uint64_t second = now_ms / 1000;
    if (last < second && atomic_compare_exchange_strong(&budget->second, &last, second))
        save(budget, (second - last) * RETRY_ALLOWANCE_PER_SECOND * RETRY_REQUESTS_EACH);
    for (int saved = budget->saved; saved >= RETRY_REQUESTS_EACH;) {
        if (atomic_compare_exchange_weak(&budget->saved, &saved, saved - RETRY_REQUESTS_EACH))
            return true;
    }
    return false;
}

void restart_grace_note_refusal(struct restart_grace *grace, uint64_t now_ms)
{
    uint64_t answering = UINT64_MAX;
    grace->refused_ms = now_ms;
    atomic_compare_exchange_strong(&grace->ends_ms, &answering, now_ms + grace->length_ms);
}
