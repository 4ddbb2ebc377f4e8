#include "net/http/headers.h"

#include "base/arena.h"
#include "base/simd.h"

/* The characters of a token (RFC 9110, 5.6.2), sixteen to a row. */
static const char token_map[257] = "................"
                                   "................"
                                   ".x.xxxxx..xx.xx."
                                   "xxxxxxxxxx......"
                                   ".xxxxxxxxxxxxxxx"
                                   "xxxxxxxxxxx...xx"
                                   "xxxxxxxxxxxxxxxx"
                                   "xxxxxxxxxxx.x.x.";

const struct http_header *http_headers_find(struct http_headers headers, struct str name)
{
    for (uint32_t i = 0; i < headers.count; i++) {
        if (headers.items[i].name.len == name.len && str_equal_ignoring_case(headers.items[i].name, name))
            return &headers.items[i];
    }
    return NULL;
}

struct str http_headers_value(struct http_headers headers, struct str name)
{
    const struct http_header *header = http_headers_find(headers, name);
    return header ? header->value : (struct str){ 0 };
}

static size_t item_length(struct str list, char separator)
{
    /* Most lists have one item. */
    if (!memchr(list.ptr, separator, list.len))
        return list.len;
    bool quoted = false;
    for (size_t i = 0; i < list.len; i++) {
        if (list.ptr[i] == '"')
            quoted = !quoted;
        else if (quoted && list.ptr[i] == '\\')
            i++;
        else if (!quoted && list.ptr[i] == separator)
            return i;
    }
    return list.len;
}

bool http_list_next(struct str *rest, char separator, struct str *item)
{
    while (rest->len > 0) {
        size_t length = item_length(*rest, separator);
        *item = str_trim((struct str){ rest->ptr, length });
        length += length < rest->len;
        *rest = (struct str){ rest->ptr + length, rest->len - length };
        if (item->len > 0)
            return true;
    }
    return false;
}

static bool is_token_char(char c)
{
    return token_map[(uint8_t)c] == 'x';
}

size_t http_token_length(struct str text)
{
    size_t length = text.len >= SIMD_WIDTH ? simd_count_letters(text.ptr) : 0;
    while (length < text.len && is_token_char(text.ptr[length]))
        length++;
    return length;
}

/* Skips printable ASCII from `length` on, a vector at a time, and no further than `end`. */
static ALWAYS_INLINE size_t skip_printable(const char *bytes, size_t length, size_t end)
{
    for (size_t count = SIMD_WIDTH; count == SIMD_WIDTH && end - length >= SIMD_WIDTH; length += count)
        count = simd_count_printable(bytes + length);
    return length;
}

/* For tokens and cookies. */
NEVER_INLINE static size_t skip_long_value(struct str text, size_t length)
{
    length += simd_printable_blocks((struct str){ text.ptr + length, text.len - length });
    return skip_printable(text.ptr, length, text.len);
}

size_t http_field_value_length(struct str text)
{
    enum { SHORT_BYTES = 3 * SIMD_WIDTH };
    size_t length = skip_printable(text.ptr, 0, text.len < SHORT_BYTES ? text.len : SHORT_BYTES);
    if (UNLIKELY(length == SHORT_BYTES))
        length = skip_long_value(text, length);
    for (; length < text.len; length++) {
        uint8_t byte = (uint8_t)text.ptr[length];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            break;
    }
    return length;
}

bool http_is_token(struct str text)
{
    return text.len > 0 && http_token_length(text) == text.len;
}

bool http_is_field_value(struct str text)
{
    return http_field_value_length(text) == text.len;
}

bool http_headers_append(struct http_headers *headers, struct arena *arena, struct str name, struct str value)
{
    struct http_header *items = arena_alloc(arena, (headers->count + 1) * sizeof *items);
    if (!items)
        return false;
    for (uint32_t i = 0; i < headers->count; i++)
        items[i] = headers->items[i];
    items[headers->count] = (struct http_header){ name, value };
    *headers = (struct http_headers){ items, headers->count + 1 };
    return true;
}

void http_headers_remove(struct http_headers *headers, struct str name)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < headers->count; i++)
        if (!http_word_is(headers->items[i].name, name))
            headers->items[kept++] = headers->items[i];
    headers->count = kept;
}
