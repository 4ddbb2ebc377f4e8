#include "net/pacer.h"

#include <sys/param.h>

#include "base/guard.h"
#include "base/memory.h"

enum {
    STEPS_PER_US = 100,
    FREE_STEPS = 1000,   /* for reading variables */
    ALLOWANCE_US = 5000, /* of debt that does not count, so that a new operation now and then is free */
    ESTIMATE_WEIGHT = 8,
    MEMORY_POLL_MS = 10, /* other threads free memory without a word */
};

void pacer_init(struct pacer *pacer)
{
    *pacer = (struct pacer){ .quota = PACER_MIN_QUOTA,
                             .left = PACER_MIN_QUOTA,
                             .period = 1,
                             .estimate_bytes = PACER_FIRST_ESTIMATE_BYTES };
    list_init(&pacer->waiting);
    list_init(&pacer->debtors);
}

/* One request may always try. */
static bool has_memory(const struct pacer *pacer)
{
    return pacer->under_way * pacer->estimate_bytes <= pacer->room_bytes;
}

int pacer_sleep_ms(const struct pacer *pacer)
{
    if (list_is_empty(&pacer->waiting) && list_is_empty(&pacer->debtors))
        return -1;
    return has_memory(pacer) ? 0 : MEMORY_POLL_MS;
}

/* Behind a slow subgraph, requests will still grow. But one that hangs must not hold up the requests for the
 * others, so memory is not kept for those that are older than all that have lately been answered. */
static void begin_period(struct pacer *pacer, uint64_t period)
{
    uint64_t first =
        MAX(MIN(pacer->answered, pacer->answered_before), period - MIN(period, PACER_PERIODS - 1));
    for (; pacer->first_period < first && pacer->under_way > 0; pacer->first_period++) {
        pacer->under_way -= pacer->begun_in[pacer->first_period % PACER_PERIODS];
        pacer->begun_in[pacer->first_period % PACER_PERIODS] = 0;
    }
    pacer->first_period = MAX(pacer->first_period, first);
    pacer->answered_before = pacer->answered;
    pacer->answered = pacer->period = period;
}

/* Returns how many may start. */
static unsigned adapt(struct pacer *pacer, uint64_t last_turn_us)
{
    /* Each plan is made in the same memory, so that time pushes little out of the cache. */
    if (last_turn_us < PACER_TURN_US + MIN(pacer->planning_us, 2 * PACER_TURN_US))
        pacer->quota += pacer->quota < PACER_MAX_QUOTA;
    else if (pacer->quota > PACER_MIN_QUOTA)
        pacer->quota = pacer->quota * 3 / 4;
    /* If few requests are under way, something else makes the turns slow, and must not starve them. */
    uint64_t spare = PACER_MAX_QUOTA - MIN(pacer->under_way, PACER_MAX_QUOTA);
    return MAX(pacer->quota, MIN(last_turn_us / PACER_TURN_US, spare));
}

void pacer_begin_turn(struct pacer *pacer, uint64_t now_us)
{
    /* Only if the loop has not slept was the time since the last turn all work. */
    pacer->left = pacer_sleep_ms(pacer) == 0 ? adapt(pacer, now_us - pacer->turn_us) : pacer->quota;
    pacer->turn_us = now_us;
    pacer->planning_us = 0;
    if (now_us / PACER_PERIOD_US >= pacer->period)
        begin_period(pacer, now_us / PACER_PERIOD_US + 1);
    pacer->room_bytes = memory_room_for_worker();
}

/* Steps are counted rather than time, which would blame a client for a pause of the whole process. */
static void charge(struct pacer *pacer, uint64_t cost_us)
{
    pacer->planning_us += cost_us;
    if (cost_us >= PACER_TURN_US)
        pacer->left = 0;
    struct pacer_client *client = pacer->starting;
    if (!client)
        return;
    uint64_t from_us = MAX(client->due_us, pacer->turn_us - MIN(pacer->turn_us, ALLOWANCE_US));
    client->due_us = MIN(from_us + cost_us * PACER_PLANNING_SHARE, pacer->turn_us + PACER_MAX_DEBT_US);
}

static inline void start(struct pacer *pacer, struct pacer_ticket *ticket)
{
    uint64_t steps_before = guard_steps_spent;
    pacer->is_starting = true;
    pacer->starting = ticket->client;
    pacer->is_claimed = false;
    ticket->start(ticket);
    if (guard_steps_spent - steps_before > FREE_STEPS)
        charge(pacer, (guard_steps_spent - steps_before) / STEPS_PER_US);
    pacer->is_starting = false;
    pacer->starting = NULL;
}

static bool is_behind(const struct pacer_client *client, uint64_t since_us)
{
    return client->due_us > since_us || list_is_linked(&client->link);
}

/* Returns whether to start the ticket now; if not, it is waiting. */
static inline bool wait_unless(struct pacer *pacer, struct pacer_ticket *ticket, bool may_start)
{
    if (pacer_is_waiting(ticket))
        return false;
    if (may_start && !pacer->is_starting && !is_behind(ticket->client, pacer->turn_us))
        return true;
    ticket->since_us = pacer->turn_us;
    list_push_back(&pacer->waiting, &ticket->link);
    return false;
}

void pacer_offer(struct pacer *pacer, struct pacer_ticket *ticket)
{
    ticket->client->has_operated = true;
    if (wait_unless(pacer, ticket, pacer->left > 0 && list_is_empty(&pacer->waiting) && has_memory(pacer))) {
        pacer->left--;
        start(pacer, ticket);
    }
}

void pacer_offer_again(struct pacer *pacer, struct pacer_ticket *ticket)
{
    if (wait_unless(pacer, ticket, true))
        start(pacer, ticket);
}

static void put_behind(struct pacer *pacer, struct pacer_ticket *ticket)
{
    struct pacer_client *client = ticket->client;
    if (!list_is_linked(&client->link)) {
        list_init(&client->held);
        list_push_back(&pacer->debtors, &client->link);
    }
    list_remove(&ticket->link);
    list_push_back(&client->held, &ticket->link);
}

/* Debtors take turns among themselves. NULL if the next one is not due, or if there is none. */
static struct pacer_ticket *take_from_debtor(struct pacer *pacer, uint64_t due_us)
{
    for (struct list_link *link; (link = list_first(&pacer->debtors));) {
        struct pacer_client *client = CONTAINER_OF(link, struct pacer_client, link);
        struct list_link *held = list_first(&client->held);
        if (held && client->due_us > due_us)
            break;
        list_remove(link);
        if (!held)
            continue;
        if (list_next(&client->held, held))
            list_push_back(&pacer->debtors, link);
        return CONTAINER_OF(held, struct pacer_ticket, link);
    }
    return NULL;
}

void pacer_end_turn(struct pacer *pacer, bool is_idle)
{
    while (pacer->left > 0 && pacer_sleep_ms(pacer) == 0) {
        struct list_link *link = list_first(&pacer->waiting);
        struct pacer_ticket *first = link ? CONTAINER_OF(link, struct pacer_ticket, link) : NULL;
        if (first && is_behind(first->client, first->since_us)) {
            put_behind(pacer, first);
            continue;
        }
        uint64_t due_us = first ? first->since_us : is_idle ? UINT64_MAX : pacer->turn_us;
        struct pacer_ticket *ticket = take_from_debtor(pacer, due_us);
        if (!ticket && !(ticket = first))
            return;
        pacer_cancel(ticket);
        pacer->left--;
        start(pacer, ticket);
    }
}

void pacer_forget(struct pacer *pacer, struct pacer_client *client)
{
    if (pacer->starting == client)
        pacer->starting = NULL;
    for (struct list_link *link; list_is_linked(&client->link) && (link = list_first(&client->held));)
        list_remove(link);
    list_remove(&client->link);
}

void pacer_end_request(struct pacer *pacer, struct pacer_ticket *ticket, size_t bytes)
{
    pacer_cancel(ticket);
    if (ticket->period == 0)
        return;
    if (ticket->period >= pacer->first_period) {
        pacer->begun_in[ticket->period % PACER_PERIODS]--;
        pacer->under_way--;
    }
    ticket->period = 0;
    pacer->estimate_bytes =
        (pacer->estimate_bytes * (ESTIMATE_WEIGHT - 1) + PACER_MIN_ESTIMATE_BYTES + bytes) / ESTIMATE_WEIGHT;
}
