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

#include <immintrin.h>

__attribute__((target("avx2"))) static const char *skip_plain_with_avx2(const char *at)
{
    for (;; at += sizeof(__m256i)) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(const void *)at);
        __m256i high = _mm256_cmpgt_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(2)), _mm256_set1_epi8(' '));
        __m256i plain = _mm256_andnot_si256(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\\')), high);
        unsigned special = ~(unsigned)_mm256_movemask_epi8(plain);
        if (special)
            return at + __builtin_ctz(special);
    }
}

const char *simd_skip_long_plain(const char *at)
{
    return __builtin_cpu_supports("avx2") ? skip_plain_with_avx2(at) : simd_skip_plain(at);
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
