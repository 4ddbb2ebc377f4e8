/* The waiting line of a subgraph that has `max_connections`. It has a thread, which makes all of the
 * process's requests to that subgraph and owns the connections. So the cap also covers idle ones, and holds
 * across workers and generations.
 *
 * It knows nothing of what is sent: a ticket is told when a place is free, and its holder decides then.
 *
 * Threads: the queue's own, unless a function says otherwise. Others reach it by its loop's mailbox. */
#ifndef ROUTER_SUBGRAPH_QUEUE_H
#define ROUTER_SUBGRAPH_QUEUE_H

#include "net/client/client.h"
#include "net/loop_thread.h"

/* Set the first group, and leave the rest zero. */
struct queue_ticket {
    /* It has a place, until it leaves. Or else it must leave now, since it cannot finish in time, or since
     * the queue is ending. */
    void (*on_turn)(struct queue_ticket *ticket, bool has_place);
    uint64_t order; /* the lowest goes first, and equal ones as they came */
    uint64_t began_ms, deadline_ms;
    bool is_mutation;

    struct list_link link;
    uint64_t placed_us; /* 0 while it waits */
};

/* A moving average of the time that an answer takes, and of its distance from that. */
struct answer_time {
    int64_t mean_us, deviation_us;
    int64_t peak_us; /* the longest, which fades */
    uint32_t samples;
};

struct queue {
    struct loop *loop; /* any thread may read these two */
    struct http_client *client;

    /* The rest is its own. */
    struct loop_thread thread;
    pthread_mutex_t lock; /* for its users, so that one can withdraw a message to itself, and leave */
    struct list waiting, placed;
    uint32_t places, waiting_count;
    atomic_uint free_places;
    struct answer_time of_all, of_mutations;
    struct loop_task task;
    uint16_t label;
};

/* For any other thread. NULL if memory, descriptors or threads ran out. `label` is the subgraph's, for
 * metrics. */
struct queue *queue_create(const struct http_origin *origin, uint16_t label);
/* Likewise, once every ticket that waits has been told to leave. Waits for the thread to end. Accepts NULL.
 */
void queue_destroy(struct queue *queue);

/* For any thread: whether every place is taken, so that a new ticket would wait. */
static inline bool queue_is_busy(const struct queue *queue)
{
    return atomic_load_explicit(&queue->free_places, memory_order_relaxed) == 0;
}

/* `on_turn` is called from the loop, and from neither of these. A ticket `was_answered` if it has spent its
 * time in a place on one request and its answer. */
void queue_join(struct queue *queue, struct queue_ticket *ticket);
void queue_leave(struct queue *queue, struct queue_ticket *ticket, bool was_answered);

#endif
