#include "router/inbound/socket_message.h"

#include "base/diag.h"
#include "base/vec.h"
#include "net/websocket/protocol.h"

enum { MAX_ERROR_DEPTH = 512 };

static const struct str type_names[][2] = {
    [MESSAGE_INIT] = { STR_INIT("connection_init"), STR_INIT("connection_init") },
    [MESSAGE_SUBSCRIBE] = { STR_INIT("subscribe"), STR_INIT("start") },
    [MESSAGE_STOP] = { STR_INIT("complete"), STR_INIT("stop") },
    [MESSAGE_PING] = { [SOCKET_CURRENT] = STR_INIT("ping") },
    [MESSAGE_PONG] = { [SOCKET_CURRENT] = STR_INIT("pong") },
    [MESSAGE_TERMINATE] = { [SOCKET_LEGACY] = STR_INIT("connection_terminate") },
};

static bool fail(struct diag *diag, const char *problem)
{
    return diag_fail(diag, DIAG_NO_OFFSET, "%s", problem);
}

static bool read_type(enum socket_protocol protocol, const struct json_value *type, struct message *message,
                      struct diag *diag)
{
    if (!type || type->kind != JSON_KIND_STRING || type->text.len == 0)
        return fail(diag, "It must be an object with a \"type\".");
    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        message->type = (enum message_type)i;
        if (str_equal(type->text, type_names[i][protocol]))
            return true;
    }
    return fail(diag, protocol == SOCKET_CURRENT
                          ? "Its \"type\" is not one that a client of graphql-transport-ws sends."
                          : "Its \"type\" is not one that a client of the legacy graphql-ws sends.");
}

static bool check_id(enum socket_protocol protocol, const struct json_value *id, struct diag *diag)
{
    bool is_number = id && id->kind == JSON_KIND_NUMBER && protocol == SOCKET_LEGACY;
    if (!is_number && (!id || id->kind != JSON_KIND_STRING || id->text.len == 0))
        return fail(diag, "Its \"id\" must be a string that is not empty.");
    return id->raw.len <= MESSAGE_MAX_ID_BYTES + 2 ||
           diag_fail(diag, DIAG_NO_OFFSET, "Its \"id\" is longer than %d bytes.", MESSAGE_MAX_ID_BYTES);
}

static bool read_payload(const struct json_value *payload, struct message *message, struct diag *diag)
{
    bool is_absent = !payload || payload->kind == JSON_KIND_NULL;
    if (message->type == MESSAGE_STOP || message->type == MESSAGE_TERMINATE ||
        (is_absent && message->type != MESSAGE_SUBSCRIBE))
        return true;
    if (is_absent || payload->kind != JSON_KIND_OBJECT)
        return fail(diag, "Its \"payload\" must be an object.");
    message->payload = payload;
    return message->type != MESSAGE_INIT || payload->raw.len <= MESSAGE_MAX_INIT_BYTES ||
           diag_fail(diag, DIAG_NO_OFFSET, "Its \"payload\" is larger than %d bytes.",
                     MESSAGE_MAX_INIT_BYTES);
}

bool message_read(enum socket_protocol protocol, struct str text, uint32_t max_depth, struct arena *arena,
                  struct message *message, struct diag *diag)
{
    *message = (struct message){ 0 };
    const struct json_value *object = json_parse(arena, text, max_depth + 1, diag);
    if (!object || !read_type(protocol, json_member(object, STR("type")), message, diag))
        return false;
    if (message->type == MESSAGE_SUBSCRIBE || message->type == MESSAGE_STOP) {
        message->id = json_member(object, STR("id"));
        if (!check_id(protocol, message->id, diag))
            return false;
    }
    return read_payload(json_member(object, STR("payload")), message, diag);
}

void message_write(struct buffer *frames, struct str type, struct str id, struct str payload)
{
    const struct str parts[] = {
        id.len > 0 ? STR("{\"id\":") : STR("{"),
        id,
        id.len > 0 ? STR(",\"type\":\"") : STR("\"type\":\""),
        type,
        payload.len > 0 ? STR("\",\"payload\":") : STR("\""),
        payload,
        STR("}"),
    };
    websocket_write_parts(frames, WEBSOCKET_SERVER, WEBSOCKET_OP_TEXT, parts, COUNT_OF(parts));
}

void message_write_result(struct buffer *frames, enum socket_protocol protocol, struct str id,
                          struct str json)
{
    message_write(frames, protocol == SOCKET_CURRENT ? STR("next") : STR("data"), id, json);
}

void message_write_errors(struct buffer *frames, enum socket_protocol protocol, struct str id,
                          struct str json)
{
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *errors =
        json_member(json_parse(&arena, json, MAX_ERROR_DEPTH, &diag), STR("errors"));
    if (errors && errors->first) {
        /* The legacy protocol has room for one. */
        message_write(frames, STR("error"), id,
                      protocol == SOCKET_CURRENT ? errors->raw : errors->first->raw);
    } else {
        /* Memory ran out, or a subgraph's errors repeat a key. This way the client still gets them. */
        message_write_result(frames, protocol, id, json);
        message_write(frames, STR("complete"), id, STR(""));
    }
    arena_free(&arena);
}

static bool is_kept(struct http_header header, struct http_header token)
{
    const struct str prefix = STR("sec-websocket-");
    if (header.name.len >= prefix.len && http_word_is((struct str){ header.name.ptr, prefix.len }, prefix))
        return false;
    if (http_word_is(header.name, STR("upgrade")))
        return false;
    return token.value.len == 0 || !str_equal_ignoring_case(header.name, token.name);
}

static struct http_header copy_header(char **room, struct http_header header)
{
    struct str name = str_put(room, header.name);
    return (struct http_header){ name, str_put(room, header.value) };
}

struct greeting *greeting_make(struct str path, struct http_headers headers, struct http_header token,
                               struct str init)
{
    size_t header_count = 1;
    size_t text_bytes = path.len + token.name.len + token.value.len + init.len;
    VEC_EACH (header, headers) {
        if (is_kept(header, token)) {
            header_count++;
            text_bytes += header.name.len + header.value.len;
        }
    }
    size_t size = sizeof(struct greeting) + header_count * sizeof token + text_bytes;
    struct greeting *greeting = memory_alloc(size);
    if (!greeting)
        return NULL;

    struct http_headers kept = { (struct http_header *)(greeting + 1), 0 };
    char *room = (char *)(kept.items + header_count);
    VEC_EACH (header, headers)
        if (is_kept(header, token))
            kept.items[kept.count++] = copy_header(&room, header);
    if (token.value.len > 0)
        kept.items[kept.count++] = copy_header(&room, token);
    *greeting = (struct greeting){ size, str_put(&room, path), .headers = kept };
    greeting->init = str_put(&room, init);
    return greeting;
}

void greeting_free(struct greeting *greeting)
{
    if (greeting)
        memory_free(greeting, greeting->size);
}

bool greeting_find_token(const struct json_value *init, struct str *token)
{
    *token = STR("");
    for (const struct json_value *member = init ? init->first : NULL; member; member = member->next) {
        if (member->kind == JSON_KIND_NULL || !str_equal_ignoring_case(member->key, STR("authorization")))
            continue;
        if (member->kind != JSON_KIND_STRING || !http_is_field_value(member->text))
            return false;
        struct str text = str_trim(member->text);
        if (token->len == 0)
            *token = text;
        else if (text.len > 0 && !str_equal(text, *token))
            return false;
    }
    return true;
}
