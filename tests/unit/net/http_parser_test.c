#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "net/http/parser.h"
#include "tests/unit/net/http_listing.h"

struct row {
    const char *name;
    struct str bytes;
    const char *listing;    /* if it is accepted */
    enum http_result fault; /* otherwise */
};

#define GOOD(name, bytes, listing)                                                                           \
    {                                                                                                        \
        name, STR_INIT(bytes), listing, HTTP_DONE                                                            \
    }
#define BAD(name, bytes, fault)                                                                              \
    {                                                                                                        \
        name, STR_INIT(bytes), NULL, fault                                                                   \
    }

#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define CHUNKED_LISTING "POST /? [Host=h] [Transfer-Encoding=chunked] keep "
#define X8 "xxxxxxxx"
#define X64 X8 X8 X8 X8 X8 X8 X8 X8
#define X512 X64 X64 X64 X64 X64 X64 X64 X64

static const struct row requests[] = {
    GOOD("query string", "GET /a?b=c?d HTTP/1.1\r\nHost: h\r\n\r\n", "GET /a?b=c?d [Host=h] keep <>"),
    GOOD("body, then more", POST "content-LENGTH: 002\r\n\r\nabcd",
         "POST /? [Host=h] [content-LENGTH=002] keep <ab>cd"),
    GOOD("blank lines first", "\r\n\r\n" POST "\r\n", "POST /? [Host=h] keep <>"),
    GOOD("white space", POST "A:\r\nB: \t x\ty \r\nC:Zo\xc3\xab\r\n\r\n",
         "POST /? [Host=h] [A=] [B=x\ty] [C=Zo\xc3\xab] keep <>"),
    GOOD("absolute target", "GET HTTP://h:1/a?b/ HTTP/1.1\r\nHost: h\r\n\r\n", "GET /a?b/ [Host=h] keep <>"),
    GOOD("absolute, no path", "GET https://h?b HTTP/1.1\r\nHost: h\r\n\r\n", "GET /?b [Host=h] keep <>"),
    GOOD("asterisk", "OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", "OPTIONS *? [Host=h] keep <>"),
    GOOD("1.0", "GET / HTTP/1.0\r\n\r\n", "GET /? close <>"),
    GOOD("1.0 keep-alive", "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n",
         "GET /? [Connection=Keep-Alive] keep <>"),
    GOOD("1.0 ignores Expect", "GET / HTTP/1.0\r\nExpect: 100-continue\r\n\r\n",
         "GET /? [Expect=100-continue] close <>"),
    GOOD("close in a list", POST "Connection: TE, Close\r\n\r\n",
         "POST /? [Host=h] [Connection=TE, Close] close <>"),
    GOOD("expectation", POST "Expect: 100-Continue\r\n\r\n",
         "POST /? continue [Host=h] [Expect=100-Continue] keep <>"),
    GOOD("equal lengths", POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
         "POST /? [Host=h] [Content-Length=1] [Content-Length=1] keep <a>"),
    GOOD("chunks", CHUNKED "1\r\na\r\n00A\r\n\r\n0\r\n\r\nbcd\r\n0\r\n\r\nrest",
         CHUNKED_LISTING "<a\r\n0\r\n\r\nbcd>rest"),
    GOOD("extensions, trailers", CHUNKED "1 ;a=\"b\"\r\nx\r\n0;c\r\nA: 1\r\nB:\r\n\r\n",
         CHUNKED_LISTING "<x>"),

    BAD("TLS", "\x16\x03\x01", HTTP_BAD_START_LINE),
    BAD("no version", "GET /\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("two spaces", "GET  / HTTP/1.1\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("space in target", "GET /a b HTTP/1.1\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("NUL in target", "GET /\0 HTTP/1.1\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("relative target", "GET a HTTP/1.1\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("long version", "GET / HTTP/1.10\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("HTTP/2", "PRI * HTTP/2.0\r\n\r\n", HTTP_UNSUPPORTED_VERSION),
    BAD("bare LF", POST "A: b\nC: d\r\n\r\n", HTTP_BAD_LINE_END),
    BAD("bare LF first", "\n" POST "\r\n", HTTP_BAD_LINE_END),
    BAD("bare CR", POST "A: b\rC: d\r\n\r\n", HTTP_BAD_HEADER),
    BAD("folding", POST "A: b\r\n c\r\n\r\n", HTTP_BAD_HEADER),
    BAD("space before colon", POST "A : b\r\n\r\n", HTTP_BAD_HEADER),
    BAD("no name", POST ": b\r\n\r\n", HTTP_BAD_HEADER),
    BAD("NUL in value", POST "A: " X8 "\0" X8 "\r\n\r\n", HTTP_BAD_HEADER),
    BAD("no Host", "GET / HTTP/1.1\r\n\r\n", HTTP_BAD_HOST),
    BAD("two Hosts", POST "Host: i\r\n\r\n", HTTP_BAD_HOST),
    BAD("two lengths", POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", HTTP_BAD_CONTENT_LENGTH),
    BAD("list of lengths", POST "Content-Length: 1, 1\r\n\r\n", HTTP_BAD_CONTENT_LENGTH),
    BAD("signed length", POST "Content-Length: +1\r\n\r\n", HTTP_BAD_CONTENT_LENGTH),
    BAD("empty length", POST "Content-Length:\r\n\r\n", HTTP_BAD_CONTENT_LENGTH),
    BAD("length that wraps", POST "Content-Length: 18446744073709551617\r\n\r\n", HTTP_BAD_CONTENT_LENGTH),
    BAD("both framings", POST "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n",
        HTTP_AMBIGUOUS_FRAMING),
    BAD("chunked not last", POST "Transfer-Encoding: chunked, gzip\r\n\r\n", HTTP_AMBIGUOUS_FRAMING),
    BAD("empty coding last", POST "Transfer-Encoding: chunked\r\nTransfer-Encoding:\r\n\r\n",
        HTTP_AMBIGUOUS_FRAMING),
    BAD("chunked in 1.0", "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", HTTP_AMBIGUOUS_FRAMING),
    BAD("gzip coding", POST "Transfer-Encoding: gzip, chunked\r\n\r\n", HTTP_UNSUPPORTED_CODING),
    BAD("other expectation", POST "Expect: miracle\r\n\r\n", HTTP_UNSUPPORTED_EXPECTATION),
    BAD("long URL", "GET /" X512, HTTP_START_LINE_TOO_LONG),
    BAD("large header", POST "A: " X512 "\r\n\r\n", HTTP_HEAD_TOO_LARGE),
    BAD("nine headers", POST "a:\r\nb:\r\nc:\r\nd:\r\ne:\r\nf:\r\ng:\r\nh:\r\n", HTTP_TOO_MANY_HEADERS),
    BAD("half a head", POST, HTTP_INCOMPLETE),
    BAD("no last chunk", CHUNKED "1\r\na\r\n", HTTP_INCOMPLETE),
    BAD("no chunk size", CHUNKED "\r\n", HTTP_BAD_CHUNK),
    BAD("0x size", CHUNKED "0x1\r\n", HTTP_BAD_CHUNK),
    BAD("size that wraps", CHUNKED "10000000000000001\r\n", HTTP_BAD_CHUNK),
    BAD("LF after size", CHUNKED "1\na", HTTP_BAD_CHUNK),
    BAD("LF in extension", CHUNKED "1;a\nb\r\n", HTTP_BAD_CHUNK),
    BAD("chunk too long", CHUNKED "1\r\nab\r\n", HTTP_BAD_CHUNK),
    BAD("request as trailer", CHUNKED "0\r\nGET / HTTP/1.1\r\n\r\n", HTTP_BAD_CHUNK),
};

#define OK "HTTP/1.1 200 OK\r\n"

static const struct row responses[] = {
    GOOD("length", OK "Content-Length: 2\r\n\r\n{}x", "200 [Content-Length=2] keep <{}>x"),
    GOOD("chunks", OK "Transfer-Encoding: Chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
         "200 [Transfer-Encoding=Chunked] keep <{}>"),
    GOOD("until close", OK "\r\n{}", "200 close <{}>"),
    GOOD("1.0", "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", "200 [Content-Length=0] close <>"),
    GOOD("no reason", "HTTP/1.1 502\r\n\r\n", "502 close <>"),
    GOOD("interim", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP", "103 keep <>HTTP"),
    GOOD("204 has no body", "HTTP/1.1 204 \r\nContent-Length: 1\r\n\r\nx", "204 [Content-Length=1] keep <>x"),
    BAD("JSON alone", "{\"data\":null}", HTTP_BAD_START_LINE),
    BAD("short status", "HTTP/1.1 20\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("long status", "HTTP/1.1 2000\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("status 600", "HTTP/1.1 600 X\r\n\r\n", HTTP_BAD_START_LINE),
    BAD("both framings", OK "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
        HTTP_AMBIGUOUS_FRAMING),
};

static void check_split(enum http_direction direction, const struct row *row, size_t first, size_t step)
{
    const char *expected = row->listing ? row->listing : http_result_text(row->fault);
    struct buffer actual = { 0 };
    http_list_message(direction, row->bytes, first, step, &actual);
    if (!str_equal(buffer_str(&actual), str_from(expected)))
        fail_msg("%s, split at %zu: expected \"%s\", got \"%.*s\"", row->name, first, expected,
                 STR_ARG(buffer_str(&actual)));
    buffer_free(&actual);
}

static void check_rows(enum http_direction direction, const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        check_split(direction, row, 0, 1);
        for (size_t first = 0; first <= row->bytes.len; first++)
            check_split(direction, row, first, SIZE_MAX);
    }
}

static void requests_at_every_split(void **state)
{
    (void)state;
    check_rows(LIST_REQUEST, requests, COUNT_OF(requests));
}

static void responses_at_every_split(void **state)
{
    (void)state;
    check_rows(LIST_RESPONSE, responses, COUNT_OF(responses));
}

static void a_head_may_be_exactly_as_large_as_the_limits(void **state)
{
    (void)state;
    const struct str head = STR(POST "\r\n");
    struct http_head_scanner scanner = { 0 };
    assert_int_equal(http_scan_head(&scanner, head, (struct http_head_limits){ head.len, 1 }), HTTP_DONE);
    scanner = (struct http_head_scanner){ 0 };
    assert_int_equal(http_scan_head(&scanner, head, (struct http_head_limits){ head.len - 1, 1 }),
                     HTTP_HEAD_TOO_LARGE);
}

static void chunk_extensions_are_bounded_over_the_whole_body(void **state)
{
    (void)state;
    struct http_chunked decoder = { 0 };
    char content[128];
    size_t chunks = 0;
    for (enum http_result result = HTTP_INCOMPLETE; result == HTTP_INCOMPLETE && chunks < 5000; chunks++) {
        size_t length = 0;
        struct str input = STR("1;" X64 "\r\na\r\n");
        result = http_chunked_decode(&decoder, &input, content, &length);
    }
    assert_int_equal(chunks, HTTP_CHUNKED_MAX_METADATA_BYTES / 65 + 1);
}

static void every_byte_is_classed_rightly_at_every_place(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        bool in_token = byte > ' ' && byte < 0x7f && !strchr("\"(),/:;<=>?@[\\]{}", byte);
        bool in_value = byte == '\t' || (byte >= ' ' && byte != 0x7f);
        for (size_t place = 0; place < 179; place++) {
            char text[179];
            memset(text, 'a', sizeof text);
            text[place] = (char)byte;
            struct str all = { text, sizeof text };
            assert_int_equal(http_token_length(all), in_token ? all.len : place);
            assert_int_equal(http_field_value_length(all), in_value ? all.len : place);
        }
    }
}

static void words_match_in_either_case_and_in_no_other_way(void **state)
{
    (void)state;
    const struct str word = STR("az-09+./x");
    for (size_t i = 0; i < word.len * 256; i++) {
        char text[] = "az-09+./x";
        text[i / 256] = (char)(i % 256);
        struct str changed = { text, word.len };
        if (http_is_field_value(changed))
            assert_int_equal(http_word_is(changed, word), str_equal_ignoring_case(changed, word));
    }
}

static void lists_keep_quoted_separators(void **state)
{
    (void)state;
    struct str rest = STR(" a ,, b=\"x,\\\",y\" ,c");
    struct buffer items = { 0 };
    for (struct str item; http_list_next(&rest, ',', &item);)
        buffer_format(&items, "<%.*s>", STR_ARG(item));
    assert_true(buffer_terminate(&items));
    assert_string_equal(items.data, "<a><b=\"x,\\\",y\"><c>");
    buffer_free(&items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_at_every_split),
        cmocka_unit_test(responses_at_every_split),
        cmocka_unit_test(a_head_may_be_exactly_as_large_as_the_limits),
        cmocka_unit_test(chunk_extensions_are_bounded_over_the_whole_body),
        cmocka_unit_test(every_byte_is_classed_rightly_at_every_place),
        cmocka_unit_test(words_match_in_either_case_and_in_no_other_way),
        cmocka_unit_test(lists_keep_quoted_separators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
