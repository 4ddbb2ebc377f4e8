/* UTF-8, a character at a time. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stdint.h>

#include "base/str.h"

/* Returns the length of the character that `text` starts with, or 0 if it is empty, cut short, overlong, a
 * surrogate or past U+10FFFF. */
size_t utf8_decode(struct str text, uint32_t *code);

static inline bool utf8_is_continuation(char c)
{
    return ((uint8_t)c & 0xc0) == 0x80;
}

/* The longest start of `text` that has at most `max_bytes`, and ends between characters. */
struct str utf8_prefix(struct str text, size_t max_bytes);

/* How many leading bytes of `text` are whole characters. */
size_t utf8_valid_length(struct str text);

/* `code` is a Unicode scalar value. Returns the number of bytes written. */
size_t utf8_encode(uint32_t code, char out[4]);

/* Without the byte order mark that it may start with. */
static inline struct str utf8_skip_mark(struct str text)
{
    return str_skip_prefix(text, STR("\xef\xbb\xbf"));
}

/* Controls, line separators and changes of writing direction would act on a terminal or a log viewer. */
static inline bool utf8_is_unprintable(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Appends the text with escapes for those, and for bytes that are not UTF-8. */
struct buffer;
void utf8_write_printable(struct buffer *out, struct str text);

/* The same with a space for each, which keeps the columns. */
void utf8_write_blanked(struct buffer *out, struct str text);

#endif
