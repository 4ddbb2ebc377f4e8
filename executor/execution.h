/* Runs a program for one request. It does no I/O: it hands out subgraph requests, is handed their answers,
 * and at last writes the response.
 *
 *     start; do { send each of next_request; answer or fail one } while (!can_write); write; end
 *
 * Any other calls may come between two that concern one request, so its caller may suspend at any point.
 * With @defer, the loop gives one part, and is repeated before the end for as long as `has_next`.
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
    /* Without `shows_message`: that of an error with a code shows, and any other has no extension but its
     * code. */
    bool shows_coded;
};

/* Where a response tells of the fields that its caller may not see. */
enum denial_report {
    DENIALS_IN_PLACE,  /* an error at each null */
    DENIALS_IN_ERRORS, /* one for each field of the operation, as in the extensions; for a dry run */
    DENIALS_IN_EXTENSIONS,
    DENIALS_NOWHERE,
};

enum { RECENT_FAULT_SLOTS = 256 };

/* What executions have learnt of subgraphs in the last minute; see executor/retries.h. Zeroed, it is empty.
 * All threads share it. */
struct recent_faults {
    atomic_bool has_any;
    _Atomic uint64_t slots[RECENT_FAULT_SLOTS]; /* half a hash, and the second in which it expires */
};

struct execution_options {
    const struct error_policy *error_policies; /* by subgraph index */
    size_t max_response_bytes;                 /* 0 for no limit */
    uint32_t max_errors;                       /* 0 for no limit; one more error says that it was reached */
    enum denial_report denials;
    bool hides_violations;               /* of the schema: they go to `extensions.valueCompletion` */
    struct recent_faults *recent_faults; /* may be NULL */
};

/* How a request differs from what the program has for its fetch. */
struct request_changes {
    const struct omission *omissions;
    bool is_part;     /* of a fetch that combines several: it does not mention the others */
    bool is_probe;    /* it asks for keys alone, to learn which can be asked back below a mutation */
    bool is_narrowed; /* it leaves out fields that earlier answers had */
    uint32_t repeats; /* how often it has been asked before */
};

/* Valid until the execution ends. The caller only reads it. */
struct subgraph_request {
    uint32_t fetch; /* in the program; one that is forked or asked again has several requests */
    uint32_t subgraph;
    bool is_mutation;
    uint32_t entity_count;  /* indexes run below it; 0 for a root fetch */
    uint32_t entities_left; /* that were neither answered one by one nor forked */
    uint32_t row_count;     /* of those, before de-duplication */
    uint32_t reused_count;  /* entities that left it, since earlier answers had all their fields */
    struct str answer;      /* once it has a GraphQL response: that, as valid and padded JSON */

    /* The rest is the executor's own. */
    struct str body;
    const char *errors;        /* in `answer`, or NULL */
    struct entity_list *lists; /* their entities lie side by side */
    uint32_t list_count;
    const char *representations; /* what the entities' offsets count from */
    struct field_error *cause;   /* for lists that have none of their own */
    struct request_changes changes;
    int explained_status;    /* one other than 2xx that its errors account for, and so carry; else 0 */
    bool has_invalid_values; /* which the verdict forgives if there are omissions */
    bool blames_key;         /* its errors without a place are about a key, and it goes again without that */
    struct subgraph_request *next_unsent, *next_of_fetch;

    /* An error that names no place may be behind any null that was stamped while the answer was read. */
    struct field_error *pathless_error;
    uint32_t first_stamp, last_stamp;
    struct subgraph_request *next_with_pathless;
};

/* Its texts last as long as the execution. */
struct requested_entity {
    struct str representation;
    size_t key_len;      /* of its start, up to the last field of the key; @requires has the rest */
    struct str contexts; /* its values for @fromContext, each ended by a NUL */
    const struct program_target *target; /* has its type, and the shape of what is selected of it */
    uint32_t list;                       /* which of the request's `list_count` lists has it */
    bool is_left;
};

/* Why a request has no answer. */
struct fetch_failure {
    const char *code;  /* for `extensions.code` */
    struct str reason; /* clients see it only where the subgraph's policy shows messages */
    bool timed_out;
    bool may_be_running; /* it may have reached the server, which has not said that it is done with it */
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
struct subgraph_request *execution_next_request(struct execution *e);

/* The body, with the entities that are left, which it numbers from 0 again. It is made once, unless more
 * entities leave. It may lie in the program, and is not padded. Empty if memory or the work budget ran out:
 * then fail the request, and `execution_write` says which it was. */
struct str execution_body(struct execution *e, struct subgraph_request *request);

struct requested_entity execution_entity(const struct execution *e, const struct subgraph_request *request,
                                         uint32_t index);

/* The fields of the entity's shape that it is not asked for, since earlier answers had them. */
uint64_t execution_reused_fields(const struct execution *e, const struct subgraph_request *request,
                                 uint32_t index);

/* Such a set has a bit for each of the first fields. */
static inline bool field_set_has(uint64_t fields, size_t field)
{
    return field < 64 && fields >> field & 1;
}

/* The index of the first later entity that has another target or other contexts, or else the count. */
uint32_t execution_run_end(const struct subgraph_request *request, uint32_t index);

/* Appends the *identity* of a field of the entity's shape, or with NULL that of all its fields: what is asked
 * of which type, down to the leaves, with the values of its arguments and contexts. It has none of the
 * client's names, so an answer serves any field with the same identity. False if it is longer than
 * `max_bytes`. */
bool execution_write_identity(const struct execution *e, const struct subgraph_request *request,
                              uint32_t index, const struct program_scan *field, size_t max_bytes,
                              struct buffer *out);

/* Once the request has been answered, with the verdict GOOD or WITH_ERRORS: gives for each entity, or for the
 * root, the start of its object or of its null in the answer. That is NULL if an error may concern it, or if
 * it was asked for less than the program has. Returns whether they came in the order in which they were sent.
 */
bool execution_find_answers(struct execution *e, const struct subgraph_request *request,
                            const char **answers);

/* One member of a checked object in an answer. */
struct answered_field {
    const struct program_scan *scan; /* among those of the object's shape */
    struct str json;
};

/* Moves `field`, which starts zeroed, to the next member that the shape has. False at the end. */
bool execution_next_field(struct execution *e, const struct program_shape *shape, const char *object,
                          struct answered_field *field);

/* The next two take entities that are left out of a request; the others keep their indexes. A body made
 * before must no longer be answered. With its last entity the request ends, and is neither answered nor
 * failed. */

/* `json` is what the subgraph's list would hold for the entity, which need not have its key; or a root's
 * `data`. It is padded, and lasts as long as the execution. False, with the entity still left, if it breaks
 * the schema, or the request only tries out keys. */
bool execution_restore_entity(struct execution *e, struct subgraph_request *request, uint32_t index,
                              struct str json);

/* Moves one or more entities, whose `indexes` rise, to a request of their own, which counts as handed out.
 * NULL, with nothing moved, if memory ran out. */
struct subgraph_request *execution_fork(struct execution *e, struct subgraph_request *request,
                                        const uint32_t *indexes, uint32_t count);

/* Makes its body leave out the fetch's lists in which it has no entity, rather than send them empty. */
void execution_omit_empty_lists(struct subgraph_request *request);

/* Copies entities, left or not, or a root with the index 0, into an execution of their own, which serves only
 * to have `*detached` answered, and borrows nothing from this one but the program and the options. NULL if
 * memory ran out. */
struct execution *execution_detach(const struct execution *e, const struct subgraph_request *request,
                                   const uint32_t *indexes, uint32_t count, struct arena *arena,
                                   struct subgraph_request **detached);

/* For the entities that are left. Takes its own reference to `body`, whatever the HTTP status was. */
enum answer_verdict execution_answer(struct execution *e, struct subgraph_request *request, int http_status,
                                     struct blob *body);

/* In place of an answer to the request that opens a subscription: `errors`, which is checked JSON, refused
 * it. Returns one without the filled-in defaults that they blame, or NULL if there are none. */
struct subgraph_request *execution_reopen(struct execution *e, struct subgraph_request *request,
                                          const char *errors);

/* There will be no answer. Copies what it needs of `failure`. */
void execution_fail(struct execution *e, struct subgraph_request *request, struct fetch_failure failure);

/* Needs no execution. Writes to `out`, an empty buffer in an arena, the key of one of the target's entities,
 * from its checked representation or its answer, in a spelling that is the same for both. False if a part of
 * it is null, or was not asked back. */
bool execution_spell_key(const struct program *program, const struct program_target *target, const char *json,
                         bool is_answer, struct buffer *out);

/* Gives up every fetch that has not been handed out yet, with this error; for a deadline. */
void execution_abandon(struct execution *e, const char *code, struct str reason);

/* How many entities were not asked for, since earlier answers had all their fields. */
uint32_t execution_reused_count(const struct execution *e);

/* The first that was made for the fetch, whether or not it was sent. NULL if there was nothing to ask. */
const struct subgraph_request *execution_first_request(const struct execution *e, uint32_t fetch);
/* Whether the fetch left objects out because they lacked a key, a required field or a context. */
bool execution_lacked_inputs(const struct execution *e, uint32_t fetch);

/* True once `execution_next_request` has returned NULL with no request outstanding. */
bool execution_is_done(const struct execution *e);

/* True if it is done, or all that the response's next part needs is there. */
bool execution_can_write(struct execution *e);

/* Appends the GraphQL response, or its next part, and leaves it open within its `extensions`. The outcome
 * covers the earlier parts too. */
enum execution_outcome execution_write(struct execution *e, struct buffer *out);
/* After a write that succeeded: the offset in `out` at which the members of `extensions` begin. */
size_t execution_extensions_start(const struct execution *e);

/* In place of the last brace of any other response: leaves it open in the same way. */
void extensions_open(struct buffer *out);
/* Appends a member's key, which needs no escapes. The caller appends its value. */
void extensions_add(struct buffer *out, struct str key);
/* Ends the response. `extensions` is left out if it has no member. */
void extensions_close(struct buffer *out);

/* Appends a JSON list with an error for each of the program's denials, as far as the options' limits go. */
void execution_write_denials(const struct program *program, const struct execution_options *options,
                             struct buffer *out);

/* Before the first answer: has each request's `row_count` count equal objects too, which takes longer. */
void execution_count_rows(struct execution *e);

/* Before the first part: has parts written with `pending` and `completed`, not as in `deferSpec=20220824`. */
void execution_announce_increments(struct execution *e);

/* Whether the part just written announced another. */
bool execution_has_next(const struct execution *e);

/* Releases what the arena does not own. May be called at any point. Accepts NULL. */
void execution_end(struct execution *e);

#endif
