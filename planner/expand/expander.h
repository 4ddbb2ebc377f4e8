/* The first pass: finds the fields that are wanted at each position, every route to them, and how early each
 * can be had. It chooses nothing. */
#ifndef PLANNER_EXPAND_EXPANDER_H
#define PLANNER_EXPAND_EXPANDER_H

#include "planner/passes.h"

struct expander {
    struct planner *planner;
    struct arena *arena;
    const struct schema *schema;
    const struct plan_request *request;
    struct attempts *attempts;
    struct collector collector;

    VEC(struct need *) unfilled_needs;
    VEC(struct need *) blocked_needs; /* cut off within their own expansion */
    const struct need *cause;         /* the one being filled */

    /* What a refusal may be due to. */
    struct diag *diag;
    const struct field *refused;
    field_list pinned_fields;
    bool met_external_key;
};

/* Stops the guard if the whole operation is bound to pass the arena's limit. */
void size_check(struct expander *expander);

struct node *node_new_root(struct expander *expander, const struct schema_type *type);

/* Gives the field a child of its own for a field set, with a source for every route, since it is not yet
 * known which of them can be reached, and with a branch for every type. */
void node_add_child_for_need(struct expander *expander, struct field *field);

/* Gives a client's field, whose steps are settled, its child: one that a like field already has, or a new one
 * without branches. Returns whether it is new. */
bool node_share_child(struct expander *expander, struct field *field);

struct branch *node_add_branch(struct expander *expander, struct node *node, const struct schema_type *type);

/* Adds the branch that stands for an interface without implementations, if the node needs one. */
void node_add_placeholder(struct expander *expander, struct node *node);

/* Whether nothing is fetched for objects of `type`. The public gateway audit demands that in one case, and
 * this is no wider: a union's member without a key, in a field of an object without a key, where the object
 * can also be had from another subgraph, by a further hop, and only one of the two can return the member. */
bool node_excludes(const struct node *node, const struct schema_type *type);

/* Makes its `client_fields` those of the groups. They have routes unless the branch is excluded. */
void branch_add_fields(struct expander *expander, struct branch *branch, field_groups groups);

/* Gives the node its branches, unless a need has, and each its fields. The sources' steps must be set. */
void node_collect_fields(struct expander *expander, struct node *node);

struct field *field_new(struct expander *expander, enum field_kind kind, struct node *node,
                        struct branch *branch);

/* Fills the routes of a FIELD_PLAIN. */
void routes_find(struct expander *expander, struct field *field);

/* Adds the routes by key that `routes_find` leaves out where the field comes with the rows anyway. */
void routes_add_detours(struct expander *expander, struct field *field);

/* The join through which `source` answers `field` of `type` unaided, or NULL. */
const struct join_field *routes_join_from_parent(struct expander *expander, const struct source *source,
                                                 const struct schema_type *type,
                                                 const struct schema_field *field);

/* What is provided below the field along this route. */
field_sets routes_provided_below(struct expander *expander, const struct field *field,
                                 const struct route *route);

struct field *routes_presence_field(struct expander *expander, struct node *node);
/* NULL where the rows' types are known anyway. */
struct field *routes_typename_field(struct expander *expander, struct branch *branch);

/* Whether an inline fragment in a field set applies to `type`. */
bool field_set_fragment_applies(const struct schema *schema, const struct ast_selection *fragment,
                                const struct schema_type *type);

/* Fills the queued needs, and those that they lead to, for the client's node `at`. Returns the nodes above it
 * that got new fields. */
node_list needs_fill(struct expander *expander, const struct node *at);

/* A field that was made for a field set and can serve the client too, or NULL. */
struct field *needs_adoptable_field(const struct branch *branch, const struct schema_field *definition,
                                    struct str arguments);

/* Drops the field's routes that its pin rules out. */
void pins_apply(struct expander *expander, struct field *field);

/* After a refusal. False if no pin can have caused it. */
bool pins_loosen(struct expander *expander);

void defer_start(struct expander *expander, struct node *root);

/* Fills the views that lead to the node, whose client fields are there, and sets those fields' tracks.
 * Deferred fields get routes by key, so that they can be fetched apart from the rows. */
void defer_fill(struct expander *expander, struct node *node);

/* For a mutation's root, which is never divided, once all of its fields are expanded. */
void defer_fill_whole_root(struct expander *expander, struct node *root);

/* Makes the views below an object field, once it has its child. */
void defer_follow(struct expander *expander, struct field *field);

/* Once the steps are settled, leaves deferred fields only those routes. */
void defer_keep_routes_apart(struct expander *expander, struct node *node);

/* Whether a field whose steps are settled can be fetched. If not, `diag` names the field and the reason. */
bool refusal_check(struct expander *expander, const struct field *field);

#endif
