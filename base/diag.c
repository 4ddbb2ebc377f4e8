#include "base/diag.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/utf8.h"

enum { EXCERPT_REACH = 60 };

bool diag_vfail(struct diag *diag, size_t offset, const char *format, va_list arguments)
{
    /* Formatted apart, because an argument may be the old message. */
    char message[sizeof diag->message + 1] = "";
    (void)vsnprintf(message, sizeof message, format, arguments);
    size_t length = utf8_prefix(str_from(message), sizeof diag->message - 1).len;
    memcpy(diag->message, message, length);
    diag->message[length] = '\0';
    diag->kind = DIAG_INVALID;
    diag->offset = offset;
    return false;
}

bool diag_fail(struct diag *diag, size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(diag, offset, format, arguments);
    va_end(arguments);
    return false;
}

bool diag_limit(struct diag *diag, size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(diag, offset, format, arguments);
    va_end(arguments);
    diag->kind = DIAG_LIMIT;
    return false;
}

bool diag_out_of_memory(struct diag *diag)
{
    *diag = (struct diag){ DIAG_OUT_OF_MEMORY, DIAG_NO_OFFSET, "The router is out of memory." };
    return false;
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

struct diag_position diag_locate(struct str source, size_t offset)
{
    struct diag_position position = { 1, 1 };
    for (size_t i = 0; i < offset && i < source.len; i++) {
        char c = source.ptr[i];
        if (c == '\n' && i > 0 && source.ptr[i - 1] == '\r')
            continue;
        if (is_line_end(c))
            position = (struct diag_position){ position.line + 1, 1 };
        else if (!utf8_is_continuation(c))
            position.column += (uint8_t)c >= 0xf0 ? 2 : 1;
    }
    return position;
}

static void append_excerpt(struct str source, size_t offset, struct buffer *out)
{
    size_t start = offset;
    while (start > 0 && !is_line_end(source.ptr[start - 1]) && offset - start < EXCERPT_REACH)
        start--;
    while (start < offset && utf8_is_continuation(source.ptr[start]))
        start++;
    size_t end = offset;
    while (end < source.len && !is_line_end(source.ptr[end]) && end - offset < EXCERPT_REACH)
        end++;
    while (end > offset && end < source.len && utf8_is_continuation(source.ptr[end]))
        end--;
    if (start == end)
        return;

    buffer_append(out, STR("  "));
    utf8_write_blanked(out, (struct str){ source.ptr + start, end - start });
    buffer_append(out, STR("\n  "));
    for (size_t i = start; i < offset; i++)
        if (!utf8_is_continuation(source.ptr[i]))
            buffer_append_char(out, ' ');
    buffer_append(out, STR("^\n"));
}

void diag_render(const struct diag *diag, const char *file, struct str source, struct buffer *out)
{
    size_t offset = diag->offset <= source.len ? diag->offset : 0;
    struct diag_position position = diag_locate(source, offset);
    utf8_write_printable(out, str_from(file));
    buffer_format(out, ":%u:%u: ", position.line, position.column);
    utf8_write_printable(out, str_from(diag->message));
    buffer_append_char(out, '\n');
    if (diag->offset <= source.len)
        append_excerpt(source, offset, out);
}
