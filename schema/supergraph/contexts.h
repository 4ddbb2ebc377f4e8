/* @context, and the arguments that @fromContext fills. */
#ifndef SCHEMA_SUPERGRAPH_CONTEXTS_H
#define SCHEMA_SUPERGRAPH_CONTEXTS_H

#include "schema/supergraph/loader.h"

/* Gives every type its contexts. */
void contexts_read(struct loader *loader);

/* Reads the `contextArguments` of a @join__field. */
void contexts_read_arguments(struct loader *loader, struct join_field *join,
                             const struct ast_directive *directive);

#endif
