/* The process's verdicts about credentials, and the calls that bring them: one for all who wait, on any
 * worker. They outlast a reload that leaves the question as it was.
 *
 * A verdict belongs to two of a fixed number of groups: that of its credentials and that of its subject. A
 * logout outdates both, so a worker can tell without a lock that its copy is outdated. Whoever else is in
 * those groups is only asked about again.
 *
 * Threads: any. It has one lock. */
#ifndef ROUTER_FEATURES_AUTH_SESSION_STORE_H
#define ROUTER_FEATURES_AUTH_SESSION_STORE_H

#include "net/client/client.h"
#include "router/core/worker_state.h"
#include "router/features/auth/verdict.h"

enum { GROUP_OF_CREDENTIALS, GROUP_OF_SUBJECT, GROUPS_PER_VERDICT };

/* Without a subject, the two are equal. */
struct session_groups {
    uint16_t numbers[GROUPS_PER_VERDICT];
};

struct verdict {
    enum verdict_kind kind;
    struct blob *claims; /* a JSON object, or NULL; its holder has a reference */
    uint64_t expires_ms; /* on the loops' clock */
    struct session_groups groups;
    int versions[GROUPS_PER_VERDICT]; /* it is outdated once either group has another */
};

/* The caller sets the first two members, and leaves the rest zero. */
struct verdict_wait {
    struct worker_state *worker_state;
    struct loop_message reply; /* ask again when it comes */

    struct verdict verdict;
    bool has_verdict;
    uint64_t logouts_before; /* its arrival */
    struct list_link link;
};

/* True once `wait` has its verdict, which may be a failure. Otherwise its reply will come. */
bool session_store_ask(struct verdict_wait *wait, struct str credentials, struct http_client *client);
/* Follows that, whether or not the reply has come. */
void session_store_leave(struct verdict_wait *wait);

uint16_t session_group_of(struct str text);
const atomic_int *session_group_version(uint16_t number);

/* Any numbers will do. */
void session_store_outdate(struct session_groups groups);
void session_store_outdate_all(void);

/* Once no worker is left. */
void session_store_free(void);

#endif
