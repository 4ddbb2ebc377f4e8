/* Writes WebSocket frames (RFC 6455), for either end. */
#ifndef NET_WEBSOCKET_FRAME_H
#define NET_WEBSOCKET_FRAME_H

#include "base/buffer.h"

/* A client masks what it sends, and a server does not. */
enum websocket_role { WEBSOCKET_SERVER, WEBSOCKET_CLIENT };

enum websocket_opcode {
    WEBSOCKET_OP_CONTINUATION = 0,
    WEBSOCKET_OP_TEXT = 1,
    WEBSOCKET_OP_BINARY = 2,
    WEBSOCKET_OP_CLOSE = 8,
    WEBSOCKET_OP_PING = 9,
    WEBSOCKET_OP_PONG = 10,
};

enum {
    WEBSOCKET_CLOSE_NORMAL = 1000,
    WEBSOCKET_CLOSE_GOING_AWAY = 1001,
    WEBSOCKET_CLOSE_PROTOCOL_ERROR = 1002,
    WEBSOCKET_CLOSE_NO_CODE = 1005, /* stands for a close frame that is empty */
    WEBSOCKET_CLOSE_INVALID_TEXT = 1007,
    WEBSOCKET_CLOSE_TOO_LARGE = 1009,
    WEBSOCKET_CLOSE_TRY_AGAIN = 1013,
};

enum { WEBSOCKET_MAX_HEAD_BYTES = 14, WEBSOCKET_MAX_CONTROL_BYTES = 125, WEBSOCKET_MASK_BYTES = 4 };

/* Appends one frame, whose payload is the parts put together. */
void websocket_write_parts(struct buffer *out, enum websocket_role role, enum websocket_opcode opcode,
                           const struct str *parts, size_t count);

static inline void websocket_write(struct buffer *out, enum websocket_role role, enum websocket_opcode opcode,
                                   struct str payload)
{
    websocket_write_parts(out, role, opcode, &payload, 1);
}

/* `reason` is cut to what fits, or to what is UTF-8. */
void websocket_write_close(struct buffer *out, enum websocket_role role, uint16_t code, struct str reason);

/* Masks or unmasks `count` bytes in place, which start `offset` bytes into their frame's payload. */
void websocket_mask(char *bytes, size_t count, const uint8_t mask[WEBSOCKET_MASK_BYTES], size_t offset);

#endif
