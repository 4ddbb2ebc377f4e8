/* A feature is one folder, one `struct feature`, and one line in router/features.c. All that it does to a
 * request is a step in one of three chains, which each generation builds from the steps that are on:
 *
 *     request.h    takes one operation from its text to its execution
 *     fetch.h      takes one request to a subgraph out, and its result back
 *     response.h   sees each payload, and then the bytes that carry them
 *
 * Steps run by phase, and within one in the order of that list. The core declares its own in the same way.
 *
 * A generation, a worker state, a request and a response each have an array `states`, with a place for each
 * feature at its `index`. */
#ifndef ROUTER_CORE_FEATURE_H
#define ROUTER_CORE_FEATURE_H

#include "net/server/service.h"

struct arena;
struct caller;
struct config;
struct diag;
struct fetch;
struct generation;
struct generation_build;
struct inputs;
struct operation;
struct outgoing;
struct payload;
struct request;
struct response;
struct response_part;
struct settings_table;
struct site;
struct worker_state;

enum { MAX_FEATURES = 25, RESPONSE_MAX_STEPS = 8 };

enum phase {
    PHASE_NONE,

    /* The request chain. What the core's step of a phase sets, the others of that phase can read. */
    PHASE_ADMIT,
    PHASE_IDENTIFY, /* a step may set `caller`; this phase also runs alone, for a WebSocket's greeting */
    PHASE_THROTTLE,
    PHASE_RESOLVE, /* a step may supply the query */
    PHASE_PARSE,   /* sets `operation` */
    PHASE_CHECK_OPERATION,
    PHASE_VARIABLES, /* sets `values`; a step may set `access` */
    PHASE_PLAN,      /* sets `program` */
    PHASE_CHECK_PLAN,
    PHASE_DISPATCH,
    PHASE_EXECUTE,

    /* The fetch chain, on the way out. */
    PHASE_GUARD,
    PHASE_HEADERS, /* must not suspend on the way out, which also runs alone */
    PHASE_REWRITE, /* a step may give it a body of its own */
    PHASE_CACHE,
    PHASE_SPLIT,
    PHASE_OBSERVE,
    PHASE_BODY,  /* turns entities into a body, and on the way back gives the execution the result */
    PHASE_LIMIT, /* from here on, a fetch need not have a request */
    PHASE_SHARE,
    PHASE_SIGN, /* no later step changes the bytes */
    PHASE_SEND,

    /* The response chain: for each payload, */
    PHASE_WRITTEN, /* sees it as the execution left it, and changes nothing */
    PHASE_EXTEND,  /* also runs alone, for an event that is written once for many clients */
    PHASE_PAYLOAD,
    PHASE_PAYLOAD_HEADERS,
    PHASE_GATHER, /* changes nothing, but gathers the headers of a batch */
    /* and for the bytes, which pass these in reverse. */
    PHASE_RECORD,
    PHASE_ENCODE,
    PHASE_RESPOND,
    PHASE_COMPLETE, /* adds what the payloads could not */

    /* Beside the chains. */
    PHASE_SERVE,
    PHASE_ADD_HEADERS,
    PHASE_SOCKET,
};

enum step_result {
    STEP_CONTINUE,
    STEP_SUSPEND, /* the same function runs again when the step resumes its chain */
    STEP_ANSWERED,
};

struct request_step {
    enum step_result (*run)(struct request *request);
    /* Undoes what `run` left, whatever it returned; later steps are undone first. */
    void (*end)(struct request *request);
    /* After a reload, open subscriptions pass the steps up to PHASE_CHECK_PLAN again, but for those that say
     * here that they only count, store or show a request. */
    bool is_skipped_on_recheck;
};

/* Each function is given `state_size` bytes of this fetch's, which start zeroed. Once `out` has continued,
 * `back` follows; `cancel` comes in its place, and also while either is suspended. */
struct fetch_step {
    enum step_result (*out)(struct fetch *fetch, void *state);
    enum step_result (*back)(struct fetch *fetch, void *state);
    void (*cancel)(struct fetch *fetch, void *state);
    size_t state_size;
    bool (*applies_to)(const struct generation *generation, uint32_t subgraph); /* NULL for all */
    void (*fork)(void *state); /* a later step has forked a part, which has this copy of the state */
    /* For a request that is given another's response, in place of all the others, if that one's fetch passed
     * the step: `fetch` has only its request, its subgraph, its headers, its route, its result, its verdict
     * and the number, sizes and answer of `asked`. Sharing needs this of each step above PHASE_SHARE. */
    void (*follow)(struct fetch *fetch);
    /* Appends what may make the step treat requests differently, although their programs, variables, claims,
     * routes and forwarded headers are equal. Executions are shared only where that is equal too. */
    void (*distinguish)(const struct request *request, uint32_t subgraph, struct http_headers sent,
                        struct buffer *key);
};

struct payload_step {
    /* It may change the payload, which has moved when it runs again. To answer makes that the last one. */
    enum step_result (*run)(struct request *request, struct payload *payload);
    void (*cancel)(struct request *request); /* while it is suspended */
};

/* A response may outlive its generation, so these keep nothing of that. */
struct response_step {
    /* To answer, it sends the whole response and releases it. It does not suspend. */
    enum step_result (*begin)(struct response *response, const struct worker_state *worker_state);
    /* It may change the part, or suspend. What it adds to the head must last as long as the response. */
    enum step_result (*send)(struct response *response, struct response_part *part);
    void (*end)(struct response *response); /* also while `send` is suspended */
};

/* For a client's WebSocket, whose upgrade had these headers. */
struct socket_step {
    /* Whether it may stay open under this config. */
    bool (*admits)(const struct config *config, struct http_headers headers);
    /* Names the header that stands for the token of connection_init, and appends its value, if any. */
    struct str (*present_token)(const struct config *config, struct http_headers headers, struct str token,
                                struct buffer *value);
};

/* The phase says which member of the union it has. Only `run` is needed, where there is one. */
struct step {
    enum phase phase;
    bool (*is_on)(const struct generation *generation); /* NULL for always */
    union {
        struct request_step request;
        struct fetch_step fetch;
        struct payload_step payload;
        struct response_step response;
        /* Sees each HTTP request first. True if the path is its own, and it has taken over the response. */
        bool (*serve)(struct response *response, const struct site *site);
        /* Adds to every response of the main listener, also to what the server itself refuses. It allocates
         * nothing: all steps share room for HTTP_MAX_ADDED_HEADERS. */
        void (*add_headers)(const struct config *config, const struct server_exchange *exchange,
                            struct http_headers *headers);
        struct socket_step socket;
    };
};

/* Where a feature's own path is served, if not on the main listener. */
struct feature_address {
    const char *title; /* for the log */
    struct str listen; /* unset for none; it may be another listener's */
    struct str path;
    uint32_t max_connections; /* 0 for a few */
};

enum document_search {
    DOCUMENT_UNKNOWN,
    DOCUMENT_FOUND,
    DOCUMENT_AWAITED,     /* the request will be resumed */
    DOCUMENT_UNAVAILABLE, /* the registry cannot be asked just now */
};

/* Every member may be left out. Functions that return false fill the diagnostic, if they have one. */
struct feature {
    struct settings_table *settings;
    const struct step *steps; /* ends with a zeroed one */

    /* For the process, on its main thread. */
    bool (*start)(const struct config *config, struct diag *diag); /* before the first generation */
    struct feature_address (*address)(const struct config *config);
    const char *(*awaits)(void); /* why the process is not ready yet, or NULL */
    void (*drain)(void);         /* the workers have ended, but their loops are still there */
    void (*stop)(void);          /* last of all, whether or not it was started */

    /* For a generation. A state starts zeroed, and is destroyed even if it could not be created. `previous`
     * is that of the generation before, or NULL. */
    size_t generation_size;
    bool (*create)(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build);
    void (*destroy)(void *state);
    /* Finds what would make `create` fail, but contacts nothing. Without a `create`, it runs in its place. */
    bool (*check)(const struct inputs *inputs, struct diag *diag);
    /* It is in service, in place of one with the config `previous`, which may be NULL. For the log. */
    void (*announce)(const struct generation *generation, const struct config *previous);
    /* A program that it has compiled ahead, or NULL. */
    struct program *(*find_program)(const struct generation *generation, const struct operation *operation,
                                    struct str variant);
    /* Whether it has any for the document. Those have its literals in them, which are then not lifted. */
    bool (*has_programs)(const struct generation *generation, struct str document);
    /* For a step of PHASE_RESOLVE: looks in a registry for an ID that no manifest lists. It waits only
     * briefly if the client `can_send_text` instead. `text` lasts until the request's steps end. */
    enum document_search (*find_document)(struct request *request, struct str id, bool can_send_text,
                                          struct str *text);
    /* Does to the headers of a request that passes no fetch chain, such as a subscription's handshake, what
     * its step of PHASE_SIGN would. For any thread. False if memory ran out. */
    bool (*sign)(const struct generation *generation, uint32_t subgraph, struct str method,
                 struct str authority, struct str target, struct outgoing *outgoing, struct arena *arena);

    /* Appends the JSON of an enum context_key, if that is its own and the request has a value. */
    void (*write_context)(const struct request *request, int key, struct buffer *json);

    /* For the explorer: appends what it knows of one of the request's fetches, as members of a JSON object,
     * each after a comma. */
    void (*describe_fetch)(const struct request *request, uint32_t fetch, struct buffer *json);

    /* For a shared execution, if its request has a state: appends what all of its fetches have left for the
     * payload steps. Each request that is given its response reads that, which lasts as long as it does.
     * False if memory ran out. */
    void (*write_notes)(struct request *request, struct buffer *notes);
    bool (*read_notes)(struct request *request, struct str notes);

    /* Sets the permissions that follow from the claims of a caller whom another feature has made. False if
     * memory ran out. */
    bool (*grant)(struct caller *caller, const struct generation *generation, struct arena *arena);
    /* Gives the headers of a call that is no fetch the response's trace context, and its baggage unless
     * `config` is NULL. The arena shows a failure. */
    void (*pass_trace)(const struct response *response, const struct config *config, struct arena *arena,
                       struct http_headers *headers);
    /* The HTTP server has refused a request to the GraphQL endpoint for its body, so no step will see it. */
    void (*note_refused_body)(const struct config *config, const struct server_exchange *exchange, int status,
                              struct str json);

    /* For a worker state, on its loop's thread, and likewise. `activate` says that it now takes its worker's
     * new requests. */
    size_t worker_size;
    bool (*connect)(void *state, const void *previous, struct worker_state *worker_state);
    void (*activate)(void *state);
    void (*disconnect)(void *state);

    unsigned index; /* its place in `features`; set before main */
};

/* Both end with NULL. */
extern struct feature *const features[];
extern const struct settings_table *feature_tables[];

#define FEATURES_EACH(feature)                                                                               \
    for (struct feature *const *feature##_at = features, *feature; (feature = *feature##_at); feature##_at++)

#endif
