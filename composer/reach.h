/* Where a query plan can get to, from the join metadata that the planner reads. A position is an object as
 * one subgraph sees it. Everything runs under the composer's guard. */
#ifndef COMPOSER_REACH_H
#define COMPOSER_REACH_H

#include "schema/schema.h"

typedef VEC(struct position *) positions; /* ordered by type, subgraph and age, each once */

/* What is known so far of something that may depend on itself. */
struct estimate {
    uint32_t round; /* in which it was last worked on */
    bool is_final;
};

struct position {
    const struct schema_type *type;
    const struct join_type *join;
    VEC(const struct ast_selection_set *) provided;
    bool can_return;                /* a plan that leaves to fetch a requirement can come back by a key */
    const struct subgraph *avoided; /* that no key may lead to, or NULL */
    bool is_forgotten;              /* the subgraph has no field of the type left */
    uint32_t index;
    positions reachable; /* itself too */
    struct estimate estimate;
};

/* A way to resolve a field. */
struct resolution {
    struct position *position;
    const struct schema_field *field; /* an @interfaceObject's, or the type's own */
    const struct join_field *join;
};

typedef VEC(struct resolution) resolutions;

/* Set the first two, and leave the rest zero. */
struct reach {
    struct arena *arena;
    const struct schema *schema;
    struct map positions, requirements;
    VEC(struct estimate *) open;
    uint32_t round, depth;
    bool has_grown;
};

/* NULL if the subgraph lacks the type. */
struct position *reach_root(struct reach *reach, const struct schema_type *type, uint32_t subgraph);

/* Returns whether it is new. */
bool positions_add(struct reach *reach, positions *list, struct position *position);

/* Those, and all that keys lead to from there. */
positions reach_by_keys(struct reach *reach, positions from);

/* Appends the ways in which the field can be had at those very positions. Their labels and contexts are left
 * to the caller. */
void reach_field(struct reach *reach, positions at, struct str name, resolutions *found);

/* Where a composite field leads. NULL if its subgraph has nothing of the type. */
struct position *reach_below(struct reach *reach, struct resolution resolution);

/* Where objects of an abstract type are once they turn out to be `object`. Returns false if one of the
 * positions never has such objects, so that a plan through there needs nothing of them. */
bool reach_object(struct reach *reach, positions from, const struct schema_type *object, positions *found);

/* Whether a field set can be fetched for the objects there, which are of `type`. */
bool reach_selections(struct reach *reach, positions from, const struct schema_type *type,
                      const struct ast_selection_set *set);

#endif
