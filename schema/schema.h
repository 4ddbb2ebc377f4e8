/* A loaded supergraph: its types, and which subgraph can do what with them.
 *
 * One structure is both schemas. The supergraph is all of it; the API schema is what is not `hidden`.
 *
 * Ownership: everything lives in the schema's arena. Threads: immutable once loaded. */
#ifndef SCHEMA_SCHEMA_H
#define SCHEMA_SCHEMA_H

#include "base/diag.h"
#include "base/map.h"
#include "schema/language/ast.h"

struct buffer;

/* A named type with its list and non-null wrappers, passed by value.
 * `[[T!]]!` has list_depth 2 and non_null 0b101: bit 0 is the outermost level, bit `list_depth` is T. */
struct type_ref {
    const struct schema_type *named;
    uint32_t list_depth;
    uint32_t non_null;
};

static inline bool type_ref_is_non_null(struct type_ref type)
{
    return type.non_null & 1;
}

/* The item type of a list. */
static inline struct type_ref type_ref_item(struct type_ref list)
{
    return (struct type_ref){ list.named, list.list_depth - 1, list.non_null >> 1 };
}

static inline bool type_ref_equal(struct type_ref a, struct type_ref b)
{
    return a.named == b.named && a.list_depth == b.list_depth && a.non_null == b.non_null;
}

/* What the join directives say, in one form for every version of the join specification.
 *
 * Field sets are parsed and bound against the supergraph. Those with the same text on the same type are
 * the same pointer. Subgraphs are named by index. */

typedef VEC(const struct schema_type *) schema_types;

struct subgraph {
    struct str name; /* followed by a NUL, as is `url` */
    struct str url;
    uint32_t index;
    uint32_t offset; /* of its @join__graph in the supergraph's text */
};

/* The label of a progressive @override. */
struct override_label {
    struct str name;
    uint32_t index;
    double percent;              /* n for "percent(n)", otherwise -1 */
    VEC(struct str) field_names; /* of the fields that it switches */
    bool affects_field_sets;     /* one of those names occurs in a key, a requirement or a context */
};

struct join_key {
    const struct ast_selection_set *fields;
    bool resolvable;
};

/* A type as one subgraph has it. */
struct join_type {
    uint32_t subgraph;
    bool is_interface_object;
    VEC(struct join_key) keys;
    /* The object types that a value can have here, by index. An object type lists itself, and an
     * @interfaceObject all implementations in the supergraph. */
    schema_types possible_types;
};

/* An argument that @fromContext fills. It is not among the field's arguments in the supergraph. */
struct join_context_argument {
    struct str name;
    struct str type;    /* as the subgraph spells it */
    struct str context; /* one of some type's `contexts` */
    /* Not bound, because it applies to several types: fields must be looked up by name, and so must the
     * conditions of its inline fragments. It leads to one leaf for any one type. */
    const struct ast_selection_set *selection;
};

/* A field as one subgraph has it. */
struct join_field {
    uint32_t subgraph;
    struct type_ref type; /* may differ from the supergraph's */
    bool is_external;     /* @external, or overridden for good */
    bool is_in_key;       /* one of this subgraph's keys selects it, at any depth */
    const struct ast_selection_set *requires_fields, *provides_fields;
    const struct override_label *label; /* if set, it resolves only while the label's state is... */
    bool when_label_is_on;              /* ...this one */
    VEC(struct join_context_argument) context_arguments;
};

/* What @authenticated, @requiresScopes and @policy demand of a caller. It knows nothing of tokens. */

enum permission_kind { PERMISSION_AUTHENTICATED, PERMISSION_SCOPE, PERMISSION_POLICY, PERMISSION_KIND_COUNT };

/* Something that a caller has or lacks. A set of them is a bit for each index. */
struct permission {
    enum permission_kind kind;
    struct str name; /* empty for PERMISSION_AUTHENTICATED */
    uint32_t index;  /* in the schema's `permissions` */
    uint32_t offset; /* of its first mention in the supergraph's text */
};

typedef VEC(uint32_t) permission_indexes;

/* One use of a directive. Uses that read the same share a rule. */
struct access_rule {
    uint32_t index;
    VEC(permission_indexes) alternatives; /* it is met by having all of any one */
};

typedef VEC(const struct access_rule *) access_rules; /* by index, each once */

struct field_access {
    /* To select the field on its parent: its own rules, its parent's, its type's, its interfaces', and
     * those of the fields that it is computed from. */
    access_rules required;
    /* Those, and what the same field requires on any type that implements the parent. */
    access_rules reachable;
};

static inline size_t access_set_bytes(uint32_t permission_count)
{
    return permission_count / 8 + 1;
}

static inline bool access_has(const uint8_t *permissions, uint32_t index)
{
    return permissions[index / 8] >> index % 8 & 1;
}

static inline void access_toggle(uint8_t *permissions, uint32_t index)
{
    permissions[index / 8] ^= (uint8_t)(1U << index % 8);
}

bool access_rule_is_met(const struct access_rule *rule, const uint8_t *permissions);

/* Where the rule is in the list, or would go. */
uint32_t access_rules_place(const access_rules *rules, const struct access_rule *rule);

/* Runs under a guard. */
void access_rules_merge(struct arena *arena, access_rules *into, const access_rules *rules);

enum type_kind { TYPE_SCALAR, TYPE_OBJECT, TYPE_INTERFACE, TYPE_UNION, TYPE_ENUM, TYPE_INPUT_OBJECT };

enum scalar_kind { SCALAR_CUSTOM, SCALAR_INT, SCALAR_FLOAT, SCALAR_STRING, SCALAR_BOOLEAN, SCALAR_ID };

/* What every named part of a schema has. */
struct schema_element {
    struct str name;
    struct str description;        /* `ptr` is NULL if there is none */
    struct str deprecation_reason; /* `ptr` is NULL unless it is deprecated */
    uint32_t offset;               /* in the supergraph's text */
    bool hidden; /* @inaccessible, federation's own machinery, or an unused built-in scalar */
};

/* An argument, or a field of an input object. */
struct schema_input {
    struct schema_element element;
    struct type_ref type;
    const struct ast_value *default_value;
};

typedef VEC(const struct schema_input *) schema_inputs;

struct schema_field {
    struct schema_element element;
    const struct schema_type *parent; /* NULL for meta-fields */
    uint32_t index;                   /* in the parent's `fields` */
    struct type_ref type;
    schema_inputs arguments;
    /* One for each subgraph that has the field on this type, in subgraph order. Empty for a field that only
     * an @interfaceObject supplies. */
    VEC(const struct join_field *) joins;
    const struct field_access *access; /* NULL if no rule can apply to it */
};

struct schema_type {
    struct schema_element element;
    enum type_kind kind;
    enum scalar_kind scalar;
    uint32_t index; /* in the schema's `types` */
    bool is_built_in;
    bool is_one_of;
    struct str specified_by_url; /* `ptr` is NULL if there is none */
    VEC(const struct schema_field *) fields;
    schema_inputs input_fields;
    VEC(const struct schema_element *) enum_values;
    schema_types interfaces; /* by index */
    /* The object types that a value can have, hidden ones too, by index. An object type lists itself. */
    schema_types possible_types;
    VEC(const struct join_type *) joins; /* one for each subgraph that has the type, in subgraph order */
    /* The interfaces of this object type, or this interface itself, that are an @interfaceObject somewhere.
     */
    schema_types interface_objects;
    VEC(struct str) contexts; /* the names that @context gives this type, its interfaces and its unions */
};

struct schema_directive {
    struct schema_element element;
    schema_inputs arguments;
    uint32_t locations; /* a bit for each directive_location */
    bool is_repeatable;
    bool is_built_in;
};

/* A type with no more fields than this is searched in turn, since a large schema's map is not in the cache.
 */
enum { SCHEMA_UNMAPPED_FIELDS = 12 };

/* One @listSize. */
struct list_size {
    int64_t assumed_size;              /* -1 if there is none */
    VEC(struct str) slicing_arguments; /* each a name, or a path with dots into input objects */
    bool requires_one_slicing_argument;
    VEC(const struct ast_selection_set *) sized_fields; /* not bound */
    const struct list_size *next;                       /* on the same field */
};

/* What @cost and @listSize say, whatever the supergraph calls them. */
struct schema_costs {
    struct map weights;    /* to doubles; the scope is the element, and the key empty */
    struct map list_sizes; /* likewise */
    /* The first directive that could not be read, or NULL. It matters only where costs are computed. */
    const struct diag *problem;
};

/* One @cacheTag, as one subgraph has it. */
struct cache_tag {
    uint32_t subgraph;
    struct str format;
    const struct cache_tag *next; /* on the same type or field */
};

/* Something doubtful in the supergraph, and what the router makes of it. */
struct schema_warning {
    size_t offset;
    struct str message;
};

struct schema {
    struct arena arena;
    struct map names; /* scopes: &types, &directives, and each type for its members */
    struct str description;
    schema_types types; /* in `str_compare` order of their names, built-in ones included */
    VEC(const struct schema_directive *) directives;
    const struct schema_type *roots[OPERATION_KIND_COUNT]; /* NULL where there is none, or it is hidden */
    const struct schema_field *typename_field, *schema_field, *type_field; /* the meta-fields */
    const struct schema_directive *skip, *include, *defer;
    VEC(const struct subgraph *) subgraphs;
    VEC(const struct override_label *) labels;
    struct map fixed_arguments; /* the names of fields to which some field set gives arguments */
    struct schema_costs costs;
    struct map cache_tags; /* the scope is the element, and the key empty */
    VEC(const struct permission *) permissions;
    struct map permissions_by_name[PERMISSION_KIND_COUNT];
    uint32_t access_rule_count;
    VEC(struct schema_warning) warnings;
};

/* Copies what it needs from `sdl`. Returns NULL with `diag` filled. Needs no guard. */
struct schema *schema_load(struct str sdl, struct diag *diag);
void schema_free(struct schema *schema); /* Accepts NULL. */

/* That of a field or an input, or else of its type. NULL if neither has one. */
static inline const double *schema_weight(const struct schema *schema, const struct schema_element *element,
                                          struct type_ref type)
{
    const double *own = map_get(&schema->costs.weights, element, STR(""));
    return own ? own : map_get(&schema->costs.weights, &type.named->element, STR(""));
}

/* NULL if the field has none. */
static inline const struct list_size *schema_list_sizes(const struct schema *schema,
                                                        const struct schema_field *field)
{
    return map_get(&schema->costs.list_sizes, &field->element, STR(""));
}

/* Of a type or a field. NULL if it has none. */
static inline const struct cache_tag *schema_cache_tags(const struct schema *schema,
                                                        const struct schema_element *element)
{
    return map_get(&schema->cache_tags, element, STR(""));
}

/* These find hidden elements too, in constant time, and return NULL for an unknown name. */
const struct schema_type *schema_find_type(const struct schema *schema, struct str name);
const struct schema_directive *schema_find_directive(const struct schema *schema, struct str name);
/* Meta-fields are not found. */
const struct schema_field *schema_find_field(const struct schema *schema, const struct schema_type *type,
                                             struct str name);
const struct schema_input *schema_find_input_field(const struct schema *schema,
                                                   const struct schema_type *type, struct str name);
const struct schema_element *schema_find_enum_value(const struct schema *schema,
                                                    const struct schema_type *type, struct str name);
const struct permission *schema_find_permission(const struct schema *schema, enum permission_kind kind,
                                                struct str name);

/* Linear; for arguments. */
const struct schema_input *schema_find_argument(const schema_inputs *arguments, struct str name);

/* Where `wanted` is, or would go, in a vector of pointers that is ordered by `member`. */
#define ORDERED_PLACE(vec, member, wanted)                                                                   \
    __extension__({                                                                                          \
        uint32_t low_ = 0;                                                                                   \
        for (uint32_t high_ = (vec).count; low_ < high_;) {                                                  \
            uint32_t middle_ = low_ + (high_ - low_) / 2;                                                    \
            if ((vec).items[middle_]->member < (wanted))                                                     \
                low_ = middle_ + 1;                                                                          \
            else                                                                                             \
                high_ = middle_;                                                                             \
        }                                                                                                    \
        low_;                                                                                                \
    })

/* Binary searches. `types` is ordered by index. */
bool schema_types_contain(const schema_types *types, const struct schema_type *type);
const struct join_type *schema_type_join(const struct schema_type *type, uint32_t subgraph);
const struct join_field *schema_field_join(const struct schema_field *field, uint32_t subgraph);

void type_ref_print(struct buffer *out, struct type_ref type);

static inline bool type_is_abstract(const struct schema_type *type)
{
    return type->kind == TYPE_INTERFACE || type->kind == TYPE_UNION;
}

static inline bool type_is_composite(const struct schema_type *type)
{
    return type->kind == TYPE_OBJECT || type_is_abstract(type);
}

#endif
