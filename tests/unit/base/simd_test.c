#include "base/simd.h"

#include <ctype.h>
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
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
            text[len + SIMD_PADDING] = '\0';
            check(text, len);
        }
    }
}

/* What each search must give is worked out here in another way, so that a twin is never its own judge. */
static size_t plain_length(const char *text)
{
    size_t length = 0;
    while ((uint8_t)text[length] - 0x20U < 0x60 && text[length] != '"' && text[length] != '\\')
        length++;
    return length;
}

static size_t span(const char *text, char lowest, char highest)
{
    size_t length = 0;
    while (text[length] >= lowest && text[length] <= highest)
        length++;
    return length;
}

/* Table 3-7 of the Unicode standard. */
static size_t sequence_length(const uint8_t *bytes)
{
    static const struct {
        uint8_t first_lead, last_lead, first_next, last_next, length;
    } rows[] = {
        { 0xc2, 0xdf, 0x80, 0xbf, 2 }, { 0xe0, 0xe0, 0xa0, 0xbf, 3 }, { 0xe1, 0xec, 0x80, 0xbf, 3 },
        { 0xed, 0xed, 0x80, 0x9f, 3 }, { 0xee, 0xef, 0x80, 0xbf, 3 }, { 0xf0, 0xf0, 0x90, 0xbf, 4 },
        { 0xf1, 0xf3, 0x80, 0xbf, 4 }, { 0xf4, 0xf4, 0x80, 0x8f, 4 },
    };
    size_t row = 0;
    while (row < COUNT_OF(rows) && bytes[0] > rows[row].last_lead)
        row++;
    if (row == COUNT_OF(rows) || bytes[0] < rows[row].first_lead || bytes[1] < rows[row].first_next ||
        bytes[1] > rows[row].last_next)
        return 0;
    for (size_t i = 2; i < rows[row].length; i++)
        if (bytes[i] >> 6 != 2)
            return 0;
    return rows[row].length;
}

static size_t text_length(const char *text)
{
    size_t length = plain_length(text);
    for (size_t more; (more = sequence_length((const uint8_t *)text + length));)
        length += more + plain_length(text + length + more);
    return length;
}

#define assert_twins(call, expected)                                                                         \
    do {                                                                                                     \
        if (simd_##call != (expected) || portable_##call != (expected))                                      \
            fail_msg("%s of \"%s\"", #call, text);                                                           \
    } while (0)

static void compare_searches(const char *text)
{
    const char *plain_end = text + plain_length(text);
    const char *text_end = text + text_length(text);
    assert_twins(skip_plain(text), plain_end);
    assert_twins(skip_short_plain(text), MIN(plain_end, text + SIMD_PADDING));
    assert_ptr_equal(simd_skip_long_plain(text), plain_end);
    if (simd_has_avx2())
        assert_ptr_equal(simd_skip_short_wide_plain(text), MIN(plain_end, text + SIMD_PADDING));
    assert_twins(skip_text(text), text_end);
    assert_twins(skip_blanks(text), text + span(text, ' ', ' '));
    const char *quote = memchr(text, '"', SIMD_PADDING);
    assert_twins(short_length_to(text, '"'), quote ? (size_t)(quote - text) : SIMD_PADDING);
    size_t first = MIN(span(text, '0', '9'), SIMD_WIDTH);
    size_t second = MIN(first + 1 + span(text + first + 1, '0', '9'), MAX(SIMD_WIDTH, first + 1));
    assert_twins(find_non_digits(text).first, first);
    assert_twins(find_non_digits(text).second, second);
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

static void counts_of_letters_and_printables_agree_with_their_twins(void **state)
{
    (void)state;
    for (size_t place = 0; place < SIMD_WIDTH; place++) {
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            char *text = memset(page_end - SIMD_WIDTH, 'x', SIMD_WIDTH);
            text[place] = (char)byte;
            size_t letters = isalpha(byte) || byte == '-' ? SIMD_WIDTH : place;
            size_t printables = isprint(byte) ? SIMD_WIDTH : place;
            assert_true(simd_count_letters(text) == letters && portable_count_letters(text) == letters);
            assert_true(simd_count_printable(text) == printables &&
                        portable_count_printable(text) == printables);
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
        assert_int_equal(simd_common_length(text, prefix, len), i);
        prefix[i] ^= 1;
    }
}

static void prefixes_are_copied_and_compared(void **state)
{
    (void)state;
    for_each_text("abcdefg", compare_prefixes);
}

static void a_short_prefix_is_compared_in_each_place(void **state)
{
    (void)state;
    static const char text[2 * SIMD_WIDTH] = "0123456789abcdefghij";
    for (size_t len = 1; len <= SIMD_WIDTH; len++) {
        for (size_t wrong = 0; wrong <= SIMD_WIDTH; wrong++) {
            char *other = memcpy(page, text, sizeof text);
            other[wrong] = '-';
            simd_mask differences = simd_differences(other, text, false);
            assert_int_equal(simd_agree(differences, simd_places(len)), wrong >= len);
            assert_false(simd_agree(differences, SIMD_NEVER));
            assert_int_equal(simd_agree(simd_differences(other, text, true), simd_places(len)),
                             wrong >= len || wrong == 0);
        }
    }
}

/* Lists of good items, some with a byte or two changed, end at the page's end with only the promised padding.
 */
static void compare_lists(const char *pattern, const char *const items[4],
                          const char *(*skip_list)(const char *at))
{
    enum { LISTS = 20000, MAX_ITEMS = 24 };
    static const char noise[] = "\",]0.1-e \\\x80\n";
    regex_t regex;
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED), 0);
    unsigned seed = 1, clean = 0, skipped = 0;
    for (int i = 0; i < LISTS; i++) {
        char list[MAX_ITEMS * SIMD_PADDING], *end = list;
        for (int left = 1 + rand_r(&seed) % MAX_ITEMS; left > 0; left--)
            end = stpcpy(stpcpy(end, end == list ? "[" : ","), items[rand_r(&seed) % 4]);
        size_t len = (size_t)(stpcpy(end, "],\"next\":[1]") - list);
        for (int changes = i % 3; changes > 0; changes--)
            list[1 + (size_t)rand_r(&seed) % (len - 1)] = noise[(size_t)rand_r(&seed) % (sizeof noise - 1)];
        const char *closing = skip_list(strcpy(page_end - SIMD_PADDING - 1 - len, list));
        regmatch_t match;
        if (closing && (regexec(&regex, list, 1, &match, 0) != 0 ||
                        closing != page_end - SIMD_PADDING - 2 - len + match.rm_eo))
            fail_msg("%s", list);
        clean += i % 3 == 0;
        skipped += i % 3 == 0 && closing;
    }
    regfree(&regex);
    assert_int_equal(skipped, simd_has_avx2() ? clean : 0);
}

static const char *skip_integers(const char *at)
{
    return simd_skip_number_list(at, false);
}

static const char *skip_decimals(const char *at)
{
    return simd_skip_number_list(at, true);
}

#define LIST_OF(item) "^\\[" item "(," item ")*\\]"

static void only_valid_lists_are_skipped_whole(void **state)
{
    (void)state;
    compare_lists(LIST_OF("(0|[1-9][0-9]{0,8})"), (const char *[]){ "0", "10", "305", "123456789" },
                  skip_integers);
    compare_lists(LIST_OF("(0|[1-9][0-9]{0,8})(\\.[0-9]{1,9})?"),
                  (const char *[]){ "0", "0.05", "10.5", "123456789.25" }, skip_decimals);
    compare_lists(LIST_OF("\"([] !#-[^-~])*\""),
                  (const char *[]){ "\"\"", "\"a\"", "\"one, two\"", "\"a longer one, with spaces\"" },
                  simd_skip_string_list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(searches_agree_with_their_twins),
        cmocka_unit_test(all_and_only_utf8_is_skipped),
        cmocka_unit_test(every_byte_is_classed_alike),
        cmocka_unit_test(plain_length_needs_no_padding),
        cmocka_unit_test(prefixes_are_copied_and_compared),
        cmocka_unit_test(a_short_prefix_is_compared_in_each_place),
        cmocka_unit_test(only_valid_lists_are_skipped_whole),
        cmocka_unit_test(printable_blocks_agree_with_their_twin),
        cmocka_unit_test(counts_of_letters_and_printables_agree_with_their_twins),
    };
    return cmocka_run_group_tests(tests, map_pages, NULL);
}
