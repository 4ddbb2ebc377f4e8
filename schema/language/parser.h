/* Parses GraphQL, as of the September 2025 specification.
 *
 * These run under the caller's guard. They return NULL, with `diag` filled, on a syntax error (DIAG_INVALID)
 * or past a limit (DIAG_LIMIT). The message of a syntax error starts with "Syntax Error: ". The tree borrows
 * from `source`, which needs no terminator. */
#ifndef SCHEMA_LANGUAGE_PARSER_H
#define SCHEMA_LANGUAGE_PARSER_H

#include "base/diag.h"
#include "schema/language/ast.h"

struct parse_limits {
    uint32_t max_tokens;
    uint32_t max_depth; /* of selection sets, lists and objects together */
};

/* Executable and type system definitions alike. */
struct ast_document *parse_document(struct arena *arena, struct str source, struct parse_limits limits,
                                    struct diag *diag);

/* Selections, with or without outer braces, as in `@key(fields:)`. */
struct ast_selection_set *parse_field_set(struct arena *arena, struct str source, struct parse_limits limits,
                                          struct diag *diag);

/* A value without variables. Its tokens after the first are taken from `room`. It gives no reason for NULL.
 */
struct ast_value *parse_constant(struct arena *arena, struct str source, struct parse_limits *room);

/* A type alone, as in `@join__field(type:)`. */
bool parse_type(struct arena *arena, struct str source, struct ast_type *type, struct diag *diag);

#endif
