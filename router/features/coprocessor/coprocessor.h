/* What the files of this feature know of each other. call.c makes one call, and context.c keeps a request's
 * context. requests.c, fetches.c and responses.c have the stages.
 *
 * Threads: that of the request. */
#ifndef ROUTER_FEATURES_COPROCESSOR_COPROCESSOR_H
#define ROUTER_FEATURES_COPROCESSOR_COPROCESSOR_H

#include "router/features/coprocessor/hook_reply.h"

extern struct feature coprocessor_feature;

#define INTERNAL_ERROR_JSON(code) ERROR_RESPONSE(code, "internal server error")

/* A generation's state. Stages with one URL share the origin, and the client, of the first of them. */
struct coprocessor_origins {
    struct http_origin *items[STAGE_COUNT];
    uint8_t place_of[STAGE_COUNT];
    struct str sdl; /* as a JSON string, if a stage asks for it */
};

/* A worker state's. */
struct coprocessor_clients {
    struct http_client *items[STAGE_COUNT];
};

static inline const struct stage_settings *stage_settings(const struct request *request, enum stage stage)
{
    return &coprocessor_settings(request_config(request))->stages[stage];
}

/* A request's, in its arena. It outlasts the request's states, so the request leads to it by its `context`.
 */
struct request_hooks {
    struct context context;
    struct str id;
    enum stage next_stage; /* the first of the request stages that it has not passed */
    struct call *request_call, *payload_call;
    bool has_errors; /* its latest payload does */
    bool has_displaced;
    const struct caller *displaced; /* the one that authentication made, and will want back */
    struct outgoing opening;        /* of its subscription */
    struct arena *own_arena;        /* once that is open: holds only the context, and is made anew with it */
};

/* NULL if memory ran out. */
struct request_hooks *hooks_need(struct request *request);
static inline struct request_hooks *hooks_of(const struct request *request)
{
    return request->context ? CONTAINER_OF(request->context, struct request_hooks, context) : NULL;
}

/* Appends the chosen entries as an object. */
void hooks_write_context(const struct request *request, struct context_choice choice, struct arena *scratch,
                         struct buffer *out);
/* Stores the built-in entries, for when the request no longer has what they follow from. False if memory ran
 * out. */
bool hooks_keep_context(struct request *request);
/* The same for what the fetches of a subscription's events are to know of its request. */
bool hooks_note_for_events(struct request *request);
/* Merges entries, and acts on those that the router reads. False with `diag` filled. */
bool hooks_update(struct request *request, struct context_update *update, struct arena *scratch,
                  struct diag *diag);

/* Where a member's value lies in a message. */
struct sent_member {
    size_t start, len;
};

struct call {
    struct arena arena; /* holds it */
    struct worker_state *worker_state;
    enum stage stage;
    const struct stage_settings *settings;
    void (*resume)(void *owner); /* called once, from the loop, unless the call is ended first */
    void *owner;

    struct buffer message;
    struct sent_member headers, body, entries;
    struct http_call http;
    struct timer timer;
    uint64_t start_ns;

    bool is_done, has_failed;
    struct blob *answer;
    struct hook_reply reply;
    struct diag diag; /* why it has failed */
};

/* Whether the stage is on and its condition holds. If memory ran out, it is. The scope needs no arena. */
bool call_is_wanted(enum stage stage, struct scope scope);

/* Begins the message, with what every stage has. The request has its hooks. NULL if memory ran out. */
struct call *call_begin(enum stage stage, const struct request *request, void (*resume)(void *owner),
                        void *owner);
/* Each adds a member. `call_open` leaves its value for the caller to append to `message`. */
void call_open(struct call *call, const char *key);
void call_add_text(struct call *call, const char *key, struct str text);
/* These do nothing unless the stage asks for it. `content_type` may be empty. */
void call_add_headers(struct call *call, struct http_headers headers, struct str content_type);
void call_add_status(struct call *call, int status);
void call_add_text_body(struct call *call, struct str text);
void call_add_response(struct call *call, struct str response);
/* For any other body: true if it is asked for, and then is to be appended and closed. */
bool call_open_body(struct call *call);
void call_close_body(struct call *call);
/* `response` has the trace, and may be NULL. A `deadline_ms` of 0 is none. */
void call_send(struct call *call, const struct response *response, uint64_t deadline_ms);

/* For a call that is done. Each returns false, and changes nothing, once it has failed. */
bool call_fail(struct call *call, const char *reason);
bool call_take_context(struct call *call, struct request *request);
bool call_take_headers(struct call *call, enum header_use use, struct arena *arena,
                       struct http_headers *headers, struct str *content_type);
/* Appends to `out` only if the response has changed. `original` is padded. */
bool call_take_response(struct call *call, struct str original, struct buffer *out);
bool call_changes_body(struct call *call);

/* Cancels it if it is not done, and otherwise counts it, and logs a failure. Sets `*place`, which may be
 * NULL, to NULL. */
void call_end(struct call **place);

/* The last payload of a request whose call has failed, or said to break. */
enum step_result respond_for_call(struct request *request, struct call *call);

enum step_result hook_router_request(struct request *request);
enum step_result hook_supergraph_request(struct request *request);
enum step_result hook_execution_request(struct request *request);
void end_request_hook(struct request *request);
void end_router_hook(struct request *request);

enum step_result hook_subscription(struct request *request);
enum step_result hook_subgraph_request(struct fetch *fetch, void *state);
enum step_result hook_subgraph_response(struct fetch *fetch, void *state);
void cancel_fetch_hook(struct fetch *fetch, void *state); /* the state of both is a `struct call *` */

enum step_result hook_execution_response(struct request *request, struct payload *payload);
enum step_result hook_supergraph_response(struct request *request, struct payload *payload);
enum step_result hook_router_payload(struct request *request, struct payload *payload);
void cancel_payload_hook(struct request *request);
enum step_result begin_response_hook(struct response *response, const struct worker_state *worker_state);
enum step_result hook_router_response(struct response *response, struct response_part *part);
void end_response_hook(struct response *response);

/* A response's state. */
struct hooked_response {
    struct worker_state *worker_state; /* retained while parts may come for RouterResponse; else NULL */
    struct request_hooks *hooks;       /* of the request that sent the latest payload, or NULL */
    struct http_headers request_headers;
    struct call *call;
    struct arena context_arena; /* see `own_arena` */
};

#endif
