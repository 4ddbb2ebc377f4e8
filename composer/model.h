/* What the passes of composition share; private to the composer. A subgraph and the supergraph are the same
 * kind of tree, so GraphQL's rules check both. Everything runs under the composer's guard and lives in its
 * arena. A pass reports what is wrong and goes on. */
#ifndef COMPOSER_MODEL_H
#define COMPOSER_MODEL_H

#include "base/buffer.h"
#include "composer/compose.h"
#include "schema/language/parser.h"
#include "schema/links.h"
#include "schema/schema.h"

#define COMPOSER_PARSE_LIMITS ((struct parse_limits){ .max_tokens = UINT32_MAX, .max_depth = 64 })

/* What a directive means, whatever a subgraph calls it. */
enum known {
    KNOWN_NONE,
    KNOWN_EXECUTABLE, /* GraphQL's own, for operations */
    KNOWN_DEPRECATED,
    KNOWN_SPECIFIED_BY,
    KNOWN_ONE_OF,
    KNOWN_LINK,
    KNOWN_KEY,
    KNOWN_REQUIRES,
    KNOWN_PROVIDES,
    KNOWN_EXTERNAL,
    KNOWN_EXTENDS,
    KNOWN_SHAREABLE,
    KNOWN_OVERRIDE,
    KNOWN_INTERFACE_OBJECT,
    KNOWN_COMPOSE_DIRECTIVE,
    KNOWN_FROM_CONTEXT,
    KNOWN_CACHE_TAG,
    /* From here on, the supergraph has them too, by a link to their own specification. */
    KNOWN_CONTEXT,
    KNOWN_TAG,
    KNOWN_INACCESSIBLE,
    KNOWN_AUTHENTICATED,
    KNOWN_REQUIRES_SCOPES,
    KNOWN_POLICY,
    KNOWN_COST,
    KNOWN_LIST_SIZE,
    KNOWN_COUNT,
};

/* A part's kind is the location that its directives need. */
enum part_kind {
    PART_SCHEMA = LOCATION_SCHEMA,
    PART_SCALAR,
    PART_OBJECT,
    PART_FIELD,
    PART_ARGUMENT,
    PART_INTERFACE,
    PART_UNION,
    PART_ENUM,
    PART_ENUM_VALUE,
    PART_INPUT_OBJECT,
    PART_INPUT_FIELD,
    PART_DIRECTIVE,
};

typedef VEC(struct part *) parts;

/* As `struct type_ref`. */
struct part_type {
    struct part *named;
    uint32_t list_depth, non_null;
};

/* An applied directive. */
struct use {
    struct part *definition;
    ast_arguments arguments;
    uint32_t offset;
    const struct ast_definition *declaration; /* the definition or extension that it stands in */
    struct ast_selection_set *fields;         /* its field set or selection, if that parses */
    struct str context;                       /* that a @fromContext names */
};

typedef VEC(struct use *) uses;

/* A type, a directive's definition, one of their members, or the schema itself. */
struct part {
    enum part_kind kind;
    uint32_t offset;
    struct str name;        /* followed by a NUL */
    struct str description; /* `ptr` is NULL if there is none */
    struct sdl *home;
    struct part *parent;
    const struct ast_definition *declaration; /* of a member: where it stands. Of a type: its first */
    struct part_type type;
    struct ast_value *default_value;
    parts members;      /* fields, values or arguments */
    parts types;        /* the interfaces that it implements, or a union's members */
    parts implementers; /* of an interface: objects and interfaces */
    uses uses;
    uint32_t marks; /* a bit for each known directive among those */

    enum known known;        /* of a directive */
    uint32_t locations;      /* of a directive */
    enum scalar_kind scalar; /* of a scalar */
    uint32_t count;          /* for a pass's own use */

    struct part *merged; /* in a subgraph: the supergraph's, or NULL */
    parts sources;       /* in the supergraph: the subgraphs', in their order */

    bool is_repeatable : 1, is_mapped : 1, is_dropped : 1;
    bool is_internal : 1;     /* a type of federation's own, which is not composed */
    bool is_defined : 1;      /* and not only extended */
    bool has_ignored_key : 1; /* an interface of Federation 1, whose @key means nothing */
    bool is_input : 1, is_output : 1;
    bool is_composed : 1;          /* a directive that @composeDirective names */
    bool has_interface_object : 1; /* a merged interface that is an @interfaceObject somewhere */
    /* Of a subgraph's field. A key field of an extension is not external, whatever it says. */
    bool is_external : 1, is_shareable : 1, is_provided : 1, is_overridden : 1;
    bool is_used : 1; /* a field set selects it, or an interface demands it; also of a directive */
    bool is_extension_key : 1;
    bool has_label : 1; /* either side of a progressive @override */
};

/* A subgraph, the supergraph, or the library of known definitions. */
struct sdl {
    const struct compose_source *source; /* NULL unless it is a subgraph */
    const char *name;
    struct str graph; /* its value of join__Graph */
    struct part *schema;
    parts types, directives; /* those that it spells out */
    struct part *roots[OPERATION_KIND_COUNT];
    struct map names; /* scopes: &types, &directives, and each large part for its members */

    struct links links;
    const struct link *federation;   /* NULL in Federation 1 */
    struct part *known[KNOWN_COUNT]; /* its definitions, where it has them */
};

/* A directive that @composeDirective carries into the supergraph. */
struct composed_directive {
    struct part *definition;
    struct name_origin import; /* from the latest version that is linked */
};

struct composer {
    struct arena *arena;
    struct composition *result;
    uint32_t blocking_errors; /* those whose effects the next stage would report again */
    /* Of those, the ones in @requires and @provides, which merging does not read. */
    uint32_t mergeable_errors;
    struct sdl library, supergraph;
    VEC(struct sdl *) subgraphs; /* by name */
    struct map subgraphs_by_name;
    VEC(struct composed_directive) composed;
    struct map memberships; /* of abstract types: the scope is the type, the key a member's address */
    struct schema *schema;  /* the supergraph as the router loads it */
};

/* Parts. */

struct part *part_new(struct composer *composer, enum part_kind kind, struct str name, struct sdl *home);
void part_add_member(struct composer *composer, struct part *parent, struct part *member);
struct part *part_member(const struct part *parent, struct str name);
/* Takes out the members that are `is_dropped`. */
void part_sweep(struct composer *composer, struct part *parent);
/* Makes `other` an interface of `type`, or a member of it if that is a union. False if it is already. */
bool part_add_type(struct composer *composer, struct part *type, struct part *other);
/* Whether `type` is a member of `abstract`, or implements it. */
bool part_belongs_to(const struct composer *composer, const struct part *type, const struct part *abstract);
/* Whether every value of `type` is one of `wider`. */
bool part_type_fits(const struct composer *composer, struct part_type type, struct part_type wider);
void part_type_write(struct buffer *out, struct part_type type);
/* The object types that a value can have. */
parts part_objects(struct composer *composer, struct part *type);

void part_add_use(struct composer *composer, struct part *part, struct use *use);
struct use *part_use(const struct part *part, enum known known); /* The first, or NULL. */
/* Takes out one use, or all of that directive if `use` is NULL. */
void part_remove_use(struct part *part, enum known known, const struct use *use);

/* NULL if it is absent or null. */
struct ast_value *use_argument(const struct use *use, const char *name);
struct str use_text(const struct use *use, const char *name); /* Empty unless it is a string. */
bool use_is_resolvable(const struct use *key);
bool part_has_resolvable_key(const struct part *type);
/* A single value is a list of one, and NULL a list of none. */
struct ast_value *value_as_list(struct composer *composer, struct ast_value *value);
/* Numbers are compared by value, and objects in any order. Accepts NULL. */
bool value_equal(const struct ast_value *a, const struct ast_value *b);

struct part *sdl_type(const struct sdl *sdl, struct str name);
struct part *sdl_directive(const struct sdl *sdl, struct str name);
void sdl_enter(struct composer *composer, struct sdl *sdl, struct str name, struct part *part);

/* Calls `visit` for the schema, each type and directive, and all that they hold. */
typedef void part_visitor(struct composer *composer, struct part *part);
void sdl_walk(struct composer *composer, struct sdl *sdl, part_visitor *visit);

static inline bool part_has(const struct part *part, enum known known)
{
    return part->marks >> known & 1;
}

static inline bool part_has_fields(const struct part *type)
{
    return type->kind == PART_OBJECT || type->kind == PART_INTERFACE;
}

static inline bool part_is_composite(const struct part *type)
{
    return part_has_fields(type) || type->kind == PART_UNION;
}

static inline bool part_is_required(const struct part *input)
{
    return (input->type.non_null & 1) && !input->default_value;
}

static inline bool part_is_root(const struct part *type)
{
    struct part *const *roots = type->home->roots;
    return type == roots[OPERATION_QUERY] || type == roots[OPERATION_MUTATION] ||
           type == roots[OPERATION_SUBSCRIPTION];
}

static inline bool part_type_equal(struct part_type a, struct part_type b)
{
    return a.named == b.named && a.list_depth == b.list_depth && a.non_null == b.non_null;
}

/* The type of a subgraph's part, as the supergraph has it. */
static inline struct part_type part_merged_type(const struct part *part)
{
    struct part *named = part->type.named;
    return (struct part_type){ named->merged ? named->merged : named, part->type.list_depth,
                               part->type.non_null };
}

static inline struct part_type part_type_item(struct part_type list)
{
    return (struct part_type){ list.named, list.list_depth - 1, list.non_null >> 1 };
}

/* A Federation 1 extension counts as a definition, unless the subgraph has one too. */
static inline bool use_is_on_extension(const struct use *key, const struct part *type)
{
    return part_has(type, KNOWN_EXTENDS) ||
           (key->declaration->is_extension && (type->home->federation || type->is_defined));
}

static inline bool known_guards_access(enum known known)
{
    return known == KNOWN_AUTHENTICATED || known == KNOWN_REQUIRES_SCOPES || known == KNOWN_POLICY;
}

/* Problems. In a format, a line feed parts the message from the fix. A part of the supergraph is reported at
 * each of its sources. The part may be NULL. */

#define REPORTS(format_at) __attribute__((format(printf, format_at, format_at + 1)))

struct compose_problem *report(struct composer *composer, const char *code, const struct part *part,
                               const char *format, ...) REPORTS(4);
struct compose_problem *report_at(struct composer *composer, const char *code, const struct sdl *subgraph,
                                  size_t offset, const char *format, ...) REPORTS(5);
struct compose_problem *report_hint(struct composer *composer, const char *code, const struct part *part,
                                    const char *format, ...) REPORTS(4);
void report_also(struct composer *composer, struct compose_problem *problem, const struct part *part);

/* Text for messages. */
const char *say(struct composer *composer, const char *format, ...) REPORTS(2);
const char *say_buffer(struct buffer *text);
const char *say_part(struct composer *composer, const struct part *part); /* As in `Type.field(argument:)`. */
const char *say_type(struct composer *composer, struct part_type type);
const char *say_value(struct composer *composer, const struct ast_value *value);
const char *say_kind(const struct part *part); /* With its article. */
/* As in `"a", "b" and "c"`: the parts' names, or their subgraphs after that word. */
const char *say_names(struct composer *composer, parts list);
const char *say_subgraphs(struct composer *composer, parts list);
/* " Did you mean ...?" or "". */
const char *say_nearest(struct composer *composer, struct str name, parts candidates);

/* Reading a subgraph, in this order. */

/* Builds the library. */
void library_read(struct composer *composer);
/* Reads the @link among the schema's directives, and enters the definitions that those bring. */
void library_link(struct composer *composer, struct sdl *subgraph, ast_directives directives);
/* Compares a subgraph's own definition of a known directive with the library's. */
void library_check_definition(struct composer *composer, struct part *own, const struct part *expected);
/* What to do about a directive that the subgraph lacks. */
const char *library_advice(struct composer *composer, const struct sdl *subgraph, struct str name);

/* Parses the text and builds its parts. If that reports nothing, every name is resolved. */
void sdl_read(struct composer *composer, struct sdl *sdl, struct str text);
/* GraphQL's rules for type systems. Also gives values the spelling that their types call for. */
void graphql_rules_check(struct composer *composer, struct sdl *sdl);

/* Parses every field set and selection. */
void field_sets_parse(struct composer *composer, struct sdl *subgraph);
/* Sets what follows from the field sets and from federation's other directives on each field. */
void field_sets_mark(struct composer *composer, struct sdl *subgraph);
/* Takes out of a set what the subgraph resolves itself. Returns whether anything is left. */
bool field_set_keep_external(struct part *type, struct ast_selection_set *set);
/* `type` is what the use's field set selects from. */
void field_set_check(struct composer *composer, struct part *holder, const struct use *use,
                     struct part *type);

/* Visits the fields that a set selects, at any depth, and passes over names that are unknown. Accepts NULL.
 */
typedef void field_visitor(struct composer *composer, struct part *field,
                           const struct ast_selection *selection, void *context);
void field_set_visit(struct composer *composer, struct part *type, const struct ast_selection_set *set,
                     field_visitor *visit, void *context);
/* What is wrong with the arguments that are given to a field or a directive, or NULL. */
const char *graphql_rules_arguments(struct composer *composer, const struct part *holder,
                                    ast_arguments given);

/* Federation 1 lets pass much that has no effect. These take it out, before and after the field sets are
 * marked. The second needs all subgraphs. */
void federation_1_tidy(struct composer *composer, struct sdl *subgraph);
void federation_1_upgrade(struct composer *composer, struct sdl *subgraph);

void federation_rules_check(struct composer *composer, struct sdl *subgraph);
/* The rules of @context and @fromContext, for one part. */
void context_rules_check(struct composer *composer, struct part *part);
/* The types of a subgraph that set the context. */
parts context_setters(struct composer *composer, const struct sdl *subgraph, struct str name);

/* Merging. */

void merge_subgraphs(struct composer *composer);
/* Gives the part a member for each name among those of `sources`, with its own sources. */
void merge_group_members(struct composer *composer, struct part *merged, parts sources);
/* The type that serves all of `sources`: for an output the widest of theirs, for an input the narrowest. */
void merge_type(struct composer *composer, struct part *merged, parts sources);
void merge_fields(struct composer *composer, struct part *type);
/* Keeps the arguments or input fields that all of `sources` have. */
void merge_inputs(struct composer *composer, struct part *merged, parts sources);
/* The fields of @interfaceObject types that stand for this one, which subgraphs without its type have. */
parts merge_interface_object_fields(struct composer *composer, const struct part *field);

/* Defines the directives that operations may use, and those that are composed. */
void merge_directive_definitions(struct composer *composer);
/* The description and the directives. */
void merge_annotations(struct composer *composer, struct part *merged, parts sources);
bool merge_carries(const struct use *use); /* Whether the supergraph gets it. */
/* Adds a use to the supergraph's part, or combines it with the one that is there. */
void merge_use(struct composer *composer, struct part *merged, const struct use *use);

/* Spreads access rules between interfaces and their implementations, and checks that no field reveals what
 * it is computed from. */
void access_rules_complete(struct composer *composer);
/* Alternatives, as in `[["a", "b"], ["c"]]`, that demand both. */
struct ast_value *access_rules_both(struct composer *composer, struct ast_value *a, struct ast_value *b);

/* What only the whole graph can get wrong: @inaccessible, interfaces with keys, and requirements. */
void supergraph_rules_check(struct composer *composer);

struct str supergraph_print(struct composer *composer);

/* Checks that every operation on the composer's `schema` can be planned. */
void satisfiability_check(struct composer *composer);

#endif
