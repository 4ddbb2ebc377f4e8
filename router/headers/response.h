/* Gathers the headers of the client's response from the answers of subgraphs.
 *
 * Each answer goes through its subgraph's rules, and what is left is merged: Set-Cookie lines add up,
 * Cache-Control becomes the strictest, Vary the union, and otherwise the last answer wins.
 *
 * Ownership: what is kept is copied into the arena, or borrowed from the rules. Needs no guard. */
#ifndef ROUTER_HEADERS_RESPONSE_H
#define ROUTER_HEADERS_RESPONSE_H

#include "net/http/headers.h"
#include "router/headers/rules.h"

struct arena;

/* Zero it for each request. */
struct response_headers {
    struct response_merge *merge; /* NULL until an answer has met a rule */
    bool forbids_caching;
    bool is_private; /* another caller could get another response, whatever the subgraphs say */
};

/* Call it for every fetch; `answer` is NULL for one that failed. Allocates nothing if there are no rules.
 * Returns false if memory ran out. */
bool response_headers_add(struct response_headers *response, struct header_rules rules,
                          const struct http_headers *answer, struct arena *arena);

/* Merges headers that have been through the rules, as those of a batch's members have. It copies them. */
bool response_headers_merge(struct response_headers *response, struct http_headers passed,
                            struct arena *arena);

/* The headers to add to the response, fit to send. With `is_cacheable` false, as for a mutation or a
 * response with errors, a Cache-Control among them reads no-store. Returns false if memory ran out. */
bool response_headers_finish(struct response_headers *response, bool is_cacheable, struct arena *arena,
                             struct http_headers *out);

#endif
