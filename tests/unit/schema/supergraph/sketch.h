/* Short supergraphs for the loader's tests, and a listing of what it makes of them. */
#ifndef TESTS_UNIT_SCHEMA_SUPERGRAPH_SKETCH_H
#define TESTS_UNIT_SCHEMA_SUPERGRAPH_SKETCH_H

#include "base/buffer.h"
#include "schema/schema.h"

#define APOLLO "https://specs.apollo.dev/"
#define LINK(specification, rest) " @link(url: \"" APOLLO specification "\"" rest ") "

/* A start with the subgraphs a, b and c. The directives of linked specifications need no definitions. */
#define SKETCH_GRAPHS                                                                                        \
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://a\")"                                      \
    " B @join__graph(name: \"b\", url: \"http://b\") C @join__graph(name: \"c\", url: \"http://c\") }\n"
#define SKETCH_LINKS(join, links)                                                                            \
    "extend schema" LINK("link/v1.0", "") LINK("join/" join, ", for: EXECUTION") links "\n"
#define SKETCH_WITH(links) SKETCH_LINKS("v0.5", links) SKETCH_GRAPHS
#define SKETCH                                                                                               \
    SKETCH_WITH(LINK("inaccessible/v0.2", ", for: SECURITY") LINK("context/v0.1", ", for: SECURITY"))

#define IN_A " @join__type(graph: A) "
#define IN_B " @join__type(graph: B) "
#define KEY(graph, fields) " @join__type(graph: " #graph ", key: \"" fields "\") "
#define FIELD(arguments) " @join__field(" arguments ") "
#define QUERY "type Query" IN_A "{ q: Int }\n"

/* Appends what the subgraphs have of a type, or of a field if the coordinate is `Type.field`. */
void sketch_list(const struct schema *schema, struct str coordinate, struct buffer *out);

#endif
