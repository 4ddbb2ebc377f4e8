/* Counts the errors of GraphQL responses, by `extensions.code`. */
#ifndef ROUTER_CORE_ERROR_CODES_H
#define ROUTER_CORE_ERROR_CODES_H

#include "router/core/request.h"

enum { MAX_ERROR_CODES = 8, MAX_ERROR_CODE_BYTES = 64 };

struct error_code {
    struct str code;
    uint32_t count, in_answers;
};

/* Set `arena`, which is to hold the codes, and leave the rest zero. */
struct error_codes {
    struct arena *arena;
    struct error_code *items;
    uint32_t count;
    uint32_t sent; /* errors that the client got, with a code or without */
};

/* One that the client gets. */
void error_codes_add(struct error_codes *codes, struct str code);
/* Those of a subgraph's answer, which is padded. */
void error_codes_add_answer(struct error_codes *codes, struct str json);
/* Adds those of a payload, which may be open, unless `codes` is NULL. Returns their number. */
uint32_t payload_count_errors(struct payload *payload, struct error_codes *codes);

/* Settles each `count`, so that a subgraph's error counts once, whether the client saw its code or not. If
 * the client got no error, none is left. A last item with an empty code has those without one, or past a
 * bound. */
void error_codes_finish(struct error_codes *codes);

#endif
