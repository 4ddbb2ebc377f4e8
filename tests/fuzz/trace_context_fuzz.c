/* Reads the first line as `traceparent` and the others as `tracestate`. What is passed on must be fit to
 * send, and must read back the same. */
#include <stdlib.h>

#include "base/arena.h"
#include "router/features/telemetry/tracing.h"
#include "tests/fuzz/fuzz.h"

static bool contexts_equal(const struct trace_context *a, const struct trace_context *b)
{
    return a->trace_id.high == b->trace_id.high && a->trace_id.low == b->trace_id.low &&
           a->span_id == b->span_id && a->flags == b->flags && str_equal(a->state, b->state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_header items[8];
    struct http_headers given = { items, 0 };
    for (struct str rest = { (const char *)data, size }; rest.len > 0 && given.count < COUNT_OF(items);
         given.count++)
        items[given.count] =
            (struct http_header){ given.count == 0 ? TRACEPARENT : TRACESTATE, str_cut(&rest, '\n') };

    struct arena arena = { 0 };
    struct trace_context context;
    struct trace_context again;
    if (trace_context_read(given, &arena, &context)) {
        struct http_headers sent = given;
        if (!trace_context_write(&context, &arena, &sent) || sent.count > 2 ||
            !trace_context_read(sent, &arena, &again) || !contexts_equal(&context, &again) ||
            !http_is_field_value(context.state) || context.state.len > TRACE_MAX_STATE_BYTES)
            abort();
    }
    arena_free(&arena);
    return 0;
}
