/* Decides when each client's next operation starts on a loop, whatever protocol brought it.
 *
 * Operations start in the order in which they came, and at once unless one of these holds them back:
 * - The loop is busy. One that starts all that is ready keeps so many requests half done that each has left
 *   the processor's cache by its next step, so a backlog would feed itself. This bounds no rate: while
 *   anything waits for its turn the loop does not sleep, and an otherwise empty turn takes microseconds.
 * - The memory budget would not hold the requests under way, once they have grown as others did.
 * - Their client has lately used much time for parsing and planning. It then waits behind the others.
 *
 * Ownership: clients and tickets are embedded in their owners, and start zeroed. A client's tickets must be
 *            cancelled before the turn in which it is forgotten goes on. */
#ifndef NET_PACER_H
#define NET_PACER_H

#include <stdint.h>

#include "base/list.h"

enum {
    PACER_TURN_US = 200, /* what a turn touches in this time stays in the cache */
    PACER_MIN_QUOTA = 2,
    PACER_MAX_QUOTA = 64,
    PACER_PLANNING_SHARE = 5, /* while others wait, a client may plan for one part in so many of the time */
    PACER_MAX_DEBT_US = 1000000, /* the longest that it is put behind for that */
    PACER_PERIOD_US = 1 << 19,
    PACER_PERIODS = 32, /* the most for which memory is kept for a request */
    PACER_FIRST_ESTIMATE_BYTES = 256 * 1024,
    PACER_MIN_ESTIMATE_BYTES = 8 * 1024,
};

/* A connection. */
struct pacer_client {
    bool has_operated;     /* it has asked for an operation, unlike a health check's */
    uint64_t due_us;       /* what others ask before then goes first */
    struct list_link link; /* among the debtors, while it has any... */
    struct list held;      /* ...tickets that have been put behind */
};

/* Set the first two members. */
struct pacer_ticket {
    void (*start)(struct pacer_ticket *ticket);
    struct pacer_client *client;
    struct list_link link;
    uint64_t since_us;
    uint64_t period; /* in which its request began; 0 unless that is under way */
};

struct pacer {
    struct list waiting, debtors;
    uint64_t turn_us;
    uint64_t planning_us; /* in this turn */
    unsigned quota, left;
    bool is_starting;
    struct pacer_client *starting; /* whose ticket that is, unless it has been forgotten */
    bool is_claimed;

    uint64_t period, first_period; /* requests that began before the first are no longer counted */
    unsigned under_way;            /* the sum of the next */
    unsigned begun_in[PACER_PERIODS];
    uint64_t answered,
        answered_before;   /* the oldest request's period, of those answered in this and the last */
    size_t estimate_bytes; /* of what a request grows to */
    size_t room_bytes;
};

void pacer_init(struct pacer *pacer);
void pacer_begin_turn(struct pacer *pacer, uint64_t now_us);
/* Starts the waiting tickets that this turn has room for. `is_idle` is whether nothing has happened in it. */
void pacer_end_turn(struct pacer *pacer, bool is_idle);
/* How long the loop may sleep, or -1 for as long as it likes. */
int pacer_sleep_ms(const struct pacer *pacer);

/* Starts the ticket now if it may, and otherwise in its order. Does nothing if it is waiting. */
void pacer_offer(struct pacer *pacer, struct pacer_ticket *ticket);
/* The same for a request that has had its turn, but has yet to be planned: only a debt holds it back. */
void pacer_offer_again(struct pacer *pacer, struct pacer_ticket *ticket);
void pacer_forget(struct pacer *pacer, struct pacer_client *client);

/* A ticket may stand for a request that is still in its socket, where it takes no memory. That request then
 * claims the turn, and needs no other. */
static inline bool pacer_claim(struct pacer *pacer, const struct pacer_client *client)
{
    if (pacer->starting != client || pacer->is_claimed)
        return false;
    pacer->is_claimed = true;
    return true;
}

/* From here memory is kept for the ticket's request. Does nothing if it is under way. */
static inline void pacer_begin_request(struct pacer *pacer, struct pacer_ticket *ticket)
{
    if (ticket->period > 0)
        return;
    ticket->period = pacer->period;
    pacer->begun_in[pacer->period % PACER_PERIODS]++;
    pacer->under_way++;
}

/* A subgraph has answered the request. */
static inline void pacer_note_answer(struct pacer *pacer, const struct pacer_ticket *ticket)
{
    if (ticket->period < pacer->answered && ticket->period > 0)
        pacer->answered = ticket->period;
}

/* `bytes` is what it grew by. Also cancels the ticket, and accepts one that never began. */
void pacer_end_request(struct pacer *pacer, struct pacer_ticket *ticket, size_t bytes);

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
