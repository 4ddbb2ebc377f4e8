/* Deadlines in a hierarchical wheel: adding and removing take constant time and allocate nothing. The wheel
 * has no clock of its own; net/loop.h gives it one. A zeroed wheel is empty, at time 0.
 *
 * Threads: one. */
#ifndef NET_TIMER_WHEEL_H
#define NET_TIMER_WHEEL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"

#define TIMER_NEVER UINT64_MAX

enum { TIMER_SLOT_BITS = 6, TIMER_SLOTS = 1 << TIMER_SLOT_BITS, TIMER_LEVELS = 11 };

/* Embed it, zeroed but for `on_expiry`. */
struct timer {
    void (*on_expiry)(struct timer *timer);
    struct list_link link;
    uint64_t deadline_ms;
    uint16_t slot;
};

struct timer_wheel {
    uint64_t now_ms;
    uint64_t occupied[TIMER_LEVELS];
    /* These are valid only while their slot is occupied. */
    struct list slots[TIMER_LEVELS * TIMER_SLOTS];
    uint64_t earliest_ms[TIMER_LEVELS * TIMER_SLOTS]; /* of the timers that the slot has had */
};

static inline bool timer_is_armed(const struct timer *timer)
{
    return list_is_linked(&timer->link);
}

/* Moves the timer if it is armed. A deadline that is not after the wheel's time becomes its next tick. */
void timer_wheel_add(struct timer_wheel *wheel, struct timer *timer, uint64_t deadline_ms);

static inline void timer_wheel_vacate(struct timer_wheel *wheel, unsigned slot)
{
    wheel->occupied[slot / TIMER_SLOTS] &= ~((uint64_t)1 << (slot % TIMER_SLOTS));
}

/* Accepts an unarmed timer. */
static inline void timer_wheel_remove(struct timer_wheel *wheel, struct timer *timer)
{
    if (!timer_is_armed(timer))
        return;
    list_remove(&timer->link);
    if (list_is_empty(&wheel->slots[timer->slot]))
        timer_wheel_vacate(wheel, timer->slot);
}

/* When to advance next: no later than the earliest deadline. TIMER_NEVER if the wheel is empty. */
uint64_t timer_wheel_next_ms(const struct timer_wheel *wheel);

/* Disarms and calls each timer that is due, earliest first. Callbacks may add, remove and free timers. */
void timer_wheel_advance(struct timer_wheel *wheel, uint64_t now_ms);

#endif
