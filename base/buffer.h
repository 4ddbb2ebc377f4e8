/* Growing bytes with a sticky failure flag: append freely, and check `failed` once at the end.
 *
 * A zeroed buffer is empty and ready, and must be freed. One made by `buffer_in` lives in an arena
 * instead, and so may be used under a guard.
 *
 * Padding: once `data` is set, BUFFER_PADDING bytes past `capacity` may be read and written, so that
 * scanners and copies can work in whole vectors. */
#ifndef BASE_BUFFER_H
#define BASE_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"
#include "base/str.h"

struct arena;

enum { BUFFER_PADDING = 64, BUFFER_DECIMAL_BYTES = 20 };

struct buffer {
    char *data;
    size_t len;
    size_t capacity;
    struct arena *arena;
    bool failed; /* memory was refused; the content is incomplete */
};

static inline struct buffer buffer_in(struct arena *arena)
{
    return (struct buffer){ .arena = arena };
}

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes at `data + len`. */
static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    return LIKELY(extra < buffer->capacity - buffer->len) || buffer_grow(buffer, extra);
}

static inline void buffer_append(struct buffer *buffer, struct str text)
{
    if (text.len > 0 && buffer_reserve(buffer, text.len)) {
        memcpy(buffer->data + buffer->len, text.ptr, text.len);
        buffer->len += text.len;
    }
}

static inline void buffer_append_char(struct buffer *buffer, char c)
{
    if (buffer_reserve(buffer, 1))
        buffer->data[buffer->len++] = c;
}

static inline struct str buffer_str(const struct buffer *buffer)
{
    return (struct str){ buffer->data, buffer->len };
}

/* The number, written at the end of `digits`. */
static inline struct str buffer_decimal(char digits[BUFFER_DECIMAL_BYTES], uint64_t number)
{
    size_t first = BUFFER_DECIMAL_BYTES;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return (struct str){ digits + first, BUFFER_DECIMAL_BYTES - first };
}

void buffer_append_decimal(struct buffer *buffer, uint64_t number);
void buffer_format(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Zeroes the padding after the content, which makes it a C string and fit for the JSON scanners.
 * Returns false if the buffer has failed. */
bool buffer_terminate(struct buffer *buffer);

/* The content. Only under a guard, which it stops if the buffer has failed. */
struct str buffer_need(const struct buffer *buffer);

void buffer_drop_front(struct buffer *buffer, size_t count);

/* For one that may wait for long, and is not an arena's: gives back most of the room that it does not use. */
void buffer_shrink(struct buffer *buffer);

/* Leaves the buffer empty and ready. */
void buffer_free(struct buffer *buffer);

#endif
