/* Reads @cost and @listSize, also where @join__directive records them. */
#ifndef SCHEMA_SUPERGRAPH_COST_DIRECTIVES_H
#define SCHEMA_SUPERGRAPH_COST_DIRECTIVES_H

#include "schema/supergraph/loader.h"

/* One that is wrong does not fail the load; see `struct schema_costs`. */
void cost_directives_read(struct loader *loader);

#endif
