/* Says in a client's terms which objects a target takes and what it sends of them. Runs under a guard. */
#ifndef PLANNER_EXPLAIN_TARGET_H
#define PLANNER_EXPLAIN_TARGET_H

#include "base/vec.h"
#include "planner/program.h"

struct target_explainer {
    struct arena *arena;
    const struct program *program;
    struct table_place *places; /* by table */
    uint32_t *projection_marks; /* by projection: the `mark` when it was last written */
    uint32_t mark;
};

struct explained_target {
    struct str path;       /* as in `shop.products[]`; empty for the root */
    bool has_other_paths;  /* only one is given, since they can be exponentially many */
    struct str type;       /* of the representations; empty for a root target */
    VEC(struct str) takes; /* the types of the objects; empty if that is `type`, or all of them */
    struct str fields;     /* of the representations, as a field set */
};

struct target_explainer explain_targets_of(struct arena *arena, const struct program *program);

struct explained_target explain_target(struct target_explainer *x, const struct program_target *target);

/* As in `2 levels up: { owner { id } }`. */
struct str explain_context(struct target_explainer *x, const struct program_context *context);

#endif
