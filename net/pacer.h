/* Rations new work among the turns of a busy loop, so that work under way ends first.
 *
 * A loop that starts all that is ready keeps so many requests half done that each has left the processor's
 * cache by its next step. Waiting in its socket instead, a request takes no memory. This bounds no rate:
 * while anything waits the loop does not sleep, and an otherwise empty turn takes microseconds.
 *
 * Ownership: tickets are embedded in their owners, zeroed but for their callback. */
#ifndef NET_PACER_H
#define NET_PACER_H

#include <stdint.h>

#include "base/list.h"

enum {
    PACER_TURN_US = 500, /* what a turn touches in this time stays in the cache */
    PACER_MIN_QUOTA = 2,
    PACER_MAX_QUOTA = 64,
    PACER_MAX_WAIT_US = 25000, /* so that slow turns do not hold quick requests to the least quota */
};

struct pacer_ticket {
    void (*start)(struct pacer_ticket *ticket);
    struct list_link link;
    uint64_t since_us;
};

struct pacer {
    struct list waiting;
    uint64_t turn_us;
    unsigned quota, left;
};

void pacer_init(struct pacer *pacer);
void pacer_begin_turn(struct pacer *pacer, uint64_t now_us);
/* Starts the ticket now if this turn has room, and otherwise in its order. Does nothing if it is waiting. */
void pacer_offer(struct pacer *pacer, struct pacer_ticket *ticket);
/* Starts the waiting tickets that this turn has room for, and those that have waited long enough. */
void pacer_end_turn(struct pacer *pacer);

static inline bool pacer_has_waiting(const struct pacer *pacer)
{
    return !list_is_empty(&pacer->waiting);
}

static inline bool pacer_is_waiting(const struct pacer_ticket *ticket)
{
    return list_is_linked(&ticket->link);
}

/* Accepts a ticket that is not waiting. */
static inline void pacer_cancel(struct pacer_ticket *ticket)
{
    list_remove(&ticket->link);
}

#endif
