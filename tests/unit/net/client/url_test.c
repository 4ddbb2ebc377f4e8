#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "base/arena.h"
#include "base/diag.h"
#include "net/client/url.h"

static void parses_urls(void **state)
{
    (void)state;
    static const struct {
        const char *text, *parts; /* host, port, authority, target, credentials */
    } cases[] = {
        { "http://a.test", "a.test 80 a.test / " },
        { "HTTPS://a.test/graphql?x=1#top", "a.test 443 a.test /graphql?x=1 " },
        { " http://my_service:4001/graphql ", "my_service 4001 my_service:4001 /graphql " },
        { "ws://a.test/ws", "a.test 80 a.test /ws " },
        { "wss://a.test", "a.test 443 a.test / " },
        { "http://[::1]:8080/", "::1 8080 [::1]:8080 / " },
        { "http://a.test/caf\xc3\xa9", "a.test 80 a.test /caf%C3%A9 " },
        { "http://ada:p%40ss@a.test/", "a.test 80 a.test / ada:p@ss" },
        { "unix:///run/app.sock", "/run/app.sock 0 localhost / " },
        { "unix:///run/my%20app.sock?path=/graphql", "/run/my app.sock 0 localhost /graphql " },
        { "unix:///a.sock?path=%2Fa%0D%0AX:%201", "/a.sock 0 localhost /a%0D%0AX:%201 " },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct url url;
        struct diag diag;
        if (!url_parse(str_from(cases[i].text), &arena, &url, &diag))
            fail_msg("%s: %s", cases[i].text, diag.message);
        char parts[256];
        (void)snprintf(parts, sizeof parts, "%s %u %s %s %s", url.host.ptr, url.port, url.authority.ptr,
                       url.target.ptr, str_bytes(url.credentials));
        assert_string_equal(parts, cases[i].parts);
        arena_free(&arena);
    }
}

static void refuses_bad_urls(void **state)
{
    (void)state;
    static const struct {
        const char *text, *message;
    } cases[] = {
        { "", "must start with" },
        { "localhost:4001", "must start with" },
        { "ftp://a.test/", "must start with" },
        { "http://", "not valid" },
        { "http://ada:secret@a.test:99999/", "not valid" },
        { "http://a.test/a\r\nX: 1", "not valid" },
        { "http://[::1/", "not valid" },
        { "unix://", "1 to 107 bytes" },
        { "unix:///a.sock?route=/", "?path=" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct diag diag = { 0 };
        if (url_check(str_from(cases[i].text), &diag) || !strstr(diag.message, cases[i].message))
            fail_msg("%s: expected \"%s\", got \"%s\"", cases[i].text, cases[i].message, diag.message);
        assert_null(strstr(diag.message, "secret"));
    }
    struct diag diag;
    assert_true(url_check_proxy(STR("http://127.0.0.1:3128"), &diag));
    assert_false(url_check_proxy(STR("unix:///proxy.sock"), &diag));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parses_urls),
        cmocka_unit_test(refuses_bad_urls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
