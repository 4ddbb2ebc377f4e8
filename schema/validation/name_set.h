/* Finds repeated names in linear time, without hashing the usual handful. */
#ifndef SCHEMA_VALIDATION_NAME_SET_H
#define SCHEMA_VALIDATION_NAME_SET_H

#include "schema/validation/context.h"

enum { NAME_SET_FEW = 8 };

struct first_name {
    struct ast_name name;
    struct request_error *error; /* that reports its repetition */
};

/* A zeroed set is empty. */
struct name_set {
    uint32_t count;
    struct first_name few[NAME_SET_FEW];
    struct map rest;
};

/* Adds the name, or returns its first occurrence if the set has it. Runs under the caller's guard. */
struct first_name *name_set_add(struct validation *validation, struct name_set *set, struct ast_name name);

/* Adds the name, or reports it as "There can be only one `what` named...", with its first occurrence. `sigil`
 * goes before the name. Returns whether it was new. */
bool name_set_demand_new(struct validation *validation, struct name_set *set, struct ast_name name,
                         const char *what, const char *sigil);

#endif
