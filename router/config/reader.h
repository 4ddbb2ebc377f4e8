/* The state of one load, and the tree that YAML is read into.
 *
 * Whatever takes a reader runs under the loader's guard, and on bad input does not return. */
#ifndef ROUTER_CONFIG_READER_H
#define ROUTER_CONFIG_READER_H

#include "base/diag.h"
#include "router/config/config.h"

enum config_node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP };

struct config_entry {
    struct str key; /* empty in a list */
    size_t offset;
    const struct config_node *value;
};

/* Aliases share nodes, and merge keys are already merged. */
struct config_node {
    enum config_node_kind kind;
    size_t offset;
    struct str text; /* of a scalar, before `${...}` is expanded */
    VEC(struct config_entry) entries;
    size_t weight; /* the nodes that it would hold with every alias written out */
};

struct config_reader {
    struct config *config;
    struct arena *scratch; /* lasts until the load ends */
    struct diag *diag;
    struct sources *sources; /* may be NULL */
    struct str path;         /* the dotted key being read, for messages */
};

_Noreturn void config_fail(struct config_reader *reader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void config_warn(struct config_reader *reader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails with "PATH must be EXPECTED, but is ...". `found` is the scalar's text, unset if it may be secret. */
_Noreturn void config_fail_expecting(struct config_reader *reader, const struct config_node *node,
                                     const char *expected, struct str found);

/* Fails on a key that is none of `known`, and names the nearest. */
_Noreturn void config_fail_unknown_key(struct config_reader *reader, struct config_entry entry,
                                       struct config_strings known);

/* Fails unless `node` is a mapping whose keys are all among `known`. */
void config_expect_keys(struct config_reader *reader, const struct config_node *node,
                        struct config_strings known);

/* NULL if `map` is NULL or no mapping, or if the key is absent or has no value. */
const struct config_node *config_member(const struct config_node *map, struct str key);

/* The text in quotes, escaped and cut to length, for a message. */
const char *config_quote(struct arena *arena, struct str text);

/* The candidate that is most like `name`. There must be one. */
struct str config_nearest(struct str name, struct config_strings candidates);

#endif
