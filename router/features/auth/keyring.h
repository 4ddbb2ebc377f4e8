/* All the key sets that one generation trusts, kept fresh off the request path.
 *
 * Lifetime: the settings must outlive it. Threads: any. */
#ifndef ROUTER_FEATURES_AUTH_KEYRING_H
#define ROUTER_FEATURES_AUTH_KEYRING_H

#include "router/features/auth/jwt.h"

/* A zeroed one has no keys. */
struct keyring {
    atomic_int version; /* changes after any key has; read it before verifying */
    struct config_key_sets settings;
    struct key_loader *loaders[MAX_KEY_SETS]; /* parallel to the settings */
};

/* `previous`, which may be NULL, passes on the keys of the URLs that stay, so that a reload during an outage
 * loses none. Blocks until each other URL has been tried once; one that fails is logged and tried again.
 * Returns false with `diag` filled if a file cannot be used; it must be stopped even then. */
bool keyring_start(struct keyring *keyring, struct config_key_sets settings, const struct keyring *previous,
                   struct diag *diag);

void keyring_stop(void *state); /* Does not block. */

/* As `jwt_verify`, with the first key set that accepts the token. */
enum jwt_verdict keyring_verify(const struct keyring *keyring, struct str text, struct arena *arena,
                                struct caller *caller);

/* Asks for readings that begin after `since_ns`, on the monotonic clock. They come at a bounded rate, however
 * often it is called. Returns true while one is under way or about to be, and is worth a request's waiting
 * for: then call it again a little later. */
bool keyring_demand(const struct keyring *keyring, uint64_t since_ns);

/* Whether every key set of every keyring has been read once, or has inherited keys. */
bool keyrings_have_keys(void);

#endif
