/* Reads lines as an answer's Cache-Control, Age and Vary. What the client is told must be fit to send, and
 * when read back must allow no more than the answer did. */
#include <stdlib.h>

#include "router/features/cache/lookup.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { NOW_MS = 5000, TTL_MS = 60000 };
    static const struct str names[] = { STR_INIT("Cache-Control"), STR_INIT("age"), STR_INIT("vary"),
                                        STR_INIT("cache-control") };
    struct http_header items[COUNT_OF(names)];
    struct http_headers headers = { items, 0 };
    for (struct str rest = { (const char *)data, size }; rest.len > 0 && headers.count < COUNT_OF(items);
         headers.count++)
        items[headers.count] = (struct http_header){ names[headers.count], str_cut(&rest, '\n') };

    struct buffer told = { 0 }, vary = { 0 };
    const struct answer_terms terms = freshness_read(headers, TTL_MS, NOW_MS);
    freshness_write(&terms.freshness, NOW_MS, &told);
    items[0] = (struct http_header){ names[0], buffer_str(&told) };
    const struct answer_terms again = freshness_read((struct http_headers){ items, 1 }, TTL_MS, NOW_MS);
    if (!http_is_field_value(buffer_str(&told)) || (terms.why_not_stored && !again.why_not_stored) ||
        (!again.why_not_stored && (again.freshness.until_ms != terms.freshness.until_ms ||
                                   freshness_has(&again.freshness, CACHE_PRIVATE) !=
                                       freshness_has(&terms.freshness, CACHE_PRIVATE))) ||
        (vary_read(headers, &vary) && !http_is_field_value(buffer_str(&vary))))
        abort();
    buffer_free(&told);
    buffer_free(&vary);
    return 0;
}
