/* A schema, a config and all that follows from the two. A reload makes a new generation, and running requests
 * keep the one that they started with.
 *
 * Threads: immutable; any thread may retain and release it. Requests do neither: see
 *          router/core/worker_state.h. */
#ifndef ROUTER_CORE_GENERATION_H
#define ROUTER_CORE_GENERATION_H

#include "planner/plan.h"
#include "router/config/config.h"
#include "router/config/inputs.h"
#include "router/core/feature.h"
#include "router/subgraph/subgraphs.h"

struct redis_server;

/* Ends with NULL. */
typedef const struct step *const *step_chain;

struct fetch_chain {
    step_chain steps;
    size_t state_size; /* of all of them */
};

struct chains {
    step_chain request;
    step_chain recheck;        /* of those, the ones that would refuse a subscription */
    step_chain identify;       /* the ones that would refuse a caller */
    step_chain execute;        /* the one that runs a program */
    struct fetch_chain *fetch; /* by subgraph index */
    step_chain payload, event, response;
    step_chain serve, add_headers, socket;
};

struct generation {
    atomic_uint references;
    struct arena arena;
    struct schema *schema;
    uint64_t supergraph_hash; /* of its text, to tell later which input a reload changed */
    struct config *config;
    const struct config_subgraph **subgraph_settings; /* by subgraph index */
    struct subgraphs *subgraphs;
    struct redis_server *redis; /* through which replicas share state; NULL if there is none */
    struct ssl_ctx_st *tls;     /* NULL if clients are served in clear text */
    struct operation_options operation_options;
    struct plan_options plan_options;
    struct execution_options execution_options;
    struct chains chains;
    void *states[MAX_FEATURES];
};

struct generation_build {
    struct inputs *inputs;             /* loaded; on success the generation takes its schema and its config */
    const struct generation *previous; /* that it replaces, or NULL */
    const atomic_bool *is_stopping;    /* cuts long work short; may be NULL */

    /* After a failure. */
    const struct input_file *faulty; /* NULL if no file is to blame, as only for a first generation */
    struct diag diag;
};

/* Blocks. Returns one reference, or NULL. */
struct generation *generation_create(struct generation_build *build);

/* Finds what would make that fail, but contacts nothing. An offset is in the supergraph's text. */
bool generation_check(const struct inputs *inputs, struct diag *diag);

/* For a feature's `create`: sets `server`, unless the config names none. It is `previous`, which may be NULL,
 * if that has the same settings. A first generation waits for one that is `required_to_start`. */
bool generation_open_redis(struct redis_server **server, const struct config_redis *config,
                           struct redis_server *previous, struct generation_build *build);

/* Has the features log what they made of it. `previous` may be NULL. */
void generation_announce(const struct generation *generation, const struct config *previous);

void generation_retain(struct generation *generation);
void generation_release(struct generation *generation); /* Accepts NULL. */

/* What a step's state takes of a fetch. */
static inline size_t fetch_step_size(const struct step *step)
{
    return (step->fetch.state_size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
}

/* The settings in the form that validation, the planner and the executor take them. */

struct operation_options config_operation_options(const struct config *config);

/* Runs under a guard. The result points into `arena` and the config. */
struct plan_options config_plan_options(const struct config *config, const struct schema *schema,
                                        struct arena *arena);

#endif
