#include "base/simd.h"

#include "base/utf8.h"

const char *portable_skip_text(const char *at)
{
    for (;;) {
        at = portable_skip_plain(at);
        uint32_t code;
        size_t length = (uint8_t)*at < 0x80 ? 0 : utf8_decode((struct str){ at, 4 }, &code);
        if (length == 0)
            return at;
        at += length;
    }
}

size_t portable_plain_length(struct str text)
{
    size_t length = 0;
    while (length < text.len && portable_is_plain(text.ptr[length]))
        length++;
    return length;
}

size_t portable_printable_blocks(struct str text)
{
    size_t length = 0;
    while (length < text.len && text.ptr[length] >= ' ' && text.ptr[length] <= '~')
        length++;
    return length - length % SIMD_BLOCK;
}

#ifdef SIMD_SSE2

#define EIGHT(c) c, c, c, c, c, c, c, c
#define FILL(c)                                                                                              \
    {                                                                                                        \
        EIGHT(c), EIGHT(c), EIGHT(c), EIGHT(c)                                                               \
    }

const struct simd_constants simd_constants = {
    .two = FILL(2),
    .space = FILL(' '),
    .past_space = FILL(' ' + 1),
    .quote = FILL('"'),
    .backslash = FILL('\\'),
    .comma = FILL(','),
    .point = FILL('.'),
    .bracket = FILL(']'),
    .zero = FILL('0'),
    .to_top = FILL(INT8_MAX - '9'),
    .below_digits = FILL(INT8_MAX - 10),
};

const char *simd_skip_long_plain(const char *at)
{
    return simd_has_avx2() ? simd_skip_wide_plain(at) : simd_skip_plain(at);
}

static simd_mask high_bits(simd_bytes bytes)
{
    return simd_mask_of(bytes);
}

#elif defined(SIMD_NEON)

/* Two vectors make one mask, until it shows a byte that is not plain. */
const char *simd_skip_long_plain(const char *at)
{
    for (;; at += SIMD_PADDING) {
        simd_bytes first = simd_load(at), second = simd_load(at + SIMD_WIDTH);
        simd_bytes lowest = (simd_bytes)vminq_s8((int8x16_t)(first ^ 2), (int8x16_t)(second ^ 2));
        if (simd_mask_of((lowest <= ' ') | (first == '\\') | (second == '\\')))
            return simd_skip_short_plain(at);
    }
}

static simd_mask high_bits(simd_bytes bytes)
{
    return simd_mask_of(bytes < 0);
}

#endif

#if defined(SIMD_SSE2) || defined(SIMD_NEON)

/* Lead bytes that are never allowed, or not before the byte that follows them. Comparisons are signed. */
static simd_mask forbidden_leads(simd_bytes bytes, simd_bytes next)
{
    simd_bytes below_a0 = next < (int8_t)0xa0;
    simd_bytes below_90 = next < (int8_t)0x90;
    simd_bytes bad = (bytes & (int8_t)0xfe) == (int8_t)0xc0;
    bad |= below_a0 & (bytes == (int8_t)0xe0);
    bad |= simd_without(bytes == (int8_t)0xed, below_a0);
    bad |= below_90 & (bytes == (int8_t)0xf0);
    bad |= simd_without(bytes == (int8_t)0xf4, below_90);
    return high_bits(bad | (bytes & (bytes > (int8_t)0xf4)));
}

static simd_bytes doubled(simd_bytes bytes)
{
    return (simd_bytes)((simd_unsigned_bytes)bytes + (simd_unsigned_bytes)bytes);
}

/* Lead bytes say where continuation bytes must be; the text is well formed where those are the only ones. */
const char *simd_skip_text(const char *at)
{
    enum { ONE = SIMD_MASK_BITS, TWO = 2 * ONE, THREE = 3 * ONE, ALL = SIMD_WIDTH * ONE };
    const char *start = at;
    for (simd_mask carried = 0;; at += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(at);
        simd_mask high = high_bits(bytes);
        simd_mask leads = high & high_bits(doubled(bytes));
        simd_mask leads_of_3 = leads & high_bits(doubled(doubled(bytes)));
        simd_mask leads_of_4 = leads_of_3 & high_bits(doubled(doubled(doubled(bytes))));
        simd_mask expected = carried | leads << ONE | leads_of_3 << TWO | leads_of_4 << THREE;
        simd_mask faults =
            ((expected & SIMD_ALL_BYTES) ^ high ^ leads) | forbidden_leads(bytes, simd_load(at + 1));
        simd_mask stops = (simd_plain_bytes(bytes) | high) ^ SIMD_ALL_BYTES;
        if (faults & (stops ^ (stops - 1)))
            return portable_skip_text(start);
        if (stops)
            return at + simd_first(stops);
#ifdef SIMD_SSE2
        carried = expected >> ALL;
#else
        carried = leads >> (ALL - ONE) | leads_of_3 >> (ALL - TWO) | leads_of_4 >> (ALL - THREE);
#endif
        /* Most text is plain but for a letter here and there. */
        if (!carried && portable_is_plain(at[SIMD_WIDTH])) {
            at = simd_skip_long_plain(at + SIMD_WIDTH);
            if ((uint8_t)*at < 0x80)
                return at;
            at -= SIMD_WIDTH;
        }
    }
}

size_t simd_plain_length(struct str text)
{
    if (text.len < SIMD_WIDTH)
        return portable_plain_length(text);
    size_t last = text.len - SIMD_WIDTH;
    for (size_t at = 0;; at = at + SIMD_WIDTH < last ? at + SIMD_WIDTH : last) {
        simd_mask special = simd_plain_bytes(simd_load(text.ptr + at)) ^ SIMD_ALL_BYTES;
        if (special)
            return at + simd_first(special);
        if (at == last)
            return text.len;
    }
}

size_t simd_printable_blocks(struct str text)
{
    size_t length = 0;
    for (size_t end = text.len - text.len % SIMD_BLOCK; length < end; length += SIMD_BLOCK) {
        simd_bytes printable = simd_printable_bytes(text.ptr + length);
#pragma GCC unroll 3
        for (size_t at = SIMD_WIDTH; at < SIMD_BLOCK; at += SIMD_WIDTH)
            printable &= simd_printable_bytes(text.ptr + length + at);
        if (simd_mask_of(printable) != SIMD_ALL_BYTES)
            break;
    }
    return length;
}

#endif

#ifdef SIMD_SSE2

/* Items one by one would each wait for the end of the one before. These check up to a block at a time, with a
 * bit for each byte, and go on from its last comma. They read no vector after one in which the list may end.
 */

WITH_AVX2 static ALWAYS_INLINE uint64_t bits_of(simd_wide_bytes comparison, size_t offset)
{
    return (uint64_t)simd_wide_mask_of(comparison) << offset;
}

static uint64_t bits_below(uint64_t bits)
{
    return (bits - 1) & ~bits;
}

/* Here gcc would see their values, and build them again. */
static ALWAYS_INLINE const struct simd_constants *constants(void)
{
    return (const struct simd_constants *)simd_opaque((uintptr_t)&simd_constants);
}

WITH_AVX2 static const char *skip_string_list(const char *at)
{
    const struct simd_constants *all = constants();
    for (at += 2; at[-1] == '"';) {
        uint64_t quotes = 0, commas = 0, stops = 0;
#pragma GCC unroll 2
        for (size_t offset = 0; offset < SIMD_BLOCK; offset += SIMD_PADDING) {
            simd_wide_bytes bytes = simd_load_wide(at + offset);
            quotes |= bits_of(bytes == all->quote, offset);
            commas |= bits_of(bytes == all->comma, offset);
            stops |=
                bits_of((bytes < all->space) | (bytes == all->backslash) | (bytes == all->bracket), offset);
            if (stops)
                break;
        }
        uint64_t gaps = quotes & commas >> 1 & quotes >> 2 & bits_below(stops);
        uint64_t ends = stops | (quotes & ~(gaps | gaps << 2));
        size_t end = ends ? (size_t)__builtin_ctzll(ends) : SIMD_BLOCK;
        if (gaps & gaps << 2)
            return NULL;
        if (end < SIMD_BLOCK && at[end] == '"' && at[end + 1] == ']')
            return at + end + 1;
        if (!(gaps &= bits_below(ends)))
            return NULL;
        at += SIMD_BLOCK - 1 - __builtin_clzll(gaps) + sizeof "\",\"" - 1;
    }
    return NULL;
}

WITH_AVX2 static const char *skip_number_list(const char *at, bool may_have_fractions)
{
    const struct simd_constants *all = constants();
    for (at++;;) {
        uint64_t digits = 0, zeros = 0, commas = 0, points = 0, stops = 0;
#pragma GCC unroll 2
        for (size_t offset = 0; offset < SIMD_BLOCK; offset += SIMD_PADDING) {
            simd_wide_bytes bytes = simd_load_wide(at + offset);
            simd_wide_bytes moved = simd_wide_add(bytes, all->to_top);
            digits |= bits_of(moved > all->below_digits, offset);
            zeros |= bits_of(bytes == all->zero, offset);
            commas |= bits_of(bytes == all->comma, offset);
            points |= bits_of(bytes == all->point, offset);
            stops = ~(digits | commas | points) & (uint64_t)UINT32_MAX << offset;
            if (stops)
                break;
        }
        if (!stops && !commas)
            return NULL;
        size_t end =
            stops ? (size_t)__builtin_ctzll(stops) : SIMD_BLOCK - 1 - (size_t)__builtin_clzll(commas);
        uint64_t last = (uint64_t)1 << end, starts = commas << 1 | 1;
        uint64_t runs = digits & digits >> 1;
        uint64_t faults = ((commas | points | last) & ~(digits << 1)) | (zeros & starts & runs) |
                          (may_have_fractions ? (digits + (points << 1)) & points : points);
        runs &= runs >> 2;
        faults |= runs & runs >> 4 & runs >> 6;
        if (faults & (last | (last - 1)))
            return NULL;
        if (stops)
            return at[end] == ']' ? at + end : NULL;
        at += end + 1;
    }
}

const char *simd_skip_string_list(const char *at)
{
    return simd_has_avx2() ? skip_string_list(at) : NULL;
}

const char *simd_skip_number_list(const char *at, bool may_have_fractions)
{
    return simd_has_avx2() ? skip_number_list(at, may_have_fractions) : NULL;
}

#else

const char *simd_skip_string_list(const char *at)
{
    (void)at;
    return NULL;
}

const char *simd_skip_number_list(const char *at, bool may_have_fractions)
{
    (void)at;
    (void)may_have_fractions;
    return NULL;
}

#endif
