/* Each line is a WebSocket message from a subgraph, read in each dialect. The router must subscribe at most
 * once, end at most once, and say and pass on nothing but JSON. */
#include <stdlib.h>

#include "base/json_scan.h"
#include "base/list.h"
#include "router/features/subscriptions/dialects.h"
#include "router/features/subscriptions/settings.h"
#include "tests/fuzz/fuzz.h"

struct recorder {
    struct dialogue dialogue;
    struct upstream upstream;
    bool has_subscribed, has_ended;
};

static void require_json(struct str padded)
{
    if (json_scan_value(padded.ptr) != padded.ptr + padded.len)
        abort();
}

static void on_send(struct dialogue *dialogue, const struct str *parts, size_t count)
{
    struct recorder *recorder = CONTAINER_OF(dialogue, struct recorder, dialogue);
    struct buffer message = { 0 };
    for (size_t i = 0; i < count; i++)
        buffer_append(&message, parts[i]);
    bool subscribes = buffer_terminate(&message) && strstr(message.data, "subscription{a}");
    require_json(buffer_str(&message));
    if (subscribes && recorder->has_subscribed)
        abort();
    recorder->has_subscribed |= subscribes;
    buffer_free(&message);
}

static void on_event(struct upstream *upstream, struct blob *event)
{
    if (CONTAINER_OF(upstream, struct recorder, upstream)->has_ended)
        abort();
    if (event->bytes.len > 0)
        require_json(event->bytes);
}

static void on_end(struct upstream *upstream, struct ending ending)
{
    struct recorder *recorder = CONTAINER_OF(upstream, struct recorder, upstream);
    if (recorder->has_ended ||
        (ending.kind == ENDING_REFUSED && !str_ends_with(ending.text->bytes, STR("]}"))))
        abort();
    recorder->has_ended = true;
}

static void converse(enum config_stream_protocol protocol, struct str rest)
{
    struct recorder recorder = {
        .dialogue = { .protocol = protocol, .upstream = &recorder.upstream, .send = on_send },
        .upstream = { .on_event = on_event, .on_end = on_end }
    };
    struct http_header token = { STR("authorization"), STR("\"\xff") };
    const struct subscription_spec spec = { .headers = &(struct http_headers){ &token, 1 },
                                            .passthrough =
                                                &(struct config_passthrough){ .channel = STR("A\"B") },
                                            .body = STR("{\"query\":\"subscription{a}\"}") };
    if (!dialogue_prepare(&recorder.dialogue, &spec))
        abort();
    dialogue_begin(&recorder.dialogue);
    while (rest.len > 0) {
        struct buffer message = { 0 };
        buffer_append(&message, str_cut(&rest, '\n'));
        if (buffer_terminate(&message))
            dialogue_read(&recorder.dialogue, buffer_str(&message));
        buffer_free(&message);
    }
    dialogue_leave(&recorder.dialogue);
    dialogue_free(&recorder.dialogue);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str input = { (const char *)data, size };
    converse(CONFIG_STREAM_WEBSOCKET, input);
    converse(CONFIG_STREAM_LEGACY_WEBSOCKET, input);
    converse(CONFIG_STREAM_ACTIONCABLE, input);
    return 0;
}
