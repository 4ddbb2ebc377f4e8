/* Checks and steps over JSON in place, without building anything.
 *
 * The text must end in a NUL followed by SIMD_PADDING readable bytes. Each scanner takes the first byte of
 * what it scans, and returns the byte after it, or NULL if it is not strictly valid. */
#ifndef BASE_JSON_SCAN_H
#define BASE_JSON_SCAN_H

#include "base/buffer.h"
#include "base/simd.h"

enum { JSON_SCAN_MAX_DEPTH = 512, JSON_SCAN_SHORT_DIGITS = 9 };

static inline bool json_is_digit(char c)
{
    return (uint8_t)(c - '0') < 10;
}

static inline bool json_is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* Never fails. */
static ALWAYS_INLINE const char *json_scan_space(const char *at)
{
    if (LIKELY((uint8_t)*at > ' '))
        return at;
    while (json_is_space(*at))
        at = (uint8_t)at[1] > ' ' ? at + 1 : simd_skip_blanks(at + 1);
    return at;
}

static inline bool json_starts_null(const char *at)
{
    return memcmp(at, "null", 4) == 0;
}

static inline const char *json_scan_boolean(const char *at)
{
    /* Without a branch on which it is. */
    static const char words[2][4] = { { 't', 'r', 'u', 'e' }, { 'a', 'l', 's', 'e' } };
    size_t is_false = *at == 'f';
    return memcmp(at + is_false, words[is_false], 4) == 0 ? at + 4 + is_false : NULL;
}

/* From anywhere between two characters of a string, past its closing quote. */
const char *json_scan_string_rest(const char *at);

static ALWAYS_INLINE const char *json_scan_string(const char *at)
{
    at = simd_skip_short_plain(at + 1);
    return LIKELY(*at == '"') ? at + 1 : json_scan_string_rest(at);
}

/* Of the strings of one field. It starts zeroed. */
struct json_usual_length {
    uint8_t bytes, changes;
};

/* Gives `len`, that of a short string. Each value must wait for the end of the last to be found, but IDs and
 * dates keep their length, and a branch on that lets the processor run ahead. Other strings would upset the
 * branch, and soon stop taking it. */
static ALWAYS_INLINE size_t json_foresee_length(size_t len, struct json_usual_length *usual)
{
    enum { MAX_CHANGES = 6, VARIES = UINT8_MAX };
    size_t foreseen = simd_opaque(usual->bytes);
    if (len == usual->bytes)
        return foreseen;
    if (UNLIKELY(usual->bytes != VARIES))
        usual->bytes = ++usual->changes < MAX_CHANGES ? (uint8_t)len : VARIES;
    return len;
}

static ALWAYS_INLINE const char *json_skip_digits(const char *at)
{
    for (size_t run = SIMD_WIDTH; run == SIMD_WIDTH; at += run)
        run = simd_find_non_digits(at).first;
    return at;
}

/* The sign and digits that start a number. */
static inline const char *json_scan_integer(const char *at)
{
    at += *at == '-';
    if (*at == '0')
        return at + 1;
    return json_is_digit(*at) ? json_skip_digits(at) : NULL;
}

const char *json_scan_number(const char *at);

/* A number without an exponent, and with at most `max_digits`, which is below SIMD_WIDTH, before any point.
 * NULL for any other, also for a valid one. */
static ALWAYS_INLINE const char *json_scan_number_within(const char *at, size_t max_digits,
                                                         bool may_have_fraction)
{
    if (UNLIKELY((uint8_t)(*at - '1') > '9' - '1')) {
        at += *at == '-';
        if (!json_is_digit(*at) || (*at == '0' && json_is_digit(at[1])))
            return NULL;
    }
    struct simd_non_digits stops = simd_find_non_digits(at);
    if (UNLIKELY(stops.first > max_digits))
        return NULL;
    const char *end = at + stops.first;
    if (may_have_fraction && *end == '.') {
        end = LIKELY(stops.second < SIMD_WIDTH) ? at + stops.second : json_skip_digits(end + 1);
        if (UNLIKELY(end[-1] == '.'))
            return NULL;
    }
    return LIKELY(*end == ',') || (*end != '.' && (*end | 0x20) != 'e') ? end : NULL;
}

/* The same for one that surely fits: in 32 bits, or if it may have a fraction, in a double. */
static ALWAYS_INLINE const char *json_scan_short_number(const char *at, bool may_have_fraction)
{
    return json_scan_number_within(at, may_have_fraction ? SIMD_WIDTH - 1 : JSON_SCAN_SHORT_DIGITS,
                                   may_have_fraction);
}

/* Any value that nests at most JSON_SCAN_MAX_DEPTH deep. Keys may repeat. */
const char *json_scan_value(const char *at);

/* The one value that a text holds, without the white space around it; empty if it holds anything else. An
 * empty text needs no padding. */
struct str json_scan_whole(struct str text);

/* Appends `text` with U+FFFD for each half of a surrogate pair and each broken UTF-8 character, which Perl
 * and Ruby make when they cut or mix strings, and terminates `out`. False if there was none, or memory ran
 * out. */
bool json_repair(struct str text, struct buffer *out);

const char *json_scan_escaped_text(const char *at, struct buffer *scratch, struct str *text);

/* A string and its content, which is padded and lies in place or, until the next call, in `scratch`. On
 * failure, `text` starts at the offending byte, or `scratch` has failed. */
static ALWAYS_INLINE const char *json_scan_text(const char *at, struct buffer *scratch, struct str *text)
{
    const char *stop = simd_skip_plain(at + 1);
    if (!LIKELY(*stop == '"'))
        return json_scan_escaped_text(at, scratch, text);
    *text = (struct str){ at + 1, (size_t)(stop - at - 1) };
    return stop + 1;
}

/* A colon with the white space around it. Accepts NULL. */
static ALWAYS_INLINE const char *json_scan_colon(const char *at)
{
    if (!at)
        return NULL;
    at = json_scan_space(at);
    return *at == ':' ? json_scan_space(at + 1) : NULL;
}

/* A key, as by `json_scan_text`, up to its value. */
static ALWAYS_INLINE const char *json_scan_key(const char *at, struct buffer *scratch, struct str *key)
{
    return *at == '"' ? json_scan_colon(json_scan_text(at, scratch, key)) : NULL;
}

/* These two loop over a list or an object, and leave `at` after it, or NULL:
 *
 *     for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'))
 *         at = json_scan_value(at); */
static inline bool json_scan_enter(const char **at, char closing)
{
    *at = json_scan_space(*at + 1);
    if (**at != closing)
        return true;
    ++*at;
    return false;
}

static ALWAYS_INLINE bool json_scan_next(const char **at, char closing)
{
    const char *next = *at;
    if (!next)
        return false;
    if (UNLIKELY(*next != ',' && *next != closing))
        next = json_scan_space(next);
    if (*next == ',') {
        *at = json_scan_space(next + 1);
        return true;
    }
    *at = *next == closing ? next + 1 : NULL;
    return false;
}

/* The members of a checked value, which has none unless it is an object. Set the first two members. */
struct json_members {
    const char *object;
    struct buffer *scratch;
    struct str key, json; /* the key as by `json_scan_text` */
};

/* False at the end, or if `scratch` has failed. */
bool json_next_member(struct json_members *members);

#endif
