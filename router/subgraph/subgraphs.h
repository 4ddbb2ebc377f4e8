/* The way to a generation's subgraphs: their addresses and settings, and what all workers share about them.
 *
 * Lifetime: the schema and the config outlive it, and it outlives the clients made from it.
 * Threads:  any. */
#ifndef ROUTER_SUBGRAPH_SUBGRAPHS_H
#define ROUTER_SUBGRAPH_SUBGRAPHS_H

struct config;
struct diag;
struct schema;
struct subgraphs;

/* `previous`, which may be NULL, is the generation that this one replaces: a subgraph whose name and URL stay
 * the same keeps one `max_connections` count across the two. Opens no connection. Returns NULL with `diag`
 * filled if a URL or a certificate cannot be used; an offset, if there is one, is in the supergraph's text.
 */
struct subgraphs *subgraphs_create(const struct schema *schema, const struct config *config,
                                   const struct subgraphs *previous, struct diag *diag);

void subgraphs_destroy(struct subgraphs *subgraphs); /* Accepts NULL. */

#endif
