/* Times are numbers in base 64. A timer sits at the level of the highest digit in which its deadline differs
 * from the wheel's time, in the slot of that digit, and moves down when the time reaches that slot. */
#include "net/timer_wheel.h"

static inline void place(struct timer_wheel *wheel, struct timer *timer)
{
    unsigned level = (63 - (unsigned)__builtin_clzll(timer->deadline_ms ^ wheel->now_ms)) / TIMER_SLOT_BITS;
    unsigned digit = (timer->deadline_ms >> (level * TIMER_SLOT_BITS)) % TIMER_SLOTS;
    timer->slot = (uint16_t)(level * TIMER_SLOTS + digit);
    if (!(wheel->occupied[level] >> digit & 1)) {
        wheel->occupied[level] |= (uint64_t)1 << digit;
        list_init(&wheel->slots[timer->slot]);
        wheel->earliest_ms[timer->slot] = timer->deadline_ms;
    } else if (timer->deadline_ms < wheel->earliest_ms[timer->slot]) {
        wheel->earliest_ms[timer->slot] = timer->deadline_ms;
    }
    list_push_back(&wheel->slots[timer->slot], &timer->link);
}

void timer_wheel_add(struct timer_wheel *wheel, struct timer *timer, uint64_t deadline_ms)
{
    timer_wheel_remove(wheel, timer);
    timer->deadline_ms = deadline_ms > wheel->now_ms ? deadline_ms : wheel->now_ms + 1;
    place(wheel, timer);
}

/* When the earliest occupied slot starts. */
static uint64_t find_next(const struct timer_wheel *wheel, unsigned *slot)
{
    for (unsigned level = 0; level < TIMER_LEVELS; level++) {
        if (!wheel->occupied[level])
            continue;
        unsigned digit = (unsigned)__builtin_ctzll(wheel->occupied[level]);
        unsigned shift = level * TIMER_SLOT_BITS;
        *slot = level * TIMER_SLOTS + digit;
        return ((wheel->now_ms >> shift & ~(uint64_t)(TIMER_SLOTS - 1)) | digit) << shift;
    }
    return TIMER_NEVER;
}

uint64_t timer_wheel_next_ms(const struct timer_wheel *wheel)
{
    unsigned slot = 0;
    return find_next(wheel, &slot) == TIMER_NEVER ? TIMER_NEVER : wheel->earliest_ms[slot];
}

static void open_slot(struct timer_wheel *wheel, unsigned slot)
{
    /* Nothing joins a slot once the time has reached it. */
    timer_wheel_vacate(wheel, slot);
    for (struct list_link *link; (link = list_first(&wheel->slots[slot]));) {
        struct timer *timer = CONTAINER_OF(link, struct timer, link);
        list_remove(link);
        if (timer->deadline_ms > wheel->now_ms)
            place(wheel, timer);
        else
            timer->on_expiry(timer);
    }
}

void timer_wheel_advance(struct timer_wheel *wheel, uint64_t now_ms)
{
    unsigned slot = 0;
    for (uint64_t next_ms; (next_ms = find_next(wheel, &slot)) <= now_ms && next_ms != TIMER_NEVER;) {
        wheel->now_ms = next_ms;
        open_slot(wheel, slot);
    }
    if (now_ms > wheel->now_ms)
        wheel->now_ms = now_ms;
}
