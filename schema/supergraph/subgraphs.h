/* The subgraphs, and the records of which types and fields each has. */
#ifndef SCHEMA_SUPERGRAPH_SUBGRAPHS_H
#define SCHEMA_SUPERGRAPH_SUBGRAPHS_H

#include "schema/supergraph/loader.h"

void subgraphs_read(struct loader *loader);

/* The index of the subgraph that a directive's `graph` argument names. */
uint32_t subgraphs_named_by(struct loader *loader, const struct ast_directive *directive);
const char *subgraphs_name(const struct loader *loader, uint32_t subgraph);

/* Each returns the record, which it adds if there is none. */
struct join_type *subgraphs_place_type(struct loader *loader, const struct schema_type *type,
                                       uint32_t subgraph);
struct join_field *subgraphs_place_field(struct loader *loader, const struct schema_field *field,
                                         uint32_t subgraph);

/* Fails at `offset` if the subgraph lacks the type. */
struct join_type *subgraphs_need_type(struct loader *loader, const struct schema_type *type,
                                      uint32_t subgraph, uint32_t offset);

#endif
