/* How events get from a subgraph to the workers:
 *
 * - A shared upstream is one subscription to a subgraph, for all clients that ask it the same. It goes at the
 *   pace of its fastest group, and is released with its last.
 * - An event group has those of them, on any worker, for whom each event is written the same. It runs the
 *   rest of the plan once for each event, one event at a time.
 * - A group link is the line from an event group to one worker.
 *
 * Each direction of a link is in order:
 *
 *     from the worker:  join, then receipts and renewals, then leave
 *     to the worker:    deliveries, then perhaps the end; and `gone` in answer to leave
 *
 * Ownership: a link is the worker's, which may free it at `gone`, and must go on reading its mail until then.
 * Threads:   the worker calls these functions; all else happens on the link's upstream thread. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_EVENT_GROUP_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_EVENT_GROUP_H

#include "router/features/subscriptions/upstream.h"

struct group_link {
    /* The worker sets these, and the `deliver` of the two messages, before it joins. */
    struct upstream_thread *thread;
    struct subscription_spec *spec; /* joining takes it over */
    struct loop *home;
    void (*on_delivery)(struct loop_message *message);
    struct loop_message end, gone;

    struct ending ending; /* written before `end` is posted; the worker releases it */

    /* The rest is the upstream thread's. */
    struct loop_message join, leave;
    struct event_group *group; /* NULL once it has ended */
    struct list_link in_group;
    uint32_t unreceipted;
};

/* One written event. It goes back as its own receipt, unless the worker has left, and then frees it. */
struct delivery {
    struct loop_message message;
    struct group_link *link;
    struct blob *event;
    struct list_link in_queue; /* the worker's */
};

void delivery_free(struct delivery *delivery);

/* Renewing takes over a spec with the same keys and a newer generation, so that the old one can go; false if
 * memory ran out. */
void group_link_post_join(struct group_link *link);
void group_link_post_receipt(struct delivery *delivery);
bool group_link_post_renewal(struct group_link *link, struct subscription_spec *spec);
void group_link_post_leave(struct group_link *link);

/* For a client that joins a link which is there already; a link's first client is counted as it joins. */
void count_subscription(const struct subscription_spec *spec, bool is_deduplicated);

#define REJECTED_SUBSCRIPTIONS                                                                               \
    COUNTER("apollo.router.operations.subscriptions.rejected", "Subscriptions that could not be opened.")

/* Events that wait their turn, on one thread. A zeroed queue is empty, and an empty one holds no memory. */
struct event_queue {
    struct queued_event *first, *last;
    size_t bytes;
    uint32_t count;
};

/* Takes its own reference. False if memory ran out. */
bool event_queue_push(struct event_queue *queue, struct blob *event);
/* Hands over the reference. NULL if it is empty. */
struct blob *event_queue_pop(struct event_queue *queue);
void event_queue_clear(struct event_queue *queue);

#endif
