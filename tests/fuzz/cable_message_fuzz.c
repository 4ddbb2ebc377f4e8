/* The input is a message of an ActionCable client. An operation must become one JSON object, and replies must
 * be JSON that names the identifier. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/diag.h"
#include "net/websocket/protocol.h"
#include "router/inbound/cable.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_DEPTH = 32 };

static void check_replies(const struct message *message, struct arena *arena)
{
    struct buffer frames = { 0 };
    cable_write_reply(&frames, message->id->raw, true);
    cable_write_result(&frames, message->id->raw, message->payload ? message->payload->raw : STR(""), false);

    struct websocket_reader reader = { .role = WEBSOCKET_CLIENT, .max_message_bytes = frames.len };
    for (struct str input = buffer_str(&frames); input.len > 0;) {
        struct websocket_message reply;
        if (websocket_read(&reader, &input, &reply) != WEBSOCKET_TEXT)
            abort();
        const struct json_value *id = json_member(
            json_parse(arena, reply.bytes, MAX_DEPTH + 3, &(struct diag){ 0 }), STR("identifier"));
        if (!id || !str_equal(id->text, message->id->text))
            abort();
    }
    websocket_reader_free(&reader);
    buffer_free(&frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct message message;
    struct diag diag;
    if (cable_read((struct str){ (const char *)data, size }, MAX_DEPTH, &arena, &message, &diag)) {
        if ((message.type == MESSAGE_SUBSCRIBE) != (message.payload != NULL))
            abort();
        check_replies(&message, &arena);
    }
    arena_free(&arena);
    return 0;
}
