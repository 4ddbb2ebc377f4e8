/* Reads a fetch's body back from its pieces, for listings. Runs under a guard. */
#ifndef PLANNER_EXPLAIN_BODY_H
#define PLANNER_EXPLAIN_BODY_H

#include "base/vec.h"
#include "planner/program.h"

struct operation;

struct explained_variable {
    struct str name;
    struct str value; /* JSON, with `$name` for the client's variables and `<context N>` for contexts */
};

/* A fetch with contexts is shown with one instance. */
struct explained_body {
    struct str query;
    VEC(struct explained_variable) variables; /* without the representations */
};

struct explained_body explain_body(struct arena *arena, const struct program *program,
                                   const struct operation *operation, const struct program_fetch *fetch);

#endif
