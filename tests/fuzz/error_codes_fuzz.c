/* Reads any text as a subgraph's answer and as a payload, which a coprocessor may have written. The codes
 * must stay within their bounds, and account for every error. */
#include <stdlib.h>

#include "router/core/error_codes.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct error_codes codes = { .arena = &arena };
    struct payload payload = { 0 };
    buffer_append(&payload.json, (struct str){ (const char *)data, size });
    uint32_t count = payload_count_errors(&payload, &codes);
    error_codes_add_answer(&codes, buffer_str(&payload.json));
    error_codes_finish(&codes);

    uint32_t sum = 0;
    VEC_EACH (each, codes) {
        if (each.code.len > MAX_ERROR_CODE_BYTES || each.count == 0)
            abort();
        sum += each.count;
    }
    if (sum != count || codes.count > MAX_ERROR_CODES + 1 || payload_count_errors(&payload, NULL) != count)
        abort();
    buffer_free(&payload.json);
    arena_free(&arena);
    return 0;
}
