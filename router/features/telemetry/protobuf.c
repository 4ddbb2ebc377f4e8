#include "router/features/telemetry/protobuf.h"

#include <endian.h>

#include "base/simd.h"
#include "base/utf8.h"

enum { MAX_VARINT_BYTES = 10 };

static size_t encode_varint(uint64_t number, uint8_t *bytes)
{
    size_t length = 0;
    for (; number > 0x7f; number >>= 7)
        bytes[length++] = (uint8_t)(number | 0x80);
    bytes[length] = (uint8_t)number;
    return length + 1;
}

void protobuf_put_long_varint(struct buffer *out, uint64_t number)
{
    if (buffer_reserve(out, MAX_VARINT_BYTES))
        out->len += encode_varint(number, (uint8_t *)out->data + out->len);
}

void protobuf_pack_fixed64(struct buffer *out, uint64_t number)
{
    uint64_t bytes = htole64(number);
    buffer_append(out, (struct str){ (const char *)&bytes, sizeof bytes });
}

void protobuf_pack_double(struct buffer *out, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    protobuf_pack_fixed64(out, bits);
}

void protobuf_put_fixed64(struct buffer *out, unsigned field, uint64_t number)
{
    protobuf_put_varint(out, field << 3 | WIRE_FIXED64);
    protobuf_pack_fixed64(out, number);
}

void protobuf_put_double(struct buffer *out, unsigned field, double number)
{
    protobuf_put_varint(out, field << 3 | WIRE_FIXED64);
    protobuf_pack_double(out, number);
}

void protobuf_put_string(struct buffer *out, unsigned field, struct str text)
{
    protobuf_put_bytes(out, field, text);
    for (size_t i = simd_plain_length(text); i < text.len && !out->failed;) {
        uint32_t code;
        size_t length = utf8_decode((struct str){ text.ptr + i, text.len - i }, &code);
        if (length == 0)
            out->data[out->len - text.len + i++] = '?';
        i += length;
    }
}

void protobuf_close_long(struct buffer *out, size_t start)
{
    size_t length = out->len - start;
    size_t extra = (size_t)(63 - __builtin_clzll(length | 1)) / 7;
    if (out->failed || !buffer_reserve(out, extra))
        return;
    memmove(out->data + start + extra, out->data + start, length);
    encode_varint(length, (uint8_t *)out->data + start - 1);
    out->len += extra;
}

static bool take_varint(struct str *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && rest->len > 0; shift += 7) {
        uint8_t byte = (uint8_t)*rest->ptr++;
        rest->len--;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_value(struct str *rest, enum wire_type type, struct protobuf_field *value)
{
    *value = (struct protobuf_field){ 0 };
    if (type == WIRE_VARINT)
        return take_varint(rest, &value->number);
    uint64_t length = type == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);
    bool has_length =
        type == WIRE_LENGTH ? take_varint(rest, &length) : type == WIRE_FIXED64 || type == WIRE_FIXED32;
    if (!has_length || length > rest->len)
        return false;
    if (type == WIRE_LENGTH)
        value->bytes = (struct str){ rest->ptr, length };
    *rest = (struct str){ rest->ptr + length, rest->len - length };
    return true;
}

bool protobuf_next(struct str *message, unsigned field, struct protobuf_field *value)
{
    for (uint64_t tag; take_varint(message, &tag) && take_value(message, tag & 7, value);)
        if (tag >> 3 == field)
            return true;
    return false;
}

struct protobuf_field protobuf_find(struct str message, unsigned field)
{
    struct protobuf_field value;
    return protobuf_next(&message, field, &value) ? value : (struct protobuf_field){ 0 };
}
