#include "router/auth/base64url.h"

#include <stdint.h>

static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '-')
        return 62;
    return c == '_' ? 63 : -1;
}

struct str base64url_decode(struct arena *arena, struct str text)
{
    char *bytes = text.len % 4 == 1 ? NULL : arena_alloc(arena, text.len / 4 * 3 + 2);
    if (!bytes)
        return (struct str){ 0 };
    size_t length = 0;
    uint32_t pending = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < text.len; i++) {
        int value = digit_value(text.ptr[i]);
        if (value < 0)
            return (struct str){ 0 };
        pending = pending << 6 | (uint32_t)value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[length++] = (char)(pending >> bits);
            pending &= (1U << bits) - 1;
        }
    }
    return pending == 0 ? (struct str){ bytes, length } : (struct str){ 0 };
}
