#include "base/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/diag.h"
#include "base/json_scan.h"

enum { MAX_DEPTH = 3 };

static void assert_text(struct str got, struct str expected)
{
    if (!str_equal(got, expected))
        fail_msg("expected %.*s, got %.*s", STR_ARG(expected), STR_ARG(got));
}

static void texts_are_parsed_or_refused(void **state)
{
    (void)state;
    static const struct {
        struct str text, result;
    } cases[] = {
        { STR_INIT(" null "), STR_INIT("null") },
        { STR_INIT("[ true,\tfalse ,\r\n-0.10E+400 ]"), STR_INIT("[true,false,-0.10E+400]") },
        { STR_INIT("{ \"a b\" : { }, \"\\\\\" : [ \"\\\" \" ] }"),
          STR_INIT("{\"a b\":{},\"\\\\\":[\"\\\" \"]}") },
        { STR_INIT("[[[]]]"), STR_INIT("[[[]]]") },
        { STR_INIT("[[[[]]]]"), STR_INIT("3: The JSON is nested more than 3 levels deep.") },
        { STR_INIT(""), STR_INIT("0: Expected a value, but the JSON ends here.") },
        { STR_INIT("nul"), STR_INIT("0: Expected a value in the JSON.") },
        { STR_INIT("[1,]"), STR_INIT("3: Expected a value in the JSON.") },
        { STR_INIT("[1"), STR_INIT("2: Expected \",\" or \"]\", but the JSON ends here.") },
        { STR_INIT("{a:1}"), STR_INIT("1: Expected a key in double quotes in the JSON.") },
        { STR_INIT("{\"a\" 1}"), STR_INIT("5: Expected \":\" in the JSON.") },
        { STR_INIT("1."), STR_INIT("0: Expected a well-formed number in the JSON.") },
        { STR_INIT("01"), STR_INIT("1: Unexpected text after the JSON value.") },
        { STR_INIT("1\0"), STR_INIT("1: Unexpected text after the JSON value.") },
        { STR_INIT("\"a"), STR_INIT("2: A JSON string is not closed.") },
        { STR_INIT("\"a\0\""), STR_INIT("2: A JSON string holds a control character that is not escaped.") },
        { STR_INIT("\"é\xe3\x81\""), STR_INIT("3: A JSON string is not valid UTF-8.") },
        { STR_INIT("\"\\ud83dx\""),
          STR_INIT("1: A JSON string holds an invalid escape sequence or a lone surrogate.") },
        { STR_INIT("{\"a\":1,\"\\u0061\":2}"), STR_INIT("7: Duplicate key \"a\" in a JSON object.") },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct buffer out = buffer_in(&arena);
        struct diag diag;
        const struct json_value *value = json_parse(&arena, cases[i].text, MAX_DEPTH, &diag);
        if (value)
            json_write_value(&out, value);
        else
            buffer_format(&out, "%zu: %s", diag.offset, diag.message);
        assert_text(buffer_str(&out), cases[i].result);
        arena_free(&arena);
    }
}

static void values_keep_their_text_and_their_spelling(void **state)
{
    (void)state;
    struct str text = STR("{\"k\\n\":\"a\\u00e9\\u8a9e\\ud83d\\ude00\\u0000\\/é\",\"list\":[1,2]}");
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *root = json_parse(&arena, text, MAX_DEPTH, &diag);
    assert_int_equal(root->count, 2);
    const struct json_value *string = json_member(root, STR("k\n"));
    assert_text(string->text, STR("aé語😀\0/é"));
    assert_ptr_equal(string->raw.ptr, text.ptr + 7);
    assert_text(json_member(root, STR("list"))->first->next->raw, STR("2"));
    assert_null(json_member(root, STR("k")));
    assert_null(json_member(string, STR("")));
    arena_free(&arena);
}

/* Every text of up to six of these bytes. */
static void short_numbers_are_a_subset_of_numbers(void **state)
{
    (void)state;
    static const char bytes[] = "01-.e,";
    enum { BASE = sizeof bytes - 1, LENGTH = 6, TEXTS = BASE * BASE * BASE * BASE * BASE * BASE };
    size_t accepted = 0;
    for (unsigned number = 0; number < TEXTS; number++) {
        char text[LENGTH + 1 + SIMD_PADDING] = { 0 };
        for (unsigned i = 0, rest = number; i < LENGTH; i++, rest /= BASE)
            text[i] = bytes[rest % BASE];
        const char *end = json_scan_short_number(text, true);
        const char *whole_end = json_scan_short_number(text, false);
        assert_true(!end || end == json_scan_number(text));
        assert_true(!whole_end || (whole_end == end && end == json_scan_integer(text)));
        accepted += end != NULL;
    }
    assert_true(accepted > TEXTS / 20);
}

static void a_duplicate_is_found_among_many_keys(void **state)
{
    (void)state;
    enum { KEYS = 200000 };
    struct arena arena = { 0 };
    struct buffer text = { 0 };
    struct diag diag;
    for (int i = 0; i < KEYS; i++)
        buffer_format(&text, "%c\"%d\":0", i == 0 ? '{' : ',', i);
    buffer_append_char(&text, '}');
    assert_int_equal(json_parse(&arena, buffer_str(&text), MAX_DEPTH, &diag)->count, KEYS);
    text.len--;
    buffer_append(&text, STR(",\"77\":1}"));
    assert_null(json_parse(&arena, buffer_str(&text), MAX_DEPTH, &diag));
    assert_string_equal(diag.message, "Duplicate key \"77\" in a JSON object.");
    buffer_free(&text);
    arena_free(&arena);
}

/* Every change of one byte of the variable, for each of these bytes. */
static void folded_variables_are_judged_as_any_json_is(void **state)
{
    (void)state;
    static const char bytes[] = "ab1\"\\{}[],: .e-\x80";
    static const char start[] = "{\"variables\":{\"v\":";
    static const char variable[] = "[{\"a\":-1.5, \"b\":[\"\\n\",[]],\"\\u0031\":1},"
                                   "{\"long key a, and more\":null,\"long key b, and more\":[10, 1]}]";
    size_t folded = 0, refused = 0;
    for (size_t i = 0; i < (sizeof variable - 1) * (sizeof bytes - 1) * 4; i++) {
        struct arena arena = { 0 };
        struct buffer text = buffer_in(&arena);
        buffer_format(&text, "%s%s}}", start, variable);
        /* An escaped key is left to the parser, so half of the texts have none. */
        if (i % 2)
            *(char *)memmem(text.data, text.len, "\\u", 2) = 'x';
        text.data[sizeof start - 1 + i / 4 / (sizeof bytes - 1)] = bytes[i / 4 % (sizeof bytes - 1)];
        buffer_terminate(&text);
        uint32_t max_depth = i % 4 < 2 ? 6 : 5;
        struct diag expected, got;
        const struct json_value *whole = json_parse(&arena, buffer_str(&text), max_depth, &expected);
        const struct json_value *root = json_parse_request(&arena, buffer_str(&text), max_depth, &got);
        assert_int_equal(root != NULL, whole != NULL);
        if (root) {
            const struct json_value *value = root->first->first;
            assert_text(value->raw, whole->first->first->raw);
            assert_int_equal(json_unfold(&arena, value)->count, whole->first->first->count);
            assert_non_null(json_unfold(&arena, value)->first);
            folded += !value->first;
        } else {
            assert_string_equal(got.message, expected.message);
            assert_int_equal(got.offset, expected.offset);
            refused++;
        }
        arena_free(&arena);
    }
    assert_true(folded > 100 && refused > 100);
}

static void strings_are_escaped_and_repaired(void **state)
{
    (void)state;
    struct buffer out = { 0 };
    json_write_string(&out, STR("a long run of plain text \"\\/\b\f\n\r\t\0\x1f\x7f é😀 \xff \xe3\x81"));
    assert_text(buffer_str(&out),
                STR("\"a long run of plain text \\\"\\\\/\\b\\f\\n\\r\\t\\u0000\\u001f\x7f é😀 "
                    "\xef\xbf\xbd \xef\xbf\xbd\xef\xbf\xbd\""));
    buffer_free(&out);
}

static void running_out_of_memory_is_reported(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    struct diag diag;
    memory_release_spares();
    memory_set_budget(memory_in_use());
    const struct json_value *value = json_parse(&arena, STR("[1]"), MAX_DEPTH, &diag);
    memory_set_budget(SIZE_MAX);
    assert_null(value);
    assert_int_equal(diag.kind, DIAG_OUT_OF_MEMORY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_are_parsed_or_refused),
        cmocka_unit_test(values_keep_their_text_and_their_spelling),
        cmocka_unit_test(short_numbers_are_a_subset_of_numbers),
        cmocka_unit_test(a_duplicate_is_found_among_many_keys),
        cmocka_unit_test(folded_variables_are_judged_as_any_json_is),
        cmocka_unit_test(strings_are_escaped_and_repaired),
        cmocka_unit_test(running_out_of_memory_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
