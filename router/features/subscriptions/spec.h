/* All that a subscription needs once it has passed its checks, and the keys by which it is shared.
 *
 * Lifetime: a spec that is made borrows from the request and an arena. A copy stands alone, and keeps its
 *           generation and its program alive.
 * Threads:  a copy is immutable; one thread at a time retains and releases it. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_SPEC_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_SPEC_H

#include "base/blob.h"
#include "base/digest.h"
#include "router/core/request.h"
#include "router/features/subscriptions/settings.h"

struct subscription_spec {
    /* Neither key depends on the generation, so a reload is harmless if it leaves them as they were. */
    struct digest upstream_key; /* equal where the subgraph is asked the same, in the same way */
    struct digest group_key;    /* equal where, besides, each event is written the same */
    bool is_shared;             /* the config lets equal specs share */

    struct generation *generation;
    uint64_t reloads; /* its maker's: how many came before the generation, or fewer */
    const struct program *program;
    struct variable_values values;
    uint32_t value_count;
    const struct http_headers *headers; /* by subgraph index */
    const uint32_t *routes;             /* likewise; NULL for the usual ones */

    uint32_t subgraph;                            /* that sends the events */
    const struct config_passthrough *passthrough; /* NULL if it uses callbacks */
    struct str body;                              /* a JSON object with "query" */
    struct http_headers traced_headers; /* its headers with the maker's trace context, if any; in no key */
    struct str connection_init;         /* the client's, if it is to be passed on */
    struct str event_notes;
    bool has_own_body; /* a step has rewritten it, so it cannot be made again */

    uint32_t references;
    size_t size;
};

/* Remembers the last program's digest, since subscriptions come in crowds. Zeroed, it is empty. */
struct program_memo {
    struct program *program;
    struct digest digest;
};

void program_memo_clear(struct program_memo *memo);

enum spec_result {
    SPEC_MADE,
    SPEC_WITHOUT_STREAM, /* no subgraph is asked, as when the root field is skipped */
    SPEC_OUT_OF_MEMORY,
};

/* For a request that has its program. */
enum spec_result spec_make(struct request *request, struct program_memo *memo, struct arena *arena,
                           struct subscription_spec *spec);

/* Returns one reference, or NULL if memory ran out. */
struct subscription_spec *spec_copy(const struct subscription_spec *spec);
/* A copy whose body lacks the filled-in defaults that the subgraph's responses have refused, one after the
 * other. NULL if the last has data or blames none, or if memory ran out. */
struct subscription_spec *spec_revise(const struct subscription_spec *spec, struct blob *const *responses,
                                      uint32_t count);
struct subscription_spec *spec_retain(struct subscription_spec *spec);
void spec_release(struct subscription_spec *spec); /* Accepts NULL. */

static inline uint32_t spec_route(const struct subscription_spec *spec)
{
    return spec->routes ? spec->routes[spec->subgraph] : 0;
}

/* Those of the request that opens the stream. */
static inline struct http_headers spec_opening_headers(const struct subscription_spec *spec)
{
    return spec->traced_headers.count > 0 ? spec->traced_headers : spec->headers[spec->subgraph];
}

struct endpoint *spec_endpoint(const struct subscription_spec *spec);
/* Returns the request that opens the stream; NULL if none is sent, or memory ran out. */
struct subgraph_request *spec_start_execution(const struct subscription_spec *spec, struct arena *arena,
                                              struct execution **execution);

#endif
