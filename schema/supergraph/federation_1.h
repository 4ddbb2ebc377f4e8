/* Works out what join v0.1 leaves unsaid: where key fields, external fields and value types live. */
#ifndef SCHEMA_SUPERGRAPH_FEDERATION_1_H
#define SCHEMA_SUPERGRAPH_FEDERATION_1_H

#include "schema/supergraph/loader.h"

/* Fields with a graph or an owner are in place already, with their field sets, as are keys. */
void federation_1_infer(struct loader *loader);

#endif
