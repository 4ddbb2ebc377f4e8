/* Turns a supergraph's text into a schema. */
#ifndef SCHEMA_LOAD_H
#define SCHEMA_LOAD_H

#include "base/diag.h"

struct schema;

/* Copies what it needs from `sdl`. Returns NULL with `diag` filled. Needs no guard. */
struct schema *schema_load(struct str sdl, struct diag *diag);
void schema_free(struct schema *schema); /* Accepts NULL. */

#endif
