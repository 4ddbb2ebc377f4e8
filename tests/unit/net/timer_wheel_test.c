#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/str.h"
#include "net/timer_wheel.h"

struct probe {
    struct timer timer;
    struct timer_wheel *wheel;
    uint64_t due_ms; /* 0 unless it should be armed */
    unsigned calls;
    struct probe *victim;
    uint64_t repeat_ms;
};

static void on_expiry(struct timer *timer)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, timer);
    assert_false(timer_is_armed(timer));
    assert_int_equal(probe->wheel->now_ms, probe->due_ms);
    probe->due_ms = 0;
    probe->calls++;
    if (probe->victim)
        timer_wheel_remove(probe->wheel, &probe->victim->timer);
    if (probe->repeat_ms) {
        probe->due_ms = probe->wheel->now_ms + probe->repeat_ms;
        timer_wheel_add(probe->wheel, timer, probe->due_ms);
    }
}

static void arm(struct timer_wheel *wheel, struct probe *probe, uint64_t due_ms)
{
    probe->timer.on_expiry = on_expiry;
    probe->wheel = wheel;
    probe->due_ms = due_ms;
    timer_wheel_add(wheel, &probe->timer, due_ms);
}

static void fires_at_its_deadline_and_not_before(void **state)
{
    (void)state;
    static const uint64_t starts[] = { 0, 63, 4095, 1234567, (UINT64_C(1) << 42) - 1, UINT64_C(1) << 61 };
    static const uint64_t delays[] = { 1, 2, 63, 64, 65, 4096, 30000, 620000, UINT64_C(1) << 40 };
    for (size_t i = 0; i < COUNT_OF(starts) * COUNT_OF(delays); i++) {
        struct timer_wheel wheel = { 0 };
        struct probe probe = { 0 };
        timer_wheel_advance(&wheel, starts[i % COUNT_OF(starts)]);
        uint64_t due_ms = wheel.now_ms + delays[i / COUNT_OF(starts)];
        arm(&wheel, &probe, due_ms);
        assert_int_equal(timer_wheel_next_ms(&wheel), due_ms);
        timer_wheel_advance(&wheel, due_ms - 1);
        assert_int_equal(probe.calls, 0);
        assert_int_equal(timer_wheel_next_ms(&wheel), due_ms);
        timer_wheel_advance(&wheel, due_ms);
        assert_int_equal(probe.calls, 1);
        assert_int_equal(timer_wheel_next_ms(&wheel), TIMER_NEVER);
    }
}

static void a_past_deadline_is_the_next_tick(void **state)
{
    (void)state;
    struct timer_wheel wheel = { 0 };
    struct probe probe = { 0 };
    timer_wheel_advance(&wheel, 100);
    arm(&wheel, &probe, 7);
    probe.due_ms = 101;
    timer_wheel_advance(&wheel, 101);
    assert_int_equal(probe.calls, 1);
}

static void a_callback_may_remove_a_timer_that_is_due_with_it(void **state)
{
    (void)state;
    struct timer_wheel wheel = { 0 };
    struct probe second = { 0 };
    struct probe first = { .victim = &second };
    arm(&wheel, &first, 5000);
    arm(&wheel, &second, 5000);
    timer_wheel_advance(&wheel, 9000);
    assert_int_equal(first.calls, 1);
    assert_int_equal(second.calls, 0);
    assert_int_equal(timer_wheel_next_ms(&wheel), TIMER_NEVER);
}

static void a_callback_may_arm_its_own_timer(void **state)
{
    (void)state;
    struct timer_wheel wheel = { 0 };
    struct probe probe = { .repeat_ms = 64 };
    arm(&wheel, &probe, 64);
    timer_wheel_advance(&wheel, 6400);
    assert_int_equal(probe.calls, 100);
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

static void random_use_agrees_with_a_plain_list(void **state)
{
    (void)state;
    struct timer_wheel wheel = { 0 };
    struct probe probes[50] = { 0 };
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        struct probe *probe = &probes[next_random(&seed) % COUNT_OF(probes)];
        uint64_t bits = next_random(&seed) % 22;
        uint64_t span = 1 + next_random(&seed) % (UINT64_C(1) << bits);
        uint64_t action = next_random(&seed) % 4;
        if (action == 0) {
            timer_wheel_remove(&wheel, &probe->timer);
            probe->due_ms = 0;
        } else if (action == 1) {
            timer_wheel_advance(&wheel, wheel.now_ms + span / 16);
        } else {
            arm(&wheel, probe, wheel.now_ms + span);
        }

        uint64_t next_ms = timer_wheel_next_ms(&wheel);
        assert_true(next_ms > wheel.now_ms);
        for (size_t i = 0; i < COUNT_OF(probes); i++) {
            assert_int_equal(timer_is_armed(&probes[i].timer), probes[i].due_ms > 0);
            assert_true(probes[i].due_ms == 0 || probes[i].due_ms >= next_ms);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fires_at_its_deadline_and_not_before),
        cmocka_unit_test(a_past_deadline_is_the_next_tick),
        cmocka_unit_test(a_callback_may_remove_a_timer_that_is_due_with_it),
        cmocka_unit_test(a_callback_may_arm_its_own_timer),
        cmocka_unit_test(random_use_agrees_with_a_plain_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
