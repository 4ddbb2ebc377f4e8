/* Apollo Router's selectors, which each pick a value out of a request, a fetch or a response, and its
 * conditions on them. Any feature may have them among its settings.
 *
 * Ownership: they live in the config's arena. Threads: immutable. Evaluating needs no guard. */
#ifndef ROUTER_CONDITIONS_CONDITIONS_H
#define ROUTER_CONDITIONS_CONDITIONS_H

#include "router/config/setting.h"
#include "router/core/context.h"
#include "router/core/fetch.h"

/* What there is to select from, besides the client's request. */
enum scope_part {
    SCOPE_FETCH = 1,
    SCOPE_ANSWER = 2,   /* to that fetch */
    SCOPE_RESPONSE = 4, /* to the client */
    SCOPE_NOTES = 8,    /* and a selector that cannot be had is then only warned of */
    SCOPE_KEPT = 16,    /* the request may have ended */
    SCOPE_FIELD = 32,   /* one of the response */
};

/* The parts of each service of `telemetry.instrumentation`. */
enum service_scope {
    SCOPE_OF_ROUTER = SCOPE_RESPONSE | SCOPE_NOTES | SCOPE_KEPT,
    SCOPE_OF_SUPERGRAPH = SCOPE_RESPONSE | SCOPE_NOTES,
    SCOPE_OF_SUBGRAPH = SCOPE_FETCH | SCOPE_ANSWER | SCOPE_NOTES,
    SCOPE_OF_GRAPHQL = SCOPE_OF_SUPERGRAPH | SCOPE_FIELD,
};

/* For SELECT_FIELD. The kind is "scalar", "object" or "list". */
enum field_fact {
    FIELD_FACT_TYPE,
    FIELD_FACT_KIND,
    FIELD_FACT_NAME,
    FIELD_FACT_PARENT,
    FIELD_FACT_LIST_LENGTH,
    FIELD_FACT_COUNT
};

/* What only telemetry knows. */
struct scope_notes {
    const struct response *response; /* may be NULL */
    const struct value *kept;        /* from `selectors_keep`, or NULL */
    /* For a request that has no operation, or no longer. */
    struct str operation_name, operation_kind;
    /* `format` counts as TRACE_ID_FORMATS does. NULL without a trace. */
    struct str (*write_trace_id)(const struct scope_notes *notes, unsigned format, struct arena *arena);
    struct str fetch_body; /* if the config `reads_bodies` */

    bool has_response; /* the rest, and the scope's own part of it, are set */
    struct str error;  /* why it failed, other than by GraphQL errors */
    uint64_t duration_ns, overhead_ns;
    uint32_t active_fetches;
    size_t response_bytes;
    int failure_status;        /* what Apollo Router makes up for a fetch that got no answer, or 0 */
    struct str fault;          /* of a fetch, in a word */
    const struct value *field; /* by enum field_fact */
};

#define TRACE_ID_FORMATS "hexadecimal|open_telemetry|decimal|datadog|uuid"
enum { TRACE_ID_FORMAT_DATADOG = 3 };

struct scope {
    const struct request *request; /* it needs only its worker state; what else it lacks is absent */
    struct arena *arena;           /* for values that must be made; it shows if memory ran out */
    const struct fetch *fetch;

    /* Of the answer, or the response. */
    int status; /* 0 if there is none */
    struct http_headers headers;
    struct str json;
    bool has_errors, is_first;

    const struct scope_notes *notes;
};

enum selector_kind {
    SELECT_CONSTANT,
    SELECT_CONTEXT,
    SELECT_CONTEXT_ID,
    SELECT_CLAIM,
    SELECT_REQUEST_ID,
    SELECT_CLIENT_IP,
    SELECT_SCHEME,
    SELECT_HOST,
    SELECT_OPERATION_NAME,
    SELECT_SUBGRAPH,
    SELECT_OPERATION_NAME_HASH,
    SELECT_OPERATION_KIND,
    SELECT_METHOD,
    SELECT_REQUEST_HEADER,
    SELECT_COOKIE,
    SELECT_BAGGAGE,
    SELECT_QUERY,
    SELECT_VARIABLE,
    SELECT_FETCH_HEADER,
    SELECT_FETCH_KIND,
    SELECT_MEASURE,
    SELECT_COST_DELTA,
    SELECT_TRACE_ID,
    SELECT_HTTP,
    SELECT_FETCH_NAME,
    SELECT_FETCH_NAME_HASH,
    SELECT_FETCH_QUERY,
    SELECT_FETCH_VARIABLE,
    SELECT_FETCH_BYTES,
    SELECT_RESPONSE_HEADER, /* from here on, of the answer or the response */
    SELECT_STATUS,
    SELECT_FETCH_STATUS, /* the same, or else its `failure_status` */
    SELECT_DATA,
    SELECT_ERRORS,
    SELECT_HAS_ERRORS,
    SELECT_HAS_NO_ERRORS,
    SELECT_IS_FIRST,
    SELECT_REASON,
    SELECT_ERROR_TYPE,
    SELECT_ERROR,
    SELECT_ERROR_COUNT,
    SELECT_ERROR_FIELDS,
    SELECT_BODY,
    SELECT_RESPONSE_BYTES,
    SELECT_RESENDS,
    SELECT_DURATION,
    SELECT_OVERHEAD,
    SELECT_ACTIVE_FETCHES,
    SELECT_FAULT,
    SELECT_FIELD,
};

/* For SELECT_HTTP. */
enum http_fact {
    HTTP_FACT_PATH,
    HTTP_FACT_ROUTE,
    HTTP_FACT_QUERY,
    HTTP_FACT_BODY_BYTES,
    HTTP_FACT_VERSION,
    HTTP_FACT_TRANSPORT,
    HTTP_FACT_NETWORK,
    HTTP_FACT_PEER,
    HTTP_FACT_SERVER,
    HTTP_FACT_PORT,
};

/* Such as [?(@.extensions.code == 'A')]. It stands in a path as "*". */
struct path_filter {
    uint32_t steps_after;
    struct config_strings path; /* within each item */
    struct value wanted;        /* without one, the item need only have the path */
    bool is_negated;
};

struct selector {
    enum selector_kind kind;
    struct str name;                  /* of a header, a cookie, a variable, a claim or a key of the context */
    struct config_strings path;       /* into JSON; "*" is any item or member */
    const struct path_filter *filter; /* may be NULL */
    struct str fallback;              /* the constant, or the default; `ptr` is NULL if there is none */
    enum { REDACT_IF_SENSITIVE, REDACT_NEVER, REDACT_ALWAYS } redact;
    unsigned variant; /* of its kind: the place of its word among several, or an enum http_fact */
    uint32_t kept;    /* its place among the config's `kept_selectors`, from 1; or 0 */
};

/* What a condition reads of the client's request. */
struct dependence {
    VEC(struct str) headers;
    bool on_operation; /* so it cannot be told before that is parsed */
    bool on_client_name;
    bool on_answer; /* or on the response */
    bool on_caller; /* or on anything else that no Vary header could name */
};

enum condition_kind {
    WHEN_TRUE,
    WHEN_FALSE,
    WHEN_EXISTS,
    WHEN_EQ,
    WHEN_GT,
    WHEN_LT,
    WHEN_NOT,
    WHEN_ALL,
    WHEN_ANY
};

struct condition {
    enum condition_kind kind;
    uint32_t count;
    const struct selector *selectors; /* one or two, up to WHEN_LT */
    const struct condition *parts;    /* from WHEN_NOT on */
};

/* Settings of these types fill a `const struct condition *`, and take the selectors that can have a value
 * with a request alone, with a fetch, with its answer too, and with a response. */
extern const struct setting_type setting_request_condition, setting_fetch_condition;
extern const struct setting_type setting_answer_condition, setting_response_condition;

/* The same for each service. */
extern const struct setting_type setting_router_condition, setting_supergraph_condition;
extern const struct setting_type setting_subgraph_condition;

/* For a setting's hook. `parts` are those of enum scope_part that there will be. */
struct selector selector_compile(struct config_reader *reader, const struct config_node *node,
                                 unsigned parts);
const struct condition *condition_compile(struct config_reader *reader, const struct config_node *node,
                                          unsigned parts);
/* For a selector that was not compiled from the config, and has all but `kept`. */
void selector_register(struct config_reader *reader, struct selector *selector, unsigned parts);

/* Each adds to `dependence`, under a guard. */
void selector_trace(const struct selector *selector, struct dependence *dependence, struct arena *arena);
void condition_trace(const struct condition *condition, struct dependence *dependence, struct arena *arena);

/* The value borrows from the scope or the config. */
struct value selector_evaluate(const struct selector *selector, const struct scope *scope);

/* Copies to `arena` the values that the config's selectors of SCOPE_KEPT take from a request that is about to
 * end. NULL if there are none, or memory ran out. */
const struct value *selectors_keep(const struct config *config, const struct scope *scope,
                                   struct arena *arena);

/* NULL always holds. If the scope's arena has failed, the result means nothing. */
bool condition_holds(const struct condition *condition, const struct scope *scope);

#define MASKED_VALUE STR("***MASKED***")

/* Whether `masking`, which may be NULL for the defaults, hides the header. */
bool header_is_sensitive(const struct config_masking *masking, struct str name);

#endif
