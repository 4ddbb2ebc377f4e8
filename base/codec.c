#include "base/codec.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/arena.h"
#include "base/buffer.h"

struct str hex_encode(struct str bytes, char *room)
{
    for (size_t i = 0; i < bytes.len; i++) {
        room[2 * i] = HEX_DIGITS[(uint8_t)bytes.ptr[i] >> 4];
        room[2 * i + 1] = HEX_DIGITS[bytes.ptr[i] & 15];
    }
    return (struct str){ room, 2 * bytes.len };
}

void hex_append(struct buffer *out, struct str bytes)
{
    if (buffer_reserve(out, 2 * bytes.len))
        out->len += hex_encode(bytes, out->data + out->len).len;
}

bool hex_decode(struct str hex, void *bytes)
{
    for (size_t i = 0; i < hex.len / 2; i++) {
        int high = str_hex_digit(hex.ptr[2 * i]);
        int low = str_hex_digit(hex.ptr[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        ((uint8_t *)bytes)[i] = (uint8_t)(high << 4 | low);
    }
    return hex.len % 2 == 0;
}

struct str base64_encode(struct str bytes, char *room)
{
    int length = EVP_EncodeBlock((uint8_t *)room, (const uint8_t *)bytes.ptr, (int)bytes.len);
    return (struct str){ room, (size_t)length };
}

struct str base64_decode(struct arena *arena, struct str text)
{
    while (str_ends_with(text, STR("=")))
        text.len--;
    size_t padded = (text.len + 3) / 4 * 4;
    char *digits = padded <= INT_MAX ? arena_alloc(arena, 3 * padded + 1) : NULL;
    if (!digits)
        return (struct str){ 0 };
    memset(digits, '=', padded);
    for (size_t i = 0; i < text.len; i++)
        digits[i] = (char)(text.ptr[i] == '-' ? '+' : text.ptr[i] == '_' ? '/' : text.ptr[i]);

    /* OpenSSL overlooks blanks, padding in the middle and stray bits; encoding the result shows them. */
    char *bytes = digits + padded;
    struct str decoded = { bytes, text.len * 3 / 4 };
    bool is_valid = EVP_DecodeBlock((uint8_t *)bytes, (uint8_t *)digits, (int)padded) >= (int)decoded.len &&
                    str_equal(base64_encode(decoded, bytes + padded), (struct str){ digits, padded });
    return is_valid ? decoded : (struct str){ 0 };
}

struct str base64url_decode(struct arena *arena, struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == '+' || text.ptr[i] == '/' || text.ptr[i] == '=')
            return (struct str){ 0 };
    return base64_decode(arena, text);
}

char percent_take(struct str *rest)
{
    char byte = rest->ptr[0];
    size_t length =
        byte == '%' && rest->len >= 3 && hex_decode((struct str){ rest->ptr + 1, 2 }, &byte) ? 3 : 1;
    *rest = (struct str){ rest->ptr + length, rest->len - length };
    return byte;
}

struct str percent_decode_form(struct str text, char *room)
{
    size_t length = 0;
    while (text.len > 0) {
        const char *first = text.ptr;
        char byte = percent_take(&text);
        if (*first == '%' && text.ptr == first + 1)
            return (struct str){ 0 };
        room[length++] = (char)(*first == '+' ? ' ' : byte);
    }
    return (struct str){ room, length };
}

void percent_append(struct buffer *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i], letter = str_lower_char(c);
        if ((letter >= 'a' && letter <= 'z') || (c >= '0' && c <= '9') || (c && strchr("-._~", c)))
            buffer_append_char(out, c);
        else
            buffer_format(out, "%%%02X", (uint8_t)c);
    }
}
