/* GraphQL's own scalars, directives and introspection types, as source text. */
#ifndef SCHEMA_SUPERGRAPH_BUILT_INS_H
#define SCHEMA_SUPERGRAPH_BUILT_INS_H

#include "base/str.h"

#define BUILT_INS_DEPRECATION_REASON "No longer supported"

/* The scalars come in the order of `enum scalar_kind`. */
extern const struct str built_ins_source;

/* One object type whose fields are __typename, __schema and __type, in that order. */
extern const struct str built_ins_meta_fields;

#endif
