/* The way to a generation's subgraphs: their addresses and settings, and what all workers share about them.
 *
 * Threads: any, but a connected copy belongs to that of its loop. */
#ifndef ROUTER_SUBGRAPH_SUBGRAPHS_H
#define ROUTER_SUBGRAPH_SUBGRAPHS_H

#include "router/subgraph/call.h"

struct config;
struct diag;
struct schema;
struct subgraph;

struct subgraphs {
    uint32_t count, link_count;
    uint32_t spare_count, next_spare; /* of the items that follow those, for `subgraphs_redirect` */
    struct subgraph_link items[];     /* by subgraph index, and then one for each other URL of a subgraph's */
};

/* A route is 0 for the subgraph's usual URL, and otherwise a place among the items. */
static inline struct subgraph_link *subgraphs_link(struct subgraphs *subgraphs, uint32_t subgraph,
                                                   uint32_t route)
{
    return &subgraphs->items[route != 0 ? route : subgraph];
}

/* False if the subgraph has no link with that URL. */
bool subgraphs_find_route(const struct subgraphs *subgraphs, uint32_t subgraph, struct str url,
                          uint32_t *route);

/* For a connected copy: finds or makes a route to a URL that the config does not have. It lasts for this turn
 * of the loop, and then while its link has `fetches`. False with `diag` filled. */
bool subgraphs_redirect(struct subgraphs *client, const struct subgraph *subgraph, struct str url,
                        const struct config *config, uint32_t *route, struct diag *diag);

/* `previous`, which may be NULL, is the generation that this one replaces: a subgraph whose transport
 * settings stay the same keeps one connection cap and one circuit breaker across the two. Opens no
 * connection. Returns NULL with `diag` filled if a URL or a certificate cannot be used; an offset, if there
 * is one, is in the supergraph's text. */
struct subgraphs *subgraphs_create(const struct schema *schema, const struct config *config,
                                   const struct subgraphs *previous, struct diag *diag);

/* A copy for one loop, with connections. It shares those of `previous`, a copy for the same loop or NULL,
 * where the endpoint is the same. NULL if memory ran out. */
struct subgraphs *subgraphs_connect(const struct subgraphs *subgraphs, struct loop *loop,
                                    const struct subgraphs *previous);

/* Each call on a copy must be done or cancelled, and its loop still be there. Accepts NULL. */
void subgraphs_destroy(struct subgraphs *subgraphs);

/* For whoever outlives a generation. */
struct endpoint *endpoint_retain(struct endpoint *endpoint);
void endpoint_release(struct endpoint *endpoint); /* Accepts NULL. */

#endif
