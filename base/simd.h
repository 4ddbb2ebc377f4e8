/* The byte loops that JSON and long headers spend their time in. This module alone uses vectors: SSE2, AVX2
 * or NEON where there is, and otherwise each function's portable twin, which always gives the same result.
 *
 * Padding: unless it says otherwise, a function may touch SIMD_PADDING bytes past the byte that it stops at,
 * or past the length that it is given. A NUL stops every search. */
#ifndef BASE_SIMD_H
#define BASE_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/str.h"

#if defined(__SSE2__) && !defined(SIMD_PORTABLE)
#define SIMD_SSE2 1
#include <emmintrin.h>
#elif defined(__AARCH64EL__) && defined(__ARM_NEON) && !defined(SIMD_PORTABLE)
#define SIMD_NEON 1
#include <arm_neon.h>
#endif

/* For the few functions of the loops over values, where the compiler's own choices were measured to be worse.
 */
#define ALWAYS_INLINE __attribute__((always_inline)) inline
#define NEVER_INLINE __attribute__((noinline))
#define NO_STACK_GUARD __attribute__((no_stack_protector)) /* only where the frame has no array */

/* A function that is WITH_AVX2 may be called only if `simd_has_avx2`. The loops over lists are compiled both
 * ways, and hand a constant `with_avx2` down to what they inline. */
#ifdef SIMD_SSE2
#define WITH_AVX2 __attribute__((target("avx2,bmi")))
#define simd_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"))
#else
#define WITH_AVX2
#define simd_has_avx2() false
#endif

enum { SIMD_WIDTH = 16, SIMD_PADDING = 32, SIMD_CACHE_LINE = 64 };

/* Skips well-formed UTF-8, up to a quote, a backslash, a control character or an ill-formed sequence. */
const char *simd_skip_text(const char *at);
const char *portable_skip_text(const char *at);

/* `simd_skip_plain` for long runs: a call, which uses AVX2 if the processor has it. */
const char *simd_skip_long_plain(const char *at);

/* Each takes the `[` of a JSON list without white space, and gives the `]` if all items are plain strings, or
 * numbers without an exponent and with at most nine digits in a row. They may give NULL even then,
 * and always do without AVX2. */
const char *simd_skip_string_list(const char *at);
const char *simd_skip_number_list(const char *at, bool may_have_fractions);

/* How many bytes at the start of `text` are plain. Needs no padding. */
size_t simd_plain_length(struct str text);
size_t portable_plain_length(struct str text);

/* The length of the whole blocks at the start of `text` that hold only printable ASCII. Needs no padding. */
enum { SIMD_BLOCK = 4 * SIMD_WIDTH };
size_t simd_printable_blocks(struct str text);
size_t portable_printable_blocks(struct str text);

/* A plain byte is ASCII that a JSON string holds as it is. */
static inline bool portable_is_plain(char c)
{
    return (signed char)c >= ' ' && c != '"' && c != '\\';
}

static inline const char *portable_skip_plain(const char *at)
{
    while (portable_is_plain(*at))
        at++;
    return at;
}

static inline const char *portable_skip_short_plain(const char *at)
{
    size_t length = 0;
    while (length < SIMD_PADDING && portable_is_plain(at[length]))
        length++;
    return at + length;
}

static inline size_t portable_short_length_to(const char *at, char c)
{
    size_t length = 0;
    while (length < SIMD_PADDING && at[length] != c)
        length++;
    return length;
}

static inline const char *portable_skip_blanks(const char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

/* The offsets of the first two bytes that are not digits. All from SIMD_WIDTH on count as such. */
struct simd_non_digits {
    size_t first, second;
};

static inline struct simd_non_digits portable_find_non_digits(const char *at)
{
    size_t first = 0;
    while (first < SIMD_WIDTH && (uint8_t)(at[first] - '0') < 10)
        first++;
    size_t second = first + 1;
    while (second < SIMD_WIDTH && (uint8_t)(at[second] - '0') < 10)
        second++;
    return (struct simd_non_digits){ first, second };
}

/* How many of SIMD_WIDTH bytes, from the first on, are printable ASCII; and are letters or dashes. */
static inline size_t portable_count_printable(const char *at)
{
    size_t count = 0;
    while (count < SIMD_WIDTH && at[count] >= ' ' && at[count] <= '~')
        count++;
    return count;
}

static inline size_t portable_count_letters(const char *at)
{
    size_t count = 0;
    while (count < SIMD_WIDTH && ((uint8_t)((at[count] | 0x20) - 'a') < 26 || at[count] == '-'))
        count++;
    return count;
}

/* How many bytes at the start are equal. Any result from `len` up means that all are. */
static inline size_t portable_common_length(const char *a, const char *b, size_t len)
{
    size_t same = 0;
    while (same < len && a[same] == b[same])
        same++;
    return same;
}

static inline bool portable_starts_with(const char *at, const char *prefix, size_t len)
{
    return portable_common_length(at, prefix, len) == len;
}

#if defined(SIMD_SSE2) || defined(SIMD_NEON)

/* C's operators work on each byte of these, and a comparison gives all ones where it holds. The instruction
 * sets differ only in how that becomes a mask, which has SIMD_MASK_BITS for each byte. */
typedef signed char simd_bytes __attribute__((vector_size(SIMD_WIDTH)));
typedef unsigned char simd_unsigned_bytes __attribute__((vector_size(SIMD_WIDTH)));

#ifdef SIMD_SSE2

typedef unsigned simd_mask;
#define SIMD_MASK_BITS 1
#define SIMD_ALL_BYTES 0xffffU
#define SIMD_PLACES SIMD_ALL_BYTES
#define SIMD_NEVER (1U << SIMD_WIDTH)

static inline simd_mask simd_mask_of(simd_bytes comparison)
{
    return (unsigned)_mm_movemask_epi8((__m128i)comparison);
}

/* gcc makes three instructions of `a & ~b` where `b` is a comparison. */
static inline simd_bytes simd_without(simd_bytes a, simd_bytes b)
{
    return (simd_bytes)_mm_andnot_si128((__m128i)b, (__m128i)a);
}

/* The place of the first byte in a mask that is not empty. */
static inline size_t simd_first(simd_mask mask)
{
    size_t place; /* the builtin's result is an int, which gcc would widen again */
    __asm__("rep bsfl %1, %k0" : "=r"(place) : "r"(mask) : "cc");
    return place;
}

static inline size_t simd_run_of_two(simd_mask first, simd_mask second)
{
    size_t place;
    __asm__("rep bsfq %1, %0" : "=r"(place) : "r"(~(uint64_t)(second << SIMD_WIDTH | first)) : "cc");
    return place;
}

#else

typedef uint64_t simd_mask;
#define SIMD_MASK_BITS 4
#define SIMD_ALL_BYTES UINT64_MAX
#define SIMD_PLACES (UINT64_MAX / 0xf) /* one bit of each byte's four */
#define SIMD_NEVER 2U

/* NEON cannot gather a bit from each byte, but one narrowing shift keeps half of each. */
static inline simd_mask simd_mask_of(simd_bytes comparison)
{
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16((uint16x8_t)comparison, 4)), 0);
}

static inline simd_bytes simd_without(simd_bytes a, simd_bytes b)
{
    return a & ~b;
}

/* The instructions give 64 for an empty mask anyway, so the condition costs nothing. */
static inline size_t simd_first(simd_mask mask)
{
    int bit = mask ? __builtin_ctzll(mask) : 64;
    return (unsigned)bit / SIMD_MASK_BITS;
}

#endif

/* How many bytes at the start are in the mask, which may be all. */
static inline size_t simd_run(simd_mask mask)
{
    return simd_first(~mask);
}

static inline simd_bytes simd_load(const char *at)
{
    simd_bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* It wraps around. */
static inline simd_bytes simd_add(simd_bytes bytes, unsigned char amount)
{
    return (simd_bytes)((simd_unsigned_bytes)bytes + amount);
}

/* Flipping bit 1 swaps the quote with the space, so that one signed comparison rules out quotes, control
 * characters and all that is not ASCII. */
static inline simd_mask simd_plain_bytes(simd_bytes bytes)
{
    return simd_mask_of(simd_without((bytes ^ 2) > ' ', bytes == '\\'));
}

#ifdef SIMD_SSE2

typedef signed char simd_wide_bytes __attribute__((vector_size(SIMD_PADDING)));

/* gcc would build each with three instructions wherever it is used. Reading it takes none. */
extern const struct simd_constants {
    simd_wide_bytes two, space, past_space, quote, backslash, comma, point, bracket, zero, to_top,
        below_digits;
} simd_constants;

WITH_AVX2 static ALWAYS_INLINE simd_wide_bytes simd_load_wide(const char *at)
{
    typedef simd_wide_bytes unaligned __attribute__((aligned(1), may_alias));
    return *(const unaligned *)at;
}

WITH_AVX2 static ALWAYS_INLINE simd_wide_bytes simd_wide_add(simd_wide_bytes a, simd_wide_bytes b)
{
    typedef unsigned char wrapping __attribute__((vector_size(SIMD_PADDING)));
    return (simd_wide_bytes)((wrapping)a + (wrapping)b);
}

WITH_AVX2 static ALWAYS_INLINE uint32_t simd_wide_mask_of(simd_wide_bytes comparison)
{
    return (uint32_t)__builtin_ia32_pmovmskb256((char __attribute__((vector_size(SIMD_PADDING))))comparison);
}

/* As `simd_skip_short_plain` and `simd_skip_plain`. */
WITH_AVX2 static inline const char *simd_skip_short_wide_plain(const char *at)
{
    simd_wide_bytes bytes = simd_load_wide(at);
    simd_wide_bytes low = simd_constants.past_space > (bytes ^ simd_constants.two);
    return at + __builtin_ia32_tzcnt_u32(simd_wide_mask_of(low | (bytes == simd_constants.backslash)));
}

WITH_AVX2 static inline const char *simd_skip_wide_plain(const char *at)
{
    for (const char *end;; at += SIMD_PADDING)
        if ((end = simd_skip_short_wide_plain(at)) - at < SIMD_PADDING)
            return end;
}

#endif

/* Skips no more than SIMD_PADDING bytes. Most strings end within them. */
static ALWAYS_INLINE const char *simd_skip_short_plain(const char *at)
{
    simd_mask first = simd_plain_bytes(simd_load(at));
#ifdef SIMD_SSE2
    /* Both at once, since the lengths of strings upset a branch. */
    return at + simd_run_of_two(first, simd_plain_bytes(simd_load(at + SIMD_WIDTH)));
#else
    if (LIKELY(first != SIMD_ALL_BYTES))
        return at + simd_run(first);
    return at + SIMD_WIDTH + simd_run(simd_plain_bytes(simd_load(at + SIMD_WIDTH)));
#endif
}

/* How many bytes come before the first `c`, up to SIMD_PADDING. A NUL does not stop it. */
static ALWAYS_INLINE size_t simd_short_length_to(const char *at, char c)
{
    simd_mask found = simd_mask_of(simd_load(at) == (signed char)c);
    if (LIKELY(found))
        return simd_first(found);
    return SIMD_WIDTH + simd_run(simd_mask_of(simd_load(at + SIMD_WIDTH) != (signed char)c));
}

static inline const char *simd_skip_plain(const char *at)
{
    for (;; at += SIMD_WIDTH) {
        simd_mask special = simd_plain_bytes(simd_load(at)) ^ SIMD_ALL_BYTES;
        if (special)
            return at + simd_first(special);
    }
}

/* Unlike a loop, it has no branch for the length of a number to upset. */
static ALWAYS_INLINE struct simd_non_digits simd_find_non_digits(const char *at)
{
    simd_mask others = ~simd_mask_of(simd_add(simd_load(at), INT8_MAX - '9') > INT8_MAX - 10);
#ifdef SIMD_SSE2
    return (struct simd_non_digits){ simd_first(others), simd_first(others & (others - 1)) };
#else
    others &= SIMD_PLACES;
    return (struct simd_non_digits){ simd_first(others), simd_first(others & (others - 1)) + !others };
#endif
}

/* Adding 1 makes DEL negative, so that one signed comparison rules out both ends. */
static inline simd_bytes simd_printable_bytes(const char *at)
{
    return simd_add(simd_load(at), 1) > ' ';
}

static inline size_t simd_count_printable(const char *at)
{
    return simd_run(simd_mask_of(simd_printable_bytes(at)));
}

static inline size_t simd_count_letters(const char *at)
{
    simd_bytes bytes = simd_load(at);
    return simd_run(simd_mask_of((simd_add(bytes | 0x20, INT8_MAX - 'z') > INT8_MAX - 26) | (bytes == '-')));
}

/* Skips spaces, and no other white space. */
static inline const char *simd_skip_blanks(const char *at)
{
    for (;; at += SIMD_WIDTH) {
        simd_mask others = simd_mask_of(simd_load(at) == ' ') ^ SIMD_ALL_BYTES;
        if (others)
            return at + simd_first(others);
    }
}

static ALWAYS_INLINE size_t simd_common_length(const char *a, const char *b, size_t len)
{
    for (size_t same = 0;;) {
        size_t matched = simd_run(simd_mask_of(simd_load(a + same) == simd_load(b + same)));
        if (LIKELY((same += matched) >= len || matched < SIMD_WIDTH))
            return same;
    }
}

/* Stops at the first difference, so `at` may be shorter than `len` if it ends in a NUL that `prefix` lacks.
 */
static ALWAYS_INLINE bool simd_starts_with(const char *at, const char *prefix, size_t len)
{
    return simd_common_length(at, prefix, len) >= len;
}

/* Compares SIMD_WIDTH bytes, for `simd_agree` to ask about any number of first ones. */
static ALWAYS_INLINE simd_mask simd_differences(const char *at, const char *expected, bool skips_first)
{
    simd_mask same = simd_mask_of(simd_load(at) == simd_load(expected));
    return ~(same | skips_first) | (SIMD_MASK_BITS > 1 ? SIMD_NEVER : 0);
}

#else

typedef unsigned simd_mask;
#define SIMD_PLACES 0xffffU
#define SIMD_NEVER (1U << SIMD_WIDTH)
#define SIMD_MASK_BITS 1

static inline simd_mask simd_differences(const char *at, const char *expected, bool skips_first)
{
    return ~0U << (skips_first + portable_common_length(at + skips_first, expected + skips_first,
                                                        SIMD_WIDTH - skips_first));
}

#define simd_skip_text portable_skip_text
#define simd_skip_long_plain portable_skip_plain
#define simd_plain_length portable_plain_length
#define simd_printable_blocks portable_printable_blocks
#define simd_skip_short_plain portable_skip_short_plain
#define simd_short_length_to portable_short_length_to
#define simd_skip_plain portable_skip_plain
#define simd_find_non_digits portable_find_non_digits
#define simd_count_printable portable_count_printable
#define simd_count_letters portable_count_letters
#define simd_skip_blanks portable_skip_blanks
#define simd_common_length portable_common_length
#define simd_starts_with portable_starts_with

#endif

/* For `simd_agree`: the first `len` bytes, from 1 to SIMD_WIDTH. With SIMD_NEVER, nothing agrees. */
static ALWAYS_INLINE simd_mask simd_places(size_t len)
{
    return SIMD_PLACES >> (SIMD_WIDTH - len) * SIMD_MASK_BITS;
}

static ALWAYS_INLINE bool simd_agree(simd_mask differences, simd_mask places)
{
    return (differences & places) == 0;
}

#ifndef SIMD_SSE2
#define simd_skip_short_wide_plain simd_skip_short_plain
#define simd_skip_wide_plain simd_skip_long_plain
#endif

/* Copies SIMD_PADDING bytes, in one vector if the caller is WITH_AVX2, and else in two. What lies past the
 * text that is meant may overlap the copy. */
static ALWAYS_INLINE void simd_copy_short(char *to, const char *from, bool with_avx2)
{
    typedef char both __attribute__((vector_size(SIMD_PADDING), aligned(1), may_alias));
    char __attribute__((vector_size(SIMD_WIDTH))) first, second;
    if (with_avx2) {
        *(both *)to = *(const both *)from;
        return;
    }
    memcpy(&first, from, sizeof first);
    memcpy(&second, from + sizeof first, sizeof second);
    memcpy(to, &first, sizeof first);
    memcpy(to + sizeof first, &second, sizeof second);
}

/* For more than SIMD_PADDING bytes. Returns `to + len`. */
static ALWAYS_INLINE char *simd_copy_long(char *to, const char *from, size_t len, bool with_avx2)
{
    enum { LONG = 256 }; /* from here, the call costs little */
    if (len > (with_avx2 ? LONG : LONG / 2))
        return (char *)memcpy(to, from, len) + len;
    simd_copy_short(to, from, with_avx2);
    for (size_t done = SIMD_PADDING; done + SIMD_PADDING < len; done += SIMD_PADDING)
        simd_copy_short(to + done, from + done, with_avx2);
    simd_copy_short(to + len - SIMD_PADDING, from + len - SIMD_PADDING, with_avx2);
    return to + len;
}

/* Returns `to + len`. */
static ALWAYS_INLINE char *simd_copy(char *to, const char *from, size_t len)
{
    if (UNLIKELY(len > SIMD_PADDING))
        return simd_copy_long(to, from, len, false);
    simd_copy_short(to, from, false);
    return to + len;
}

/* Gives `value`, without the compiler's knowing that. */
static ALWAYS_INLINE size_t simd_opaque(size_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* Asks for memory that will soon be used. Any address will do. */
static ALWAYS_INLINE void simd_prefetch_line(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile(""); /* or gcc finds that the caller has no effect, and drops it */
}

static ALWAYS_INLINE void simd_prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += SIMD_CACHE_LINE)
        simd_prefetch_line((const char *)start + offset);
}

#endif
