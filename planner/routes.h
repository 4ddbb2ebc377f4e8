/* Finds every way to fetch a slot, from the join metadata alone. Whether a way can be reached is decided
 * later. The keys and requirements that it meets are queued in the planner's `unfilled_needs`. */
#ifndef PLANNER_ROUTES_H
#define PLANNER_ROUTES_H

#include "planner/graph.h"

struct slot *slot_new(struct planner *planner, enum slot_kind kind, struct node *node, struct branch *branch);

/* Fills the routes of a SLOT_FIELD. */
void routes_find(struct planner *planner, struct slot *slot);

/* Adds the routes by key that `routes_find` leaves out where the field comes with the rows anyway. */
void routes_add_detours(struct planner *planner, struct slot *slot);

/* The @interfaceObject that the source's subgraph takes its rows of `type` to be, or NULL. */
const struct schema_type *routes_stand_in(const struct source *source, const struct schema_type *type);

/* The join through which `producer` answers `field` of `type` unaided, or NULL. */
const struct join_field *routes_join_in_passing(struct planner *planner, const struct source *producer,
                                                const struct schema_type *type,
                                                const struct schema_field *field);

/* What is provided below the slot along this route. */
field_sets routes_provided_below(struct planner *planner, const struct slot *slot, const struct route *route);

struct slot *routes_presence_slot(struct planner *planner, struct node *node);
/* NULL where the rows' types are known anyway. */
struct slot *routes_typename_slot(struct planner *planner, struct branch *branch);

/* Whether an inline fragment in a field set applies to `type`. */
bool field_set_fragment_applies(const struct schema *schema, const struct ast_selection *fragment,
                                const struct schema_type *type);

#endif
