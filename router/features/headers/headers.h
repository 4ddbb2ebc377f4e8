/* Runs lists of rules, to make the headers of subgraph requests and of the client's response. */
#ifndef ROUTER_FEATURES_HEADERS_HEADERS_H
#define ROUTER_FEATURES_HEADERS_HEADERS_H

#include "net/http/header_names.h"
#include "router/conditions/conditions.h"

struct header_pattern;

/* Of a value taken from the body or the token. Many servers refuse a longer header. */
enum { HEADER_MAX_INSERTED_BYTES = 8000 };

enum header_action { HEADER_PROPAGATE, HEADER_INSERT, HEADER_REMOVE };

struct header_rule {
    enum header_action action;
    const struct header_pattern *pattern; /* if set, it chooses the headers; otherwise `name` does */
    struct str name;                      /* in lower case, as is `rename` */
    struct str rename;                    /* what a propagated header is sent as; `name` unless renamed */
    struct str value;                     /* to insert, or the default; `ptr` is NULL if there is none */
    const struct str *path;               /* of an insert that takes its value from the request's body */
    uint32_t path_length;
    struct str prefix;             /* of an inserted value, but not of the default */
    const struct selector *source; /* of an insert that takes its value from the request or its context */
    struct dependence dependence;  /* of that */
    bool is_vouched; /* subgraphs trust the header, so no rule passes on the client's, in whatever order */
    bool is_for_every_response; /* also for one that needed no fetch */
    struct str
        claim; /* if `ptr` is set, the value is this claim of the token, or all of them if it is empty */
};

/* Whether what it inserts in a response must reach no other client. */
static inline bool header_rule_is_personal(const struct header_rule *rule)
{
    return rule->dependence.on_caller || rule->dependence.headers.count > 0;
}

/* Applied in order. A zeroed list passes nothing. */
struct header_rules {
    const struct header_rule *items;
    uint32_t count;
};

struct header_settings {
    struct header_rules request, response;
    struct config_masking request_masking, response_masking;
};

extern struct settings_table headers_table;

static inline const struct header_settings *header_settings(const struct config_subgraph *subgraph)
{
    return subgraph->structs[headers_table.index];
}

/* What passes of a subgraph's answer. It has its names in lower case, lives in the scope's arena, and borrows
 * from the rules, the answer and the scope. Runs under a guard. */
struct http_headers header_rules_apply(struct header_rules rules, struct http_headers answer,
                                       const struct scope *scope);

/* What an insert with a `source` sets; `ptr` is NULL if nothing. The arena shows if memory ran out. */
struct str header_rule_value(const struct header_rule *rule, const struct scope *scope);

/* The lines in which the rules would send a subgraph the client's header `name`, if it came beside `others`.
 * Each has `name` as its value. Runs under a guard. */
struct http_headers header_rules_trace(struct header_rules rules, struct http_headers others, struct str name,
                                       struct arena *arena);

/* Makes a subgraph request's headers. The result is fit to send, lives in the scope's arena, and borrows from
 * the rules and its request, which may be zeroed. Returns false if memory ran out. Needs no guard, and
 * allocates nothing if there are no rules. */
bool request_headers_build(struct header_rules rules, const struct scope *scope, struct http_headers *out);

/* Gathers the headers of the client's response from the answers of subgraphs. Zero it for each request.
 *
 * Each answer goes through its subgraph's rules, and what is left is merged: each cookie keeps one line,
 * Cache-Control becomes the strictest, Vary the union, and otherwise the last answer wins. A response that a
 * cache could store is private, or varies on what the subgraphs were told of the client.
 *
 * Ownership: what is kept is copied into the arena, or borrowed from the rules. Its functions need no guard,
 * and return false if memory ran out. */
struct response_headers {
    struct response_merge *merge;                                   /* NULL until an answer has met a rule */
    const struct config_client_headers *varies_on, *also_varies_on; /* if set, they chose the operation */
    uint32_t answer_count;
    bool is_for_get; /* so caches may store it even without a Cache-Control */
    bool forbids_caching;
    bool is_private; /* another caller could get another response, whatever the subgraphs say */
};

struct answer_headers {
    const struct http_headers *headers; /* NULL if the fetch failed */
    const struct header_settings *settings;
    const struct request *request;
    const struct fetch *fetch; /* may be NULL */
    bool is_mutation;
    uint32_t answers_before; /* `answer_count` when the fetch began */
};

/* Call it for every fetch. Allocates nothing if there are no rules. */
bool response_headers_add(struct response_headers *response, const struct answer_headers *answer,
                          struct arena *arena);

/* Applies the cookies that the client is to get to `headers`, which are about to ask for `answer`. */
bool response_headers_update_cookies(struct response_headers *response, const struct answer_headers *answer,
                                     struct arena *arena, struct http_headers *headers);

/* The same for `headers` that are the client's own. */
bool response_headers_update_client(struct response_headers *response, struct arena *arena,
                                    struct http_headers *headers);

/* Merges what a member of a batch has responded with. Its cookies must lie in the same arena. */
bool response_headers_merge(struct response_headers *response, const struct response_headers *member,
                            struct http_headers passed, struct arena *arena);

/* The headers to add to the response, fit to send. With `is_cacheable` false, as for a mutation or a
 * response with errors, a Cache-Control among them reads no-store. */
bool response_headers_finish(struct response_headers *response, bool is_cacheable, struct arena *arena,
                             struct http_headers *out);

#endif
