/* The base64url encoding of RFC 7515, section 2. */
#ifndef ROUTER_AUTH_BASE64URL_H
#define ROUTER_AUTH_BASE64URL_H

#include "base/arena.h"

/* Strict, so that no two texts give the same bytes: no padding, and no stray bits in the last digit. `ptr` is
 * NULL if the text is not valid, or if memory ran out, which the arena then shows. Needs no guard. */
struct str base64url_decode(struct arena *arena, struct str text);

#endif
