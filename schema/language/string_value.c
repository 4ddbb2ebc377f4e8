#include "schema/language/string_value.h"

#include "base/utf8.h"

enum { FIXED_ESCAPE_LENGTH = 6, MAX_BRACED_DIGITS = 8, MAX_CODE_POINT = 0x10ffff };

static int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool is_surrogate(uint32_t code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* \u{ HexDigit+ }, with no more digits than graphql-js reads. */
static size_t braced_escape(struct str rest, uint32_t *code_point)
{
    size_t at = 3;
    uint32_t value = 0;
    while (at < rest.len && hex_digit(rest.ptr[at]) >= 0 && at < 3 + MAX_BRACED_DIGITS)
        value = value << 4 | (uint32_t)hex_digit(rest.ptr[at++]);
    if (at == 3 || at == rest.len || rest.ptr[at] != '}' || value > MAX_CODE_POINT || is_surrogate(value))
        return 0;
    *code_point = value;
    return at + 1;
}

/* \u HexDigit HexDigit HexDigit HexDigit */
static bool code_unit(struct str rest, uint32_t *unit)
{
    if (rest.len < FIXED_ESCAPE_LENGTH || !str_starts_with(rest, STR("\\u")))
        return false;
    *unit = 0;
    for (size_t at = 2; at < FIXED_ESCAPE_LENGTH; at++) {
        int digit = hex_digit(rest.ptr[at]);
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

static size_t fixed_escape(struct str rest, uint32_t *code_point)
{
    uint32_t high, low;
    if (!code_unit(rest, &high))
        return 0;
    *code_point = high;
    if (!is_surrogate(high))
        return FIXED_ESCAPE_LENGTH;
    rest = (struct str){ rest.ptr + FIXED_ESCAPE_LENGTH, rest.len - FIXED_ESCAPE_LENGTH };
    if (high >= 0xdc00 || !code_unit(rest, &low) || low < 0xdc00 || low > 0xdfff)
        return 0;
    *code_point = 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
    return (size_t)2 * FIXED_ESCAPE_LENGTH;
}

size_t string_value_escape(struct str rest, uint32_t *code_point)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (rest.len < 2)
        return 0;
    if (rest.ptr[1] == 'u')
        return str_starts_with(rest, STR("\\u{")) ? braced_escape(rest, code_point)
                                                  : fixed_escape(rest, code_point);
    const char *letter = memchr(letters, rest.ptr[1], sizeof letters - 1);
    if (!letter)
        return 0;
    *code_point = (uint8_t)meanings[letter - letters];
    return 2;
}

struct str string_value_unescape(struct arena *arena, struct str raw)
{
    /* No escape is shorter than what it stands for. */
    char *value = arena_need(arena, raw.len + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < raw.len;) {
        if (raw.ptr[at] == '\\') {
            uint32_t code_point = 0;
            at += string_value_escape((struct str){ raw.ptr + at, raw.len - at }, &code_point);
            length += utf8_encode(code_point, value + length);
        } else {
            value[length++] = raw.ptr[at++];
        }
    }
    return (struct str){ value, length };
}

/* Takes a line and its terminator from `rest`. */
static struct str cut_line(struct str *rest)
{
    struct str line = { rest->ptr, 0 };
    while (line.len < rest->len && line.ptr[line.len] != '\n' && line.ptr[line.len] != '\r')
        line.len++;
    struct str after = { rest->ptr + line.len, rest->len - line.len };
    size_t terminator = str_starts_with(after, STR("\r\n")) ? 2 : after.len > 0;
    *rest = (struct str){ after.ptr + terminator, after.len - terminator };
    return line;
}

static size_t indent_of(struct str line)
{
    size_t indent = 0;
    while (indent < line.len && (line.ptr[indent] == ' ' || line.ptr[indent] == '\t'))
        indent++;
    return indent;
}

static size_t common_indent(struct str raw)
{
    size_t common = SIZE_MAX;
    (void)cut_line(&raw);
    while (raw.len > 0) {
        struct str line = cut_line(&raw);
        size_t indent = indent_of(line);
        if (indent < line.len && indent < common)
            common = indent;
    }
    return common;
}

struct str string_value_of_block(struct arena *arena, struct str raw)
{
    const size_t common = common_indent(raw);
    char *value = arena_need(arena, raw.len + 1, 1);
    size_t length = 0, length_with_content = 0;
    for (size_t indent = 0; raw.len > 0; indent = common) {
        struct str line = cut_line(&raw);
        bool is_blank = indent_of(line) == line.len;
        if (is_blank && length == 0)
            continue;
        if (length > 0)
            value[length++] = '\n';
        for (size_t at = indent; at < line.len; at++)
            if (line.ptr[at] != '\\' ||
                !str_starts_with((struct str){ line.ptr + at, line.len - at }, STR("\\\"\"\"")))
                value[length++] = line.ptr[at];
        if (!is_blank)
            length_with_content = length;
    }
    return (struct str){ value, length_with_content };
}
