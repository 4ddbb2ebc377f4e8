/* The second stage: gives the declared types and directives their members, and finds the root types. */
#ifndef SCHEMA_SUPERGRAPH_DEFINITIONS_H
#define SCHEMA_SUPERGRAPH_DEFINITIONS_H

#include "schema/supergraph/declarations.h"

void definitions_build(struct loader *loader, const struct declarations *declarations);

#endif
