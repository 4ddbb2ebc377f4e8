/* What is sent to a subgraph, and what comes of it. Both borrow all that they point to. */
#ifndef ROUTER_SUBGRAPH_MESSAGE_H
#define ROUTER_SUBGRAPH_MESSAGE_H

#include "base/blob.h"
#include "net/http/body_source.h"
#include "net/http/coding.h"
#include "net/http/headers.h"

struct outgoing {
    struct str body;
    struct http_headers headers; /* to add, already fit to send */
    uint64_t deadline_ms;        /* on the loop's clock; the subgraph's own time-out may come first */
    uint64_t began_ms;           /* from when that counts; 0 until it does */
    bool is_subscription;        /* it opens one, and so waits for no restart */
    bool is_mutation;  /* or any fetch that follows one: it is sent at most once, and never shared */
    bool is_mergeable; /* it asks for entities, which could have waited to go with others */
    bool is_rewritten; /* its body, its URL or its answer is one client's own: never cached, merged or shared
                        */
    bool is_untimed;   /* its sender cancels it in time, and the deadline only ends its retries */
    atomic_bool *is_queued;     /* may be NULL; a queue clears it before it sends, unless it is cancelled */
    uint32_t route;             /* see `subgraphs_link` */
    enum coding coding;         /* that `body` already has */
    struct body_source *source; /* if set, it is sent in place of `body`, as it is, and as a mutation */
};

struct fetch_result {
    struct blob *body; /* decompressed; NULL if there is no answer */
    int status;
    struct str content_type;
    struct http_headers headers;
    uint32_t queued_ms; /* before it was first sent */
    uint32_t resends;
    uint32_t retried_ms; /* from the first attempt's start to the last one's */

    /* Without an answer: for `extensions.code`, and the cause in words. */
    const char *code;
    struct str reason;
    bool timed_out;
    bool is_unsent;         /* it provably never left, and never will */
    uint32_t retry_after_s; /* 0 unless a limit refused it */
    bool out_of_memory;     /* the fault is this process's, not the subgraph's */
};

extern const struct fetch_result fetch_out_of_memory;

/* Copies that borrow nothing, and that any thread may free. The first is NULL if memory ran out, and the
 * second is then `fetch_out_of_memory`. Freeing accepts those. */
const struct outgoing *outgoing_copy(const struct outgoing *outgoing);
const struct fetch_result *fetch_result_copy(const struct fetch_result *result);
void outgoing_free(const struct outgoing *copy);
void fetch_result_free(const struct fetch_result *copy);

/* For a copy in one block: texts go to `next`, which moves on. The size covers `storage` and the texts. */
size_t message_headers_size(struct http_headers headers);
struct http_headers message_copy_headers(struct http_headers headers, struct http_header *storage,
                                         char **next);

#endif
