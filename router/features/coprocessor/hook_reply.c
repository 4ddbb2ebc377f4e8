#include "router/features/coprocessor/hook_reply.h"

#include <stdlib.h>

#include "base/json_scan.h"
#include "net/http/header_names.h"

enum { MAX_REORDERED_MEMBERS = 512, MAX_NUMBER_BYTES = 48 };

#define FAIL(diag, ...) diag_fail(diag, DIAG_NO_OFFSET, __VA_ARGS__)

/* NULL for an empty text, for one with a repeated key, and if memory ran out. */
static const struct json_value *parse(struct str json, struct arena *arena)
{
    struct diag unused;
    return json.len > 0 ? json_parse(arena, json, JSON_SCAN_MAX_DEPTH, &unused) : NULL;
}

static bool is_kind(const struct json_value *value, enum json_kind kind)
{
    return value && value->kind == kind;
}

struct str hook_reply_text(struct str json, struct arena *arena)
{
    const struct json_value *value = str_starts_with(json, STR("\"")) ? parse(json, arena) : NULL;
    return value_of_json(value).text;
}

static bool read_control(struct str json, struct arena *arena, struct hook_reply *reply, struct diag *diag)
{
    const struct json_value *control = parse(json, arena);
    if (is_kind(control, JSON_KIND_STRING) && str_equal_ignoring_case(control->text, STR("continue"))) {
        reply->status = 200;
        return true;
    }
    const struct json_value *status =
        is_kind(control, JSON_KIND_OBJECT) && control->count == 1 ? control->first : NULL;
    uint64_t code = 0;
    reply->is_break = is_kind(status, JSON_KIND_NUMBER) &&
                      str_equal_ignoring_case(status->key, STR("break")) &&
                      str_parse_decimal(status->raw, 599, &code);
    reply->status = (int)code;
    return (reply->is_break && reply->status >= 200) ||
           FAIL(diag,
                "its \"control\" must be \"continue\" or {\"break\": STATUS}, with a status from 200 to 599");
}

bool hook_reply_read(enum stage stage, struct str text, struct arena *arena, struct hook_reply *reply,
                     struct diag *diag)
{
    *reply = (struct hook_reply){ 0 };
    struct str json = json_scan_whole(text);
    if (!str_starts_with(json, STR("{")))
        return FAIL(diag, "its reply is not a JSON object");
    struct str version = { 0 }, name = { 0 }, control = { 0 }, context = { 0 };
    const struct {
        const char *key;
        struct str *json;
    } known[] = { { "version", &version },        { "stage", &name },
                  { "control", &control },        { "context", &context },
                  { "headers", &reply->headers }, { "body", &reply->body },
                  { "uri", &reply->uri } };
    struct buffer scratch = buffer_in(arena);
    unsigned seen = 0;
    for (struct json_members members = { json.ptr, .scratch = &scratch }; json_next_member(&members);) {
        for (unsigned i = 0; i < COUNT_OF(known); i++) {
            if (!str_equal(members.key, str_from(known[i].key)))
                continue;
            if (seen >> i & 1)
                return FAIL(diag, "its reply has \"%s\" twice", known[i].key);
            seen |= 1U << i;
            *known[i].json = str_equal(members.json, STR("null")) ? STR("") : members.json;
        }
    }
    if (!str_equal(version, STR("1")) ||
        !str_equal(hook_reply_text(name, arena), str_from(stage_names[stage])))
        return FAIL(diag, "its reply does not repeat \"version\" and \"stage\"");
    for (struct json_members members = { context.len > 0 ? context.ptr : "0", .scratch = &scratch };
         json_next_member(&members);)
        if (str_equal(members.key, STR("entries")))
            reply->entries = members.json;
    if (context.len > 0 && !str_starts_with(reply->entries, STR("{")))
        return FAIL(diag, "its \"context\" must be {\"entries\": {...}}");
    if (scratch.failed)
        return diag_out_of_memory(diag);
    return (control.len == 0 && stage >= STAGE_SUBGRAPH_RESPONSE) ||
           read_control(control, arena, reply, diag);
}

static bool numbers_equal(struct str a, struct str b)
{
    char left[MAX_NUMBER_BYTES] = "", right[MAX_NUMBER_BYTES] = "";
    if (a.len >= sizeof left || b.len >= sizeof right)
        return false;
    return strtold(memcpy(left, a.ptr, a.len), NULL) == strtold(memcpy(right, b.ptr, b.len), NULL);
}

/* Values that would take too long to compare count as different. */
static bool values_equal(const struct json_value *a, const struct json_value *b)
{
    if (!a || !b || a->kind != b->kind)
        return false;
    if (str_equal(a->raw, b->raw))
        return true;
    if (a->kind == JSON_KIND_STRING)
        return str_equal(a->text, b->text);
    if (a->kind == JSON_KIND_NUMBER)
        return numbers_equal(a->raw, b->raw);
    if (a->kind == JSON_KIND_BOOLEAN || a->count != b->count)
        return false;
    for (const struct json_value *left = a->first, *right = b->first; left;
         left = left->next, right = right->next) {
        bool is_in_place = a->kind == JSON_KIND_LIST || str_equal(left->key, right->key);
        if (!values_equal(left, is_in_place                         ? right
                                : a->count <= MAX_REORDERED_MEMBERS ? json_member(b, left->key)
                                                                    : NULL))
            return false;
    }
    return true;
}

bool hook_reply_changes(struct str returned, struct str sent, struct arena *arena)
{
    return returned.len > 0 && !str_equal(returned, sent) &&
           (sent.len == 0 || !values_equal(parse(returned, arena), parse(sent, arena)));
}

/* Headers */

static bool is_left_out(struct str name, enum header_use use)
{
    if (use == USE_AS_CLIENTS)
        return str_equal(name, STR("content-length"));
    /* A break often returns the request's own headers. */
    return header_is_reserved(name) ||
           (use == USE_IN_RESPONSE && (str_equal(name, STR("host")) || str_equal(name, STR("date"))));
}

static const struct json_value *first_line(const struct json_value *member)
{
    return member->kind == JSON_KIND_LIST ? member->first : member;
}

bool hook_reply_headers(struct str json, enum header_use use, struct arena *arena,
                        struct http_headers *headers, struct str *content_type, struct diag *diag)
{
    const struct json_value *object =
        json.len <= HOOK_REPLY_MAX_HEADER_BYTES ? parse(arena_try_copy(arena, json), arena) : NULL;
    size_t count = 0;
    for (const struct json_value *member = object ? object->first : NULL; member; member = member->next)
        count += member->kind == JSON_KIND_LIST ? member->count : 1;
    if (!is_kind(object, JSON_KIND_OBJECT) || count > HOOK_REPLY_MAX_HEADERS)
        return FAIL(diag, "its \"headers\" must be an object of at most %d lines and %d bytes",
                    HOOK_REPLY_MAX_HEADERS, HOOK_REPLY_MAX_HEADER_BYTES);
    struct http_headers out = { arena_alloc(arena, (count + 1) * sizeof *out.items), 0 };
    for (const struct json_value *member = object->first; member; member = member->next) {
        struct str name = arena_try_copy(arena, member->key);
        if (!out.items || !name.ptr)
            return diag_out_of_memory(diag);
        for (size_t i = 0; i < name.len; i++)
            ((char *)name.ptr)[i] = str_lower_char(name.ptr[i]);
        for (const struct json_value *line = first_line(member); line;
             line = line == member ? NULL : line->next) {
            struct str value = str_trim(value_of_json(line).text);
            if (line->kind != JSON_KIND_STRING || !http_is_token(name) || !http_is_field_value(value))
                return FAIL(diag, "one of its \"headers\" has a name or a value that HTTP does not allow");
            if (content_type && str_equal(name, STR("content-type")))
                *content_type = value;
            if (!is_left_out(name, use))
                out.items[out.count++] = (struct http_header){ name, value };
        }
    }
    *headers = out;
    return true;
}

/* GraphQL responses */

static bool is_among(struct body_parts parts, struct str key)
{
    if (str_equal(key, STR("errors")))
        return parts.errors;
    if (str_equal(key, STR("extensions")))
        return parts.extensions;
    return parts.data && (str_equal(key, STR("data")) || str_equal(key, STR("incremental")) ||
                          str_equal(key, STR("pending")) || str_equal(key, STR("completed")));
}

/* `start` is where the object begins in `out`. */
static void write_member(struct buffer *out, size_t start, struct str key, struct str json)
{
    buffer_append_char(out, out->len == start ? '{' : ',');
    json_write_string(out, key);
    buffer_append_char(out, ':');
    json_write_compact(out, json);
}

static void close_object(struct buffer *out, size_t start)
{
    buffer_append(out, out->len == start ? STR("{}") : STR("}"));
}

void response_write_parts(struct str response, struct body_parts parts, struct buffer *scratch,
                          struct buffer *out)
{
    if (parts.data && parts.errors && parts.extensions) {
        buffer_append(out, response);
        return;
    }
    size_t start = out->len;
    for (struct json_members members = { response.ptr, .scratch = scratch }; json_next_member(&members);)
        if (is_among(parts, members.key))
            write_member(out, start, members.key, members.json);
    close_object(out, start);
    out->failed |= scratch->failed;
}

static bool is_filled_list(struct str json)
{
    return json.ptr[0] == '[' && *json_scan_space(json.ptr + 1) != ']';
}

static bool has_member(struct str response, struct str key, bool must_be_filled, struct buffer *scratch)
{
    for (struct json_members members = { response.ptr, .scratch = scratch }; json_next_member(&members);)
        if (str_equal(members.key, key) && (!must_be_filled || is_filled_list(members.json)))
            return true;
    return false;
}

bool response_has_errors(struct str response, struct buffer *scratch)
{
    for (struct json_members members = { response.ptr, .scratch = scratch }; json_next_member(&members);) {
        if (str_equal(members.key, STR("errors")) && is_filled_list(members.json))
            return true;
        if (members.json.ptr[0] != '[' ||
            (!str_equal(members.key, STR("incremental")) && !str_equal(members.key, STR("completed"))))
            continue;
        const char *at = members.json.ptr;
        for (bool more = json_scan_enter(&at, ']'); more;
             at = json_scan_value(at), more = json_scan_next(&at, ']'))
            if (has_member((struct str){ at, 1 }, STR("errors"), true, scratch))
                return true;
    }
    return false;
}

static bool says_something(struct str response, struct buffer *scratch)
{
    return has_member(response, STR("data"), false, scratch) ||
           has_member(response, STR("errors"), true, scratch) ||
           has_member(response, STR("hasNext"), false, scratch);
}

static bool is_well_formed(const struct json_value *response)
{
    static const struct body_parts all = { true, true, true };
    if (!is_kind(response, JSON_KIND_OBJECT))
        return false;
    for (const struct json_value *member = response->first; member; member = member->next) {
        bool is_object = str_equal(member->key, STR("data")) || str_equal(member->key, STR("extensions"));
        if (member->kind == JSON_KIND_NULL || !is_among(all, member->key))
            continue;
        if (member->kind != (is_object ? JSON_KIND_OBJECT : JSON_KIND_LIST))
            return false;
        for (const struct json_value *item = is_object ? NULL : member->first; item; item = item->next)
            if (str_equal(member->key, STR("errors"))
                    ? !is_kind(json_member(item, STR("message")), JSON_KIND_STRING)
                    : item->kind != JSON_KIND_OBJECT)
                return false;
    }
    return true;
}

/* "hasNext" stays the router's, since only that knows whether a part follows. */
static struct str merge_response(const struct json_value *returned, struct str original,
                                 struct body_parts parts, struct buffer *scratch)
{
    struct buffer merged = buffer_in(scratch->arena);
    for (const struct json_value *member = returned->first; member; member = member->next)
        if (is_among(parts, member->key) && (member->count > 0 || str_equal(member->key, STR("data"))))
            write_member(&merged, 0, member->key, member->raw);
    for (struct json_members members = { original.ptr, .scratch = scratch }; json_next_member(&members);)
        if (!is_among(parts, members.key))
            write_member(&merged, 0, members.key, members.json);
    close_object(&merged, 0);
    return buffer_terminate(&merged) ? buffer_str(&merged) : STR("");
}

bool hook_reply_response(struct str returned, struct str original, struct body_parts parts, bool validates,
                         struct arena *arena, struct buffer *out, struct diag *diag)
{
    struct buffer scratch = buffer_in(arena);
    const struct json_value *response = parse(returned, arena);
    struct str merged =
        is_well_formed(response) ? merge_response(response, original, parts, &scratch) : STR("");
    bool is_strict = validates && says_something(original, &scratch);
    bool is_usable = merged.len > sizeof "{}" - 1 && (!is_strict || says_something(merged, &scratch));
    if (is_usable)
        buffer_append(out, merged);
    if (arena->failed || out->failed)
        return diag_out_of_memory(diag);
    return is_usable || !is_strict || FAIL(diag, "its \"body\" is not a GraphQL response");
}

void hook_reply_break_body(enum stage stage, struct str body, struct arena *arena, struct buffer *out)
{
    static const char nothing[2 + BUFFER_PADDING] = "{}";
    bool takes_text = stage == STAGE_ROUTER_REQUEST || stage == STAGE_SUBGRAPH_REQUEST;
    struct str text = hook_reply_text(body, arena);
    if (stage == STAGE_ROUTER_REQUEST && parse(text, arena)) {
        body = text;
    } else if (takes_text && (text.ptr || body.len == 0)) {
        buffer_append(out, STR("{\"errors\":[{\"message\":"));
        json_write_string(out, text);
        buffer_append(out, STR(",\"extensions\":{\"code\":\"ERROR\"}}]}"));
        return;
    }
    struct buffer scratch = buffer_in(arena);
    const struct json_value *response = parse(body, arena);
    struct str merged =
        is_well_formed(response)
            ? merge_response(response, str_from(nothing), (struct body_parts){ true, true, true }, &scratch)
            : STR("");
    if (merged.len > 0 && says_something(merged, &scratch))
        buffer_append(out, merged);
    else
        error_response_write(
            out, "EXTERNAL_DESERIALIZATION_ERROR", "",
            "The coprocessor stopped the request, with a body that is not a GraphQL response.");
}

/* The context */

static struct str present_name(const struct context_update *update, struct str name)
{
    enum context_key key = update->has_former_names ? context_key_named(name) : CONTEXT_OTHER;
    return key == CONTEXT_OTHER ? name : context_key_name(key, false);
}

static const struct json_value *find_as_sent(const struct context_update *update,
                                             const struct json_value *entries, struct str name)
{
    enum context_key key = update->has_former_names ? context_key_named(name) : CONTEXT_OTHER;
    return json_member(entries, key == CONTEXT_OTHER ? name : context_key_name(key, true));
}

bool hook_reply_context(struct context_update *update, struct arena *arena, struct diag *diag)
{
    if (update->returned.len == 0 || str_equal(update->returned, update->sent))
        return true;
    const struct json_value *returned =
        update->returned.len <= CONTEXT_MAX_BYTES ? parse(update->returned, arena) : NULL;
    const struct json_value *sent = parse(update->sent, arena);
    if (!returned || returned->count > CONTEXT_MAX_KEYS)
        return FAIL(diag, "its context repeats a key, or has more than %d keys or %d bytes", CONTEXT_MAX_KEYS,
                    CONTEXT_MAX_BYTES);
    struct str *changed = arena_alloc(arena, (returned->count + 1) * sizeof *changed);
    if (!changed)
        return diag_out_of_memory(diag);
    struct config_strings names = { changed, 0 };
    struct buffer out = buffer_in(arena);
    for (const struct json_value *entry = returned->first; entry; entry = entry->next) {
        struct str name = present_name(update, entry->key);
        if (values_equal(entry, json_member(sent, entry->key)) || config_strings_contain(names, name))
            continue;
        changed[names.count++] = name;
        write_member(&out, 0, name, entry->raw);
        enum context_key key = context_key_named(name);
        if (key != CONTEXT_OTHER && str_equal(name, context_key_name(key, false)))
            update->changed_keys |= 1U << key;
    }
    uint32_t count = names.count;
    bool has_deleted = false;
    for (const struct json_value *entry = update->entries ? update->entries->first : NULL; entry;
         entry = entry->next) {
        if (update->deletes && find_as_sent(update, sent, entry->key) &&
            !find_as_sent(update, returned, entry->key)) {
            has_deleted = true;
        } else if (!config_strings_contain(names, entry->key)) {
            write_member(&out, 0, entry->key, entry->raw);
            count++;
        }
    }
    close_object(&out, 0);
    if (arena->failed)
        return diag_out_of_memory(diag);
    if (count > CONTEXT_MAX_KEYS || out.len > CONTEXT_MAX_BYTES)
        return FAIL(diag, "the context would have more than %d keys or %d bytes", CONTEXT_MAX_KEYS,
                    CONTEXT_MAX_BYTES);
    update->json = names.count > 0 || has_deleted ? buffer_str(&out) : STR("");
    return true;
}
