#include "router/features/cache/freshness.h"

#include "base/buffer.h"

static uint64_t time_after(uint64_t now_ms, uint64_t lifetime_ms, uint32_t age_s)
{
    return now_ms + lifetime_ms - MIN(lifetime_ms, age_s * UINT64_C(1000));
}

static const char *refuse_to_store(struct answer_terms *terms, const char *why_not_stored)
{
    freshness_add(&terms->freshness, CACHE_NO_STORE);
    return why_not_stored;
}

struct answer_terms freshness_read(struct http_headers headers, uint64_t ttl_ms, uint64_t now_ms)
{
    const struct cache_control control = cache_control_parse(headers);
    struct answer_terms terms = { FRESHNESS_UNLIMITED, control.is_present[CACHE_NO_STORE], NULL };
    struct freshness *freshness = &terms.freshness;
    for (enum cache_directive directive = 0; directive < CACHE_DIRECTIVE_COUNT; directive++)
        if (control.is_present[directive] && (directive != CACHE_NO_CACHE || control.has_plain_no_cache))
            freshness_add(freshness, directive);
    if (control.is_present[CACHE_STALE_WHILE_REVALIDATE])
        freshness->stale_while_revalidate_s = control.seconds[CACHE_STALE_WHILE_REVALIDATE];
    if (control.is_present[CACHE_STALE_IF_ERROR])
        freshness->stale_if_error_s = control.seconds[CACHE_STALE_IF_ERROR];
    bool allows_storing = freshness->directives & ~(1U << CACHE_IMMUTABLE | 1U << CACHE_NO_TRANSFORM);

    uint32_t age_s = 0;
    const struct http_header *age = http_headers_find(headers, STR("age"));
    bool is_malformed = control.is_malformed || (age && !cache_control_seconds(age->value, &age_s));
    uint64_t max_age_ms = control.seconds[CACHE_MAX_AGE] * UINT64_C(1000);
    uint64_t shared_ms = control.seconds[CACHE_S_MAXAGE] * UINT64_C(1000);
    if (!control.is_present[CACHE_MAX_AGE])
        max_age_ms = control.is_present[CACHE_S_MAXAGE] ? shared_ms : ttl_ms;
    if (!control.is_present[CACHE_S_MAXAGE]) {
        shared_ms = max_age_ms;
        freshness_add(freshness, CACHE_MAX_AGE);
    }
    freshness->max_age_until_ms = time_after(now_ms, max_age_ms, age_s);
    freshness->until_ms = time_after(now_ms, shared_ms, age_s);

    if (terms.says_no_store)
        terms.why_not_stored = "Cache-Control says no-store";
    else if (is_malformed)
        terms.why_not_stored =
            refuse_to_store(&terms, "no rule gives a lifetime, and Cache-Control or Age is malformed");
    else if (!allows_storing)
        terms.why_not_stored = refuse_to_store(&terms, "neither a rule nor Cache-Control gives a lifetime");
    else if (freshness_has(freshness, CACHE_NO_CACHE))
        terms.why_not_stored = "no rule gives a lifetime, and Cache-Control says no-cache";
    else if (freshness->until_ms == now_ms)
        terms.why_not_stored = "no rule gives a lifetime, and that of Cache-Control is 0";
    return terms;
}

const char *freshness_decide(const struct answer_terms *terms, struct sharing_policy policy, uint64_t now_ms,
                             struct freshness *freshness)
{
    bool follows_rules = policy.has_ttl && !terms->says_no_store;
    *freshness = follows_rules ? FRESHNESS_UNLIMITED : terms->freshness;
    if (follows_rules && policy.is_public)
        freshness_add(freshness, CACHE_PUBLIC);
    if (policy.is_private)
        freshness_add(freshness, CACHE_PRIVATE);
    if (policy.ttl_ms != UINT64_MAX) {
        freshness_add(freshness, CACHE_MAX_AGE);
        freshness->max_age_until_ms = MIN(freshness->max_age_until_ms, now_ms + policy.ttl_ms);
        freshness->until_ms = MIN(freshness->until_ms, now_ms + policy.ttl_ms);
    }
    if (!follows_rules && terms->why_not_stored)
        return terms->why_not_stored;
    return policy.ttl_ms == 0 ? "a rule's ttl is 0" : NULL;
}

static uint64_t seconds_left(uint64_t until_ms, uint64_t now_ms)
{
    return until_ms > now_ms ? (until_ms - now_ms + 999) / 1000 : 0;
}

void freshness_write(const struct freshness *freshness, uint64_t now_ms, struct buffer *out)
{
    static const enum cache_directive order[] = {
        CACHE_MAX_AGE,   CACHE_S_MAXAGE,        CACHE_STALE_WHILE_REVALIDATE,
        CACHE_NO_CACHE,  CACHE_MUST_REVALIDATE, CACHE_PROXY_REVALIDATE,
        CACHE_PRIVATE,   CACHE_PUBLIC,          CACHE_NO_TRANSFORM,
        CACHE_IMMUTABLE, CACHE_STALE_IF_ERROR,
    };
    const uint64_t seconds[CACHE_DIRECTIVE_COUNT] = {
        [CACHE_MAX_AGE] = seconds_left(freshness->max_age_until_ms, now_ms),
        [CACHE_S_MAXAGE] = seconds_left(freshness->until_ms, now_ms),
        [CACHE_STALE_WHILE_REVALIDATE] = freshness->stale_while_revalidate_s,
        [CACHE_STALE_IF_ERROR] = freshness->stale_if_error_s,
    };
    size_t start = out->len;
    for (size_t i = 0; i < COUNT_OF(order) && !freshness_has(freshness, CACHE_NO_STORE); i++) {
        enum cache_directive directive = order[i];
        if (!freshness_has(freshness, directive) ||
            (directive == CACHE_PUBLIC && freshness_has(freshness, CACHE_PRIVATE)))
            continue;
        buffer_append(out, out->len > start ? STR(",") : STR(""));
        buffer_append(out, cache_directives[directive].name);
        if (cache_directives[directive].has_seconds) {
            buffer_append_char(out, '=');
            buffer_append_decimal(out, seconds[directive]);
        }
    }
    if (out->len == start)
        buffer_append(out, cache_directives[CACHE_NO_STORE].name);
}
