/* Checks that the supergraph, and the API schema within it, are valid schemas. */
#ifndef SCHEMA_SUPERGRAPH_TYPE_RULES_H
#define SCHEMA_SUPERGRAPH_TYPE_RULES_H

#include "schema/supergraph/loader.h"

/* Also hides the built-in scalars that the API schema does not use. */
void type_rules_check(struct loader *loader);

#endif
