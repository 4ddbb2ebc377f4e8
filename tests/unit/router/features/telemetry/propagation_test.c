#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "router/features/telemetry/propagation.h"

#define HIGH "4bf92f3577b34da6"
#define LOW "a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define ZEROES "0000000000000000"
#define IDS HIGH LOW "-" SPAN
#define ROOT "x-amzn-trace-id Root=1-4bf92f35-77b34da6" LOW
#define DATADOG "x-datadog-trace-id 18446744073709551615\nx-datadog-parent-id 7\n"

/* Each line is a name, a space and a value. */
static struct http_headers parse_headers(struct str lines, struct arena *arena)
{
    struct http_headers headers = { 0 };
    while (lines.len > 0) {
        struct str value = str_cut(&lines, '\n');
        struct str name = str_cut(&value, ' ');
        assert_true(http_headers_append(&headers, arena, name, value));
    }
    return headers;
}

static void reads_each_format(void **state)
{
    (void)state;
    /* The result is as in B3, with "?" where the sampler decides; or empty. */
    static const struct {
        const char *headers, *expected;
    } cases[] = {
        { "b3 " IDS "-1-" SPAN, IDS "-1" },
        { "B3 " IDS "-d", IDS "-d" },
        { "b3 " LOW "-" SPAN, ZEROES LOW "-" SPAN "-?" },
        { "b3 " HIGH LOW, "" },
        { "b3 " ZEROES "-" SPAN "-1", "" },
        { "b3 " HIGH LOW "-" ZEROES "-1", "" },
        { "b3 0" IDS "-1", "" },
        { "b3 junk\nX-B3-TraceId " HIGH LOW "\nX-B3-SpanId " SPAN "\nX-B3-Sampled false", IDS "-0" },
        { "x-b3-traceid " HIGH LOW "\nx-b3-spanid " SPAN "\nx-b3-flags 1", IDS "-d" },
        { "x-b3-traceid " HIGH LOW "\nx-b3-sampled 1", "" },
        { DATADOG "x-datadog-sampling-priority -1", ZEROES "ffffffffffffffff-0000000000000007-0" },
        { DATADOG "x-datadog-tags a=b,_dd.p.tid=" HIGH, HIGH "ffffffffffffffff-0000000000000007-?" },
        { "x-datadog-trace-id 18446744073709551616", "" },
        { "x-datadog-trace-id -1", "" },
        { ROOT ";Sampled=1; Parent=" SPAN ";Lineage=a:1", IDS "-1" },
        { ROOT ";Sampled=?", HIGH LOW "-" ZEROES "-?" },
        { ROOT "0", "" },
        { "x-amzn-trace-id Root=2-4bf92f35-77b34da6" LOW, "" },
        { "uber-trace-id abc:7:0:3", ZEROES "0000000000000abc-0000000000000007-d" },
        { "uber-trace-id " HIGH LOW "%3A" SPAN "%3a0%3A0", IDS "-0" },
        { "uber-trace-id abc:7:0", "" },
        { "uber-trace-id abc:7:0:1:1", "" },
        { ROOT "\ntraceparent 00-" LOW HIGH "-" SPAN "-01", LOW HIGH "-" SPAN "-1" },
        { "own 4BF92F35-77b3-4da6-a3ce-929d0e0e4736\ntraceparent 00-" IDS "-00", IDS "-0" },
        { "own 1\ntraceparent 00-" IDS "-00", ZEROES "0000000000000001-" ZEROES "-?" },
        { "own 0" HIGH LOW, "" },
        { "own request-1", "" },
    };
    const struct propagation all = { ~0U, .header_name = STR("own") };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct buffer actual = buffer_in(&arena);
        struct trace_context c;
        if (propagation_read(&all, parse_headers(str_from(cases[i].headers), &arena), &arena, &c))
            buffer_format(&actual, "%016llx%016llx-%016llx-%c", (unsigned long long)c.trace_id.high,
                          (unsigned long long)c.trace_id.low, (unsigned long long)c.span_id,
                          c.is_undecided ? '?'
                          : c.is_debug   ? 'd'
                                         : '0' + c.flags);
        if (!str_equal(buffer_str(&actual), str_from(cases[i].expected)))
            fail_msg("%s gave %.*s", cases[i].headers, STR_ARG(buffer_str(&actual)));
        arena_free(&arena);
    }
}

static void passes_on_what_a_format_adds(void **state)
{
    (void)state;
    static const struct {
        unsigned format;
        const char *headers, *name, *expected;
    } cases[] = {
        { PROPAGATE_B3_MULTI, "b3 0", "x-b3-sampled", "0" },
        { PROPAGATE_B3_MULTI, "b3 " IDS "-d", "x-b3-flags", "1" },
        { PROPAGATE_B3_MULTI, "b3 " IDS "-d", "x-b3-sampled", "" },
        { PROPAGATE_B3_MULTI, "b3 " IDS "-d", "b3", "" },
        { PROPAGATE_JAEGER, "uber-trace-id " HIGH LOW ":" SPAN ":1:3", "uber-trace-id",
          HIGH LOW ":" SPAN ":0:3" },
        { PROPAGATE_DATADOG, DATADOG "x-datadog-sampling-priority 2", "x-datadog-sampling-priority", "2" },
        { PROPAGATE_DATADOG, DATADOG "x-datadog-origin rum", "x-datadog-origin", "rum" },
        { PROPAGATE_DATADOG, DATADOG, "x-datadog-tags", "" },
        { PROPAGATE_DATADOG, DATADOG "x-datadog-tags _dd.p.dm=-4,_dd.p.tid=" HIGH, "x-datadog-tags",
          "_dd.p.tid=" HIGH ",_dd.p.dm=-4" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        const struct propagation one = { .formats = cases[i].format };
        struct http_headers given = parse_headers(str_from(cases[i].headers), &arena), sent = given;
        struct trace_context context;
        assert_int_equal(propagation_read(&one, given, &arena, &context), cases[i].format);
        assert_true(propagation_write(&one, &context, given, &arena, &sent));
        struct str actual = http_headers_value(sent, str_from(cases[i].name));
        if (!str_equal(actual, str_from(cases[i].expected)))
            fail_msg("%s gave %s: %.*s", cases[i].headers, cases[i].name, STR_ARG(actual));
        arena_free(&arena);
    }
}

static void keeps_valid_baggage_within_its_bounds(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    struct http_headers given =
        parse_headers(STR("Baggage a = 1 ;p;q=2 , ,b,c=\"x\",d=x y,=1,e=\nbaggage f=a=b,g=\xc3\xa9"), &arena);
    assert_true(str_equal(baggage_read(given, &arena), STR("a = 1 ;p;q=2,e=,f=a=b")));

    struct buffer text = buffer_in(&arena);
    buffer_format(&text, "baggage long=%0*d", BAGGAGE_MAX_BYTES, 0);
    for (int i = 0; i < 2 * BAGGAGE_MAX_MEMBERS; i++)
        buffer_append(&text, STR(",a=1"));
    assert_int_equal(baggage_read(parse_headers(buffer_str(&text), &arena), &arena).len,
                     4 * BAGGAGE_MAX_MEMBERS - 1);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_format),
        cmocka_unit_test(passes_on_what_a_format_adds),
        cmocka_unit_test(keeps_valid_baggage_within_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
