/* Why each fetch is made: the fields that it is for, the key that leads to them, and what it takes from the
 * fetches that it waits for. Runs under a guard. */
#ifndef PLANNER_EXPLAIN_REASONS_H
#define PLANNER_EXPLAIN_REASONS_H

#include "base/vec.h"
#include "planner/program.h"

struct schema;

struct reason_field {
    struct str name;
    bool is_for_client;         /* otherwise only a later fetch needs it */
    struct str requires_fields; /* empty without @requires */
};

/* One for each target. */
struct reason {
    const struct program_target *target;
    struct str list; /* its key in the subgraph's `data`; empty for a root target, as are its representation
                        and key */
    struct str type;
    struct str path;                /* as in `shop.products[]`; empty for the root */
    bool has_other_paths;           /* only one is given, since they can be exponentially many */
    VEC(struct str) takes;          /* the types of the objects; empty if that is `type`, or all of them */
    struct str representation, key; /* as field sets */
    const struct ast_selection_set *key_fields;
    VEC(struct reason_field) fields;
};

struct fetch_input {
    uint32_t from; /* the index of a fetch */
    struct str field;
    const char *use; /* "key", "requires" or "context" */
};

struct fetch_reasons {
    VEC(uint32_t) after; /* the indexes of its prerequisites */
    VEC(struct reason) reasons;
    VEC(struct str) contexts;
    VEC(struct fetch_input) inputs; /* in the order of `from` */
};

/* By fetch. */
const struct fetch_reasons *explain_reasons(struct arena *arena, const struct program *program,
                                            const struct schema *schema, bool wants_inputs);

#endif
