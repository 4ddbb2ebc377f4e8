#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/config/config.h"
#include "router/features/auth/settings.h"
#include "tests/unit/router/config/loading.h"

#define JWT(members) "authentication: {router: {jwt: {" members "}}}"
#define KEY_SET(members) JWT("jwks: [{url: 'file:///a', " members "}]")
#define SOURCE(members) JWT("jwks: [{url: 'file:///a'}], sources: [{" members "}]")
#define INSERT(members) "headers: {all: {request: [insert: {name: a, " members "}]}}"

static void refuses_what_could_let_more_in_than_was_meant(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *expected;
    } cases[] = {
        { JWT(""), "authentication.router.jwt needs \"jwks\"" },
        { JWT("jwks: {url: 'file:///a'}"), "jwks must be a list" },
        { JWT("jwks: [{issuers: [a]}]"), "jwks[0] needs \"url\"" },
        { JWT("jwks: [{url: /etc/jwks.json}]"), "must start with https://, http:// or file://" },
        { JWT("jwks: [{url: 'file://'}]"), "must start with https://, http:// or file://" },
        { KEY_SET("audience: a"), "Did you mean \"audiences\"?" },
        { KEY_SET("audience_claim: client_id"), "jwks[0] needs \"audiences\"" },
        { KEY_SET("audiences: a, allow_any_audience: true"), "not both" },
        { JWT("jwks: [{url: 'http://id.example/'}]"), "set allow_http: true" },
        { JWT("jwks: [{url: 'http://127.0.0.1.example/'}]"), "set allow_http: true" },
        { JWT("jwks: [{url: 'http://localhost:1@id.example/'}]"), "set allow_http: true" },
        { JWT("jwks: [{url: 'https://id.example/,http://id.example/'}]"), "set allow_http: true" },
        { JWT("jwks: [{url: 'http://localhost/,http://id.example/'}]"), "set allow_http: true" },
        { KEY_SET("issuers: ['${env.NEVER_SET_ANYWHERE:-}']"), "has an empty value" },
        { KEY_SET("algorithms: [RS256, none]"), "\"none\" is not a signature algorithm" },
        { KEY_SET("poll_interval: 0s"), "poll_interval must be at least 1ms" },
        { KEY_SET("headers: [{name: a}]"), "jwks[0].headers[0] needs \"value\"" },
        { KEY_SET("headers: [{name: a, value: \"b\\nc: d\"}]"), "cannot hold a line break" },
        { JWT("header_name: 'a b'"), "must be a header's name" },
        { JWT("header_value_prefix: 'Bearer '"), "must be one word" },
        { JWT("on_error: Ignore"), "one of Error|Continue" },
        { SOURCE("type: query, name: a"), "one of header|cookie" },
        { SOURCE("type: cookie"), "sources[0] needs \"name\"" },
        { SOURCE("type: cookie, name: a, value_prefix: b"), "Unknown key \"value_prefix\"" },
        { INSERT("from_claim: ''"), "needs the name of a claim" },
        { INSERT("from_claim: sub, value: b"), "takes \"name\" and \"value\"" },
        { "headers: {all: {response: [insert: {name: a, from_claim: sub}]}}", "Unknown key \"from_claim\"" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_config_error(cases[i].yaml, cases[i].expected);
}

static void reads_file_urls_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *path;
    } cases[] = {
        { JWT("jwks: [{url: 'file:///a%20b/%zz%00%2'}]"), "/a b/%zz%00%2" },
        { JWT("jwks: [{url: 'file://localhost/a%21'}]"), "/a!" },
        { JWT("jwks: [{url: 'file://./keys.json'}]"), "./keys.json" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = load_config_or_fail(cases[i].yaml);
        assert_string_equal(auth_settings(config)->jwt.key_sets.items[0].path.ptr, cases[i].path);
        config_free(config);
    }
}

static void takes_plain_http_on_loopback_or_when_told_to(void **state)
{
    (void)state;
    config_free(load_config_or_fail(
        JWT("jwks: [{url: 'http://LocalHost/'}, {url: 'http://127.1.2.3:1/'}, {url: 'http://[::1]:1/'}, "
            "{url: 'http://id.example/', allow_http: true}]")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_what_could_let_more_in_than_was_meant),
        cmocka_unit_test(reads_file_urls_as_people_write_them),
        cmocka_unit_test(takes_plain_http_on_loopback_or_when_told_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
