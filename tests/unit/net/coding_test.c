#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "net/http/coding.h"

static const enum coding codings[] = { CODING_GZIP, CODING_DEFLATE, CODING_ZSTD };

static struct buffer numbers(size_t size)
{
    struct buffer text = { 0 };
    for (uint64_t i = 0; text.len < size; i++)
        buffer_append_decimal(&text, i * i);
    text.len = size;
    return text;
}

static void expect(enum coding coding, struct str packed, size_t max_bytes, enum coding_result expected,
                   struct str plain)
{
    struct buffer output = { 0 };
    assert_int_equal(coding_decompress(coding, packed, max_bytes, &output), expected);
    assert_true(output.len <= max_bytes + 1);
    if (expected == CODING_DONE)
        assert_true(str_equal(buffer_str(&output), plain));
    buffer_free(&output);
}

static void limits_the_size_after_decompression(void **state)
{
    (void)state;
    static const size_t sizes[] = { 1, 100, 8192, 16320, 300000 };
    for (size_t i = 0; i < COUNT_OF(codings) * COUNT_OF(sizes); i++) {
        enum coding coding = codings[i % COUNT_OF(codings)];
        struct buffer plain = numbers(sizes[i / COUNT_OF(codings)]);
        struct buffer packed = { 0 };
        assert_true(coding_compress(coding, buffer_str(&plain), &packed));
        expect(coding, buffer_str(&packed), plain.len, CODING_DONE, buffer_str(&plain));
        expect(coding, buffer_str(&packed), plain.len - 1, CODING_TOO_LARGE, STR(""));
        buffer_free(&plain);
        buffer_free(&packed);
    }
}

static void refuses_what_is_cut_short_or_followed_by_junk(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        struct buffer packed = { 0 };
        assert_true(coding_compress(codings[i], STR("{\"data\":{\"me\":null}}"), &packed));
        for (size_t length = 1; length < packed.len; length++)
            expect(codings[i], (struct str){ packed.data, length }, 100, CODING_CORRUPT, STR(""));
        buffer_append(&packed, STR("junk"));
        expect(codings[i], buffer_str(&packed), 100, CODING_CORRUPT, STR(""));
        buffer_free(&packed);
    }
}

static void reads_several_members_and_bare_deflate(void **state)
{
    (void)state;
    struct buffer once = { 0 };
    struct buffer twice = { 0 };
    assert_true(coding_compress(CODING_GZIP, STR("ab"), &once));
    buffer_append(&twice, buffer_str(&once));
    buffer_append(&twice, buffer_str(&once));
    expect(CODING_GZIP, buffer_str(&twice), 100, CODING_DONE, STR("abab"));
    /* A gzip member is ten bytes, the bare stream, and eight bytes. */
    expect(CODING_DEFLATE, (struct str){ once.data + 10, once.len - 18 }, 100, CODING_DONE, STR("ab"));
    buffer_free(&once);
    buffer_free(&twice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_the_size_after_decompression),
        cmocka_unit_test(refuses_what_is_cut_short_or_followed_by_junk),
        cmocka_unit_test(reads_several_members_and_bare_deflate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
