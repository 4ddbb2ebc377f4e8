/* How long, and for whom, an answer may be kept: what rules and its Cache-Control come to, and what the
 * client is told of a whole response. Times are on the loops' clock. */
#ifndef ROUTER_FEATURES_CACHE_FRESHNESS_H
#define ROUTER_FEATURES_CACHE_FRESHNESS_H

#include <sys/param.h>

#include "net/http/cache_control.h"
#include "router/core/sharing.h"

struct freshness {
    uint64_t max_age_until_ms;
    uint64_t until_ms; /* for a shared cache, such as this one */
    uint32_t stale_while_revalidate_s, stale_if_error_s;
    uint32_t directives; /* a bit for each */
};

/* Restricts nothing. */
#define FRESHNESS_UNLIMITED ((struct freshness){ UINT64_MAX, UINT64_MAX, UINT32_MAX, UINT32_MAX, 0 })

static inline bool freshness_has(const struct freshness *freshness, enum cache_directive directive)
{
    return freshness->directives >> directive & 1;
}

static inline void freshness_add(struct freshness *freshness, enum cache_directive directive)
{
    freshness->directives |= 1U << directive;
}

static inline void freshness_merge(struct freshness *into, const struct freshness *other)
{
    into->max_age_until_ms = MIN(into->max_age_until_ms, other->max_age_until_ms);
    into->until_ms = MIN(into->until_ms, other->until_ms);
    into->stale_while_revalidate_s = MIN(into->stale_while_revalidate_s, other->stale_while_revalidate_s);
    into->stale_if_error_s = MIN(into->stale_if_error_s, other->stale_if_error_s);
    into->directives |= other->directives;
}

/* What an answer's headers say. */
struct answer_terms {
    struct freshness freshness;
    bool says_no_store;
    const char *why_not_stored; /* why they alone do not let it be stored, or NULL */
};

/* `ttl_ms` is for a Cache-Control that names no lifetime. */
struct answer_terms freshness_read(struct http_headers headers, uint64_t ttl_ms, uint64_t now_ms);

/* Sets what holds for a part of the answer that the rules say this of. Returns why that is not to be stored,
 * or NULL. */
const char *freshness_decide(const struct answer_terms *terms, struct sharing_policy policy, uint64_t now_ms,
                             struct freshness *freshness);

/* Appends the value of a Cache-Control. */
void freshness_write(const struct freshness *freshness, uint64_t now_ms, struct buffer *out);

#endif
