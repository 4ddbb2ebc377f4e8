/* A coprocessor's reply, at each stage. Whatever is accepted must be fit to send on. */
#include <stdlib.h>

#include "base/json_scan.h"
#include "net/http/header_names.h"
#include "router/features/coprocessor/hook_reply.h"
#include "tests/fuzz/fuzz.h"

static const char original[128 + BUFFER_PADDING] =
    "{\"data\":{\"a\":[1,\"b\"]},\"errors\":[{\"message\":\"m\"}],\"hasNext\":true}";
static const char sent_entries[] = "{\"kept\":1,\"operation_name\":\"A\"}";

static const struct json_value *require_object(struct str json, struct arena *arena)
{
    struct diag diag;
    const struct json_value *object = json_parse(arena, json, JSON_SCAN_MAX_DEPTH, &diag);
    if (!object || object->kind != JSON_KIND_OBJECT)
        abort();
    return object;
}

static void check_headers(struct str json, struct arena *arena)
{
    struct http_headers headers;
    struct diag diag;
    if (json.len == 0 || !hook_reply_headers(json, USE_TO_SUBGRAPH, arena, &headers, NULL, &diag))
        return;
    VEC_EACH (header, headers)
        if (!http_is_token(header.name) || !http_is_field_value(header.value) ||
            header_is_reserved(header.name))
            abort();
}

static void check_body(enum stage stage, struct str body, unsigned flags, struct arena *arena)
{
    struct buffer out = buffer_in(arena);
    hook_reply_break_body(stage, body, arena, &out);
    require_object(buffer_str(&out), arena);

    struct diag diag;
    out.len = 0;
    const struct body_parts parts = { flags & 1, flags & 2, flags & 4 };
    if (!hook_reply_response(body, str_from(original), parts, flags & 8, arena, &out, &diag) || out.len == 0)
        return;
    const struct json_value *response = require_object(buffer_str(&out), arena);
    if (!str_equal(json_member(response, STR("hasNext"))->raw, STR("true")) ||
        (!parts.data && !str_equal(json_member(response, STR("data"))->raw, STR("{\"a\":[1,\"b\"]}"))))
        abort();
    struct buffer scratch = buffer_in(arena);
    if (buffer_terminate(&out) && json_member(response, STR("errors")) &&
        !response_has_errors(buffer_str(&out), &scratch))
        abort();
}

static void check_context(struct str entries, unsigned flags, struct arena *arena)
{
    struct diag diag;
    struct context_update update = { require_object(STR("{\"kept\":1,\"unsent\":2}"), arena),
                                     str_from(sent_entries), entries, .has_former_names = flags & 1,
                                     .deletes = flags & 2 };
    if (hook_reply_context(&update, arena, &diag) && update.json.len > 0 &&
        !json_member(require_object(update.json, arena), STR("unsent")))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct buffer text = buffer_in(&arena);
    buffer_append(&text, (struct str){ (const char *)data, size });
    for (enum stage stage = 0; stage < STAGE_COUNT && buffer_terminate(&text); stage++) {
        struct hook_reply reply;
        struct diag diag;
        if (!hook_reply_read(stage, buffer_str(&text), &arena, &reply, &diag))
            continue;
        if (reply.status != 0 ? reply.status < 200 || reply.status > 599 : stage < STAGE_SUBGRAPH_RESPONSE)
            abort();
        (void)hook_reply_changes(reply.body, str_from(original), &arena);
        check_headers(reply.headers, &arena);
        check_body(stage, reply.body, (unsigned)size, &arena);
        check_context(reply.entries, (unsigned)size, &arena);
    }
    arena_free(&arena);
    return 0;
}
