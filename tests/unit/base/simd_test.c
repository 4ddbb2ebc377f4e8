#include "base/simd.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

enum { MAX_LENGTH = 4 * SIMD_WIDTH + 3 };

/* One readable page between two that fault. */
static char *page, *page_end;

static int map_pages(void **state)
{
    (void)state;
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return -1;
    page = pages + size;
    page_end = page + size;
    return mprotect(page, size, PROT_READ | PROT_WRITE);
}

/* Runs `check` on texts of every length and alignment: at the page's start, and with only the promised
 * padding before its end. Each is followed by a NUL, and made of `filler`, cut wherever it falls. */
static void for_each_text(const char *filler, void (*check)(char *text, size_t len))
{
    for (size_t len = 0; len <= MAX_LENGTH; len++) {
        for (size_t shift = 0; shift <= SIMD_WIDTH; shift++) {
            char *text = shift == SIMD_WIDTH ? page : page_end - SIMD_PADDING - 1 - len - shift;
            memset(text + len, filler[0], SIMD_PADDING + 1);
            for (size_t i = 0; i < len; i++)
                text[i] = filler[i % strlen(filler)];
            text[len] = '\0';
            check(text, len);
        }
    }
}

static void compare_searches(const char *text)
{
    assert_ptr_equal(simd_skip_plain(text), portable_skip_plain(text));
    assert_ptr_equal(simd_skip_short_plain(text), portable_skip_short_plain(text));
    assert_ptr_equal(simd_skip_long_plain(text), portable_skip_plain(text));
    assert_int_equal(simd_find_non_digits(text).first, portable_find_non_digits(text).first);
    assert_int_equal(simd_find_non_digits(text).second, portable_find_non_digits(text).second);
    assert_ptr_equal(simd_skip_blanks(text), portable_skip_blanks(text));
    assert_ptr_equal(simd_skip_text(text), portable_skip_text(text));
}

static void compare_with_each_stop(char *text, size_t len)
{
    static const char stops[] = "\"\\\n\x1f !#\x7f\x80\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5\xff";
    compare_searches(text);
    for (size_t i = 0; i < len; i++) {
        char original = text[i];
        for (const char *stop = stops; *stop; stop++) {
            text[i] = *stop;
            compare_searches(text);
        }
        text[i] = original;
    }
}

static void searches_agree_with_their_twins(void **state)
{
    (void)state;
    static const char *const fillers[] = { "x", " ", "0123456789", "9/0:", "é", "語", "😀", "aéก한😀" };
    for (size_t i = 0; i < COUNT_OF(fillers); i++)
        for_each_text(fillers[i], compare_with_each_stop);
}

static void printable_blocks_agree_with_their_twin(void **state)
{
    (void)state;
    for (size_t len = 0; len <= 2 * SIMD_BLOCK + 1; len++) {
        char *text = memset(page_end - len, len % 2 ? ' ' : '~', len);
        assert_int_equal(simd_printable_blocks((struct str){ text, len }), len - len % SIMD_BLOCK);
        for (size_t i = 0; i < len; i++) {
            for (const char *stop = "\x1f\x7f\x80\xff"; *stop; stop++) {
                text[i] = *stop;
                assert_int_equal(simd_printable_blocks((struct str){ text, len }), i - i % SIMD_BLOCK);
                assert_int_equal(portable_printable_blocks((struct str){ text, len }), i - i % SIMD_BLOCK);
            }
            text[i] = 'x';
        }
    }
}

/* Table 3-7 of the Unicode standard, counted: the sequences that are accepted are as many as there are. */
static void all_and_only_utf8_is_skipped(void **state)
{
    (void)state;
    size_t accepted[5] = { 0 };
    for (unsigned pair = 0x8000; pair <= 0xffff; pair++) {
        for (size_t length = 2; length <= 4; length++) {
            size_t offset = SIMD_WIDTH - 4 + pair % 5;
            memset(page, 0, MAX_LENGTH);
            memset(page, 'x', offset);
            memcpy(page + offset, (char[]){ (char)(pair >> 8), (char)pair, '\x80', '\xbf' }, length);
            compare_searches(page);
            accepted[length] += simd_skip_text(page) == page + offset + length;
        }
    }
    assert_int_equal(accepted[2], 0x800 - 0x80);
    assert_int_equal(accepted[3], (0x10000 - 0x800 - 0x800) / 64);
    assert_int_equal(accepted[4], 0x100000 / 64 / 64);
}

static void every_byte_is_classed_alike(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        memset(page, 0, MAX_LENGTH);
        page[0] = (char)byte;
        bool is_plain = byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';
        assert_ptr_equal(simd_skip_plain(page), page + is_plain);
        compare_searches(page);
    }
}

static void plain_length_needs_no_padding(void **state)
{
    (void)state;
    for (size_t len = 0; len <= MAX_LENGTH; len++) {
        for (size_t stop = 0; stop <= len; stop++) {
            char *places[] = { page, page_end - len };
            for (size_t i = 0; i < COUNT_OF(places); i++) {
                memset(places[i], 'x', len);
                if (stop < len)
                    places[i][stop] = "\"\\\t\xc3"[stop % 4];
                assert_int_equal(simd_plain_length((struct str){ places[i], len }), stop);
                assert_int_equal(portable_plain_length((struct str){ places[i], len }), stop);
            }
        }
    }
}

static void compare_prefixes(char *text, size_t len)
{
    char prefix[2 * MAX_LENGTH + SIMD_PADDING];
    memset(prefix, '?', sizeof prefix);
    assert_ptr_equal(simd_copy(prefix, text, len), prefix + len);
    assert_true(len == 0 || memcmp(prefix, text, len) == 0);
    prefix[len] = '?';
    assert_true(simd_starts_with(text, prefix, len));
    assert_true(portable_starts_with(text, prefix, len));
    assert_false(simd_starts_with(text, prefix, len + MAX_LENGTH));
    assert_false(portable_starts_with(text, prefix, len + MAX_LENGTH));
    for (size_t i = 0; i < len; i++) {
        prefix[i] ^= 1;
        assert_false(simd_starts_with(text, prefix, len));
        assert_false(portable_starts_with(text, prefix, len));
        prefix[i] ^= 1;
    }
}

static void prefixes_are_copied_and_compared(void **state)
{
    (void)state;
    for_each_text("abcdefg", compare_prefixes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(searches_agree_with_their_twins),
        cmocka_unit_test(all_and_only_utf8_is_skipped),
        cmocka_unit_test(every_byte_is_classed_alike),
        cmocka_unit_test(plain_length_needs_no_padding),
        cmocka_unit_test(prefixes_are_copied_and_compared),
        cmocka_unit_test(printable_blocks_agree_with_their_twin),
    };
    return cmocka_run_group_tests(tests, map_pages, NULL);
}
