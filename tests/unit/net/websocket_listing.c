#include "tests/unit/net/websocket_listing.h"

/* False once nothing more may be read. */
static bool list_events(struct websocket_reader *reader, struct str piece, struct buffer *out)
{
    static const char *const names[] = { NULL, "text", "binary", "ping", "pong", "close", "fault" };
    struct websocket_message message;
    for (enum websocket_event event; (event = websocket_read(reader, &piece, &message));) {
        bool is_last = event == WEBSOCKET_CLOSE || event == WEBSOCKET_FAULT;
        buffer_format(out, "%s ", names[event]);
        if (is_last)
            buffer_format(out, "%u ", message.code);
        if (event != WEBSOCKET_FAULT)
            buffer_append(out, message.bytes);
        buffer_append_char(out, ';');
        if (is_last)
            return false;
    }
    return true;
}

struct buffer websocket_list(struct websocket_reader reader, struct str input, size_t step)
{
    struct buffer out = { 0 };
    for (size_t at = 0; at < input.len; at += step) {
        struct str piece = { input.ptr + at, input.len - at < step ? input.len - at : step };
        if (!list_events(&reader, piece, &out))
            break;
    }
    websocket_reader_free(&reader);
    buffer_terminate(&out);
    return out;
}
