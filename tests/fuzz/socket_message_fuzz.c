/* The first byte chooses the protocol, and the rest is a client's message. A greeting must keep its payload
 * as it was, and replies that repeat its ID and payload must be JSON. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/diag.h"
#include "net/websocket/protocol.h"
#include "router/inbound/socket_message.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_DEPTH = 32 };

static void check_greeting(const struct json_value *init)
{
    struct http_header given[] = { { STR("Authorization"), STR("old") },
                                   { STR("Upgrade"), STR("websocket") } };
    struct http_header token = { .name = STR("authorization") };
    if (!greeting_find_token(init, &token.value))
        return;
    struct greeting *greeting = greeting_make(STR("/"), (struct http_headers){ given, COUNT_OF(given) },
                                              token, init ? init->raw : STR(""));
    if (greeting->headers.count != 1 || !http_is_field_value(token.value) ||
        !str_equal(greeting->headers.items[0].value, token.value.len > 0 ? token.value : STR("old")) ||
        (init && !str_equal(init->raw, greeting->init)))
        abort();
    greeting_free(greeting);
}

static void check_replies(enum socket_protocol protocol, const struct message *message, struct arena *arena)
{
    struct buffer frames = { 0 };
    message_write_result(&frames, protocol, message->id->raw, message->payload->raw);
    message_write_errors(&frames, protocol, message->id->raw, message->payload->raw);

    struct websocket_reader reader = { .role = WEBSOCKET_CLIENT, .max_message_bytes = frames.len };
    for (struct str input = buffer_str(&frames); input.len > 0;) {
        struct websocket_message reply;
        struct diag diag;
        if (websocket_read(&reader, &input, &reply) != WEBSOCKET_TEXT)
            abort();
        const struct json_value *id =
            json_member(json_parse(arena, reply.bytes, MAX_DEPTH + 1, &diag), STR("id"));
        if (!id || !str_equal(message_id_key(id), message_id_key(message->id)))
            abort();
    }
    websocket_reader_free(&reader);
    buffer_free(&frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    enum socket_protocol protocol = data[0] & 1;
    struct arena arena = { 0 };
    struct message message;
    struct diag diag;
    if (message_read(protocol, (struct str){ (const char *)data + 1, size - 1 }, MAX_DEPTH, &arena, &message,
                     &diag)) {
        if (message.type == MESSAGE_INIT)
            check_greeting(message.payload);
        else if (message.type == MESSAGE_SUBSCRIBE)
            check_replies(protocol, &message, &arena);
    }
    arena_free(&arena);
    return 0;
}
