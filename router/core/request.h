/* One GraphQL operation on its way through the request chain. It knows no transport: an adapter fills in what
 * the client asked, and is handed the response as a sequence of payloads, each of which has passed the
 * payload steps.
 *
 * Ownership: the adapter owns the request, its arena and all that its input points to, and keeps them until
 *            `on_end`.
 * Threads:   that of the worker. */
#ifndef ROUTER_CORE_REQUEST_H
#define ROUTER_CORE_REQUEST_H

#include "router/core/caller.h"
#include "router/core/response.h"

#define CODE_INVALID_REQUEST "INVALID_GRAPHQL_REQUEST"

/* Whoever has a limit declares its share of this metric, with the label "limit". */
#define LIMITED_REQUESTS COUNTER("router_limited_requests_total", "Requests that a limit refused.")

/* What a client sends, in any protocol. */
struct request_params {
    /* With `query_is_json`, it is still a JSON string, quotes included, and has not been checked: finding
     * those bytes in the cache shows that they are valid. Decoding takes some four instructions a byte. It
     * may be missing from a request that has a `document_id` or the extension "persistedQuery". */
    struct str query;
    bool query_is_json;
    struct str document_id;                          /* `ptr` is NULL if there is none */
    struct str operation_name;                       /* `ptr` is NULL if there is none */
    const struct json_value *variables, *extensions; /* objects, or NULL */
    struct str body; /* that they were read from, padded unless it is a batch's member; empty for a GET */
    bool is_unread;  /* that makes no sense, but a step may yet replace it; the rest is zero */
};

/* What a protocol may want to say besides the payload, as HTTP does in its status. */
enum outcome {
    OUTCOME_EXECUTED,
    OUTCOME_MALFORMED,   /* it is not a GraphQL request at all */
    OUTCOME_INVALID,     /* a request error: the operation or its variables are wrong, or past a limit */
    OUTCOME_NEEDS_QUERY, /* a hash is not enough: the client is to send the text */
    OUTCOME_UNSAFE_MUTATION,
    OUTCOME_NEEDS_STREAM,    /* a subscription, from a client that takes only a single result */
    OUTCOME_UNAUTHENTICATED, /* the token is bad, or one is required */
    OUTCOME_RATE_LIMITED,    /* this client is past a limit of its own, and others are served */
    OUTCOME_OVERLOADED,
    OUTCOME_REFUSED, /* for a reason of the operator's, with the payload's own status */
};

enum payload_kind {
    PAYLOAD_RESULT,  /* the whole response */
    PAYLOAD_PART,    /* of a response with @defer, "hasNext" included; only with `can_defer` */
    PAYLOAD_EVENT,   /* of a subscription; without JSON, it only opens or completes the stream */
    PAYLOAD_FAILURE, /* {"errors":[…]}, which ends a stream */
};

struct payload {
    enum payload_kind kind;
    enum outcome outcome;        /* of the first payload only, as are the status and the headers */
    int status;                  /* for HTTP; 0 follows from the outcome */
    struct http_headers headers; /* they last as long as the request */
    struct buffer json;          /* if it has failed, memory ran out, and the adapter says so */
    struct str shared;           /* in place of `json`, for all but a result; borrowed for the call */
    bool is_open;                /* payload steps may call `extensions_add`; `json` is closed after them */
    size_t extensions_start;     /* then, where in `json` the members begin; 0 if it came without any */
    bool has_errors;             /* although it was executed */
    struct str reason;           /* of a refusal: its first error's message */
    bool is_first, is_last;      /* set as it is sent */
};

static inline struct str payload_json(const struct payload *payload)
{
    return payload->shared.len > 0 ? payload->shared : buffer_str(&payload->json);
}

static inline int payload_status(const struct payload *payload)
{
    static const int statuses[] = {
        [OUTCOME_EXECUTED] = 200,        [OUTCOME_MALFORMED] = 400,    [OUTCOME_INVALID] = 400,
        [OUTCOME_NEEDS_QUERY] = 200, /* some clients look for this error only under 200 */
        [OUTCOME_UNSAFE_MUTATION] = 405, [OUTCOME_NEEDS_STREAM] = 406, [OUTCOME_UNAUTHENTICATED] = 401,
        [OUTCOME_RATE_LIMITED] = 429,    [OUTCOME_OVERLOADED] = 503,   [OUTCOME_REFUSED] = 403,
    };
    return payload->status != 0 ? payload->status : statuses[payload->outcome];
}

/* What an adapter says in place of a last payload that has failed, once it has no status to say it with. */
#define STREAM_OUT_OF_MEMORY_JSON                                                                            \
    ERROR_RESPONSE("MEMORY_LIMIT_EXCEEDED",                                                                  \
                   "The router is out of memory for this response (limits.max_memory).")

/* Neither function may call back into the request. */
struct request_adapter {
    /* Takes over `json`. Returns false if the client is behind, and then calls `request_drained` once it has
     * caught up. What is sent meanwhile is kept, in order. */
    bool (*send)(struct request *request, struct payload *payload);
    /* The request is over, answered or cancelled, and may be freed. */
    void (*on_end)(struct request *request);
};

/* On the monotonic clock; zero for what was not done. */
struct request_times {
    uint64_t parsing_start_ns, parsing_end_ns;
    uint64_t planning_start_ns, planning_end_ns;
    bool was_plan_cached;
};

/* What the response cache did for one request to a subgraph. */
struct cache_note {
    struct cache_note *next;
    uint32_t fetch, subgraph;
    uint32_t hits, stale_hits, misses, stored; /* entities; a root counts as one */
    const char *unstored_reason;               /* of the first that was not stored, or NULL */
    uint64_t start_ns, end_ns;                 /* of the lookup, with any wait for another's fetch */
};

static inline const char *cache_note_status(const struct cache_note *note)
{
    return note->hits + note->stale_hits == 0 ? "miss" : note->misses > 0 ? "partial_hit" : "hit";
}

struct context;

struct request {
    /* Set by the adapter, which leaves the rest zero. */
    const struct request_adapter *adapter;
    struct arena *arena;
    struct response *response;   /* NULL if no client reads its payloads, which then pass no step */
    struct requester *requester; /* NULL if it is no one client's, as an event of a subscription is not */
    struct pacer_ticket turn;    /* only its client, without which it takes no turns */
    struct request_params params;
    struct http_headers headers;
    struct str connection_init;    /* the payload that opened its WebSocket: a JSON object, or empty */
    bool must_be_safe;             /* it came in a way that caches and links may repeat, such as GET */
    bool can_subscribe, can_defer; /* the client takes events; it takes parts */
    bool wants_pending;            /* parts in the format that has "pending" and "completed" */
    uint64_t deadline_ms;          /* follows from the config unless it is set */
    uint64_t label_seed;           /* for percent(n) labels; drawn unless it is set */
    const struct http_headers *subgraph_headers; /* by subgraph index; if set, no step derives them */
    const uint32_t *subgraph_routes;             /* likewise; NULL for the usual ones */
    const struct subgraph_request *event;        /* if it writes a subscription's event: what that answers */
    struct str event_notes; /* what a step of a subscription's request leaves for those of its events */

    /* Where it is. */
    struct request_host *host;
    struct worker_state *worker_state;
    struct list_link link;
    step_chain steps;
    uint32_t entered;          /* the steps that have run, of which the last may be suspended */
    bool is_streaming;         /* a payload has been sent */
    bool is_behind;            /* the client is */
    bool is_abandoned;         /* its client has gone */
    atomic_bool is_awaited;    /* by other requests, on any thread, so it runs on even then */
    bool is_answered;          /* it only waits for `held` to leave */
    struct held_payload *held; /* the first that waits at a suspended step */

    /* What the core's steps have made of it. */
    bool is_admitted, is_subscription;
    bool has_mutated;    /* a mutation has been handed to a subgraph */
    bool out_of_memory;  /* while it was suspended */
    struct str document; /* the query, decoded */
    struct cache_entry *program_entry;
    const struct operation *operation;
    struct variable_values values;
    const struct program *program;
    struct execution *execution;
    struct list fetches;
    size_t held_bytes; /* of answers and payloads */

    /* What steps tell each other. */
    const struct caller *caller; /* NULL if anonymous */
    struct context *context;     /* NULL unless a step may write to it */
    bool has_bad_token;          /* a JWT that was not accepted is still among its headers */
    const char *access;          /* for `plan_request.access` */
    bool is_private;             /* another caller could get another response, whatever the subgraphs say */
    bool is_traced;              /* its spans are exported */
    bool is_explored;            /* its response shows its fetches */
    bool varies_by_client;       /* the client's name has chosen the operation */
    bool varies_by_version;      /* and so has its version */
    bool has_files;              /* its variables hold placeholders for uploaded files */
    uint32_t retry_after_s;      /* for the response, unless it is 0 */
    struct request_times *times; /* filled in, if a step asks for them */
    const uint8_t *permissions;  /* if set, in place of the caller's */
    const bool *labels;          /* if set, in place of the config's `enabled_labels` */
    /* What opens its subscription, if a step has rewritten that. The body may be unset. */
    const struct outgoing *opening;
    struct cache_note *cache_notes; /* in the order of the lookups */
    void *states[MAX_FEATURES];
};

static inline const struct chains *host_chains(const struct request_host *host)
{
    return &host->worker_state->generation->chains;
}

/* Runs one of the host's chains, once it is the client's turn. If none of its steps answers, the one payload
 * is a PAYLOAD_EVENT without JSON. The request may have ended on return, as after the next two functions. */
void request_run(struct request *request, struct request_host *host, step_chain steps);
/* For a suspended request step, and a suspended payload step. */
void request_resume(struct request *request);
void request_resume_payload(struct request *request);

/* For a step that goes on for long, and then suspends: ends the steps so far, so that nothing stays pinned or
 * admitted, and makes `steps` the request's, as if the first had run. Their work and their states are then
 * gone. */
void request_hand_over(struct request *request, step_chain steps);

/* For a step that is about to continue: ends the steps from that phase on, itself included, so that they run
 * again. */
void request_rewind(struct request *request, enum phase phase);

/* For a suspended step that has sent the last payload. The request may have ended on return. */
void request_finish(struct request *request);

/* The client has gone. It ends at once, unless it has begun to mutate or is awaited. */
void request_abandon(struct request *request);

/* For adapters. Resumes the request if it was held back; it may have ended on return. */
void request_drained(struct request *request);

/* Ends the request from outside its steps, as from a timer, with an error for the client. */
void request_interrupt(struct request *request, const char *code, const char *message);

/* Interrupts every subscription. */
void request_host_end_subscriptions(struct request_host *host, const char *code, const char *message);
/* The same for a shutdown, after which it takes no new ones. */
void request_host_stop(struct request_host *host);

/* Ends every request at once, mutations included. */
void request_host_cancel_all(struct request_host *host);

static inline const struct config *request_config(const struct request *request)
{
    return request->worker_state->generation->config;
}

/* Gives the feature a zeroed state. NULL if memory ran out. */
static inline void *request_add_state(struct request *request, const struct feature *feature, size_t size)
{
    void *state = arena_alloc(request->arena, size);
    return request->states[feature->index] = state ? memset(state, 0, size) : NULL;
}

/* While the client is behind, or a payload step is suspended. The request's step runs again after that. */
static inline bool request_is_held_back(const struct request *request)
{
    return request->is_behind || request->held;
}

/* Sets `document`, or refuses the request. */
enum step_result request_decode_query(struct request *request);

/* What the client says that it is, which proves nothing. `ptr` is NULL if it does not say. */
struct str request_client_name(const struct request *request);
struct str request_client_version(const struct request *request);
struct str client_header(struct http_headers headers, const struct config_client_headers *names);

/* For a suspended request or its step. Each sends a payload that is not the last, and never ends the
 * request. Send no more while it is held back, but for the last. */
void request_send(struct request *request, struct payload *payload);
/* Lets the headers of a subscription go out before its first event. */
void request_open_stream(struct request *request);
/* Borrows `json`, so that one written event serves many clients. */
void request_send_event(struct request *request, struct str json);

/* For steps. Each sends the last payload, and returns STEP_ANSWERED. Once the request is streaming, a
 * refusal is a PAYLOAD_FAILURE. An adapter may also refuse a request that it does not run. */
enum step_result request_complete_stream(struct request *request);
enum step_result request_respond(struct request *request, struct payload *payload);
enum step_result request_refuse(struct request *request, enum outcome outcome,
                                const struct request_errors *errors);
enum step_result request_refuse_with(struct request *request, enum outcome outcome, const char *code,
                                     size_t offset, const char *message);
enum step_result request_refuse_for_memory(struct request *request);
enum step_result request_refuse_for_shutdown(struct request *request);

#endif
