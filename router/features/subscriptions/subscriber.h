/* What a worker's open subscriptions (subscriptions.c) and their rechecks (recheck.c) know of each other.
 *
 * Threads: that of the worker. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_SUBSCRIBER_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_SUBSCRIBER_H

#include "router/features/subscriptions/event_group.h"

/* One worker's. */
struct subscribers {
    size_t references; /* of the worker's states */
    struct request_host *host;
    struct hash_table groups;
    uint32_t unshared_count; /* of groups that have been started */
    uint64_t reloads;
    struct program_memo memo;
    /* Unless it is being rechecked, a subscriber is in the first if its worker state is the host's and its
     * keys are current. */
    struct list current, stale;
    struct loop_task recheck; /* deferred while some are stale */
};

/* The subscribers of one event group on one worker. They are handed each written event in turn, a slice of
 * them in each turn of the loop. */
struct worker_group {
    struct digest_entry entry; /* in the worker's groups while subscribers may join */
    struct subscribers *all;
    struct group_link link;
    struct list members;
    struct list deliveries;
    struct list_link *next; /* the member that gets the first delivery next; NULL before it is begun */
    struct loop_task task;
    uint64_t renewed_at; /* a count of reloads */
    bool has_ended;
};

/* Why a client's subscription ended, where Apollo Router has a word for it. */
enum end_reason {
    END_OTHER,
    END_COMPLETE,
    END_SUBGRAPH_ERROR,
    END_CLIENT_LEFT,
    END_SCHEMA_RELOAD,
    END_CONFIG_RELOAD
};

struct subscriber {
    struct request *request;
    struct worker_group *group;
    struct list_link in_group, link;
    struct event_queue queue;
    struct caller caller;     /* without its claims */
    struct timer token_timer; /* armed if it has a token */
    uint64_t opened_ms;
    struct timer lifetime_timer; /* armed if the config bounds it */
    bool is_stale;               /* until it has passed a recheck */
    uint16_t subgraph_label, name_label;
    enum end_reason end_reason;
    struct request *probe; /* while it is being rechecked; abandoned if the subscriber ends */
};

/* Its events then wait for the recheck. */
static inline bool subscriber_may_be_logged_out(const struct subscriber *subscriber)
{
    return subscriber->caller.recheck_ms > 0 && caller_is_outdated(&subscriber->caller);
}

/* Before the end, all of them go, although the client is behind. */
void subscriber_send_queued(struct subscriber *subscriber, bool is_ending);
void subscriber_watch_lifetime(struct subscriber *subscriber);
enum spec_result subscriber_make_spec(struct request *request, struct arena *arena,
                                      struct subscription_spec *spec);
/* For a spec with the group's key. False if memory ran out. */
bool worker_group_renew(struct worker_group *group, const struct subscription_spec *spec);
/* If it has ended, it goes on telling its members so. */
void worker_group_resume_ending(struct worker_group *group);

/* Puts it among the current or the stale. */
void subscriber_set_stale(struct subscriber *subscriber, bool is_stale);
/* Ends or rechecks it when the caller, which may be NULL, is no longer known to be valid. */
void subscriber_follow_caller(struct subscriber *subscriber, const struct caller *caller);
/* The task of `struct subscribers`. */
void subscribers_recheck_some(struct loop_task *task);

#endif
