/* Works out which object types a value of each type can have in each subgraph. */
#ifndef SCHEMA_SUPERGRAPH_POSSIBLE_TYPES_H
#define SCHEMA_SUPERGRAPH_POSSIBLE_TYPES_H

#include "schema/supergraph/loader.h"

/* Every type must be in its subgraphs already. Also fills `interface_objects`. */
void possible_types_read(struct loader *loader);

#endif
