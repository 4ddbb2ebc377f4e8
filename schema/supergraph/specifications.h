/* The specifications that the router knows, and their directives. */
#ifndef SCHEMA_SUPERGRAPH_SPECIFICATIONS_H
#define SCHEMA_SUPERGRAPH_SPECIFICATIONS_H

#include <stdint.h>

#include "base/str.h"

/* What a directive means to the loader, whatever the supergraph calls it. */
enum role {
    ROLE_NONE,
    ROLE_DEPRECATED,
    ROLE_SPECIFIED_BY,
    ROLE_ONE_OF,
    ROLE_INACCESSIBLE,
    ROLE_CONTEXT,
    ROLE_AUTHENTICATED,
    ROLE_REQUIRES_SCOPES,
    ROLE_POLICY,
    ROLE_JOIN_GRAPH,
    ROLE_JOIN_OWNER,
    ROLE_JOIN_TYPE,
    ROLE_JOIN_FIELD,
    ROLE_JOIN_IMPLEMENTS,
    ROLE_JOIN_UNION_MEMBER,
    ROLE_JOIN_DIRECTIVE,
};

static inline bool role_guards_access(enum role role)
{
    return role == ROLE_AUTHENTICATED || role == ROLE_REQUIRES_SCOPES || role == ROLE_POLICY;
}

struct version {
    uint32_t major, minor;
};

struct specification {
    const char *name;
    /* The versions that are implemented: none if both are zero, and then its directives are refused. */
    struct version oldest, newest;
    /* Its directive of the same name guards data, so it counts even where the link is missing. */
    bool guards_data;
};

struct known_directive {
    const char *specification; /* empty for GraphQL's own */
    const char *name;
    enum role role;
    const char *arguments; /* separated by spaces */
};

/* A link's address, as in https://specs.apollo.dev/join/v0.3. */
struct specification_url {
    struct str name; /* empty if it has none */
    struct version version;
    bool is_apollos;
};

struct specification_url specification_parse_url(struct str url);

/* Both return NULL for what is not known. Names are those of Apollo's specifications. */
const struct specification *specification_find(struct str name);
const struct known_directive *specification_find_directive(struct str specification, struct str name);

bool specification_implements(const struct specification *specification, struct version version);

#endif
