#include "router/subgraph/queue.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "net/client/origin.h"
#include "router/metrics/metrics.h"

enum {
    AVERAGED_SAMPLES = 8,
    DEVIATIONS_OF_MARGIN = 3,
    SAMPLES_TO_FORGET_A_PEAK = 128,
    /* What has waited for less than this part of its time is always sent, so that an estimate which is too
     * high gets corrected. */
    NEGLIGIBLE_PART = 10,
};

static METRIC queued_fetches = { GAUGE("router_subgraph_queued_requests",
                                       "Fetches that wait for a place under max_connections."),
                                 { SUBGRAPH_LABEL } };

static struct queue_ticket *ticket_at(struct list_link *link)
{
    return CONTAINER_OF(link, struct queue_ticket, link);
}

static void add_sample(struct answer_time *time, int64_t sample_us)
{
    time->samples += time->samples < AVERAGED_SAMPLES;
    int64_t error_us = sample_us - time->mean_us;
    time->mean_us += error_us / time->samples;
    time->peak_us = MAX(sample_us, time->peak_us - (time->peak_us - sample_us) / SAMPLES_TO_FORGET_A_PEAK);
    if (time->samples > 1)
        time->deviation_us += (llabs(error_us) - time->deviation_us) / AVERAGED_SAMPLES;
}

/* What nearly every answer comes within. The margin has a floor, for a subgraph that has not varied yet. */
static int64_t ample_us(const struct answer_time *time)
{
    return time->mean_us + MAX(time->mean_us / AVERAGED_SAMPLES, DEVIATIONS_OF_MARGIN * time->deviation_us);
}

/* For the first in line. Under overload a plain line sends only what is about to time out. So once more is
 * waiting than could be served in its time, a ticket is sent with half of that time to spare, or not at all.
 * And while the line grows, it needs the time of the slowest recent answer, since there are others that have
 * that. */
static bool is_too_late(const struct queue *queue, const struct queue_ticket *ticket)
{
    int64_t now_us = (int64_t)loop_now_us(queue->loop);
    int64_t waited_us = now_us - (int64_t)ticket->began_ms * 1000;
    int64_t left_us = (int64_t)ticket->deadline_ms * 1000 - now_us;
    if (queue->of_all.samples == 0 || waited_us * NEGLIGIBLE_PART < waited_us + left_us)
        return false;
    if (left_us < ample_us(&queue->of_all) ||
        (ticket->is_mutation && left_us < ample_us(&queue->of_mutations)))
        return true;
    int64_t backlog_us = queue->of_all.mean_us * queue->waiting_count / queue->places;
    int64_t slowest_us = queue->of_all.peak_us + queue->of_all.peak_us / AVERAGED_SAMPLES;
    return (left_us < waited_us && left_us < backlog_us) || (left_us < slowest_us && waited_us < backlog_us);
}

static void stop_waiting(struct queue *queue, struct queue_ticket *ticket)
{
    list_remove(&ticket->link);
    queue->waiting_count--;
    metrics_add(&queued_fetches, queue->label, -1);
}

static void fill_places(struct loop_task *task)
{
    struct queue *queue = CONTAINER_OF(task, struct queue, task);
    while (!queue_is_busy(queue) && queue->waiting_count > 0) {
        struct queue_ticket *ticket = ticket_at(list_first(&queue->waiting));
        bool has_place = !is_too_late(queue, ticket);
        if (has_place) {
            stop_waiting(queue, ticket);
            list_push_back(&queue->placed, &ticket->link);
            ticket->placed_us = loop_now_us(queue->loop);
            queue->free_places--;
        }
        ticket->on_turn(ticket, has_place);
    }
}

/* A request's first fetch belongs near the back, and one that follows a wait here near the front. */
static struct list_link *find_predecessor(struct list *line, uint64_t order)
{
    struct list_link *at = line->ends.previous;
    if (list_is_empty(line) || ticket_at(at)->order <= order)
        return at;
    if (order >= ticket_at(line->ends.next)->order / 2 + ticket_at(at)->order / 2) {
        while (at != &line->ends && ticket_at(at)->order > order)
            at = at->previous;
        return at;
    }
    for (at = &line->ends; ticket_at(at->next)->order <= order;)
        at = at->next;
    return at;
}

void queue_join(struct queue *queue, struct queue_ticket *ticket)
{
    list_insert_after(find_predecessor(&queue->waiting, ticket->order), &ticket->link);
    queue->waiting_count++;
    metrics_add(&queued_fetches, queue->label, 1);
    loop_defer(queue->loop, &queue->task);
}

void queue_leave(struct queue *queue, struct queue_ticket *ticket, bool was_answered)
{
    if (ticket->placed_us == 0) {
        stop_waiting(queue, ticket);
        return;
    }
    int64_t took_us = (int64_t)(loop_now_us(queue->loop) - ticket->placed_us);
    /* A late answer says only that the time was not enough. */
    took_us = MIN(took_us, (int64_t)(ticket->deadline_ms - ticket->began_ms) * 1000);
    if (was_answered)
        add_sample(&queue->of_all, took_us);
    if (was_answered && ticket->is_mutation)
        add_sample(&queue->of_mutations, took_us);
    list_remove(&ticket->link);
    queue->free_places++;
    loop_defer(queue->loop, &queue->task);
}

static void on_thread_end(struct loop_thread *thread)
{
    struct queue *queue = CONTAINER_OF(thread, struct queue, thread);
    for (struct list_link *link; (link = list_first(&queue->placed));)
        ticket_at(link)->on_turn(ticket_at(link), false);
    loop_cancel_task(&queue->task);
    http_client_destroy(queue->client);
}

struct queue *queue_create(const struct http_origin *origin, uint16_t label)
{
    struct queue *queue = memory_alloc(sizeof *queue);
    if (!queue)
        return NULL;
    struct loop *loop = loop_create();
    *queue = (struct queue){
        .loop = loop,
        .client = loop ? http_client_create(origin, loop) : NULL,
        .thread.on_end = on_thread_end,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .places = origin->options.max_connections,
        .free_places = origin->options.max_connections,
        .task.run = fill_places,
        .label = label,
    };
    list_init(&queue->waiting);
    list_init(&queue->placed);
    if (queue->client && loop_thread_start(&queue->thread, "router-queue", loop))
        return queue;
    http_client_destroy(queue->client);
    queue_destroy(queue);
    return NULL;
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    loop_thread_join(&queue->thread);
    loop_destroy(queue->loop);
    pthread_mutex_destroy(&queue->lock);
    memory_free(queue, sizeof *queue);
}
