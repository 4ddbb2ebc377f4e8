/* Who sent a request: the claims of a verified token, or of a session. NULL stands for an anonymous caller,
 * and every function here accepts it.
 *
 * Lifetime: a request's caller lasts as long as the request does. Threads: that of its worker. */
#ifndef ROUTER_CORE_CALLER_H
#define ROUTER_CORE_CALLER_H

#include <stdint.h>

#include "base/str.h"
#include <stdatomic.h>

struct json_value;

#define CALLER_NEVER_EXPIRES INT64_MAX

struct caller {
    const struct json_value *claims; /* an object */
    int64_t valid_from_s;            /* Unix time: `nbf` less the leeway */
    int64_t valid_until_s;           /* Unix time: `exp` and the leeway, or CALLER_NEVER_EXPIRES */
    uint64_t recheck_ms;        /* on the loop's clock: when a session is to be asked about again; else 0 */
    const uint8_t *permissions; /* among those of its worker state's schema; see schema/schema.h */
    /* It must be verified again once the two differ, as after a key has changed or a logout. */
    const atomic_int *current_version; /* lasts as long as its generation */
    int version;
};

static inline bool caller_is_outdated(const struct caller *caller)
{
    return caller && caller->current_version && caller->version != atomic_load(caller->current_version);
}

/* The claim of that name. If there is none, dots in the name lead into objects, as in "realm_access.roles".
 * NULL if it is absent or null. */
const struct json_value *caller_find_claim(const struct caller *caller, struct str name);

/* A string's content, or any other value as JSON. `ptr` is NULL if the claim is absent or null. */
struct str caller_claim_text(const struct caller *caller, struct str name);

/* How long the token stays valid from now: 0 if it has expired, UINT64_MAX if it never does. */
uint64_t caller_time_left_ms(const struct caller *caller);

#endif
