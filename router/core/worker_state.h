/* One worker's share of a generation: its cache, its connections and its features' states. Requests count
 * their references here, so that a warm one writes to nothing that another worker reads.
 *
 * Threads: any one until it is connected, and then that of its loop. */
#ifndef ROUTER_CORE_WORKER_STATE_H
#define ROUTER_CORE_WORKER_STATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cache.h"
#include "router/core/generation.h"
#include "router/subgraph/subgraphs.h"

/* Holds the requests in flight, over all workers, to a limit.
 *
 * A worker keeps a few of the places that its requests give back, so that under steady load it never touches
 * the shared counter. The limit is never exceeded, but those places, at most a sixteenth of it, can be free
 * while another worker refuses a request.
 *
 * Threads: each worker has its own `admission`; they share `taken`. */

/* Set the first four members, and leave the rest zero. */
struct admission {
    atomic_uint *taken;
    uint32_t worker_count;
    atomic_uint *refused; /* counts refusals; may be NULL */
    uint32_t connections; /* how many clients the limit on open files leaves room for; 0 if the config says */
    uint32_t kept;
    uint32_t kept_under; /* the limit of the newest request */
};

/* A limit of 0 is none. `admission_leave` follows each success, with the same limit. */
bool admission_enter(struct admission *admission, uint32_t limit);
void admission_leave(struct admission *admission, uint32_t limit);

/* Gives the kept places back, before requests come with another limit. */
void admission_reset(struct admission *admission);

/* What the requests of one thread share, across generations. */
struct request_host {
    struct loop *loop;
    struct worker_state *worker_state; /* for new requests */
    struct admission admission;
    struct list requests;
    uint64_t dice_rolled;
    size_t awaited_replies; /* from other threads, or owed to them; its thread must not end before they have
                               passed */
    bool is_stopping;       /* it takes no more subscriptions */
};

struct worker_state {
    size_t references;
    struct generation *generation;
    struct request_host *host;
    struct cache cache; /* operations, and under each its programs; a feature may take from its `max_bytes` */
    struct subgraphs *client;
    struct redis_client *redis; /* NULL if the generation has no server */
    void *states[MAX_FEATURES];
};

/* Retains the generation. Returns one reference, or NULL if memory ran out. */
struct worker_state *worker_state_create(struct generation *generation, size_t cache_bytes);

/* Readies it for requests. It shares what is unchanged with `previous`, a worker state of the same host or
 * NULL. False if memory or descriptors ran out. */
bool worker_state_connect(struct worker_state *worker_state, struct request_host *host,
                          const struct worker_state *previous);

/* Its host takes it over for new requests, in place of any other. */
void worker_state_activate(struct worker_state *worker_state);

/* As `cache_add`. */
struct cache_entry *worker_state_add_operation(struct worker_state *worker_state, const struct cache_key *key,
                                               struct operation *operation);
struct cache_entry *worker_state_add_program(struct worker_state *worker_state, const struct cache_key *key,
                                             struct program *program);

/* A reference to the program that a feature has compiled ahead, or NULL if there is none. */
struct program *worker_state_take_ready_program(const struct worker_state *worker_state,
                                                const struct operation *operation, struct str variant);

static inline struct worker_state *worker_state_retain(struct worker_state *worker_state)
{
    worker_state->references++;
    return worker_state;
}

void worker_state_release(struct worker_state *worker_state); /* Accepts NULL. */

#endif
