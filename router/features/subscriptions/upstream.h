/* One subscription to a subgraph, by whichever protocol. Each protocol embeds an upstream, and reports
 * through the functions here, but never while it starts, resumes or is destroyed.
 *
 * Threads: its upstream thread. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_UPSTREAM_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_UPSTREAM_H

#include "base/blob.h"
#include "net/client/answer.h"
#include "net/client/stream.h"
#include "net/loop_thread.h"
#include "router/core/request.h"
#include "router/features/subscriptions/spec.h"

/* A thread that holds subscriptions to subgraphs, and runs the rest of the plan for their events, on behalf
 * of all workers. There is at most one for each worker, and each starts when it is first needed.
 *
 * Threads: its members are its own; others reach it by its loop's mailbox. */

enum { MAX_UPSTREAM_THREADS = 64, THREAD_FOR_CALLBACKS = 0 };

struct upstream_thread {
    struct loop *loop;
    struct hash_table upstreams, groups, callbacks;
    size_t upstream_count, lingering; /* it goes on until these upstreams and sockets are gone */
    uint64_t other_schemes;   /* a hint, by subgraph index: ActionCable wants the scheme that its URL lacks */
    struct request_host host; /* for events; whoever starts one sets the worker state */

    /* The rest is its own. */
    struct list worker_states; /* the newest first */
    struct loop_thread runner;
};

/* The feature's part of a worker state. */
struct subscriptions_state {
    struct subscribers *subscribers; /* they outlast a generation, so a worker's states share them */
    struct worker_state *whole;
    struct list_link link; /* if it is an upstream thread's, until it is disconnected */
};

extern struct feature subscriptions_feature;

/* From any thread. The first starts it if need be, and gives NULL if memory, descriptors or threads ran out;
 * the second gives NULL if it is not running. */
struct upstream_thread *upstream_thread_start(uint32_t index);
struct upstream_thread *upstream_thread_find(uint32_t index);

/* Once nothing will be posted to them, and while the loops that they post to still exist. Waits for them. */
void upstream_thread_stop_all(void);

/* A reference to the thread's connections to a generation's subgraphs. NULL if memory or descriptors ran out.
 */
struct worker_state *upstream_thread_connect(struct upstream_thread *thread, struct generation *generation);

enum ending_kind {
    ENDING_NONE,
    ENDING_COMPLETE,
    ENDING_REFUSED, /* `text` is the subgraph's own {"errors":[…]}, which no client may see as it is */
    ENDING_LOST,    /* `code`; `text` is the reason, which clients see only where they see messages */
    ENDING_WRITTEN_REFUSAL, /* the last two kinds become these, whose `text` is {"errors":[…]} for clients */
    ENDING_WRITTEN_LOSS,
    ENDING_OUT_OF_MEMORY,
};

struct ending {
    enum ending_kind kind;
    const char *code;
    struct blob *text; /* each holder has a reference; may be NULL */
};

/* Takes over `text`. */
struct ending ending_with(enum ending_kind kind, const char *code, struct buffer *text);

struct upstream {
    /* `is_paused` is no longer set. */
    void (*resume)(struct upstream *upstream);
    /* Tells the subgraph, if it is still listening, and frees the upstream. Never called from a report. */
    void (*destroy)(struct upstream *upstream);
    bool is_open; /* the subgraph has accepted the connection, or the request for callbacks */
    bool is_over; /* further reports are dropped */

    /* The rest is the owner's to set, once it has started. Both functions borrow. */
    void (*on_event)(struct upstream *upstream, struct blob *event);
    void (*on_end)(struct upstream *upstream, struct ending ending);
    void *context;
    bool is_paused; /* asks for no more events for now */
};

/* By the protocol that the spec names. Of that, it borrows the endpoint; one that uses callbacks retains all
 * of it until the subgraph has answered. NULL if memory ran out. */
struct upstream *sse_upstream_start(struct upstream_thread *thread, const struct subscription_spec *spec);
struct upstream *websocket_upstream_start(struct upstream_thread *thread,
                                          const struct subscription_spec *spec);
struct upstream *callback_upstream_start(struct upstream_thread *thread, struct subscription_spec *spec);

/* `response` is what the subgraph gave as a GraphQL response; the executor will check it. */
void upstream_emit(struct upstream *upstream, struct str response);

/* Each of these ends it. `errors` is the subgraph's, and fit for `members_read`: a list, one error, a
 * response that has them, or nothing. */
void upstream_complete(struct upstream *upstream);
void upstream_refuse(struct upstream *upstream, struct str errors);
void upstream_lose(struct upstream *upstream, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void upstream_run_out_of_memory(struct upstream *upstream);

/* What the upstreams that hold a connection open have in common: an HTTP/1.1 request on a stream of its own,
 * the head of its answer, and a timer. Its owner sets `upstream.destroy`, `stream.on_input`,
 * `timer.on_expiry` and `code`, and zeroes the rest. */
struct connection {
    struct upstream upstream;
    struct client_stream stream;
    struct timer timer; /* at first, for the subgraph's time-out */
    const char *code;   /* for clients, when the connection fails */
    struct http_head_scanner scanner;
    uint32_t timeout_ms, heartbeat_ms;
    size_t max_message_bytes;
};

/* Writes the request's head to the stream's output, but for the blank line. The spec's endpoint must outlive
 * the connection. */
void connection_open(struct connection *connection, struct loop *loop, const struct subscription_spec *spec,
                     const char *method);

/* Takes the answer's head off `input`. False if more of it is to come, or the upstream has ended. */
bool connection_read_head(struct connection *connection, struct str *input, struct answer_head *head);

/* Whether more of the input may be handled now; if not, the stream is paused. */
bool connection_takes_input(struct connection *connection);

#define connection_lose(connection, ...)                                                                     \
    upstream_lose(&(connection)->upstream, (connection)->code, __VA_ARGS__)

void connection_lose_to_size(struct connection *connection);

/* `lingering` is as for `client_stream_close`. */
void connection_close(struct connection *connection, size_t *lingering);

#endif
