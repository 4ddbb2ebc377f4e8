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
};

struct scope {
    const struct request *request; /* it needs only its worker state; what else it lacks is absent */
    struct arena *arena;           /* for values that must be made; it shows if memory ran out */
    const struct fetch *fetch;

    /* Of the answer, or the response. */
    int status; /* 0 if there is none */
    struct http_headers headers;
    struct str json;
    bool has_errors, is_first;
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
    SELECT_RESPONSE_HEADER, /* from here on, of the answer or the response */
    SELECT_STATUS,
    SELECT_DATA,
    SELECT_ERRORS,
    SELECT_HAS_ERRORS,
    SELECT_HAS_NO_ERRORS,
    SELECT_IS_FIRST,
};

struct selector {
    enum selector_kind kind;
    struct str name;            /* of a header, a cookie, a variable, a claim or a key of the context */
    struct config_strings path; /* into JSON; "*" is any item or member */
    struct str fallback;        /* the constant, or the default; `ptr` is NULL if there is none */
    enum { REDACT_IF_SENSITIVE, REDACT_NEVER, REDACT_ALWAYS } redact;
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

/* For a setting's hook. `parts` are those of enum scope_part that there will be. */
struct selector selector_compile(struct config_reader *reader, const struct config_node *node,
                                 unsigned parts);

/* Each adds to `dependence`, under a guard. */
void selector_trace(const struct selector *selector, struct dependence *dependence, struct arena *arena);
void condition_trace(const struct condition *condition, struct dependence *dependence, struct arena *arena);

/* The value borrows from the scope or the config. */
struct value selector_evaluate(const struct selector *selector, const struct scope *scope);

/* NULL always holds. If the scope's arena has failed, the result means nothing. */
bool condition_holds(const struct condition *condition, const struct scope *scope);

/* Whether `masking`, which may be NULL for the defaults, hides the header. */
bool header_is_sensitive(const struct config_masking *masking, struct str name);

#endif
