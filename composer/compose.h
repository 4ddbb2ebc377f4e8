/* Composes the schemas of Federation 1 and 2 subgraphs into a supergraph, or says why they do not compose.
 * It does no I/O, runs under a step budget that grows with its input, and needs no guard.
 *
 * Ownership: a composition borrows its sources, into which its problems point, and owns the rest.
 * Threads:   any; compositions share nothing. */
#ifndef COMPOSER_COMPOSE_H
#define COMPOSER_COMPOSE_H

#include "base/vec.h"

struct buffer;

struct compose_source {
    struct str name;
    struct str url; /* where the router sends its requests */
    struct str sdl;
    struct str origin; /* what messages call the text: its file, or where it was fetched */
};

struct compose_place {
    const struct compose_source *source;
    uint32_t offset; /* in its `sdl` */
};

/* An error or a hint. */
struct compose_problem {
    const char *code; /* as Apollo's composer names it */
    struct str message;
    struct str fix;       /* may be empty */
    struct str operation; /* an example that could not be planned; may be empty */
    VEC(struct compose_place) places;
};

typedef VEC(struct compose_problem *) compose_problems;

enum { COMPOSE_MAX_PROBLEMS = 200 };

struct composition {
    struct arena arena;
    struct str supergraph; /* `schema_load` takes it; empty if there are errors */
    compose_problems errors, hints;
    uint32_t unlisted_errors, unlisted_hints; /* past COMPOSE_MAX_PROBLEMS of each */
};

/* Returns whether there is a supergraph. Otherwise there is at least one error, also if memory or steps ran
 * out. The order of the sources makes no difference. Free the result either way. */
bool compose(const struct compose_source *sources, uint32_t count, struct composition *result);
void composition_free(struct composition *composition); /* Accepts a zeroed one. */

/* Adds the error that says so, and needs no memory for it. */
void composition_note_out_of_memory(struct composition *composition);

/* For a terminal: the errors, or else the hints, each with its places, their lines and its fix. */
void composition_write_problems(const struct composition *composition, struct buffer *out);

/* `{"supergraph", "hints"}` or `{"errors", "hints"}`, and a line feed. */
void composition_write_json(const struct composition *composition, struct buffer *out);

#endif
