#include "net/websocket/frame.h"

#include <sys/random.h>

#include "base/utf8.h"

void websocket_mask(char *bytes, size_t count, const uint8_t mask[WEBSOCKET_MASK_BYTES], size_t offset)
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
        /* Only a proxy on the way cares which mask it is, so a failure need not fail the message. */
        (void)!getrandom(mask, sizeof mask, GRND_NONBLOCK);
        buffer_append(out, (struct str){ (const char *)mask, sizeof mask });
    }
    size_t start = out->len;
    for (size_t i = 0; i < count; i++)
        buffer_append(out, parts[i]);
    if (role == WEBSOCKET_CLIENT)
        websocket_mask(out->data + start, out->len - start, mask, 0);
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
