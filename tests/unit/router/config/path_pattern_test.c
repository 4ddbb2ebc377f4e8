#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/config/config.h"

static void patterns_match_by_segment(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches;
    } rows[] = {
        { "/", "/", true },
        { "/", "/a", false },
        { "/a", "/a/", true },
        { "/a/", "/a", true },
        { "/a", "/a//", false },
        { "/a", "/a/b", false },
        { "/{tenant}", "/x/", true },
        { "/a/{tenant}", "/a/", false },
        { "/{tenant}/api", "/x/api", true },
        { "/:tenant/api", "/x/api", true },
        { "/{tenant}/api", "//api", false },
        { "/{tenant}/api", "/x/y/api", false },
        { "/{tenant}/api", "/x", false },
        { "/api/{*rest}", "/api/x/y", true },
        { "/api/*", "/api/x", true },
        { "/api/*", "/api", false },
        { "/api/*", "/apix/y", false },
        { "/graph*", "/graphql", true },
        { "/graph*", "/graph", false },
        { "/graph*", "/grapeql", false },
        { "/graph*", "/graphql/x", false },
        { "/*", "/", true },
        { "/*", "*", false },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(path_pattern_is_valid(str_from(rows[i].pattern)));
        if (path_pattern_matches(str_from(rows[i].pattern), str_from(rows[i].path)) != rows[i].matches)
            fail_msg("%s against %s", rows[i].pattern, rows[i].path);
    }
}

static void wildcards_take_whole_segments(void **state)
{
    (void)state;
    static const char *const patterns[] = { "/api*/x", "/a*b", "/*/api", "/{*rest}/",
                                            "/a{b}",   "/{}",  "/{a",    "/{{a}}" };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (path_pattern_is_valid(str_from(patterns[i])))
            fail_msg("%s", patterns[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_by_segment),
        cmocka_unit_test(wildcards_take_whole_segments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
