#include "base/utf8.h"

#include "base/buffer.h"

size_t utf8_decode(struct str text, uint32_t *code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (text.len == 0)
        return 0;
    uint32_t value = (uint8_t)text.ptr[0];
    if (value < 0x80) {
        *code = value;
        return 1;
    }
    size_t length = 2 + (size_t)(value >= 0xe0) + (size_t)(value >= 0xf0);
    if (value < 0xc0 || value > 0xf4 || length > text.len)
        return 0;
    value &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (!utf8_is_continuation(text.ptr[i]))
            return 0;
        value = value << 6 | ((uint8_t)text.ptr[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return length;
}

struct str utf8_prefix(struct str text, size_t max_bytes)
{
    if (text.len <= max_bytes)
        return text;
    while (max_bytes > 0 && utf8_is_continuation(text.ptr[max_bytes]))
        max_bytes--;
    return (struct str){ text.ptr, max_bytes };
}

size_t utf8_valid_length(struct str text)
{
    size_t at = 0;
    while (at < text.len) {
        uint64_t word = UINT64_MAX;
        if (text.len - at >= sizeof word)
            memcpy(&word, text.ptr + at, sizeof word);
        uint32_t code;
        size_t length = word & 0x8080808080808080
                            ? utf8_decode((struct str){ text.ptr + at, text.len - at }, &code)
                            : sizeof word;
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

size_t utf8_encode(uint32_t code, char out[4])
{
    static const uint8_t marks[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    size_t length = 1 + (size_t)(code >= 0x80) + (size_t)(code >= 0x800) + (size_t)(code >= 0x10000);
    for (size_t i = length - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code & 0x3f));
        code >>= 6;
    }
    out[0] = (char)(marks[length] | code);
    return length;
}

void utf8_write_printable(struct buffer *out, struct str text)
{
    while (text.len > 0) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        if (length == 0)
            buffer_format(out, "\\x%02x", (uint8_t)text.ptr[length++]);
        else if (code == '\n')
            buffer_append(out, STR("\\n"));
        else if (utf8_is_unprintable(code))
            buffer_format(out, "\\u%04x", code);
        else
            buffer_append(out, (struct str){ text.ptr, length });
        text = (struct str){ text.ptr + length, text.len - length };
    }
}

void utf8_write_blanked(struct buffer *out, struct str text)
{
    while (text.len > 0) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);
        struct str character = str_take(&text, length > 0 ? length : 1);
        buffer_append(out, length == 0 || utf8_is_unprintable(code) ? STR(" ") : character);
    }
}
