/* Reads the arguments of applied directives, and the fields of object values. Null counts as absent. */
#ifndef SCHEMA_SUPERGRAPH_ARGUMENTS_H
#define SCHEMA_SUPERGRAPH_ARGUMENTS_H

#include "schema/supergraph/loader.h"

/* Of any kind; NULL if it is absent. */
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

#endif
