/* The last stage: reads the join directives. */
#ifndef SCHEMA_SUPERGRAPH_JOINS_H
#define SCHEMA_SUPERGRAPH_JOINS_H

#include "schema/supergraph/loader.h"

void joins_read(struct loader *loader);

#endif
