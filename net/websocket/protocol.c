#include "net/websocket/protocol.h"

/* The successors of the SHA1_ functions would start OpenSSL, and fail under a policy that forbids SHA-1,
 * which secures nothing here. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/codec.h"
#include "base/hash.h"
#include "base/utf8.h"

enum { FINAL_BIT = 0x80, RESERVED_BITS = 0x70, CONTROL_BIT = 0x08, MASK_BIT = 0x80, LEAST_HEAD_BYTES = 2 };

struct str websocket_make_key(char room[WEBSOCKET_KEY_SIZE])
{
    const uint64_t nonce[] = { random_number(), random_number() };
    return base64_encode((struct str){ (const char *)nonce, sizeof nonce }, room);
}

bool websocket_is_key(struct str text)
{
    if (text.len != WEBSOCKET_KEY_SIZE - 1 || !str_ends_with(text, STR("==")))
        return false;
    for (size_t i = 0; i < text.len - 2; i++) {
        char c = str_lower_char(text.ptr[i]);
        if ((c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '+' && c != '/')
            return false;
    }
    return true;
}

struct str websocket_make_accept(struct str key, char room[WEBSOCKET_ACCEPT_SIZE])
{
    const struct str suffix = STR("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    SHA_CTX context;
    uint8_t digest[SHA_DIGEST_LENGTH];
    SHA1_Init(&context);
    SHA1_Update(&context, key.ptr, key.len);
    SHA1_Update(&context, suffix.ptr, suffix.len);
    SHA1_Final(digest, &context);
    return base64_encode((struct str){ (const char *)digest, sizeof digest }, room);
}

static bool lists(struct http_headers headers, struct str name, struct str word)
{
    struct str item;
    for (struct http_items items = { headers, .name = name }; http_items_next(&items, &item);)
        if (http_word_is(item, word))
            return true;
    return false;
}

bool websocket_is_upgrade(struct http_headers headers)
{
    return lists(headers, STR("upgrade"), STR("websocket")) &&
           lists(headers, STR("connection"), STR("upgrade"));
}

/* Masks or unmasks `count` bytes in place, which start `offset` bytes into their frame's payload. */
static void apply_mask(char *bytes, size_t count, const uint8_t mask[WEBSOCKET_MASK_BYTES], size_t offset)
{
    uint8_t turned[sizeof(uint64_t)];
    for (size_t i = 0; i < sizeof turned; i++)
        turned[i] = mask[(offset + i) % WEBSOCKET_MASK_BYTES];
    uint64_t wide;
    memcpy(&wide, turned, sizeof wide);

    size_t at = 0;
    for (; count - at >= sizeof wide; at += sizeof wide) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        word ^= wide;
        memcpy(bytes + at, &word, sizeof word);
    }
    for (; at < count; at++)
        bytes[at] = (char)(bytes[at] ^ turned[at % sizeof turned]);
}

static void write_length(struct buffer *out, uint64_t length, unsigned mask_bit)
{
    if (length < 126) {
        buffer_append_char(out, (char)(mask_bit | length));
        return;
    }
    bool is_short = length <= UINT16_MAX;
    buffer_append_char(out, (char)(mask_bit | (is_short ? 126 : 127)));
    for (int shift = is_short ? 8 : 56; shift >= 0; shift -= 8)
        buffer_append_char(out, (char)(length >> shift));
}

void websocket_write_parts(struct buffer *out, enum websocket_role role, enum websocket_opcode opcode,
                           const struct str *parts, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += parts[i].len;
    if (!buffer_reserve(out, WEBSOCKET_MAX_HEAD_BYTES + length))
        return;

    buffer_append_char(out, (char)(0x80 | opcode));
    write_length(out, length, role == WEBSOCKET_CLIENT ? 0x80 : 0);
    uint8_t mask[WEBSOCKET_MASK_BYTES] = { 0 };
    if (role == WEBSOCKET_CLIENT) {
        memcpy(mask, &(uint64_t){ random_number() }, sizeof mask);
        buffer_append(out, (struct str){ (const char *)mask, sizeof mask });
    }
    size_t start = out->len;
    for (size_t i = 0; i < count; i++)
        buffer_append(out, parts[i]);
    if (role == WEBSOCKET_CLIENT)
        apply_mask(out->data + start, out->len - start, mask, 0);
}

void websocket_write_close(struct buffer *out, enum websocket_role role, uint16_t code, struct str reason)
{
    const char digits[] = { (char)(code >> 8), (char)code };
    if (reason.len > WEBSOCKET_MAX_CONTROL_BYTES - sizeof digits)
        reason.len = WEBSOCKET_MAX_CONTROL_BYTES - sizeof digits;
    reason.len = utf8_valid_length(reason);
    const struct str parts[] = { { digits, sizeof digits }, reason };
    websocket_write_parts(out, role, WEBSOCKET_OP_CLOSE, parts,
                          code == WEBSOCKET_CLOSE_NO_CODE ? 0 : COUNT_OF(parts));
}

static enum websocket_event fail(struct websocket_message *message, uint16_t code, const char *reason)
{
    *message = (struct websocket_message){ str_from(reason), code };
    return WEBSOCKET_FAULT;
}

static unsigned opcode_of(const struct websocket_reader *reader)
{
    return reader->head[0] & 0x0fU;
}

static bool is_control(const struct websocket_reader *reader)
{
    return (reader->head[0] & CONTROL_BIT) != 0;
}

static bool is_masked(const struct websocket_reader *reader)
{
    return (reader->head[1] & MASK_BIT) != 0;
}

static size_t extended_length_bytes(const struct websocket_reader *reader)
{
    unsigned length = reader->head[1] & 0x7fU;
    if (length < 126)
        return 0;
    return length == 126 ? 2 : 8;
}

static bool has_head(const struct websocket_reader *reader)
{
    return reader->head_bytes >= LEAST_HEAD_BYTES &&
           reader->head_bytes == LEAST_HEAD_BYTES + extended_length_bytes(reader) +
                                     (is_masked(reader) ? WEBSOCKET_MASK_BYTES : 0);
}

static uint64_t length_of(const struct websocket_reader *reader)
{
    size_t count = extended_length_bytes(reader);
    uint64_t length = count == 0 ? reader->head[1] & 0x7fU : 0;
    for (size_t i = 0; i < count; i++)
        length = length << 8 | reader->head[LEAST_HEAD_BYTES + i];
    return length;
}

/* NULL if there is none. */
static const char *fault_in_head(const struct websocket_reader *reader)
{
    unsigned opcode = opcode_of(reader);
    if (reader->head[0] & RESERVED_BITS)
        return "A frame has a reserved bit set";
    if ((opcode & ~(unsigned)CONTROL_BIT) > WEBSOCKET_OP_BINARY)
        return "A frame has an unknown opcode";
    if (is_masked(reader) != (reader->role == WEBSOCKET_SERVER))
        return is_masked(reader) ? "A server's frame is masked" : "A client's frame is not masked";
    if (is_control(reader))
        return reader->head[0] & FINAL_BIT && length_of(reader) <= WEBSOCKET_MAX_CONTROL_BYTES
                   ? NULL
                   : "A control frame is fragmented or too long";
    if (opcode == WEBSOCKET_OP_CONTINUATION)
        return reader->message_opcode ? NULL : "A frame continues no message";
    return reader->message_opcode ? "A message starts before the last one has ended" : NULL;
}

static enum websocket_event begin_frame(struct websocket_reader *reader, struct websocket_message *message)
{
    const char *fault = fault_in_head(reader);
    if (fault)
        return fail(message, WEBSOCKET_CLOSE_PROTOCOL_ERROR, fault);
    uint64_t length = length_of(reader);
    if (!is_control(reader)) {
        if (length > reader->max_message_bytes || reader->message.len > reader->max_message_bytes - length)
            return fail(message, WEBSOCKET_CLOSE_TOO_LARGE, "A message is too large");
        if (!reader->message_opcode)
            reader->message_opcode = (uint8_t)opcode_of(reader);
    }
    reader->frame_bytes = length;
    reader->frame_read = 0;
    return WEBSOCKET_NEEDS_INPUT;
}

/* A message grows with what arrives, not with what was announced. False if memory ran out. */
static bool take_payload(struct websocket_reader *reader, struct str *input)
{
    size_t count = reader->frame_bytes - reader->frame_read;
    count = count < input->len ? count : input->len;
    if (count == 0)
        return true;
    char *to;
    if (is_control(reader)) {
        to = reader->control + reader->frame_read;
    } else if (buffer_reserve(&reader->message, count)) {
        to = reader->message.data + reader->message.len;
        reader->message.len += count;
    } else {
        return false;
    }
    memcpy(to, input->ptr, count);
    if (is_masked(reader))
        apply_mask(to, count, reader->head + reader->head_bytes - WEBSOCKET_MASK_BYTES, reader->frame_read);
    reader->frame_read += count;
    *input = (struct str){ input->ptr + count, input->len - count };
    return true;
}

/* Those of RFC 6455, 7.4, and the three that IANA has registered since. */
static bool may_be_sent(unsigned code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);
}

static enum websocket_event read_close(struct websocket_message *message)
{
    struct str bytes = message->bytes;
    message->code = WEBSOCKET_CLOSE_NO_CODE;
    if (bytes.len == 0)
        return WEBSOCKET_CLOSE;
    unsigned code = bytes.len < 2 ? 0 : (unsigned)(uint8_t)bytes.ptr[0] << 8 | (uint8_t)bytes.ptr[1];
    if (!may_be_sent(code))
        return fail(message, WEBSOCKET_CLOSE_PROTOCOL_ERROR, "A close frame has an invalid code");
    *message = (struct websocket_message){ { bytes.ptr + 2, bytes.len - 2 }, (uint16_t)code };
    if (utf8_valid_length(message->bytes) < message->bytes.len)
        return fail(message, WEBSOCKET_CLOSE_INVALID_TEXT, "A close frame's reason is not UTF-8");
    return WEBSOCKET_CLOSE;
}

static enum websocket_event fail_for_memory(struct websocket_message *message)
{
    if (memory_can_never_fit(0))
        return fail(message, WEBSOCKET_CLOSE_TOO_LARGE, "A message is too large for the memory budget");
    return fail(message, WEBSOCKET_CLOSE_TRY_AGAIN, "Out of memory for a message");
}

static enum websocket_event end_frame(struct websocket_reader *reader, struct websocket_message *message)
{
    reader->head_bytes = 0;
    if (is_control(reader)) {
        *message = (struct websocket_message){ .bytes = { reader->control, reader->frame_bytes } };
        if (opcode_of(reader) == WEBSOCKET_OP_CLOSE)
            return read_close(message);
        return opcode_of(reader) == WEBSOCKET_OP_PING ? WEBSOCKET_PING : WEBSOCKET_PONG;
    }
    if (!(reader->head[0] & FINAL_BIT))
        return WEBSOCKET_NEEDS_INPUT;

    bool is_text = reader->message_opcode == WEBSOCKET_OP_TEXT;
    reader->message_opcode = 0;
    if (!buffer_terminate(&reader->message))
        return fail_for_memory(message);
    *message = (struct websocket_message){ .bytes = buffer_str(&reader->message) };
    if (is_text && reader->role == WEBSOCKET_SERVER && utf8_valid_length(message->bytes) < message->bytes.len)
        return fail(message, WEBSOCKET_CLOSE_INVALID_TEXT, "A text message is not UTF-8");
    return is_text ? WEBSOCKET_TEXT : WEBSOCKET_BINARY;
}

enum websocket_event websocket_read(struct websocket_reader *reader, struct str *input,
                                    struct websocket_message *message)
{
    if (!reader->message_opcode)
        buffer_free(&reader->message);

    enum websocket_event event = WEBSOCKET_NEEDS_INPUT;
    while (event == WEBSOCKET_NEEDS_INPUT && input->len > 0) {
        if (!has_head(reader)) {
            reader->head[reader->head_bytes++] = (uint8_t)*input->ptr++;
            input->len--;
            if (!has_head(reader))
                continue;
            if (begin_frame(reader, message) == WEBSOCKET_FAULT)
                return WEBSOCKET_FAULT;
        }
        if (!take_payload(reader, input))
            return fail_for_memory(message);
        if (reader->frame_read == reader->frame_bytes)
            event = end_frame(reader, message);
    }
    return event;
}

void websocket_reader_free(struct websocket_reader *reader)
{
    buffer_free(&reader->message);
}
