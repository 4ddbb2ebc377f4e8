#include "net/pacer.h"

void pacer_init(struct pacer *pacer)
{
    *pacer = (struct pacer){ .quota = PACER_MIN_QUOTA, .left = PACER_MIN_QUOTA };
    list_init(&pacer->waiting);
}

void pacer_begin_turn(struct pacer *pacer, uint64_t now_us)
{
    /* Only then has the loop not slept, so that the time since the last turn was all work. */
    if (pacer_has_waiting(pacer)) {
        if (now_us - pacer->turn_us < PACER_TURN_US)
            pacer->quota += pacer->quota < PACER_MAX_QUOTA;
        else if (pacer->quota > PACER_MIN_QUOTA)
            pacer->quota = pacer->quota * 3 / 4;
    }
    pacer->turn_us = now_us;
    pacer->left = pacer->quota;
}

void pacer_offer(struct pacer *pacer, struct pacer_ticket *ticket)
{
    if (pacer->left > 0 && !pacer_has_waiting(pacer)) {
        pacer->left--;
        ticket->start(ticket);
    } else if (!pacer_is_waiting(ticket)) {
        ticket->since_us = pacer->turn_us;
        list_push_back(&pacer->waiting, &ticket->link);
    }
}

void pacer_end_turn(struct pacer *pacer)
{
    for (struct list_link *link; (link = list_first(&pacer->waiting));) {
        struct pacer_ticket *ticket = CONTAINER_OF(link, struct pacer_ticket, link);
        if (pacer->left > 0)
            pacer->left--;
        else if (pacer->turn_us - ticket->since_us < PACER_MAX_WAIT_US)
            return;
        list_remove(link);
        ticket->start(ticket);
    }
}
