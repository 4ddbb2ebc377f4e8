#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "router/features/telemetry/tracing.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define VALID "00-" TRACE "-" SPAN "-01"

/* `expected` is what is sent on under that name, or NULL for nothing. */
static void expect_passed_on(struct http_headers given, struct str name, const char *expected)
{
    struct arena arena = { 0 };
    struct trace_context context;
    struct http_headers sent = { 0 };
    if (trace_context_read(given, &arena, &context))
        assert_true(trace_context_write(&context, &arena, &sent));
    const struct http_header *header = http_headers_find(sent, name);
    struct str actual = header ? header->value : STR("nothing");
    if (!str_equal(actual, str_from(expected ? expected : "nothing")))
        fail_msg("%.*s gave %.*s", STR_ARG(given.items[given.count - 1].value), STR_ARG(actual));
    arena_free(&arena);
}

static void expect_state(const char *given, const char *expected)
{
    struct http_header headers[] = { { TRACEPARENT, STR(VALID) }, { STR("TraceState"), str_from(given) } };
    expect_passed_on((struct http_headers){ headers, 2 }, TRACESTATE, expected);
    expect_passed_on((struct http_headers){ headers, 2 }, TRACEPARENT, VALID);
}

static void reads_traceparent_strictly(void **state)
{
    (void)state;
    static const struct {
        const char *given, *expected;
    } cases[] = {
        { VALID, VALID },
        { "00-" TRACE "-" SPAN "-fe", "00-" TRACE "-" SPAN "-fe" },
        { "cc-" TRACE "-" SPAN "-ff", VALID },
        { "01-" TRACE "-" SPAN "-01-more", VALID },
        { "01-" TRACE "-" SPAN "-01.more", NULL },
        { VALID "-more", NULL },
        { VALID "0", NULL },
        { "ff-" TRACE "-" SPAN "-01", NULL },
        { "0g-" TRACE "-" SPAN "-01", NULL },
        { "00-" TRACE "-" SPAN "-1", NULL },
        { "00-" TRACE "-" SPAN "-0A", NULL },
        { "00_" TRACE "-" SPAN "-01", NULL },
        { "00-" TRACE "_" SPAN "-01", NULL },
        { "00-" TRACE "-" SPAN "_01", NULL },
        { "00-4BF92F3577B34DA6A3CE929D0E0E4736-" SPAN "-01", NULL },
        { "00-00000000000000000000000000000000-" SPAN "-01", NULL },
        { "00-" TRACE "-0000000000000000-01", NULL },
        { "", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_header header = { STR("TRACEPARENT"), str_from(cases[i].given) };
        expect_passed_on((struct http_headers){ &header, 1 }, TRACEPARENT, cases[i].expected);
    }
    struct http_header twice[] = { { TRACEPARENT, STR(VALID) }, { TRACEPARENT, STR(VALID) } };
    expect_passed_on((struct http_headers){ twice, 2 }, TRACEPARENT, NULL);
}

static void reads_tracestate_strictly(void **state)
{
    (void)state;
    static const struct {
        const char *given, *expected;
    } cases[] = {
        { "a=1", "a=1" },     { ", a=1\t,,0@b_-*/= x\"y ,", "a=1,0@b_-*/= x\"y" },
        { "", NULL },         { "a=1,B=2", NULL },
        { "a=1,@b=2", NULL }, { "a=1,b", NULL },
        { "a=1,b=", NULL },   { "a=1,=2", NULL },
        { "a=1=2", NULL },    { "a =1", NULL },
        { "a=1\t2", NULL },   { "a=\xc3\xa9", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_state(cases[i].given, cases[i].expected);
}

static void bounds_tracestate(void **state)
{
    (void)state;
    static const struct {
        int members, value_bytes, kept;
    } cases[] = { { 32, 1, 32 }, { 33, 1, 0 }, { 1, 256, 1 }, { 1, 257, 0 }, { 5, 256, 3 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer given = { 0 };
        struct buffer kept = { 0 };
        for (int member = 0; member < cases[i].members; member++) {
            buffer_format(&given, "%sk%d=%0*d", member > 0 ? "," : "", member, cases[i].value_bytes, 0);
            if (member + 1 == cases[i].kept)
                buffer_append(&kept, buffer_str(&given));
        }
        assert_true(buffer_terminate(&given) && buffer_terminate(&kept));
        expect_state(given.data, kept.len > 0 ? kept.data : NULL);
        buffer_free(&given);
        buffer_free(&kept);
    }
}

static void formats_ids(void **state)
{
    (void)state;
    static const struct {
        struct trace_id id;
        enum trace_id_format format;
        const char *expected;
    } cases[] = {
        { { 0x4bf92f3577b34da6, 0xa3ce929d0e0e4736 }, TRACE_ID_HEXADECIMAL, TRACE },
        { { 0, 1 }, TRACE_ID_OPEN_TELEMETRY, "00000000000000000000000000000001" },
        { { 0x4bf92f3577b34da6, 0xa3ce929d0e0e4736 }, TRACE_ID_UUID, "4bf92f35-77b3-4da6-a3ce-929d0e0e4736" },
        { { UINT64_MAX, UINT64_MAX }, TRACE_ID_DECIMAL, "340282366920938463463374607431768211455" },
        { { 1, 0 }, TRACE_ID_DECIMAL, "18446744073709551616" },
        { { 1, UINT64_MAX }, TRACE_ID_DATADOG, "18446744073709551615" },
        { { 1, 0 }, TRACE_ID_DATADOG, "0" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[TRACE_ID_TEXT_BYTES];
        struct str actual = trace_id_format(cases[i].id, cases[i].format, text);
        if (!str_equal(actual, str_from(cases[i].expected)))
            fail_msg("expected %s, got %.*s", cases[i].expected, STR_ARG(actual));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_traceparent_strictly),
        cmocka_unit_test(reads_tracestate_strictly),
        cmocka_unit_test(bounds_tracestate),
        cmocka_unit_test(formats_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
