/* One worker's memory of the tokens whose signatures were good, bounded in bytes. A token is checked anew
 * once any key has changed, and its times are checked at every use. Bad tokens take no room.
 *
 * Threads: that of the lane. */
#ifndef ROUTER_AUTH_TOKEN_CACHE_H
#define ROUTER_AUTH_TOKEN_CACHE_H

#include "router/auth/jwt.h"

struct lane;
struct token_cache;

/* If the token is valid, sets `caller`, which lasts until it is released. The lane must have a keyring. */
enum jwt_verdict token_cache_verify(struct lane *lane, struct str text, const struct caller **caller);

void token_cache_release(struct token_cache *cache, const struct caller *caller);

void token_cache_free(struct token_cache *cache); /* Accepts NULL. */

#endif
