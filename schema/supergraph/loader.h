/* What the stages of loading share; private to the loader. All of them run under its guard, and stop it at
 * the first fault. Every name in the schema is followed by a NUL. */
#ifndef SCHEMA_SUPERGRAPH_LOADER_H
#define SCHEMA_SUPERGRAPH_LOADER_H

#include "schema/language/parser.h"
#include "schema/links.h"
#include "schema/schema.h"

#define LOADER_PARSE_LIMITS ((struct parse_limits){ .max_tokens = UINT32_MAX, .max_depth = 100 })

/* A type under construction. */
struct draft {
    struct schema_type *type;
    struct ast_definition *syntax; /* with its extensions merged in */
    struct schema_field *fields;   /* parallel to the syntax's members */
};

struct loader {
    struct str sdl;
    struct schema *schema;
    struct arena *arena;  /* the schema's */
    struct arena scratch; /* holds the syntax tree and the members below */
    struct diag *diag;
    VEC(struct draft *) drafts;                          /* parallel to the schema's types */
    VEC(const struct ast_definition *) directive_syntax; /* parallel to the schema's directives */
    bool is_federation_1;                                /* join v0.1 */
    bool has_guarded_access; /* @authenticated, @requiresScopes or @policy is used */
    bool may_have_costs;     /* the cost specification is used, or @join__directive, which may wrap it */
    struct links links;
    struct map meanings;                    /* of directives' names, as they are asked for */
    const struct map_entry *latest_meaning; /* one name tends to come many times in a row */
    struct map subgraphs;                   /* by their value of the graph enum */
    struct map labels;                      /* by name */
    struct map contexts;                    /* by name, to the object types that have each */
    struct map field_sets;                  /* by type and text */
    struct map defaults;                    /* what is known of each input's default value */
};

_Noreturn void loader_fail(struct loader *loader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For what a composer lets pass, and the router can serve. Says what it makes of it. */
void loader_warn(struct loader *loader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a step that has filled `diag` about text within a string: moves the fault to that string. */
_Noreturn void loader_fail_within(struct loader *loader, const struct ast_value *string, const char *what);

/* These fail on an unknown name. */
const struct schema_type *loader_type(struct loader *loader, struct str name, size_t offset);
struct type_ref loader_type_ref(struct loader *loader, struct ast_type type);

/* A copy in the schema's arena; a NULL `ptr` stays NULL. */
struct str loader_keep(struct loader *loader, struct str text);

/* Adds `type` in index order. Returns false if it is there already. */
bool loader_add_type(struct loader *loader, schema_types *types, const struct schema_type *type);

/* Whether every value of `type` is also one of `wider`. */
bool loader_is_subtype(const struct schema_type *type, const struct schema_type *wider);

bool loader_is_root(const struct loader *loader, const struct schema_type *type);

/* Puts `item` into a vector of pointers that is ordered by `member`. Quick if it belongs at the end. */
#define LOADER_INSERT(loader, vec, item, member)                                                             \
    do {                                                                                                     \
        if ((vec).capacity == 0)                                                                             \
            VEC_RESERVE((loader)->arena, vec, 1);                                                            \
        VEC_PUSH((loader)->arena, vec, item);                                                                \
        uint32_t at_ = (vec).count - 1;                                                                      \
        for (; at_ > 0 && (vec).items[at_ - 1]->member > (item)->member; at_--)                              \
            (vec).items[at_] = (vec).items[at_ - 1];                                                         \
        (vec).items[at_] = (item);                                                                           \
        guard_spend(1 + ((vec).count - at_) / 8);                                                            \
    } while (0)

/* An argument of an applied directive, or a field of an object value. NULL if it is absent or null. */
const struct ast_value *argument_find(ast_arguments arguments, const char *name);

/* These fail on a value of another kind. `offset` is where a missing one is reported. */
const struct ast_value *argument_optional(struct loader *loader, ast_arguments arguments, const char *name,
                                          enum ast_value_kind kind);
const struct ast_value *argument_required(struct loader *loader, ast_arguments arguments, const char *name,
                                          enum ast_value_kind kind, uint32_t offset);

/* A required string. */
const struct ast_value *argument_string(struct loader *loader, const struct ast_directive *directive,
                                        const char *name);
bool argument_flag(struct loader *loader, const struct ast_directive *directive, const char *name,
                   bool fallback);

typedef VEC(const struct ast_value *) argument_items;

/* The items of a list. A single value is a list of one. */
argument_items argument_list(struct loader *loader, const struct ast_directive *directive, const char *name);

/* The specifications that a supergraph links with @link or @core, and the names that it gives their parts. */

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

/* Reads the directives of the schema definition and its extensions. */
void links_load(struct loader *loader, ast_directives directives);

/* Fails if a link is one that must be obeyed, and the router cannot. */
void links_check_support(struct loader *loader);

/* Whether a name belongs to a linked specification, and so is no part of the API schema. */
bool links_own_type(const struct loader *loader, struct str name);
bool links_own_directive(struct loader *loader, struct str name);

/* What one of Apollo's specifications calls the directive; empty if it is not one of that's. */
struct str links_name_in(struct loader *loader, struct str directive, struct str specification);

/* Whether this is the join specification's enum of subgraphs. */
bool links_is_graph_enum(const struct loader *loader, struct str name);

/* Fails on a directive that is unknown, is not implemented or has an argument that is neither. The schema's
 * directives must have been declared. */
void links_check_use(struct loader *loader, const struct ast_directive *directive);

enum role links_role(struct loader *loader, const struct ast_directive *directive);

/* Finds out that the text is a supergraph, reads its links, and builds its types, directives and roots,
 * GraphQL's own too. */
void definitions_read(struct loader *loader);

/* Checks that the supergraph, and the API schema within it, are valid schemas.
 * Also hides the built-in scalars that the API schema does not use. */
void type_rules_check(struct loader *loader);

/* For a field set's arguments. Returns false with the loader's `diag` filled. `offset` is where a missing one
 * is reported. */
bool type_rules_check_arguments(struct loader *loader, ast_arguments given, const schema_inputs *arguments,
                                uint32_t offset);

/* Reads the join directives. */
void joins_read(struct loader *loader);

/* Works out what join v0.1 leaves unsaid: where key fields, external fields and value types live.
 * Fields with a graph or an owner are in place already, with their field sets, as are keys. */
void federation_1_infer(struct loader *loader);

/* Reads @cost and @listSize, also where @join__directive records them.
 * One that is wrong does not fail the load; see `struct schema_costs`. */
void cost_directives_read(struct loader *loader);

/* Reads the uses of @cacheTag that @join__directive records. */
void cache_tags_read(struct loader *loader);

/* Reads @authenticated, @requiresScopes and @policy, and works out what each field requires.
 * Sets the fields' `access`. The types must have been built and checked, and their joins read. */
void access_directives_read(struct loader *loader);

/* The subgraphs, and the records of which types and fields each has. */

void subgraphs_read(struct loader *loader);

/* The index of the subgraph that a directive's `graph` argument names. */
uint32_t subgraphs_named_by(struct loader *loader, const struct ast_directive *directive);
const char *subgraphs_name(const struct loader *loader, uint32_t subgraph);

/* Each returns the record, which it adds if there is none. */
struct join_type *subgraphs_place_type(struct loader *loader, const struct schema_type *type,
                                       uint32_t subgraph);
struct join_field *subgraphs_place_field(struct loader *loader, const struct schema_field *field,
                                         uint32_t subgraph);

/* Fails at `offset` if the subgraph lacks the type. */
struct join_type *subgraphs_need_type(struct loader *loader, const struct schema_type *type,
                                      uint32_t subgraph, uint32_t offset);

/* Parses field sets and binds them to the supergraph's types. */

/* Both fail at `string` if it is wrong. Their results live in the schema's arena. The second warns and gives
 * NULL for one that Hive's composer lets pass, but that cannot be fetched. */
struct ast_selection_set *field_set_parse(struct loader *loader, const struct ast_value *string);
const struct ast_selection_set *field_set_bind(struct loader *loader, const struct schema_type *type,
                                               const struct ast_value *string);

typedef void field_set_visitor(void *context, const struct ast_selection *selection);

/* Visits every field and fragment at any depth. Accepts NULL. */
void field_set_walk(const struct ast_selection_set *set, field_set_visitor *visit, void *context);

#endif
