/* The first byte chooses the end that reads and how the rest is split, which must make no difference. The
 * rest is also sent as a message and as a reason to close, and must be read back. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/net/websocket_listing.h"

static void check_round_trip(enum websocket_role role, struct str bytes)
{
    struct buffer frames = { 0 };
    enum websocket_role sender = role == WEBSOCKET_SERVER ? WEBSOCKET_CLIENT : WEBSOCKET_SERVER;
    websocket_write(&frames, sender, WEBSOCKET_OP_BINARY, bytes);
    websocket_write_close(&frames, sender, 4400, bytes);

    struct websocket_reader reader = { .role = role, .max_message_bytes = bytes.len };
    struct str input = buffer_str(&frames);
    struct websocket_message message;
    if (websocket_read(&reader, &input, &message) != WEBSOCKET_BINARY || !str_equal(message.bytes, bytes) ||
        websocket_read(&reader, &input, &message) != WEBSOCKET_CLOSE || message.code != 4400 ||
        !str_starts_with(bytes, message.bytes) || input.len > 0)
        abort();
    websocket_reader_free(&reader);
    buffer_free(&frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct websocket_reader reader = { .role = data[0] & 1, .max_message_bytes = 1000 };
    struct str input = { (const char *)data + 1, size - 1 };
    struct buffer whole = websocket_list(reader, input, size);
    struct buffer split = websocket_list(reader, input, 1 + (size_t)(data[0] >> 1));
    if (!str_equal(buffer_str(&whole), buffer_str(&split)))
        abort();
    buffer_free(&whole);
    buffer_free(&split);
    check_round_trip(reader.role, input);
    return 0;
}
