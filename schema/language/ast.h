/* The syntax tree of executable documents and of type system definitions.
 *
 * Ownership: nodes live in the parser's arena, and their text borrows from the source or that arena.
 * Offsets count bytes from the start of the source. Members marked "bound" are set by whoever checks the
 * tree against a schema: validation for operations, the loader for field sets. */
#ifndef SCHEMA_LANGUAGE_AST_H
#define SCHEMA_LANGUAGE_AST_H

#include <stdint.h>

#include "base/str.h"
#include "base/vec.h"

struct schema_directive;
struct schema_field;
struct schema_type;

enum { AST_MAX_LIST_DEPTH = 30 };

struct ast_name {
    struct str text; /* empty where a name is optional and missing */
    uint32_t offset;
};

/* `[[T!]]!` has list_depth 2 and non_null 0b101: bit 0 is the outermost level, bit `list_depth` is T. */
struct ast_type {
    struct ast_name name;
    uint32_t offset;
    uint32_t list_depth;
    uint32_t non_null;
};

/* An argument, or a field of an object value. */
struct ast_argument {
    struct ast_name name;
    struct ast_value *value;
};

typedef VEC(struct ast_argument) ast_arguments;

enum ast_value_kind {
    AST_VARIABLE,
    AST_INT,
    AST_FLOAT,
    AST_STRING,
    AST_BOOLEAN,
    AST_NULL,
    AST_ENUM,
    AST_LIST,
    AST_OBJECT,
};

struct ast_value {
    enum ast_value_kind kind;
    uint32_t offset;
    struct str text; /* a variable's name, a string's decoded content, or else the token as written */
    bool is_block_string;
    uint32_t literal; /* bound: its place, from 1, among the literals that may be lifted; or 0 */
    VEC(struct ast_value *) items;
    ast_arguments fields;
};

struct ast_directive {
    struct ast_name name;
    uint32_t offset; /* of the @ */
    ast_arguments arguments;
    const struct schema_directive *definition; /* bound */
};

typedef VEC(struct ast_directive *) ast_directives;

struct ast_selection_set {
    uint32_t offset; /* of the brace */
    VEC(struct ast_selection *) selections;
};

enum ast_selection_kind { AST_FIELD, AST_INLINE_FRAGMENT, AST_FRAGMENT_SPREAD };

struct ast_selection {
    enum ast_selection_kind kind;
    uint32_t offset;
    struct ast_name alias;
    struct ast_name name; /* of the field, the spread fragment, or the inline fragment's type condition */
    ast_arguments arguments;
    ast_directives directives;
    struct ast_selection_set *selection_set; /* NULL for leaves and spreads */

    /* Bound: for a field, the type that it is selected on; for a fragment, its type condition or NULL. */
    const struct schema_type *type;
    const struct schema_field *field; /* bound; the schema's meta-fields for __typename and its kin */
    struct ast_fragment *fragment;    /* bound */
};

struct ast_fragment {
    uint32_t offset;
    uint32_t index; /* in the document's `fragments` */
    struct ast_name name;
    struct ast_name type_condition;
    ast_directives directives;
    struct ast_selection_set *selection_set;
    const struct schema_type *type; /* bound */
};

struct ast_variable {
    uint32_t offset; /* of the $ */
    struct ast_name name;
    struct ast_type type;
    struct ast_value *default_value;
    ast_directives directives;
};

enum operation_kind { OPERATION_QUERY, OPERATION_MUTATION, OPERATION_SUBSCRIPTION, OPERATION_KIND_COUNT };

struct ast_operation {
    enum operation_kind kind;
    uint32_t offset;
    struct ast_name name;
    VEC(struct ast_variable *) variables;
    ast_directives directives;
    struct ast_selection_set *selection_set;
};

/* In the order of the __DirectiveLocation enum. */
enum directive_location {
    LOCATION_QUERY,
    LOCATION_MUTATION,
    LOCATION_SUBSCRIPTION,
    LOCATION_FIELD,
    LOCATION_FRAGMENT_DEFINITION,
    LOCATION_FRAGMENT_SPREAD,
    LOCATION_INLINE_FRAGMENT,
    LOCATION_VARIABLE_DEFINITION,
    LOCATION_SCHEMA,
    LOCATION_SCALAR,
    LOCATION_OBJECT,
    LOCATION_FIELD_DEFINITION,
    LOCATION_ARGUMENT_DEFINITION,
    LOCATION_INTERFACE,
    LOCATION_UNION,
    LOCATION_ENUM,
    LOCATION_ENUM_VALUE,
    LOCATION_INPUT_OBJECT,
    LOCATION_INPUT_FIELD_DEFINITION,
    LOCATION_COUNT,
};

/* A bit for each location within an operation. */
#define EXECUTABLE_LOCATIONS ((1U << LOCATION_SCHEMA) - 1)

static inline enum directive_location location_of_operation(enum operation_kind kind)
{
    return (enum directive_location)(LOCATION_QUERY + kind);
}

static inline bool is_name_character(char c)
{
    return (unsigned char)((c | 0x20) - 'a') < 26 || (c >= '0' && c <= '9') || c == '_';
}

/* Each result is followed by a NUL. */
struct str keyword_of_location(enum directive_location location);
struct str keyword_of_operation(enum operation_kind kind);

typedef VEC(struct ast_member *) ast_members;

/* A field, an argument, an input field or an enum value. */
struct ast_member {
    struct ast_name name;
    struct str description; /* `ptr` is NULL if there is none */
    ast_members arguments;
    struct ast_type type;
    struct ast_value *default_value;
    ast_directives directives;
};

/* Those of types come in the order of `enum type_kind`. */
enum ast_definition_kind {
    AST_SCALAR_DEFINITION,
    AST_OBJECT_DEFINITION,
    AST_INTERFACE_DEFINITION,
    AST_UNION_DEFINITION,
    AST_ENUM_DEFINITION,
    AST_INPUT_OBJECT_DEFINITION,
    AST_DIRECTIVE_DEFINITION,
    AST_SCHEMA_DEFINITION,
};

struct ast_root {
    enum operation_kind operation;
    struct ast_name type;
};

struct ast_definition {
    enum ast_definition_kind kind;
    uint32_t offset; /* of its first token, which may be the description */
    bool is_extension;
    bool is_repeatable;
    uint32_t locations;     /* a bit for each directive_location */
    struct ast_name name;   /* empty for a schema */
    struct str description; /* `ptr` is NULL if there is none */
    ast_directives directives;
    VEC(struct ast_name) type_names; /* its interfaces, or a union's members */
    ast_members members;             /* its fields or values, or a directive's arguments */
    VEC(struct ast_root) roots;
};

struct ast_document {
    VEC(struct ast_operation *) operations;
    VEC(struct ast_fragment *) fragments;
    VEC(struct ast_definition *) definitions; /* of the type system */
    uint32_t token_count, depth;
};

/* The value of an argument or of an object's field, or NULL. Linear. Runs under the caller's guard. */
const struct ast_value *ast_find(const ast_arguments *members, struct str name);

/* These go to any depth, and run under the caller's guard. */
bool ast_has_variable(const struct ast_value *value);
struct ast_value *ast_copy_value(struct arena *arena, const struct ast_value *value);
struct ast_argument ast_copy_argument(struct arena *arena, struct ast_argument argument);

static inline struct str ast_response_key(const struct ast_selection *field)
{
    return field->alias.text.len ? field->alias.text : field->name.text;
}

#endif
