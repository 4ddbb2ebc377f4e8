/* Reads Cache-Control (RFC 9111, section 5.2). Directives that are not known are dropped. */
#ifndef NET_HTTP_CACHE_CONTROL_H
#define NET_HTTP_CACHE_CONTROL_H

#include "net/http/headers.h"

enum cache_directive {
    CACHE_NO_STORE,
    CACHE_PUBLIC,
    CACHE_PRIVATE,
    CACHE_NO_CACHE,
    CACHE_MAX_AGE,
    CACHE_S_MAXAGE,
    CACHE_MUST_REVALIDATE,
    CACHE_PROXY_REVALIDATE,
    CACHE_NO_TRANSFORM,
    CACHE_IMMUTABLE,
    CACHE_STALE_WHILE_REVALIDATE,
    CACHE_STALE_IF_ERROR,
    CACHE_DIRECTIVE_COUNT,
};

extern const struct cache_directive_info {
    struct str name;
    bool has_seconds;
    bool is_permission; /* of several answers, it holds only if each grants it */
} cache_directives[CACHE_DIRECTIVE_COUNT];

struct cache_control {
    bool is_present[CACHE_DIRECTIVE_COUNT];
    uint32_t seconds[CACHE_DIRECTIVE_COUNT]; /* the least; what is not a number counts as 0 */
    bool is_known;                           /* some directive is */
    bool is_malformed;
    bool has_plain_no_cache; /* one that names no fields */
};

/* Of all the Cache-Control lines among the headers. */
struct cache_control cache_control_parse(struct http_headers headers);

/* Adds the directive, or lowers its seconds. */
void cache_control_restrict(struct cache_control *control, enum cache_directive directive, uint32_t seconds);

/* False, with `seconds` 0, if it is not a number. It stops at INT32_MAX. */
bool cache_control_seconds(struct str text, uint32_t *seconds);

#endif
