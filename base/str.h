/* Slices: borrowed bytes with no terminator, passed by value. */
#ifndef BASE_STR_H
#define BASE_STR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct str {
    const char *ptr; /* may be NULL when `len` is 0 */
    size_t len;
};

#define STR(literal) ((struct str){ "" literal, sizeof(literal) - 1 })
/* For static initialisers, where a compound literal is not a constant. */
#define STR_INIT(literal)                                                                                    \
    {                                                                                                        \
        "" literal, sizeof(literal) - 1                                                                      \
    }
/* The two arguments of "%.*s". */
#define STR_ARG(s) (int)(s).len, str_bytes(s)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static inline const char *str_bytes(struct str s)
{
    return s.ptr ? s.ptr : "";
}

static inline struct str str_from(const char *text)
{
    return (struct str){ text, strlen(text) };
}

static inline bool str_equal(struct str a, struct str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool str_starts_with(struct str s, struct str prefix)
{
    return s.len >= prefix.len && str_equal((struct str){ s.ptr, prefix.len }, prefix);
}

/* All of `s` if it lacks the prefix. */
static inline struct str str_skip_prefix(struct str s, struct str prefix)
{
    return str_starts_with(s, prefix) ? (struct str){ s.ptr + prefix.len, s.len - prefix.len } : s;
}

/* Takes its first `length` bytes off `rest`, which has that many. */
static inline struct str str_take(struct str *rest, size_t length)
{
    struct str taken = { rest->ptr, length };
    *rest = (struct str){ rest->ptr + length, rest->len - length };
    return taken;
}

/* As `mempcpy`, but a name is copied in place with two moves that overlap, which is quicker than the call.
 * Do not ask `__builtin_constant_p` here: gcc 12 can then drop the branch that it later takes. */
static inline char *str_copy(char *to, struct str s)
{
    if (s.len > 16)
        return mempcpy(to, s.ptr, s.len);
    if (s.len >= 8) {
        memcpy(to, s.ptr, 8);
        memcpy(to + s.len - 8, s.ptr + s.len - 8, 8);
    } else if (s.len >= 4) {
        memcpy(to, s.ptr, 4);
        memcpy(to + s.len - 4, s.ptr + s.len - 4, 4);
    } else if (s.len > 0) {
        to[0] = s.ptr[0];
        to[s.len / 2] = s.ptr[s.len / 2];
        to[s.len - 1] = s.ptr[s.len - 1];
    }
    return to + s.len;
}

/* Copies the text to `room`, which it moves past the copy. A `ptr` that is NULL stays so. */
static inline struct str str_put(char **room, struct str text)
{
    struct str copy = { text.ptr ? *room : NULL, text.len };
    *room = mempcpy(*room, str_bytes(text), text.len);
    return copy;
}

/* The value of a hexadecimal digit, or -1. */
static inline int str_hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* False unless the text is one or more decimal digits, for a number up to `max`, which is below 2^60. */
static inline bool str_parse_decimal(struct str text, uint64_t max, uint64_t *number)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t digit = (uint8_t)(text.ptr[i] - '0');
        if (digit > 9 || (sum = sum * 10 + digit) > max)
            return false;
    }
    *number = sum;
    return text.len > 0;
}

/* ASCII letters only, whatever the locale. */
static inline char str_lower_char(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/* Bytewise order; a prefix sorts first. */
int str_compare(struct str a, struct str b);
bool str_ends_with(struct str s, struct str suffix);
/* ASCII letters only, whatever the locale. */
bool str_equal_ignoring_case(struct str a, struct str b);
bool str_starts_with_ignoring_case(struct str s, struct str prefix);

/* How many decimal digits stand in a row from `start` on, which may be past the end. */
size_t str_count_digits(struct str s, size_t start);

/* A path up to and with its last slash; empty if it has none. */
struct str str_folder(struct str path);
/* Without leading and trailing spaces and tabs. */
struct str str_trim(struct str s);
/* Returns what precedes the first `separator`, or all of `rest`, and leaves what follows it in `rest`. */
static inline struct str str_cut(struct str *rest, char separator)
{
    struct str whole = *rest;
    const char *at = whole.len ? memchr(whole.ptr, separator, whole.len) : NULL;
    if (!at) {
        rest->len = 0;
        return whole;
    }
    size_t length = (size_t)(at - whole.ptr);
    *rest = (struct str){ at + 1, whole.len - length - 1 };
    return (struct str){ whole.ptr, length };
}

enum { EDIT_DISTANCE_MAX_LENGTH = 128 };

/* For "Did you mean" hints: the fewest insertions, deletions, replacements and swaps of neighbours that turn
 * one into the other, ignoring letter case. Bytes past EDIT_DISTANCE_MAX_LENGTH are not looked at. */
size_t edit_distance(struct str a, struct str b);

#endif
