#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/http/media.h"

#define GRAPHQL "application/graphql-response+json"

static void accept_chooses_the_response_type(void **state)
{
    (void)state;
    static const struct {
        const char *first, *second; /* Accept lines, or NULL */
        enum response_media expected;
    } rows[] = {
        { NULL, NULL, MEDIA_JSON },
        { "", NULL, MEDIA_JSON },
        { "*/*", NULL, MEDIA_JSON },
        { "Application/*", NULL, MEDIA_JSON },
        { GRAPHQL, NULL, MEDIA_GRAPHQL_RESPONSE },
        { GRAPHQL ", application/json", NULL, MEDIA_GRAPHQL_RESPONSE },
        { "application/json, " GRAPHQL, NULL, MEDIA_JSON },
        { "application/json;q=0.9, " GRAPHQL ";charset=utf-8", NULL, MEDIA_GRAPHQL_RESPONSE },
        { GRAPHQL ";q=0.45, application/json ; Q=0.5", NULL, MEDIA_JSON },
        { "*/*, " GRAPHQL, NULL, MEDIA_GRAPHQL_RESPONSE },
        { "*/*, application/json;q=0", NULL, MEDIA_GRAPHQL_RESPONSE },
        { "text/html, *; q=.2, */*; q=.2", NULL, MEDIA_JSON },
        { "multipart/mixed;deferSpec=20220824,application/json", NULL, MEDIA_JSON },
        { "text/html", GRAPHQL, MEDIA_GRAPHQL_RESPONSE },
        { "text/html", NULL, MEDIA_UNACCEPTABLE },
        { "application/json;q=0.000", NULL, MEDIA_UNACCEPTABLE },
        { "text/plain;note=\",application/json,\"", NULL, MEDIA_UNACCEPTABLE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct http_header lines[2];
        struct http_headers headers = { lines, 0 };
        if (rows[i].first)
            lines[headers.count++] = (struct http_header){ STR("Accept"), str_from(rows[i].first) };
        if (rows[i].second)
            lines[headers.count++] = (struct http_header){ STR("accept"), str_from(rows[i].second) };
        if (media_negotiate(headers) != rows[i].expected)
            fail_msg("row %zu: expected %d, got %d", i, rows[i].expected, media_negotiate(headers));
    }
}

static void content_types_are_told_apart(void **state)
{
    (void)state;
    static const struct {
        const char *type;
        bool is_json, is_safelisted;
    } rows[] = {
        { "application/json", true, false },
        { "Application/JSON ; Charset=\"UTF-8\"", true, false },
        { GRAPHQL, true, false },
        { "application/json; charset=utf-16", false, false },
        { "application/jsonp", false, false },
        { "application/graphql", false, false },
        { "", false, true },
        { "TEXT/plain; application/json", false, true },
        { "multipart/form-data; boundary=x", false, true },
        { "application/x-www-form-urlencoded", false, true },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct str type = str_from(rows[i].type);
        if (media_is_json(type) != rows[i].is_json || media_is_safelisted(type) != rows[i].is_safelisted)
            fail_msg("%s: JSON %d, safelisted %d", rows[i].type, media_is_json(type),
                     media_is_safelisted(type));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accept_chooses_the_response_type),
        cmocka_unit_test(content_types_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
