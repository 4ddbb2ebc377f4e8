#include "base/buffer.h"

#include <stdio.h>

#include "base/arena.h"

enum { MIN_CAPACITY = 64 };

static char *allocate(struct buffer *buffer, size_t *size)
{
    if (!buffer->arena)
        return memory_take_block(size);
    if (*size < 2 * buffer->capacity + BUFFER_PADDING)
        *size = 2 * buffer->capacity + BUFFER_PADDING;
    return arena_alloc(buffer->arena, *size);
}

static void release(struct buffer *buffer)
{
    if (!buffer->arena)
        memory_give_block(buffer->data, buffer->capacity + BUFFER_PADDING);
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (buffer->data && extra <= buffer->capacity - buffer->len)
        return true;

    size_t size = buffer->len + (extra < MIN_CAPACITY ? MIN_CAPACITY : extra) + BUFFER_PADDING;
    char *data = buffer->failed || extra > SIZE_MAX / 4 ? NULL : allocate(buffer, &size);
    if (!data) {
        memory_refused_bytes += buffer->failed ? 0 : buffer->capacity;
        buffer->failed = true;
        return false;
    }
    if (buffer->data)
        memcpy(data, buffer->data, buffer->len);
    release(buffer);
    buffer->data = data;
    buffer->capacity = size - BUFFER_PADDING;
    return true;
}

void buffer_append_decimal(struct buffer *buffer, uint64_t number)
{
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    if (!buffer_reserve(buffer, length))
        return;
    buffer->len += length;
    for (char *digit = buffer->data + buffer->len; length-- > 0; number /= 10)
        *--digit = (char)('0' + number % 10);
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length < 0) {
        buffer->failed = true;
    } else if (buffer_reserve(buffer, (size_t)length)) {
        (void)vsnprintf(buffer->data + buffer->len, (size_t)length + 1, format, again);
        buffer->len += (size_t)length;
    }
    va_end(again);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

bool buffer_terminate(struct buffer *buffer)
{
    if (!buffer_reserve(buffer, 0))
        return false;
    memset(buffer->data + buffer->len, 0, BUFFER_PADDING);
    return !buffer->failed;
}

struct str buffer_need(const struct buffer *buffer)
{
    if (buffer->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return buffer_str(buffer);
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    buffer->len -= count;
    if (buffer->len > 0)
        memmove(buffer->data, buffer->data + count, buffer->len);
}

void buffer_shrink(struct buffer *buffer)
{
    if (buffer->capacity / 4 <= buffer->len + MIN_CAPACITY)
        return;
    struct buffer small = { 0 };
    buffer_append(&small, buffer_str(buffer));
    if (!small.failed) {
        release(buffer);
        *buffer = small;
    }
}

void buffer_free(struct buffer *buffer)
{
    release(buffer);
    *buffer = buffer_in(buffer->arena);
}
