/* Runs a program for one request. It does no I/O: it hands out subgraph requests, is handed their answers,
 * and at last writes the response.
 *
 *     start; do { send each of next_request; answer or fail one } while (!is_done); write; end
 *
 * Lifetime: the program, the variables, the options and the arena must outlive the execution.
 * Threads:  one. Needs no guard. */
#ifndef EXECUTOR_EXECUTION_H
#define EXECUTOR_EXECUTION_H

#include "base/blob.h"
#include "planner/program.h"
#include "schema/coercion.h"

/* What clients see of a subgraph's errors. Zeroed, it redacts all but their paths. */
struct error_policy {
    bool shows_message;
    bool shows_extensions; /* all but `extension_keys`; if false, only `extension_keys` */
    const struct str *extension_keys;
    uint32_t extension_key_count;
};

struct execution_subgraph {
    struct error_policy errors;
    uint32_t max_entities_per_request; /* 0 for no limit */
};

struct execution_options {
    const struct execution_subgraph *subgraphs; /* by subgraph index */
    size_t max_response_bytes;                  /* 0 for no limit */
    uint32_t max_errors;                        /* 0 for no limit; one more error says that it was reached */
};

/* Valid until the execution ends. */
struct subgraph_request {
    uint32_t fetch; /* in the program; a split fetch has several requests */
    uint32_t subgraph;
    bool is_mutation;
    struct str body;
    const struct str *representations; /* each lies within `body` */
    uint32_t representation_count;
    uint32_t row_count; /* before de-duplication */
};

enum answer_verdict {
    ANSWER_GOOD,
    ANSWER_WITH_ERRORS, /* a GraphQL response that reports errors */
    ANSWER_ILL_FITTING, /* a GraphQL response, but some of its values break the schema */
    ANSWER_MALFORMED,   /* not a GraphQL response; nothing of it is used */
};

enum execution_outcome {
    EXECUTION_CLEAN,
    EXECUTION_WITH_ERRORS,
    EXECUTION_TOO_LARGE,     /* past `max_response_bytes`; nothing was written */
    EXECUTION_OUT_OF_MEMORY, /* nothing was written */
};

/* NULL if memory ran out. */
struct execution *execution_start(struct arena *arena, const struct program *program,
                                  struct variable_values values, const struct execution_options *options);

/* The next request whose inputs are there, or NULL. Each must be answered or failed once, unless the
 * execution is ended first. */
struct subgraph_request *execution_next_request(struct execution *execution);

/* Takes its own reference to `body`, whatever the HTTP status was. */
enum answer_verdict execution_answer(struct execution *execution, struct subgraph_request *request,
                                     int http_status, struct blob *body);

/* There will be no answer. `code` is for `extensions.code`. Clients see `reason`, which is copied, only where
 * the subgraph's policy shows messages. */
void execution_fail(struct execution *execution, struct subgraph_request *request, const char *code,
                    struct str reason);

/* Gives up every fetch that has not been handed out yet, with this error; for a deadline. */
void execution_abandon(struct execution *execution, const char *code, struct str reason);

/* True once `execution_next_request` has returned NULL with no request outstanding. */
bool execution_is_done(const struct execution *execution);

/* Appends the GraphQL response. */
enum execution_outcome execution_write(struct execution *execution, struct buffer *out);

/* Releases what the arena does not own. May be called at any point. Accepts NULL. */
void execution_end(struct execution *execution);

#endif
