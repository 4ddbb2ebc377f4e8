#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/base/temporary_file.h"
#include "tests/unit/router/config/loading.h"

static const char *config_with(const char *value)
{
    static char yaml[512];
    (void)snprintf(yaml, sizeof yaml, "progressive_override:\n  enabled_labels: ['%s']", value);
    return yaml;
}

static void expect_expansion(const char *value, const char *expected)
{
    struct config *config = load_config_or_fail(config_with(value));
    assert_string_equal(config->enabled_labels.items[0].ptr, expected);
    config_free(config);
}

static void expands_variables(void **state)
{
    (void)state;
    static const struct {
        const char *value, *expected;
    } cases[] = {
        { "${env.WORD}", "one" },
        { "a${env.WORD}b${env.WORD}", "aonebone" },
        { "${env.WORD:-two}", "one" },
        { "${env.UNSET:-http://a:1/b}", "http://a:1/b" },
        { "${env.UNSET:-}", "" },
        { "${env.EMPTY:-two}", "two" },
        { "${env.EMPTY}", "" },
        { "${env.UNSET:-${env.UNSET:-${env.WORD}}}!", "one!" },
        { "${env.WORD:-${env.UNSET}}", "one" },
        { "${env.TRICKY}", "${env.WORD} $$ a: [b" },
        { "$${env.WORD} $$$$", "${env.WORD} $$" },
        { "^a$|$b$", "^a$|$b$" },
        { "${file./no/such/file:-two}", "two" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_expansion(cases[i].value, cases[i].expected);
}

static void expands_files(void **state)
{
    (void)state;
    static const struct {
        const char *content, *expected;
    } cases[] = {
        { "secret", "secret" },
        { "secret\n", "secret" },
        { "\xef\xbb\xbfsecret\r\n", "secret" },
        { "two\nlines\n", "two\nlines\n" },
        { "", "" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct temporary_file file = temporary_file_with(str_from(cases[i].content));
        char value[128];
        (void)snprintf(value, sizeof value, "${file.%s:-unused}", file.path);
        expect_expansion(value, cases[i].expected);
        close(file.fd);
    }
}

static void says_what_cannot_be_expanded(void **state)
{
    (void)state;
    expect_config_error(config_with("${env.UNSET}"), "2:20: The environment variable \"UNSET\" is not set.");
    expect_config_error(config_with("${WORD}"), "Cannot expand \"WORD\". Write ${env.NAME}");
    expect_config_error(config_with("${env.WORD"), "is not closed");
    expect_config_error(config_with("${file./no/such/file}"), "\"/no/such/file\": Cannot read the file");
    expect_config_error(config_with("${file./:-two}"), "Is a directory");
    expect_config_error(config_with("${file./dev/zero}"), "larger than the limit");
    expect_config_error("supergraph: {workers: '${env.WORD}'}", "must be a whole number, but is \"one\"");
}

static void honours_apollos_variables(void **state)
{
    (void)state;
    setenv("STAGING_WORD", "three", 1);
    setenv("APOLLO_ROUTER_CONFIG_ENV_PREFIX", "STAGING", 1);
    setenv("APOLLO_ROUTER_CONFIG_SUPPORTED_MODES", "env", 1);
    expect_expansion("${env.WORD}", "three");
    expect_config_error(config_with("${file./dev/null}"), "does not allow \"file\"");
    unsetenv("APOLLO_ROUTER_CONFIG_ENV_PREFIX");
    unsetenv("APOLLO_ROUTER_CONFIG_SUPPORTED_MODES");
}

int main(void)
{
    clearenv();
    setenv("WORD", "one", 1);
    setenv("EMPTY", "", 1);
    setenv("TRICKY", "${env.WORD} $$ a: [b", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expands_variables),
        cmocka_unit_test(expands_files),
        cmocka_unit_test(says_what_cannot_be_expanded),
        cmocka_unit_test(honours_apollos_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
