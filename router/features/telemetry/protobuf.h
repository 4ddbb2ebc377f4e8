/* The wire format of Protocol Buffers. Writing appends to a buffer, whose `failed` tells of any failure. */
#ifndef ROUTER_FEATURES_TELEMETRY_PROTOBUF_H
#define ROUTER_FEATURES_TELEMETRY_PROTOBUF_H

#include "base/buffer.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_LENGTH = 2, WIRE_FIXED32 = 5 };

/* Nearly all numbers and lengths of a span take one byte, which needs neither of these calls. */
void protobuf_put_long_varint(struct buffer *out, uint64_t number);
void protobuf_close_long(struct buffer *out, size_t start);

static inline void protobuf_put_varint(struct buffer *out, uint64_t number)
{
    if (number < 0x80)
        buffer_append_char(out, (char)number);
    else
        protobuf_put_long_varint(out, number);
}

static inline void protobuf_put_integer(struct buffer *out, unsigned field, uint64_t number)
{
    protobuf_put_varint(out, field << 3 | WIRE_VARINT);
    protobuf_put_varint(out, number);
}

static inline void protobuf_put_bytes(struct buffer *out, unsigned field, struct str bytes)
{
    protobuf_put_varint(out, field << 3 | WIRE_LENGTH);
    protobuf_put_varint(out, bytes.len);
    buffer_append(out, bytes);
}

void protobuf_put_fixed64(struct buffer *out, unsigned field, uint64_t number);
void protobuf_put_double(struct buffer *out, unsigned field, double number);
/* Each byte that is not UTF-8 becomes "?": one such string would make a reader refuse the whole message. */
void protobuf_put_string(struct buffer *out, unsigned field, struct str text);

/* What is appended between these is the field's message, or its packed numbers. */
static inline size_t protobuf_open(struct buffer *out, unsigned field)
{
    protobuf_put_bytes(out, field, STR(""));
    return out->len;
}

static inline void protobuf_close(struct buffer *out, size_t start)
{
    if (out->len - start < 0x80 && !out->failed)
        out->data[start - 1] = (char)(out->len - start);
    else
        protobuf_close_long(out, start);
}

void protobuf_pack_fixed64(struct buffer *out, uint64_t number);
void protobuf_pack_double(struct buffer *out, double number);

struct protobuf_field {
    uint64_t number;  /* 0 unless it is a varint */
    struct str bytes; /* `ptr` is NULL unless it is a string or a message */
};

/* Takes fields off `message`, up to the next with that number. False at the end, or where it is malformed. */
bool protobuf_next(struct str *message, unsigned field, struct protobuf_field *value);
/* The first of them, or else all zeroes. */
struct protobuf_field protobuf_find(struct str message, unsigned field);

#endif
