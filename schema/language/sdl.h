/* The syntax tree of type system definitions and extensions. Ownership is as in ast.h. */
#ifndef SCHEMA_LANGUAGE_SDL_H
#define SCHEMA_LANGUAGE_SDL_H

#include "schema/language/ast.h"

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

#endif
