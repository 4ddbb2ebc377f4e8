/* The wire format of Protocol Buffers. Writing appends to a buffer, whose `failed` tells of any failure. */
#ifndef ROUTER_FEATURES_TELEMETRY_PROTOBUF_H
#define ROUTER_FEATURES_TELEMETRY_PROTOBUF_H

#include "base/buffer.h"

void protobuf_put_integer(struct buffer *out, unsigned field, uint64_t number);
void protobuf_put_fixed64(struct buffer *out, unsigned field, uint64_t number);
void protobuf_put_double(struct buffer *out, unsigned field, double number);
void protobuf_put_bytes(struct buffer *out, unsigned field, struct str bytes);
/* Each byte that is not UTF-8 becomes "?": one such string would make a reader refuse the whole message. */
void protobuf_put_string(struct buffer *out, unsigned field, struct str text);

/* What is appended between these is the field's message, or its packed numbers. */
size_t protobuf_open(struct buffer *out, unsigned field);
void protobuf_close(struct buffer *out, size_t start);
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
