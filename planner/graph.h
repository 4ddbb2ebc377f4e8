/* What the planner knows about one operation: every position in the response, what is wanted there, and every
 * way to get it. docs/planning.md explains the terms and the passes over this graph.
 *
 * A step is a round of subgraph requests, counted from 1. A track is a set of requests: 0 serves the first
 * part of the response, the others serve deferred fragments, and nothing waits for a higher track than its
 * own.
 *
 * All of it lives in the planner's scratch arena, and runs under its guard. */
#ifndef PLANNER_GRAPH_H
#define PLANNER_GRAPH_H

#include "base/buffer.h"
#include "base/diag.h"
#include "planner/program.h"
#include "planner/variants.h"
#include "schema/collect.h"

enum { NEVER = 1 << 28 };

typedef VEC(struct field *) field_list;
typedef VEC(struct selection *) selection_list;
typedef VEC(struct node *) node_list;
typedef VEC(struct source *) source_list;
typedef VEC(const struct ast_selection_set *) field_sets;

/* The ancestors that set a @context, nearest first. */
struct context_frame {
    struct branch *branch;
    const struct context_frame *outer;
};

/* In each struct the expander's members come first. Those of a later pass follow under its name. */

/* A position in the response. Fields of different types share one child when they select the same and the
 * same subgraphs reach it, so nodes form a DAG and do not multiply with types. */
struct node {
    const struct schema_type *type;
    field_list edges;    /* the fields that lead here */
    source_list sources; /* of kind SOURCE_PARENT */
    schema_types types;  /* what any of them can return, by index */
    VEC(struct branch *) branches;
    field_nodes selections; /* the client's; empty if only needs lead here */
    struct field *presence;
    const struct context_frame *contexts;
    const void *path;         /* equal for nodes at one response path; NULL while there can be only one */
    VEC(struct view *) views; /* with @defer: those that lead here */
    uint32_t track;
    uint32_t depth;
    bool hides_types;  /* some of its branches have an `interface_object` */
    bool is_for_needs; /* a need made it, so it takes new fields at any time and is never shared */
    bool needs_types;  /* the response cannot be written without the rows' types */

    /* Choosing. */
    bool is_selected;    /* one of its `sources` has a subquery */
    bool is_examined;    /* for pinning */
    uint32_t subqueries; /* live ones */

    /* Pinning. */
    uint64_t served_by;
    const struct pin *new_pin;

    /* Lowering. */
    uint32_t table; /* in the program; PROGRAM_NONE until it has one */
    uint32_t value_count;
    uint32_t first_branch; /* in the program, with `table` */
};

/* A node's rows of one type, or of several types that are wholly alike. */
struct branch {
    struct node *node;
    uint32_t index;
    bool is_excluded;               /* nothing is fetched for it: see `node_excludes` */
    const struct schema_type *type; /* the first of `types`, or an interface that nothing implements */
    schema_types types;
    /* The @interfaceObject that a source takes these rows to be, and so cannot tell their type. */
    const struct schema_type *interface_object;
    field_list client_fields; /* in response order */
    field_list needed_fields; /* first asked for by a need */
    struct field *typename_field;
    source_list sources; /* of kinds SOURCE_ENTITIES and SOURCE_ROOT */
    VEC(struct need *) needs;
    const struct context_frame *contexts; /* as its children see them */
};

enum field_kind {
    FIELD_PLAIN,
    FIELD_TYPENAME, /* the rows' types, where a source hides them */
    FIELD_PRESENCE, /* the node's rows, even if nothing is wanted of them */
    /* These are never fetched. */
    FIELD_CLIENT_TYPENAME,
    FIELD_CONSTANT, /* `text` is JSON */
    FIELD_ERROR,    /* `text` is a message */
    FIELD_DENIED,   /* the caller may not see it */
};

/* One value that is wanted of a branch's rows. */
struct field {
    enum field_kind kind;
    int step; /* the earliest */
    struct node *node;
    struct branch *branch; /* NULL for FIELD_PRESENCE */
    const struct schema_field *definition;
    const struct field_group *group; /* NULL unless the client asked for it */

    struct str arguments; /* as subgraphs get them, without the parentheses */
    struct str directives, fragment_directives;
    struct str text;
    VEC(struct route *) routes;
    struct node *child;
    struct pin *pin;              /* of its path, once that has been asked for */
    VEC(struct member *) members; /* with @defer */
    uint32_t track;               /* the lowest that wants it for the client */
    uint32_t order;  /* in a mutation, of a client's field: its place in the whole response, from 1 */
    bool is_adopted; /* it is among both the needed and the client's fields */
    bool is_input;   /* a need has found it among the client's */
    bool is_denied;  /* a dry run fetches it all the same */
    bool is_pinned;

    /* Choosing, for a leaf. */
    int due;            /* the step by which it has been demanded */
    uint32_t due_track; /* and the lowest track that did */
    struct route *route;
    struct subquery *subquery;
    struct selection *selection;
    struct cache *caches;

    /* Lowering. */
    struct value *shared;    /* if the node has several branches */
    uint32_t value;          /* see `tables_value`; PROGRAM_NONE until it has one */
    struct program_text key; /* `,"key":` of a client's field, if a scan has written that already */
    uint32_t output;         /* of a client's field, once the tables are written */
};

enum source_kind {
    SOURCE_PARENT,   /* the subgraph that returns the node's rows is asked for more of them */
    SOURCE_ENTITIES, /* through `_entities` */
    SOURCE_ROOT,     /* through the subgraph's root type */
};

/* A way to ask one subgraph about a node's rows. */
struct source {
    enum source_kind kind;
    uint32_t subgraph;
    struct node *node;
    struct branch *branch;                /* NULL for SOURCE_PARENT */
    const struct schema_type *local_type; /* what the subgraph takes the rows to be */
    field_sets provided;
    struct field *prerequisite; /* must be fetched first, besides a key */
    VEC(struct need *) keys;
    int step;           /* the earliest */
    int edge_step;      /* scratch for `steps_enter` */
    bool hides_types;   /* `local_type` is an @interfaceObject there */
    bool takes_untyped; /* its entities need no concrete type */

    /* Choosing. */
    uint32_t reach; /* client leaves that it could fetch, here and below */
    VEC(struct subquery *) subqueries;
    struct cache *caches;

    /* Lowering. */
    VEC(struct target *) targets;
};

/* A source that can answer a field. */
struct route {
    struct source *source;
    const struct join_field *join; /* NULL but for a FIELD_PLAIN */
    struct source *child;          /* the source that it leads to */
    struct need *requirement;
    VEC(struct need *) contexts; /* one for each of the join's context arguments */
    int step;                    /* the earliest */
};

typedef VEC(struct need_field *) need_fields;

struct need_field {
    struct str name;
    struct field *field;    /* NULL for a __typename that is known anyway */
    need_fields *by_branch; /* for an object: what is needed of each of the child's branches */
};

/* A key, a requirement or a context's selection, applied to one branch. */
struct need {
    struct branch *branch;
    const struct ast_selection_set *field_set;
    const struct need *cause; /* the one whose fields asked for this one */
    need_fields fields;
    field_list leaves;   /* see `need_leaves` */
    uint32_t exclusions; /* the planner's, when `leaves` were gathered */
    bool is_filled;
};

/* What a source is asked. That of a SOURCE_PARENT is nested in another; the rest are the parts of requests.
 */
struct subquery {
    struct source *source;
    int step;
    uint32_t track;
    selection_list selections; /* empty unless the plan really uses it */

    /* Of a part. */
    struct need *key;
    VEC(struct need *) other_keys; /* in turn, for the rows where the one before has a null */
    field_list inputs;             /* the leaves of its keys, and its source's prerequisite */
    VEC(struct subquery *) dependents;
    bool has_contexts;
    uint32_t mark;

    /* Of a nested one. */
    selection_list parents;      /* the field that holds it, for each of the node's edges */
    selection_list tops;         /* the selections in parts that it lies below */
    struct printed_set *printed; /* once it is lowered */
    uint32_t shape;
};

/* A field that a subquery asks for. */
struct selection {
    struct field *field;
    const struct route *route;
    struct subquery *subquery;
    struct subquery *child;
    uint32_t mark;

    /* Lowering, if `subquery` is a part. */
    uint32_t first_context; /* the number, within the fetch, of the route's first context */
    struct fetch *fetch;
};

/* The first part of the response, or a deferred fragment at one position. */
struct increment {
    const struct ast_value *label; /* a string, or NULL */
    uint32_t track;
    struct view *anchor;
    uint32_t index; /* in the program; PROGRAM_NONE until it has one */
};

/* One member of an object in one increment: a field, or the place where another increment starts. */
struct member {
    struct field *field;
    field_nodes nodes; /* those of the field's that belong to the increment */
    struct increment *increment;
    struct view *child;
};

typedef VEC(struct member *) member_list;

struct view {
    struct node *node;
    struct increment *increment;
    selection_sets sets;
    member_list *by_branch;
    uint32_t first_branch; /* in the program; PROGRAM_NONE until it has one */
};

/* What all passes share. Each has a struct of its own for the rest. */
struct planner {
    struct arena *arena;
    const struct schema *schema;
    const struct plan_request *request;
    struct map interned;
    VEC(struct subgraph_variable *) variables;
    struct buffer identity;
    uint32_t mark; /* a new value for each walk that marks what it has seen */
    uint32_t node_count, field_count;
    uint32_t exclusions;       /* how many branches were excluded after a need had reached them */
    struct increment *initial; /* NULL unless fragments may be deferred */
    uint32_t last_track;
};

/* Fields that may run together: all of a query's, or one of a mutation's. */
struct phase {
    uint32_t first_output;
    node_list nodes;  /* the client's, parents first */
    field_list goals; /* the leaves that the client needs */
    int depth;        /* the step by which all goals of track 0 can be had */
    VEC(struct subquery *) parts;
    node_list merged_nodes; /* those that several live subqueries fill */
};

/* Whether any of its values may be null. */
bool need_is_nullable(const need_fields *fields);

const field_list *need_gather_leaves(struct planner *planner, struct need *need);
field_list route_gather_inputs(struct planner *planner, const struct route *route);
void fields_append(struct planner *planner, field_list *list, field_list more);

/* The fields that must be fetched for it. One that is not filled has a leaf whose step is NEVER. */
static inline const field_list *need_leaves(struct planner *planner, struct need *need)
{
    bool is_current = need->leaves.count > 0 && need->exclusions == planner->exclusions;
    return is_current ? &need->leaves : need_gather_leaves(planner, need);
}

static inline bool route_has_inputs(const struct route *route)
{
    return route->requirement || route->contexts.count > 0;
}

/* The leaves of its requirement and its contexts. */
static inline field_list route_inputs(struct planner *planner, const struct route *route)
{
    return route_has_inputs(route) ? route_gather_inputs(planner, route) : (field_list){ 0 };
}

static inline bool field_is_object(const struct field *field)
{
    return field->kind == FIELD_PLAIN && type_is_composite(field->definition->type.named);
}

static inline const schema_types *source_types(const struct source *source)
{
    const struct schema_type *type = source->local_type;
    const struct join_type *join = type_is_abstract(type) ? schema_type_join(type, source->subgraph) : NULL;
    return join ? &join->possible_types : &type->possible_types;
}

static inline bool source_returns(const struct source *source, const struct schema_type *type)
{
    return source->node->sources.count == 1 || type_is_abstract(type) ||
           schema_types_contain(source_types(source), type);
}

/* The @interfaceObject that the source's subgraph takes its rows of `type` to be, or NULL. */
static inline const struct schema_type *source_interface_object(const struct source *source,
                                                                const struct schema_type *type)
{
    const struct schema_type *local = source->local_type;
    if (source->hides_types)
        return local == type || schema_types_contain(&type->interface_objects, local) ? local : NULL;
    VEC_EACH (interface, type->interface_objects) {
        guard_spend(2);
        const struct join_type *join = schema_type_join(interface, source->subgraph);
        if (join && join->is_interface_object && schema_types_contain(&interface->interfaces, local))
            return interface;
    }
    return NULL;
}

/* Whether the scheduled plan asks it for anything. */
static inline bool source_is_live(const struct source *source)
{
    VEC_EACH (subquery, source->subqueries)
        if (subquery->selections.count > 0)
            return true;
    return false;
}

static inline bool need_field_is_typename(const struct need_field *field)
{
    return !field->field || field->field->kind == FIELD_TYPENAME;
}

/* All edges of a node lie on one path in the response. */
static inline struct field *field_above(const struct node *node)
{
    return node->edges.count > 0 ? node->edges.items[0] : NULL;
}

/* Any field below a mutation may have an effect, as in `cart { clear add }`. */
static inline bool planner_keeps_order(const struct planner *planner)
{
    return planner->request->operation->definition->kind == OPERATION_MUTATION;
}

static inline int step_max(int a, int b)
{
    return a > b ? a : b;
}

static inline int step_min(int a, int b)
{
    return a < b ? a : b;
}

/* The step by which all can be had, as far as their steps are settled. */
static inline int latest_step(field_list fields)
{
    int step = 0;
    VEC_EACH (field, fields)
        step = step_max(step, field->step);
    guard_spend(fields.count);
    return step;
}

/* To find what it has made before: the planner's one buffer for identities, emptied. Nothing else may use it
 * until `intern_finish`. */
static inline struct buffer *intern_begin(struct planner *planner)
{
    planner->identity.len = 0;
    return &planner->identity;
}

static inline void intern_append_address(struct buffer *identity, const void *address)
{
    buffer_append(identity, (struct str){ (const char *)&address, sizeof address });
}

/* The entry for the identity within `scope`. If its value is NULL, the caller sets it. */
static inline struct map_entry *intern_finish(struct planner *planner, const void *scope)
{
    struct str identity = buffer_need(&planner->identity);
    guard_spend(10 + (int64_t)identity.len / 8);
    struct map_entry *entry = map_entry(&planner->interned, planner->arena, scope, identity);
    if (entry->key.ptr == identity.ptr)
        entry->key = arena_copy(planner->arena, identity);
    return entry;
}

#endif
