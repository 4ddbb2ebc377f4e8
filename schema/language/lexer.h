/* Splits GraphQL source into tokens, one at a time. Runs under the caller's guard.
 *
 * Failure is sticky: the first error stays in `diag`, and from then on every token is TOKEN_END. */
#ifndef SCHEMA_LANGUAGE_LEXER_H
#define SCHEMA_LANGUAGE_LEXER_H

#include "base/arena.h"
#include "base/diag.h"

/* A punctuator is its first character. */
enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_INT,
    TOKEN_FLOAT,
    TOKEN_STRING,
    TOKEN_BLOCK_STRING,
    TOKEN_BANG = '!',
    TOKEN_DOLLAR = '$',
    TOKEN_AMPERSAND = '&',
    TOKEN_OPEN_PAREN = '(',
    TOKEN_CLOSE_PAREN = ')',
    TOKEN_SPREAD = '.',
    TOKEN_COLON = ':',
    TOKEN_EQUALS = '=',
    TOKEN_AT = '@',
    TOKEN_OPEN_BRACKET = '[',
    TOKEN_CLOSE_BRACKET = ']',
    TOKEN_OPEN_BRACE = '{',
    TOKEN_PIPE = '|',
    TOKEN_CLOSE_BRACE = '}',
};

enum {
    LEXER_BLANK = 1,
    LEXER_DIGIT = 2,
    LEXER_NAME_START = 4,
    LEXER_NAME = LEXER_DIGIT | LEXER_NAME_START,
    LEXER_PUNCTUATOR = 8,
    LEXER_NUMBER_SIGN = 16, /* a plus, a minus or a point */
};

/* By byte. */
extern const uint8_t lexer_classes[256];

struct token {
    enum token_kind kind;
    uint32_t offset;
    struct str text; /* as written; but a string's is its value, and its `ptr` is never NULL */
};

struct lexer {
    struct token token;
    const char *start, *next, *end;
    struct arena *arena; /* for strings that differ from their source */
    struct diag *diag;
    uint32_t token_count, max_tokens;
    bool failed;
};

/* Reads the first token. */
void lexer_start(struct lexer *lexer, struct arena *arena, struct str source, uint32_t max_tokens,
                 struct diag *diag);
void lexer_advance(struct lexer *lexer);

/* Each records its error, unless there is one already. */
void lexer_fail(struct lexer *lexer, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void lexer_exceed(struct lexer *lexer, const char *what, uint32_t limit) __attribute__((cold));

#endif
