#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/config/quantity.h"

enum { REFUSED = 424242 };

static void parses_quantities(void **state)
{
    (void)state;
    static const struct {
        enum quantity_kind kind;
        const char *text;
        uint64_t expected;
    } cases[] = {
        { QUANTITY_COUNT, "0", 0 },
        { QUANTITY_COUNT, "2_000_000", 2000000 },
        { QUANTITY_COUNT, "99999999999999999999999", UINT64_MAX },
        { QUANTITY_COUNT, "", REFUSED },
        { QUANTITY_COUNT, "1.5", REFUSED },
        { QUANTITY_COUNT, "1,000", REFUSED },
        { QUANTITY_COUNT, "1 000", REFUSED },
        { QUANTITY_COUNT, "1k", REFUSED },
        { QUANTITY_BYTES, "12", 12 },
        { QUANTITY_BYTES, "400kib", 409600 },
        { QUANTITY_BYTES, "1.5 MB", 1500000 },
        { QUANTITY_BYTES, "256Mi", 268435456 },
        { QUANTITY_BYTES, "2.000", REFUSED },
        { QUANTITY_BYTES, "1MB 2KB", REFUSED },
        { QUANTITY_BYTES, "MB", REFUSED },
        { QUANTITY_MILLISECONDS, "0", 0 },
        { QUANTITY_MILLISECONDS, "500ms", 500 },
        { QUANTITY_MILLISECONDS, "0.25s", 250 },
        { QUANTITY_MILLISECONDS, "1h2m 3s", 3723000 },
        { QUANTITY_MILLISECONDS, "2 minutes", 120000 },
        { QUANTITY_MILLISECONDS, "1us", 1 },
        { QUANTITY_MILLISECONDS, "30", REFUSED },
        { QUANTITY_MILLISECONDS, "1m 30", REFUSED },
        { QUANTITY_MILLISECONDS, "-1s", REFUSED },
        { QUANTITY_MILLISECONDS, "1.2.3s", REFUSED },
        { QUANTITY_MILLISECONDS, "1 fortnight", REFUSED },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t actual;
        if (!quantity_parse(cases[i].kind, str_from(cases[i].text), &actual))
            actual = REFUSED;
        if (actual != cases[i].expected)
            fail_msg("\"%s\": expected %ju, got %ju", cases[i].text, (uintmax_t)cases[i].expected,
                     (uintmax_t)actual);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(parses_quantities) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
