#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/guard.h"
#include "base/memory.h"
#include "net/pacer.h"

enum { TICKETS = 4000, SLOW_TURN_US = 2 * PACER_TURN_US };

static struct pacer pacer;
static struct pacer_ticket tickets[TICKETS];
static struct pacer_client client;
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
    pacer_end_turn(&pacer, true);
    return started - before;
}

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < TICKETS; i++)
        tickets[i] = (struct pacer_ticket){ .start = start, .client = &client };
    started = 0;
    client = (struct pacer_client){ 0 };
    memory_set_budget(SIZE_MAX);
    pacer_init(&pacer);
    pacer_begin_turn(&pacer, now_us = 1000000);
    return 0;
}

static void starts_at_once_while_there_is_room(void **state)
{
    (void)state;
    offer(0, PACER_MIN_QUOTA);
    assert_int_equal(started, PACER_MIN_QUOTA);
    assert_int_equal(pacer_sleep_ms(&pacer), -1);
}

static void keeps_the_order_and_starts_each_once(void **state)
{
    (void)state;
    offer(0, 5);
    pacer_end_turn(&pacer, true);
    pacer_cancel(&tickets[3]);
    pacer_begin_turn(&pacer, now_us += SLOW_TURN_US);
    offer(4, 6);
    assert_int_equal(started, 2);
    pacer_end_turn(&pacer, true);
    assert_int_equal(last_started, 4);
    assert_int_equal(turn_after(SLOW_TURN_US), 1);
    assert_int_equal(started, 5);
    assert_int_equal(pacer_sleep_ms(&pacer), -1);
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

static void begin_request(struct pacer_ticket *ticket)
{
    start(ticket);
    pacer_begin_request(&pacer, ticket);
}

static void offer_requests(size_t count)
{
    for (size_t i = 0; i < count; i++)
        tickets[i].start = begin_request;
    offer(0, count);
    pacer_end_turn(&pacer, true);
}

static void slow_turns_start_more_only_while_few_are_under_way(void **state)
{
    (void)state;
    offer_requests(TICKETS);
    turn_after(100 * PACER_TURN_US);
    assert_int_equal(started, PACER_MAX_QUOTA);
    for (int i = 0; i < 3; i++)
        assert_int_equal(turn_after(100 * PACER_TURN_US), PACER_MIN_QUOTA);
}

static void keeps_memory_for_requests_that_may_grow(void **state)
{
    (void)state;
    memory_set_budget(4 * PACER_FIRST_ESTIMATE_BYTES - 1);
    offer_requests(TICKETS);
    for (int i = 0; i < 10; i++)
        turn_after(1);
    assert_int_equal(started, 4);
    assert_true(pacer_sleep_ms(&pacer) > 0);

    pacer_end_request(&pacer, &tickets[0], PACER_FIRST_ESTIMATE_BYTES);
    assert_int_equal(turn_after(1), 1);
    pacer_end_request(&pacer, &tickets[1], 10 * PACER_FIRST_ESTIMATE_BYTES);
    assert_int_equal(turn_after(1), 0);
    for (int i = 0; i < 10; i++) {
        pacer_note_answer(&pacer, &tickets[2]);
        assert_int_equal(turn_after(PACER_PERIOD_US), 0);
    }
    /* Now they hang. */
    assert_int_equal(turn_after(PACER_PERIOD_US), 0);
    assert_int_equal(turn_after(PACER_PERIOD_US), 2);
}

static void spend(void *unused)
{
    (void)unused;
    guard_spend(1000000);
}

static void plan(struct pacer_ticket *ticket)
{
    start(ticket);
    guard_run(GUARD_UNLIMITED, spend, NULL);
}

static void a_planning_client_waits_behind_others_but_not_for_ever(void **state)
{
    (void)state;
    struct pacer_client planner = { 0 };
    struct pacer_ticket *costly = &tickets[TICKETS - 10];
    for (size_t i = 0; i < 10; i++)
        costly[i] = (struct pacer_ticket){ plan, .client = &planner };
    offer(TICKETS - 10, TICKETS);
    assert_int_equal(started, 1);

    started = 0;
    size_t others = 0;
    while (pacer_is_waiting(&costly[1]) && others < TICKETS - 10) {
        offer(others, others + 1);
        others++;
        pacer_begin_turn(&pacer, now_us += 1000);
        pacer_end_turn(&pacer, false);
        started = 0;
    }
    /* Ten milliseconds of planning are a fifth of fifty. */
    assert_in_range(others, 40, 50);
    assert_true(pacer_is_waiting(&costly[2]));
    assert_int_equal(turn_after(1), 1); /* alone, it waits for nothing */
    pacer_forget(&pacer, &planner);
    assert_int_equal(turn_after(1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(starts_at_once_while_there_is_room, set_up),
        cmocka_unit_test_setup(keeps_the_order_and_starts_each_once, set_up),
        cmocka_unit_test_setup(follows_the_length_of_turns, set_up),
        cmocka_unit_test_setup(slow_turns_start_more_only_while_few_are_under_way, set_up),
        cmocka_unit_test_setup(keeps_memory_for_requests_that_may_grow, set_up),
        cmocka_unit_test_setup(a_planning_client_waits_behind_others_but_not_for_ever, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
