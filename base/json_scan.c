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

static inline uint32_t unit_of(const char *at)
{
    return (hex_digit(at, 2) << 12) + (hex_digit(at, 3) << 8) + (hex_digit(at, 4) << 4) + hex_digit(at, 5) -
           IS_HEX * 0x1111;
}

struct escape {
    const char *end; /* NULL if it is invalid */
    uint32_t code_point;
};

static struct escape scan_low_surrogate(const char *at, uint32_t high)
{
    uint32_t low = is_unit_escape(at) ? unit_of(at) - LOW_SURROGATE : SURROGATE_COUNT;
    bool is_pair = high < SURROGATE_COUNT && low < SURROGATE_COUNT;
    return (struct escape){ is_pair ? at + 6 : NULL, 0x10000 + high * SURROGATE_COUNT + low };
}

static ALWAYS_INLINE struct escape scan_escape(const char *at)
{
    if (!is_unit_escape(at)) {
        uint8_t character = (uint8_t)unescaped[(uint8_t)at[1]];
        return (struct escape){ character ? at + 2 : NULL, character };
    }
    uint32_t unit = unit_of(at);
    if (unit - HIGH_SURROGATE < 2 * SURROGATE_COUNT)
        return scan_low_surrogate(at + 6, unit - HIGH_SURROGATE);
    return (struct escape){ at + 6, unit };
}

const char *json_scan_string_rest(const char *at)
{
    for (;;) {
        if (*at == '"')
            return at + 1;
        if (*at != '\\') {
            const char *stop = (uint8_t)*at < 0x80 ? simd_skip_long_plain(at) : simd_skip_text(at);
            if (stop == at)
                return NULL;
            at = stop;
        } else if (unescaped[(uint8_t)at[1]]) {
            at = simd_skip_plain(at + 2);
        } else if (is_unit_escape(at) && hex_digit(at, 2) != (IS_HEX | 0xd)) {
            at += 6;
            if (*at != '\\')
                at = simd_skip_plain(at);
        } else if (!(at = scan_escape(at).end)) {
            return NULL;
        }
    }
}

const char *json_scan_escaped_text(const char *at, struct buffer *scratch, struct str *text)
{
    enum { MAX_CHARACTER_BYTES = 4 };
    scratch->len = 0;
    for (at++;;) {
        if (*at != '\\') {
            const char *stop = simd_skip_plain(at);
            if (UNLIKELY((uint8_t)*stop >= 0x80))
                stop = simd_skip_text(stop);
            size_t run = (size_t)(stop - at);
            if (!buffer_reserve(scratch, run))
                return NULL;
            size_t len = scratch->len;
            scratch->len = len + run;
            simd_copy(scratch->data + len, at, run);
            if (*stop == '"') {
                *text = (struct str){ scratch->data, len + run };
                return stop + 1;
            }
            at = stop;
        }
        struct escape escape = *at == '\\' ? scan_escape(at) : (struct escape){ 0 };
        if (!escape.end) {
            text->ptr = at;
            return NULL;
        }
        if (!buffer_reserve(scratch, MAX_CHARACTER_BYTES))
            return NULL;
        char *out = scratch->data + scratch->len;
        if (escape.code_point < 0x80) {
            scratch->len++;
            *out = (char)escape.code_point;
        } else {
            scratch->len += utf8_encode(escape.code_point, out);
        }
        at = escape.end;
    }
}

bool json_repair(struct str text, struct buffer *out)
{
    const char *end = text.ptr + text.len;
    const char *kept = text.ptr;
    for (const char *at = text.ptr; at < end;) {
        uint32_t code;
        size_t length = 1;
        bool is_broken = false;
        if (*at == '\\') {
            const char *next = scan_escape(at).end;
            is_broken = !next && is_unit_escape(at);
            length = next ? (size_t)(next - at) : is_broken ? sizeof "\\ud800" - 1 : 1;
        } else if ((uint8_t)*at >= 0x80 &&
                   !(length = utf8_decode((struct str){ at, (size_t)(end - at) }, &code))) {
            is_broken = true;
            for (length = 1; length < 4 && utf8_is_continuation(at[length]);)
                length++;
        }
        if (is_broken) {
            buffer_append(out, (struct str){ kept, (size_t)(at - kept) });
            buffer_append(out, STR("\xef\xbf\xbd"));
            kept = at + length;
        }
        at += length;
    }
    if (kept == text.ptr)
        return false;
    buffer_append(out, (struct str){ kept, (size_t)(end - kept) });
    return buffer_terminate(out);
}

static const char *scan_digits(const char *at)
{
    return json_is_digit(*at) ? json_skip_digits(at) : NULL;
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

struct str json_scan_whole(struct str text)
{
    const char *start = text.len > 0 ? json_scan_space(text.ptr) : NULL;
    const char *end = start ? json_scan_value(start) : NULL;
    bool is_whole = end && json_scan_space(end) == text.ptr + text.len;
    return is_whole ? (struct str){ start, (size_t)(end - start) } : STR("");
}

bool json_next_member(struct json_members *members)
{
    const char *at =
        members->json.ptr ? members->json.ptr + members->json.len : json_scan_space(members->object);
    if (!(members->json.ptr ? json_scan_next(&at, '}') : *at == '{' && json_scan_enter(&at, '}')))
        return false;
    const char *value = json_scan_key(at, members->scratch, &members->key);
    const char *end = value ? json_scan_value(value) : NULL;
    if (end)
        members->json = (struct str){ value, (size_t)(end - value) };
    return end;
}
