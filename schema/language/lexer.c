#include "schema/language/lexer.h"

#include "base/arena.h"
#include "base/utf8.h"

/* From the source of GraphQL strings to their values. */

enum { FIXED_ESCAPE_LENGTH = 6, MAX_BRACED_DIGITS = 8, MAX_CODE_POINT = 0x10ffff };

static bool is_surrogate(uint32_t code_point)
{
    return code_point >= 0xd800 && code_point <= 0xdfff;
}

/* \u{ HexDigit+ }, with no more digits than graphql-js reads. */
static size_t braced_escape(struct str rest, uint32_t *code_point)
{
    size_t at = 3;
    uint32_t value = 0;
    while (at < rest.len && str_hex_digit(rest.ptr[at]) >= 0 && at < 3 + MAX_BRACED_DIGITS)
        value = value << 4 | (uint32_t)str_hex_digit(rest.ptr[at++]);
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
        int digit = str_hex_digit(rest.ptr[at]);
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

/* `rest` starts at a backslash. Returns the length of the escape sequence, or 0 if it is not valid. */
static size_t string_value_escape(struct str rest, uint32_t *code_point)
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

/* Both take what is between the quotes, already checked, and run under a guard. The result borrows from
 * `raw` or lives in `arena`. */
static struct str string_value_unescape(struct arena *arena, struct str raw)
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

static struct str string_value_of_block(struct arena *arena, struct str raw)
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

enum { BYTES_PER_STEP = 16, MAX_QUOTED_ESCAPE = 12 };

/* clang-format off */
const uint8_t lexer_classes[256] = {
    [' '] = LEXER_BLANK, ['\t'] = LEXER_BLANK, ['\n'] = LEXER_BLANK, ['\r'] = LEXER_BLANK, [','] = LEXER_BLANK,
    ['0' ... '9'] = LEXER_DIGIT, ['+'] = LEXER_NUMBER_SIGN, ['-' ... '.'] = LEXER_NUMBER_SIGN,
    ['A' ... 'Z'] = LEXER_NAME_START, ['a' ... 'z'] = LEXER_NAME_START, ['_'] = LEXER_NAME_START,
    ['!'] = LEXER_PUNCTUATOR, ['$'] = LEXER_PUNCTUATOR, ['&'] = LEXER_PUNCTUATOR, ['('] = LEXER_PUNCTUATOR,
    [')'] = LEXER_PUNCTUATOR, [':'] = LEXER_PUNCTUATOR, ['='] = LEXER_PUNCTUATOR, ['@'] = LEXER_PUNCTUATOR,
    ['['] = LEXER_PUNCTUATOR, [']'] = LEXER_PUNCTUATOR, ['{' ... '}'] = LEXER_PUNCTUATOR,
};
/* clang-format on */

static bool is(char c, unsigned class)
{
    return lexer_classes[(uint8_t)c] & class;
}

static void stop(struct lexer *lexer)
{
    lexer->failed = true;
    lexer->next = lexer->end;
    lexer->token.kind = TOKEN_END;
}

void lexer_fail(struct lexer *lexer, size_t offset, const char *format, ...)
{
    if (lexer->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(lexer->diag, offset, format, arguments);
    va_end(arguments);
    diag_fail(lexer->diag, offset, "Syntax Error: %s", lexer->diag->message);
    stop(lexer);
}

void lexer_exceed(struct lexer *lexer, const char *what, uint32_t limit)
{
    if (!lexer->failed)
        diag_limit(lexer->diag, lexer->token.offset, "The document has more than %u %s.", limit, what);
    stop(lexer);
}

static struct str rest_from(const struct lexer *lexer, const char *at)
{
    return (struct str){ at, (size_t)(lexer->end - at) };
}

static char peek(const struct lexer *lexer, const char *at)
{
    return (char)(at < lexer->end ? *at : 0);
}

/* Reports the character at `at`, after the words of `problem`. */
static void fail_at_character(struct lexer *lexer, const char *at, const char *problem)
{
    size_t offset = (size_t)(at - lexer->start);
    uint32_t code_point = 0;
    if (at == lexer->end)
        lexer_fail(lexer, offset, "%s: <EOF>.", problem);
    else if (utf8_decode(rest_from(lexer, at), &code_point) == 0)
        lexer_fail(lexer, offset, "The byte 0x%02X is not valid UTF-8.", (uint8_t)*at);
    else if (*at == '"')
        lexer_fail(lexer, offset, "%s: '\"'.", problem);
    else if (code_point >= ' ' && code_point <= '~')
        lexer_fail(lexer, offset, "%s: \"%c\".", problem, *at);
    else
        lexer_fail(lexer, offset, "%s: U+%04X.", problem, code_point);
}

/* The functions that follow take a position and return a later one: the end of the source if they fail.
 * Those for rare tokens stay out of line, which keeps the path of names and punctuators short. */

static const char *skip_character(struct lexer *lexer, const char *at)
{
    if ((uint8_t)*at < 0x80)
        return at + 1;
    uint32_t code_point;
    size_t length = utf8_decode(rest_from(lexer, at), &code_point);
    if (length > 0)
        return at + length;
    fail_at_character(lexer, at, "Invalid character");
    return lexer->end;
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static const char *skip_ignored(struct lexer *lexer, const char *at)
{
    while (at < lexer->end) {
        if (is(*at, LEXER_BLANK)) {
            at++;
        } else if (*at == '#') {
            while (at < lexer->end && !is_line_end(*at))
                at = skip_character(lexer, at);
        } else if (*at == '\xef' && utf8_skip_mark(rest_from(lexer, at)).ptr != at) {
            at = utf8_skip_mark(rest_from(lexer, at)).ptr;
        } else {
            break;
        }
    }
    return at;
}

static const char *fail_in_number(struct lexer *lexer, const char *at)
{
    fail_at_character(lexer, at, "Invalid number, expected digit but got");
    return lexer->end;
}

static const char *skip_digits(struct lexer *lexer, const char *at)
{
    if (!is(peek(lexer, at), LEXER_DIGIT))
        return fail_in_number(lexer, at);
    while (is(peek(lexer, at), LEXER_DIGIT))
        at++;
    return at;
}

__attribute__((noinline)) static const char *read_number(struct lexer *lexer, const char *at)
{
    lexer->token.kind = TOKEN_INT;
    at += *at == '-';
    if (peek(lexer, at) == '0' && is(peek(lexer, at + 1), LEXER_DIGIT)) {
        fail_at_character(lexer, at + 1, "Invalid number, unexpected digit after 0");
        return lexer->end;
    }
    at = skip_digits(lexer, at);
    if (peek(lexer, at) == '.') {
        lexer->token.kind = TOKEN_FLOAT;
        at = skip_digits(lexer, at + 1);
    }
    if ((peek(lexer, at) | 0x20) == 'e') {
        lexer->token.kind = TOKEN_FLOAT;
        at++;
        at = skip_digits(lexer, at + (peek(lexer, at) == '+' || peek(lexer, at) == '-'));
    }
    return peek(lexer, at) == '.' || is(peek(lexer, at), LEXER_NAME_START) ? fail_in_number(lexer, at) : at;
}

static const char *skip_escape(struct lexer *lexer, const char *at)
{
    uint32_t code_point;
    struct str rest = rest_from(lexer, at);
    size_t length = string_value_escape(rest, &code_point);
    if (length > 0)
        return at + length;

    bool is_unicode = peek(lexer, at + 1) == 'u';
    size_t reach = !is_unicode ? 2 : peek(lexer, at + 2) == '{' ? MAX_QUOTED_ESCAPE : 6;
    while (length < reach && length < rest.len && at[length] >= ' ' && at[length] <= '~' && at[length] != '"')
        if (at[length++] == '}')
            break;
    lexer_fail(lexer, (size_t)(at - lexer->start), "Invalid %s escape sequence: \"%.*s\".",
               is_unicode ? "Unicode" : "character", (int)length, at);
    return lexer->end;
}

static const char *fail_unterminated(struct lexer *lexer, const char *at)
{
    lexer_fail(lexer, (size_t)(at - lexer->start), "Unterminated string.");
    return lexer->end;
}

__attribute__((noinline)) static const char *read_string(struct lexer *lexer, const char *content)
{
    bool has_escapes = false;
    const char *at = content;
    while (at < lexer->end && *at != '"' && !is_line_end(*at)) {
        has_escapes |= *at == '\\';
        at = *at == '\\' ? skip_escape(lexer, at) : skip_character(lexer, at);
    }
    if (peek(lexer, at) != '"')
        return fail_unterminated(lexer, at);
    struct str raw = { content, (size_t)(at - content) };
    lexer->token.kind = TOKEN_STRING;
    lexer->token.text = has_escapes ? string_value_unescape(lexer->arena, raw) : raw;
    return at + 1;
}

static bool is_at_triple_quote(const struct lexer *lexer, const char *at)
{
    return lexer->end - at >= 3 && at[0] == '"' && at[1] == '"' && at[2] == '"';
}

__attribute__((noinline)) static const char *read_block_string(struct lexer *lexer, const char *content)
{
    const char *at = content;
    while (at < lexer->end && !is_at_triple_quote(lexer, at))
        at = *at == '\\' && is_at_triple_quote(lexer, at + 1) ? at + 4 : skip_character(lexer, at);
    if (at == lexer->end)
        return fail_unterminated(lexer, at);
    lexer->token.kind = TOKEN_BLOCK_STRING;
    lexer->token.text = string_value_of_block(lexer->arena, (struct str){ content, (size_t)(at - content) });
    return at + 3;
}

static inline const char *skip_name(const char *at, const char *end)
{
    do
        at++;
    while (at < end && is(*at, LEXER_NAME));
    return at;
}

/* A spread or a number. */
static const char *read_verbatim(struct lexer *lexer, const char *at)
{
    if (str_starts_with(rest_from(lexer, at), STR("..."))) {
        lexer->token.kind = TOKEN_SPREAD;
        return at + 3;
    }
    if (is(*at, LEXER_DIGIT) || *at == '-')
        return read_number(lexer, at);
    if (*at == '\'')
        lexer_fail(lexer, lexer->token.offset,
                   "Unexpected single quote character ('), did you mean to use a double quote (\")?");
    else
        fail_at_character(lexer, at, "Unexpected character");
    return lexer->end;
}

static inline void take_token(struct lexer *lexer, const char *at, const char *next)
{
    lexer->next = next;
    lexer->token.offset = (uint32_t)(at - lexer->start);
    if (lexer->token_count++ == lexer->max_tokens)
        lexer_exceed(lexer, "tokens", lexer->max_tokens);
}

/* `at` is at neither a name, nor a punctuator, nor a blank. */
__attribute__((noinline)) static void advance_to_other(struct lexer *lexer, const char *at)
{
    const char *token = skip_ignored(lexer, at);
    lexer->token.offset = (uint32_t)(token - lexer->start);
    if (token == lexer->end) {
        lexer->token.kind = TOKEN_END;
        lexer->next = token;
        /* Reading takes time in step with the text, so it is paid for at once. */
        guard_spend(2 * (int64_t)lexer->token_count + (token - lexer->start) / BYTES_PER_STEP);
    } else if (token > at) {
        lexer->next = token;
        lexer_advance(lexer);
    } else if (*at == '"') {
        take_token(lexer, at,
                   is_at_triple_quote(lexer, at) ? read_block_string(lexer, at + 3)
                                                 : read_string(lexer, at + 1));
    } else {
        const char *next = read_verbatim(lexer, at);
        lexer->token.text = (struct str){ at, (size_t)(next - at) };
        take_token(lexer, at, next);
    }
}

void lexer_advance(struct lexer *lexer)
{
    const char *at = lexer->next, *end = lexer->end;
    unsigned class = 0;
    while (at < end && (class = lexer_classes[(uint8_t)*at]) == LEXER_BLANK)
        at++;
    if (!(class & (LEXER_NAME_START | LEXER_PUNCTUATOR))) {
        advance_to_other(lexer, at);
        return;
    }
    const char *next = class == LEXER_PUNCTUATOR ? at + 1 : skip_name(at, end);
    lexer->token.kind = class == LEXER_PUNCTUATOR ? (enum token_kind) * at : TOKEN_NAME;
    lexer->token.text = (struct str){ at, (size_t)(next - at) };
    take_token(lexer, at, next);
}

void lexer_start(struct lexer *lexer, struct arena *arena, struct str source, uint32_t max_tokens,
                 struct diag *diag)
{
    const char *start = str_bytes(source);
    *lexer = (struct lexer){ .start = start,
                             .next = start,
                             .end = start + source.len,
                             .arena = arena,
                             .diag = diag,
                             .max_tokens = max_tokens };
    if (source.len > INT32_MAX)
        lexer_exceed(lexer, "bytes", INT32_MAX);
    else
        lexer_advance(lexer);
}
