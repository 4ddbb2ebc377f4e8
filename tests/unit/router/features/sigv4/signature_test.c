/* The expected signatures are those that AWS publishes in its test suite for Signature Version 4. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/features/sigv4/sigv4.h"

#define UNRESERVED "-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define VANILLA "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"

enum { EXAMPLE_TIME = 1440938160, DAY_S = 24 * 60 * 60 };

static const struct {
    const char *method, *target, *signature, *token;
} cases[] = {
    { "GET", "/", VANILLA, "" },
    { "POST", "/", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b", "" },
    { "POST", "/?Param1=value1", "28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11", "" },
    { "GET", "/?Param2=value2&Param1=value1",
      "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500", "" },
    { "GET", "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1",
      "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac", "" },
    { "GET", "/?" UNRESERVED "=" UNRESERVED,
      "9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197", "" },
    { "GET", "/?ሴ=bar", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04", "" },
    { "GET", "/ሴ", "8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85", "" },
    { "GET", "/" UNRESERVED, "07ef7494c76fa4850883e2b006601f940f8a34d404d0cfa977f52a65bbf5f24f", "" },
    { "GET", "/example space/", "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "" },
    { "GET", "//example//", "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84", "" },
    { "GET", "/./example", "ef75d96142cf21edca26f06005da7988e4f8dc83a165a80865db7089db637ec5", "" },
    { "GET", "/example1/example2/../..", VANILLA, "" },
    { "GET", "/", "07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8",
      "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267" },
};

static void signatures_are_those_of_the_published_examples(void **state)
{
    (void)state;
    const struct str secret = STR("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sigv4_request request = { str_from(cases[i].method),
                                         STR("example.amazonaws.com"),
                                         str_from(cases[i].target),
                                         STR(""),
                                         STR("us-east-1"),
                                         STR("service"),
                                         .time = EXAMPLE_TIME - DAY_S };
        /* The key of the day before must not last. */
        struct sigv4_key key = { 0 };
        assert_true(sigv4_derive_key(&key, secret, &request));
        request.time = EXAMPLE_TIME;
        assert_true(sigv4_derive_key(&key, secret, &request));

        const struct aws_credentials credentials = { STR("AKIDEXAMPLE"), .token = str_from(cases[i].token) };
        struct arena arena = { 0 };
        struct http_headers headers = { 0 };
        assert_true(sigv4_sign(&request, &credentials, &key, &headers, &arena));
        struct str expected =
            arena_format(&arena,
                         "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, "
                         "SignedHeaders=host;x-amz-date%s, Signature=%s",
                         *cases[i].token ? ";x-amz-security-token" : "", cases[i].signature);
        struct str actual = http_headers_find(headers, STR("authorization"))->value;
        if (!str_equal(actual, expected))
            fail_msg("%s %s\nexpected %s\nactual   %.*s", cases[i].method, cases[i].target, expected.ptr,
                     STR_ARG(actual));
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(signatures_are_those_of_the_published_examples) };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    memory_release_spares();
    return failed;
}
