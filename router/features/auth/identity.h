/* What follows from a caller's claims, or from their lack, whoever has vouched for them.
 *
 * Threads: that of the worker. Needs no guard. */
#ifndef ROUTER_FEATURES_AUTH_IDENTITY_H
#define ROUTER_FEATURES_AUTH_IDENTITY_H

#include "router/core/request.h"

/* Turns the claims into the permissions that the supergraph's rules ask for. False if memory ran out. */
bool identity_grant(struct caller *caller, const struct generation *generation, struct str scope_claim,
                    struct arena *arena);

/* Answers 401. `problem` is that of the caller's token, or NULL if it has none. */
enum step_result identity_refuse(struct request *request, const char *problem);

#endif
