/* Reads lines of "name value" as a client's headers. Whatever context and baggage they have must be fit to
 * send, and must read back the same in each format. */
#include <stdlib.h>

#include "base/vec.h"
#include "router/features/telemetry/propagation.h"
#include "tests/fuzz/fuzz.h"

static void check_format(unsigned format, const struct trace_context *context, struct http_headers given,
                         struct arena *arena)
{
    const struct propagation one = { .formats = format };
    struct http_headers sent = given;
    struct trace_context again;
    if (!propagation_write(&one, context, given, arena, &sent) ||
        !propagation_read(&one, sent, arena, &again) || again.trace_id.high != context->trace_id.high ||
        again.trace_id.low != context->trace_id.low || again.span_id != context->span_id ||
        (again.flags ^ context->flags) & TRACE_SAMPLED)
        abort();
    VEC_EACH (header, sent)
        if (!http_is_field_value(header.value))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_header items[8];
    struct http_headers given = { items, 0 };
    for (struct str rest = { (const char *)data, size }; rest.len > 0 && given.count < COUNT_OF(items);) {
        struct str value = str_cut(&rest, '\n');
        struct str name = str_cut(&value, ' ');
        if (http_is_token(name) && http_is_field_value(value))
            items[given.count++] = (struct http_header){ name, str_trim(value) };
    }

    struct arena arena = { 0 };
    struct trace_context context;
    if (propagation_read(&(struct propagation){ ~0U, .header_name = STR("own") }, given, &arena, &context)) {
        context.span_id |= 1;
        context.trace_id.low |= 1; /* Datadog has no other way to name a trace */
        for (unsigned format = PROPAGATE_W3C; format < PROPAGATE_OWN_HEADER; format <<= 1)
            check_format(format, &context, given, &arena);
    }
    struct http_header baggage = { BAGGAGE, baggage_read(given, &arena) };
    if (baggage.value.len > BAGGAGE_MAX_BYTES ||
        !str_equal(baggage.value, baggage_read((struct http_headers){ &baggage, 1 }, &arena)))
        abort();
    arena_free(&arena);
    return 0;
}
