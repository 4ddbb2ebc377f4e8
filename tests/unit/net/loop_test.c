#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/str.h"
#include "net/loop.h"

struct endpoint {
    struct loop_watcher watcher;
    struct loop *loop;
    int peer;
    unsigned events, calls;
    struct endpoint **rival;
};

static void close_endpoint(struct endpoint *endpoint)
{
    loop_close(endpoint->loop, &endpoint->watcher);
    close(endpoint->peer);
    free(endpoint);
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    struct endpoint *endpoint = CONTAINER_OF(watcher, struct endpoint, watcher);
    endpoint->events = events;
    endpoint->calls++;
    if (endpoint->rival) {
        close_endpoint(*endpoint->rival);
        *endpoint->rival = NULL;
    }
}

/* It has a byte to read. */
static struct endpoint *open_endpoint(struct loop *loop, unsigned interest)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    *endpoint = (struct endpoint){ .watcher.on_ready = on_ready, .loop = loop, .peer = fds[1] };
    assert_true(loop_watch(loop, &endpoint->watcher, fds[0], interest));
    assert_int_equal(write(endpoint->peer, "x", 1), 1);
    return endpoint;
}

static void reports_edges_once_and_levels_each_turn(void **state)
{
    struct endpoint *edge = open_endpoint(*state, LOOP_READABLE);
    struct endpoint *level = open_endpoint(*state, LOOP_READABLE | LOOP_LEVEL_TRIGGERED);
    loop_run_once(*state, 0);
    loop_run_once(*state, 0);
    assert_int_equal(edge->calls, 1);
    assert_int_equal(level->calls, 2);
    close_endpoint(edge);
    close_endpoint(level);
}

static void tells_a_half_close_from_a_break(void **state)
{
    struct endpoint *endpoint = open_endpoint(*state, LOOP_READABLE);
    loop_run_once(*state, 0);
    assert_int_equal(endpoint->events, LOOP_READABLE);
    shutdown(endpoint->peer, SHUT_WR);
    loop_run_once(*state, 0);
    assert_int_equal(endpoint->events, LOOP_READABLE | LOOP_PEER_CLOSED);
    shutdown(endpoint->peer, SHUT_RDWR);
    loop_run_once(*state, 0);
    assert_int_equal(endpoint->events, LOOP_READABLE | LOOP_WRITABLE | LOOP_PEER_CLOSED | LOOP_BROKEN);
    close_endpoint(endpoint);
}

static void a_watcher_freed_during_a_batch_is_not_called(void **state)
{
    struct endpoint *pair[] = { open_endpoint(*state, LOOP_READABLE), open_endpoint(*state, LOOP_READABLE) };
    pair[0]->rival = &pair[1];
    pair[1]->rival = &pair[0];
    loop_run_once(*state, 0);
    assert_true(!pair[0] != !pair[1]);
    close_endpoint(pair[0] ? pair[0] : pair[1]);
}

struct job {
    struct loop_task task;
    struct timer timer;
    struct loop *loop;
    unsigned runs;
    uint64_t ran_at_ms;
};

static void run_again(struct loop_task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    job->runs++;
    loop_defer(job->loop, task);
}

static void a_task_runs_once_a_turn_and_keeps_the_loop_from_waiting(void **state)
{
    struct job job = { .task.run = run_again, .loop = *state };
    loop_defer(*state, &job.task);
    loop_defer(*state, &job.task);
    loop_run_once(*state, -1);
    loop_run_once(*state, -1);
    assert_int_equal(job.runs, 2);
    loop_cancel_task(&job.task);
    loop_run_once(*state, 0);
    assert_int_equal(job.runs, 2);
}

static void stop_loop(struct timer *timer)
{
    struct job *job = CONTAINER_OF(timer, struct job, timer);
    job->runs++;
    job->ran_at_ms = loop_now_ms(job->loop);
    loop_stop(job->loop);
}

static void a_sooner_timer_wakes_a_loop_that_was_set_for_a_later_one(void **state)
{
    struct job late = { .timer.on_expiry = stop_loop, .loop = *state };
    struct job soon = late;
    struct job cancelled = late;
    loop_arm_timer(*state, &late.timer, UINT64_MAX);
    loop_run_once(*state, 0);

    uint64_t start_ms = loop_now_ms(*state);
    loop_arm_timer(*state, &cancelled.timer, 1);
    loop_arm_timer(*state, &soon.timer, 5);
    loop_cancel_timer(*state, &cancelled.timer);
    loop_run(*state);
    assert_int_equal(soon.runs, 1);
    assert_true(soon.ran_at_ms >= start_ms + 5);
    assert_int_equal(late.runs + cancelled.runs, 0);
}

enum { SENDERS = 3, LETTERS = 2000 };

struct sender {
    pthread_t thread;
    struct loop *loop;
    struct letter {
        struct loop_message message;
        struct sender *sender;
    } letters[LETTERS];
    size_t delivered;
};

static void deliver(struct loop_message *message)
{
    struct letter *letter = CONTAINER_OF(message, struct letter, message);
    assert_ptr_equal(letter, &letter->sender->letters[letter->sender->delivered++]);
}

static void *post_letters(void *context)
{
    struct sender *sender = context;
    for (size_t i = 0; i < LETTERS; i++) {
        sender->letters[i] = (struct letter){ .message.deliver = deliver, .sender = sender };
        loop_post(sender->loop, &sender->letters[i].message);
    }
    return NULL;
}

static void mail_from_several_threads_arrives_in_order(void **state)
{
    static struct sender senders[SENDERS];
    for (size_t i = 0; i < SENDERS; i++) {
        senders[i].loop = *state;
        assert_int_equal(pthread_create(&senders[i].thread, NULL, post_letters, &senders[i]), 0);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        while (senders[i].delivered < LETTERS)
            loop_run_once(*state, -1);
        pthread_join(senders[i].thread, NULL);
    }
}

static int deliveries;

static void count_delivery(struct loop_message *message)
{
    (void)message;
    deliveries++;
}

static void mail_can_be_posted_once_and_withdrawn(void **state)
{
    struct loop *loop = *state;
    struct loop_message kept = { .deliver = count_delivery }, withdrawn = { .deliver = count_delivery };
    for (int round = 1; round <= 2; round++) {
        loop_withdraw(loop, &kept);
        loop_post_once(loop, &kept);
        loop_post_once(loop, &withdrawn);
        loop_withdraw(loop, &withdrawn);
        loop_post_once(loop, &kept);
        loop_run_once(loop, -1);
        assert_int_equal(deliveries, round);
    }
}

static struct {
    struct loop_task tasks[2];
    size_t bytes;
    char journal[8];
} sending;

static void note_send(struct loop_task *task)
{
    (void)task;
    sending.journal[strlen(sending.journal)] = 's';
}

static void work_and_send(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    struct loop_task *task = &sending.tasks[sending.journal[0] != '\0'];
    sending.journal[strlen(sending.journal)] = 'w';
    task->run = note_send;
    if (!loop_gather_send(CONTAINER_OF(watcher, struct endpoint, watcher)->loop, task, sending.bytes))
        note_send(task);
}

static void small_sends_follow_each_other_within_their_turn(void **state)
{
    static const struct {
        size_t bytes;
        const char *journal;
    } rows[] = { { LOOP_MAX_GATHERED_BYTES, "wwss" }, { LOOP_MAX_GATHERED_BYTES + 1, "wsws" } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        memset(&sending, 0, sizeof sending);
        sending.bytes = rows[i].bytes;
        struct endpoint *first = open_endpoint(*state, LOOP_READABLE);
        struct endpoint *second = open_endpoint(*state, LOOP_READABLE);
        first->watcher.on_ready = second->watcher.on_ready = work_and_send;
        loop_run_once(*state, 0);
        assert_string_equal(sending.journal, rows[i].journal);
        assert_false(loop_gather_send(*state, &sending.tasks[0], 1));
        close_endpoint(first);
        close_endpoint(second);
    }
}

static int make_loop(void **state)
{
    *state = loop_create();
    return *state ? 0 : -1;
}

static int free_loop(void **state)
{
    loop_destroy(*state);
    return 0;
}

#define LOOP_TEST(test) cmocka_unit_test_setup_teardown(test, make_loop, free_loop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOOP_TEST(reports_edges_once_and_levels_each_turn),
        LOOP_TEST(tells_a_half_close_from_a_break),
        LOOP_TEST(a_watcher_freed_during_a_batch_is_not_called),
        LOOP_TEST(a_task_runs_once_a_turn_and_keeps_the_loop_from_waiting),
        LOOP_TEST(small_sends_follow_each_other_within_their_turn),
        LOOP_TEST(a_sooner_timer_wakes_a_loop_that_was_set_for_a_later_one),
        LOOP_TEST(mail_can_be_posted_once_and_withdrawn),
        LOOP_TEST(mail_from_several_threads_arrives_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
