/* The bytes half of the response chain. One HTTP request has one response, even if it is a batch, a preflight
 * or a refusal; so has each operation on a WebSocket. Its adapter frames each part, which passes the steps
 * and then goes to the client's protocol. To the adapter, a suspended step is like a client that is behind.
 * The half that sees payloads comes before, and is a request's: see router/core/request.h.
 *
 * Ownership: it lives in the arena, which the protocol frees. Threads: that of the worker. */
#ifndef ROUTER_CORE_RESPONSE_H
#define ROUTER_CORE_RESPONSE_H

#include "router/core/requester.h"
#include "router/core/worker_state.h"

/* What came of its operations. Where there are several, the later name prevails. */
enum response_result {
    RESULT_NONE,
    RESULT_OK,
    RESULT_ERRORS,
    RESULT_REFUSED,
    RESULT_FAILED,
    RESULT_CANCELLED
};

/* Some bytes of a response, on their way through the steps. */
struct response_part {
    struct http_response head; /* of the first part */
    struct buffer bytes;
    bool is_first, is_last;
};

struct response_protocol {
    /* Takes over the bytes. After HTTP_FLOW_BLOCKED it calls `response_drained` or `response_abort`. */
    enum http_flow (*send)(struct response *response, struct response_part *part);
    void (*release)(struct response *response);
};

struct response {
    /* Set by the adapter, which leaves the rest zero. */
    const struct response_protocol *protocol;
    struct arena *arena;
    struct server_exchange *exchange; /* NULL on a WebSocket */
    struct str method, path;
    struct http_headers request_headers;
    struct requester requester;
    bool is_batch;
    bool is_endless;      /* from its first part on, if it has no end of its own */
    struct buffer unsent; /* where it frames the next part, also while the flow is blocked */
    /* For one that sends several parts, or can be cancelled. They come only from the loop, until it is
     * released. */
    void (*on_drained)(struct response *response);
    void (*on_abort)(struct response *response);
    void *context;

    enum http_flow flow;
    bool has_last, is_released;
    struct response_part part;
    uint32_t steps_left; /* for that part; 0 unless one is suspended */
    bool had_effects;    /* a failure must not invite the client to repeat the request */
    enum response_result result;
    const char *refusal_code; /* of a refusal that passed no payload step */
    uint32_t step_count;
    const struct step *steps[RESPONSE_MAX_STEPS]; /* not the generation's own array, which it may outlive */
    void *states[MAX_FEATURES];
};

/* Puts it on the chain; without this, it passes no step. False if a step has answered, and it is gone. */
bool response_begin(struct response *response, const struct worker_state *worker_state);

/* Sends `unsent`, at once or when the flow opens again. `head` goes with the first part, and is NULL after
 * that; it need not outlast the call. HTTP_FLOW_BLOCKED asks for no more until `on_drained`, but for the
 * last. */
enum http_flow response_send(struct response *response, const struct http_response *head, bool is_last);
/* The adapter has done with it. If the last part has been given, that still goes out. */
void response_release(struct response *response);

/* For a suspended step, and for the protocol. The response may be gone on return. */
void response_resume(struct response *response);
void response_drained(struct response *response);
void response_abort(struct response *response);

/* Gives the feature a zeroed state. NULL if memory ran out. */
static inline void *response_add_state(struct response *response, const struct feature *feature, size_t size)
{
    void *state = arena_alloc(response->arena, size);
    return response->states[feature->index] = state ? memset(state, 0, size) : NULL;
}

static inline void response_note_result(struct response *response, enum response_result result)
{
    if (result > response->result)
        response->result = result;
}

#endif
