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

struct operation_usage;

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
    uint64_t label_seeds_drawn;
    size_t awaited_replies; /* from other threads, or owed to them; its thread must not end before they have
                               passed */
    bool is_stopping;       /* it takes no more subscriptions */
};

/* So many operations that have come only once stay compiled, if they fit. */
enum { MAX_NEW_OPERATIONS = 2560 };

struct worker_state {
    size_t references;
    struct generation *generation;
    struct request_host *host;
    struct cache cache; /* see `found_operation`; a feature may take from its `max_bytes` */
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

/* The cache has the summaries of operations, and under each its programs. An operation with literals is found
 * by its skeleton, and also by each text that has come twice. Any other is found by its text. What it uses of
 * the schema is found by its summary and the names in its literals. */
enum { FORM_TEXT, FORM_JSON_TEXT, FORM_SKELETON, FORM_DISTINCT_SKELETON, FORM_USAGE };

/* What a text leads to. Each member is NULL where there is none. */
struct found_operation {
    struct cache_entry *entry;       /* of the summary; pinned */
    struct cache_entry *text_entry;  /* pinned */
    struct cache_entry *usage_entry; /* pinned */
    const struct literals *literals;
    struct operation *whole; /* if the text had to be parsed */
};

/* False if the key, which is a text's, is absent. */
static inline bool worker_state_find_text(struct worker_state *worker_state, const struct cache_key *key,
                                          struct found_operation *found)
{
    struct cache_entry *entry = cache_find(&worker_state->cache, key);
    *found = (struct found_operation){ .entry = entry };
    if (entry && entry->owner) {
        *found = (struct found_operation){ entry->owner, entry, .literals = entry->value.pointer };
        cache_pin(&worker_state->cache, found->entry);
    }
    return entry != NULL;
}

/* Follows a failure of that, with the decoded text. False with `errors` filled, whose arena must last as
 * long as `found`. */
bool worker_state_add_text(struct worker_state *worker_state, const struct cache_key *key,
                           struct str document, struct request_errors *errors, struct found_operation *found);

/* The operation as it can be compiled, which may take parsing the text again. NULL with `errors` filled. */
const struct operation *worker_state_whole_operation(const struct worker_state *worker_state,
                                                     struct found_operation *found,
                                                     struct request_errors *errors);

/* What the operation uses of the schema, until the search ends. NULL if memory ran out. */
const struct operation_usage *worker_state_usage(struct worker_state *worker_state,
                                                 struct found_operation *found, struct arena *arena);

/* Ends a search, whether or not it succeeded. */
void worker_state_drop_operation(struct worker_state *worker_state, struct found_operation *found);

/* The same for a request that has its operation. Its literals are NULL if none are lifted. */
const struct operation *request_whole_operation(struct request *request, struct request_errors *errors);
/* So that a request does not hold the syntax tree while it waits. A later call parses the text again. */
void request_drop_whole_operation(struct request *request);
const struct literals *request_literals(const struct request *request);
const struct operation_usage *request_usage(struct request *request);
/* Cheaper than that. Within a generation, requests with the same keyed hash have the same usage. */
uint64_t request_usage_hash(const struct request *request);

/* As `cache_add`. */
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
