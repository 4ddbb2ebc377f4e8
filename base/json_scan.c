#include "base/json_scan.h"

#include "base/utf8.h"

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_COUNT = 0x400, IS_HEX = 0x10 };

static const char unescaped[256] = {
    ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
};

/* Each digit's value, with IS_HEX set. */
static const uint8_t hex_digits[256] = {
    ['0'] = 0x10, 0x11, 0x12, 0x13, 0x14, 0x15,         0x16, 0x17, 0x18, 0x19, ['A'] = 0x1a,
    0x1b,         0x1c, 0x1d, 0x1e, 0x1f, ['a'] = 0x1a, 0x1b, 0x1c, 0x1d, 0x1e, 0x1f,
};

static inline unsigned hex_digit(const char *at, int index)
{
    return hex_digits[(uint8_t)at[index]];
}

static inline bool is_unit_escape(const char *at)
{
    return at[0] == '\\' && at[1] == 'u' &&
           (hex_digit(at, 2) & hex_digit(at, 3) & hex_digit(at, 4) & hex_digit(at, 5)) != 0;
}

static uint32_t unit_of(const char *at)
{
    uint32_t unit = 0;
    for (int i = 2; i < 6; i++)
        unit = unit << 4 | (hex_digit(at, i) ^ IS_HEX);
    return unit;
}

static const char *scan_escape(const char *at, uint32_t *code_point)
{
    *code_point = (uint8_t)unescaped[(uint8_t)at[1]];
    if (*code_point)
        return at + 2;
    if (!is_unit_escape(at))
        return NULL;
    *code_point = unit_of(at);
    uint32_t high = *code_point - HIGH_SURROGATE;
    if (high >= 2 * SURROGATE_COUNT)
        return at + 6;
    if (high >= SURROGATE_COUNT || !is_unit_escape(at + 6))
        return NULL;
    uint32_t low = unit_of(at + 6) - LOW_SURROGATE;
    *code_point = 0x10000 + high * SURROGATE_COUNT + low;
    return low < SURROGATE_COUNT ? at + 12 : NULL;
}

const char *json_scan_string_rest(const char *at)
{
    for (;;) {
        uint32_t code_point;
        if (*at == '"')
            return at + 1;
        if (*at != '\\') {
            const char *stop = (uint8_t)*at < 0x80 ? simd_skip_plain(at) : simd_skip_text(at);
            if (stop == at)
                return NULL;
            at = stop;
        } else if (unescaped[(uint8_t)at[1]]) {
            at = simd_skip_plain(at + 2);
        } else if (is_unit_escape(at) && hex_digit(at, 2) != (IS_HEX | 0xd)) {
            at += 6;
        } else if (!(at = scan_escape(at, &code_point))) {
            return NULL;
        }
    }
}

const char *json_scan_decode(const char *at, char *out, size_t *len, const char **fault)
{
    const char *first = out;
    for (at++;;) {
        const char *stop = simd_skip_plain(at);
        if ((uint8_t)*stop >= 0x80)
            stop = simd_skip_text(stop);
        if (out != at)
            memmove(out, at, (size_t)(stop - at));
        out += stop - at;
        if (*stop == '"') {
            *len = (size_t)(out - first);
            return stop + 1;
        }
        uint32_t code_point;
        at = *stop == '\\' ? scan_escape(stop, &code_point) : NULL;
        if (!at) {
            *fault = stop;
            return NULL;
        }
        out += utf8_encode(code_point, out);
    }
}

const char *json_scan_escaped_text(const char *at, struct buffer *scratch, struct str *text)
{
    const char *end = json_scan_string(at);
    if (!end || !buffer_reserve(scratch, (size_t)(end - at)))
        return NULL;
    text->ptr = scratch->data;
    return json_scan_decode(at, scratch->data, &text->len, &end);
}

static const char *scan_digits(const char *at)
{
    if (!json_is_digit(*at))
        return NULL;
    while (json_is_digit(*at))
        at++;
    return at;
}

const char *json_scan_number(const char *at)
{
    at = json_scan_integer(at);
    if (at && *at == '.')
        at = scan_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = scan_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *scan_value(const char *at, unsigned depth_left);

static const char *scan_container(const char *at, char closing, unsigned depth_left)
{
    if (depth_left == 0)
        return NULL;
    for (bool more = json_scan_enter(&at, closing); more; more = json_scan_next(&at, closing)) {
        if (closing == '}')
            at = *at == '"' ? json_scan_colon(json_scan_string(at)) : NULL;
        at = at ? scan_value(at, depth_left - 1) : NULL;
    }
    return at;
}

static const char *scan_value(const char *at, unsigned depth_left)
{
    switch (*at) {
    case '"':
        return json_scan_string(at);
    case '{':
        return scan_container(at, '}', depth_left);
    case '[':
        return scan_container(at, ']', depth_left);
    case 't':
    case 'f':
        return json_scan_boolean(at);
    case 'n':
        return json_starts_null(at) ? at + 4 : NULL;
    default:
        return json_scan_number(at);
    }
}

const char *json_scan_value(const char *at)
{
    return scan_value(at, JSON_SCAN_MAX_DEPTH);
}
