#include "router/inbound/cable.h"

#include "base/arena.h"
#include "base/diag.h"
#include "net/websocket/protocol.h"

static bool is_text(const struct json_value *value, struct str text)
{
    return value && value->kind == JSON_KIND_STRING && str_equal(value->text, text);
}

static const struct json_value *given(const struct json_value *object, struct str key)
{
    const struct json_value *value = json_member(object, key);
    return value && value->kind != JSON_KIND_NULL && !is_text(value, STR("")) ? value : NULL;
}

/* An object that a member holds as a string of JSON. */
static const struct json_value *read_inner(const struct json_value *object, const char *key,
                                           uint32_t max_depth, struct arena *arena, struct diag *diag)
{
    const struct json_value *string = json_member(object, str_from(key));
    const struct json_value *inner = NULL;
    if (string && string->kind == JSON_KIND_STRING &&
        !(inner = json_parse(arena, string->text, max_depth, diag)) &&
        (diag->kind == DIAG_OUT_OF_MEMORY || diag->kind == DIAG_LIMIT))
        return NULL;
    if (inner && inner->kind == JSON_KIND_OBJECT)
        return inner;
    diag_fail(diag, DIAG_NO_OFFSET, "Its \"%s\" must be a string that holds a JSON object.", key);
    return NULL;
}

static void add_member(struct buffer *body, const char *key, const struct json_value *value)
{
    if (value) {
        buffer_format(body, "%s\"%s\":", body->len > 1 ? "," : "", key);
        buffer_append(body, value->raw);
    }
}

/* Makes the body that a POST would have. What is wrong within it fails only the operation. */
static bool read_operation(const struct json_value *data, uint32_t max_depth, struct arena *arena,
                           struct message *message, struct diag *diag)
{
    const struct json_value *query = given(data, STR("query")), *id = given(data, STR("operationId"));
    /* The action's name is the application's choice. One without an operation is not for the router. */
    if (!query && !id && !is_text(json_member(data, STR("action")), STR("execute"))) {
        message->type = MESSAGE_PONG;
        return true;
    }
    const struct json_value *variables = given(data, STR("variables"));
    const struct json_value *decoded = variables && variables->kind == JSON_KIND_STRING
                                           ? json_parse(arena, variables->text, max_depth, diag)
                                           : NULL;
    struct buffer body = buffer_in(arena);
    buffer_append_char(&body, '{');
    add_member(&body, query ? "query" : "documentId", query ? query : id);
    add_member(&body, "operationName", given(data, STR("operationName")));
    add_member(&body, "variables", decoded ? decoded : variables);
    add_member(&body, "extensions", given(data, STR("extensions")));
    buffer_append_char(&body, '}');
    struct json_value *payload = arena_alloc(arena, sizeof *payload);
    if (!payload || arena->failed)
        return diag_out_of_memory(diag);
    *payload = (struct json_value){ JSON_KIND_OBJECT, .raw = buffer_str(&body) };
    message->type = MESSAGE_SUBSCRIBE;
    message->payload = payload;
    return true;
}

bool cable_read(struct str text, uint32_t max_depth, struct arena *arena, struct message *message,
                struct diag *diag)
{
    const struct json_value *object = json_parse(arena, text, max_depth, diag);
    const struct json_value *identifier =
        object ? read_inner(object, "identifier", max_depth, arena, diag) : NULL;
    if (!identifier)
        return false;
    const struct json_value *channel = given(identifier, STR("channel"));
    *message = (struct message){ MESSAGE_JOIN, json_member(object, STR("identifier")),
                                 .channel = channel ? channel->text : STR("") };
    if (message->id->raw.len > CABLE_MAX_IDENTIFIER_BYTES)
        return diag_fail(diag, DIAG_NO_OFFSET, "Its \"identifier\" is longer than %d bytes.",
                         CABLE_MAX_IDENTIFIER_BYTES);
    const struct json_value *command = json_member(object, STR("command"));
    if (is_text(command, STR("message"))) {
        const struct json_value *data = read_inner(object, "data", max_depth, arena, diag);
        return data && read_operation(data, max_depth, arena, message, diag);
    }
    if (is_text(command, STR("unsubscribe")))
        message->type = MESSAGE_STOP;
    else if (!is_text(command, STR("subscribe")))
        return diag_fail(diag, DIAG_NO_OFFSET, "Its \"command\" must be subscribe, message or unsubscribe.");
    return true;
}

static void write_frame(struct buffer *frames, const struct str *parts, size_t count)
{
    websocket_write_parts(frames, WEBSOCKET_SERVER, WEBSOCKET_OP_TEXT, parts, count);
}

void cable_write_result(struct buffer *frames, struct str id, struct str result, bool has_more)
{
    const struct str parts[] = {
        STR("{\"identifier\":"),
        id,
        result.len > 0 ? STR(",\"message\":{\"result\":") : STR(",\"message\":{"),
        result,
        result.len > 0 ? STR(",") : STR(""),
        has_more ? STR("\"more\":true}}") : STR("\"more\":false}}"),
    };
    write_frame(frames, parts, COUNT_OF(parts));
}

void cable_write_reply(struct buffer *frames, struct str id, bool is_confirmed)
{
    const struct str parts[] = { STR("{\"identifier\":"), id,
                                 is_confirmed ? STR(",\"type\":\"confirm_subscription\"}")
                                              : STR(",\"type\":\"reject_subscription\"}") };
    write_frame(frames, parts, COUNT_OF(parts));
}

void cable_write_ping(struct buffer *frames, uint64_t unix_time_s)
{
    char digits[BUFFER_DECIMAL_BYTES];
    const struct str parts[] = { STR("{\"type\":\"ping\",\"message\":"), buffer_decimal(digits, unix_time_s),
                                 STR("}") };
    write_frame(frames, parts, COUNT_OF(parts));
}

void cable_write_disconnect(struct buffer *frames, const char *reason, bool may_reconnect)
{
    const struct str parts[] = { STR("{\"type\":\"disconnect\",\"reason\":\""), str_from(reason),
                                 may_reconnect ? STR("\",\"reconnect\":true}")
                                               : STR("\",\"reconnect\":false}") };
    write_frame(frames, parts, COUNT_OF(parts));
}
