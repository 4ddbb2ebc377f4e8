/* Reads @link: the specifications that a schema links, and the names that it gives their parts. The reader
 * refuses nothing. It notes what is wrong, since a supergraph and a subgraph are told of that differently.
 *
 * Ownership: all lives in the arena, and borrows from the directives. Runs under a guard. */
#ifndef SCHEMA_LINKS_H
#define SCHEMA_LINKS_H

#include "base/map.h"
#include "schema/language/ast.h"

struct specification_version {
    uint32_t major, minor;
};

/* A link's address, as in https://specs.apollo.dev/join/v0.3. It borrows from that. */
struct specification_url {
    struct str name; /* empty if it has none */
    struct specification_version version;
    struct str identity; /* all up to the end of the name */
    bool has_version, is_apollos;
};

enum import_fault {
    IMPORT_VALID,
    IMPORT_MALFORMED,   /* it, its "name" or its "as" is no string */
    IMPORT_MIXES_KINDS, /* only one of its names is a directive's */
    IMPORT_NAME_TAKEN,  /* by an earlier import of something else */
};

struct link_import {
    const struct ast_value *syntax;
    const struct ast_value *name, *local; /* with a directive's @; the same value unless it has an "as" */
    enum import_fault fault;
};

struct link {
    const struct ast_directive *directive;
    const char *url_argument; /* "url", or "feature" for @core */
    struct str address;       /* empty unless that is a string */
    struct specification_url url;
    struct str prefix;              /* of the names that are not imported */
    const struct link *same_prefix; /* the latest earlier link that has it too, or NULL */
    VEC(struct link_import) imports;
};

struct links {
    VEC(const struct link *) all;
    struct str directive_name; /* what the schema calls @link */
    struct map prefixes, imported_types, imported_directives;
};

/* Where a name comes from. */
struct name_origin {
    const struct link *link; /* NULL for the schema's own names, and GraphQL's */
    struct str name;         /* in the specification, without an @ */
};

/* Reads the directives of a schema's definition and its extensions. With `reads_core`, the @core of
 * Federation 1's supergraphs counts too. */
struct links links_read(struct arena *arena, ast_directives directives, bool reads_core);

/* `name` has no @. */
struct name_origin links_origin(const struct links *links, struct str name, bool is_directive);

/* The reverse: what the schema calls a part of the specification. `name` is as an import spells it. The
 * result has no @, and is followed by a NUL. */
struct str link_local_name(const struct link *link, struct arena *arena, struct str name);

/* The last link to that specification of Apollo's, or NULL. */
const struct link *links_find(const struct links *links, struct str specification);

/* Accepts NULL. */
static inline bool link_is_to(const struct link *link, struct str specification)
{
    return link && link->url.is_apollos && str_equal(link->url.name, specification);
}

/* Whether the argument is the address of that specification of Apollo's. */
bool link_argument_is_to(ast_arguments arguments, const char *argument, struct str specification);

#endif
