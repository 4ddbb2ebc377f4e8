#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "net/pacer.h"

enum { TICKETS = 4000, SLOW_TURN_US = 2 * PACER_TURN_US };

static struct pacer pacer;
static struct pacer_ticket tickets[TICKETS];
static size_t started, last_started;
static uint64_t now_us;

static void start(struct pacer_ticket *ticket)
{
    size_t index = (size_t)(ticket - tickets);
    assert_true(started == 0 || index > last_started);
    last_started = index;
    started++;
}

static void offer(size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        pacer_offer(&pacer, &tickets[i]);
}

/* How many the next turn starts. */
static size_t turn_after(uint64_t us)
{
    size_t before = started;
    pacer_begin_turn(&pacer, now_us += us);
    pacer_end_turn(&pacer);
    return started - before;
}

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < TICKETS; i++)
        tickets[i] = (struct pacer_ticket){ .start = start };
    started = 0;
    pacer_init(&pacer);
    pacer_begin_turn(&pacer, now_us = 1000000);
    return 0;
}

static void starts_at_once_while_there_is_room(void **state)
{
    (void)state;
    offer(0, PACER_MIN_QUOTA);
    assert_int_equal(started, PACER_MIN_QUOTA);
    assert_false(pacer_has_waiting(&pacer));
}

static void keeps_the_order_and_starts_each_once(void **state)
{
    (void)state;
    offer(0, 5);
    pacer_end_turn(&pacer);
    pacer_cancel(&tickets[3]);
    pacer_begin_turn(&pacer, now_us += SLOW_TURN_US);
    offer(4, 6);
    assert_int_equal(started, 2);
    pacer_end_turn(&pacer);
    assert_int_equal(last_started, 4);
    assert_int_equal(turn_after(SLOW_TURN_US), 1);
    assert_int_equal(started, 5);
    assert_false(pacer_has_waiting(&pacer));
}

static void follows_the_length_of_turns(void **state)
{
    (void)state;
    offer(0, TICKETS);
    for (size_t quota = PACER_MIN_QUOTA + 1; quota <= PACER_MAX_QUOTA; quota++)
        assert_int_equal(turn_after(1), quota);
    assert_int_equal(turn_after(1), PACER_MAX_QUOTA);
    for (int i = 0; i < 15; i++)
        assert_in_range(turn_after(SLOW_TURN_US), PACER_MIN_QUOTA, PACER_MAX_QUOTA - 1);
    assert_int_equal(turn_after(SLOW_TURN_US), PACER_MIN_QUOTA);
}

static void bounds_the_wait(void **state)
{
    (void)state;
    offer(0, 100);
    pacer_begin_turn(&pacer, now_us += SLOW_TURN_US);
    offer(100, 200);
    pacer_end_turn(&pacer);
    turn_after(PACER_MAX_WAIT_US - SLOW_TURN_US);
    assert_int_equal(started, 100);
    assert_int_equal(turn_after(SLOW_TURN_US), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(starts_at_once_while_there_is_room, set_up),
        cmocka_unit_test_setup(keeps_the_order_and_starts_each_once, set_up),
        cmocka_unit_test_setup(follows_the_length_of_turns, set_up),
        cmocka_unit_test_setup(bounds_the_wait, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
