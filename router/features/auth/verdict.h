/* What the application, or an OAuth server, is asked about a caller's credentials, and what its answer means.
 *
 * Threads: any. Needs no guard. */
#ifndef ROUTER_FEATURES_AUTH_VERDICT_H
#define ROUTER_FEATURES_AUTH_VERDICT_H

#include "net/client/http_call.h"
#include "router/features/auth/settings.h"

enum { VERDICT_MAX_BYTES = 32 * 1024, VERDICT_MAX_DEPTH = 32 };

enum verdict_kind { VERDICT_FAILED, VERDICT_ANONYMOUS, VERDICT_CLAIMS };

struct answer_reading {
    enum verdict_kind kind;
    const char *problem; /* of a failure: a clause, which repeats nothing of the answer */
    struct str subject;  /* the claim `sub`, or empty */
    uint64_t lasts_ms;   /* as far as the answer limits that */
};

/* The request's headers that the settings name, as lines of "name:value". Empty if it has none, or if memory
 * ran out, which the arena shows. */
struct str verdict_credentials(const struct config_external *settings, struct http_headers headers,
                               struct arena *arena);

/* For credentials that are not empty, which it borrows. The arena shows if memory ran out. */
struct http_request verdict_question(const struct config_external *settings, struct str credentials,
                                     struct arena *arena);

/* With VERDICT_CLAIMS, those are the body. `now_ms` is Unix time. */
struct answer_reading verdict_read(const struct config_external *settings, int status, struct str body,
                                   int64_t now_ms, struct arena *arena);

#endif
