#include "router/features/subscriptions/members.h"

#include "base/json_scan.h"

bool members_read(struct str text, struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        members[i].json = (struct str){ 0 };
    const char *at = text.len > 0 ? json_scan_space(text.ptr) : "";
    if (*at != '{')
        return false;
    struct buffer decoded = { 0 };
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &decoded, &key);
        at = value ? json_scan_value(value) : NULL;
        for (size_t i = 0; at && i < count; i++) {
            if (members[i].json.len == 0 && str_equal(members[i].key, key) && !json_starts_null(value))
                members[i].json = (struct str){ value, (size_t)(at - value) };
        }
    }
    buffer_free(&decoded);
    return at && json_scan_space(at) >= text.ptr + text.len;
}

bool members_read_repaired(struct str text, struct buffer *repaired, struct member *members, size_t count)
{
    return members_read(text, members, count) || (text.len > 0 && json_repair(text, repaired) &&
                                                  members_read(buffer_str(repaired), members, count));
}

bool members_is_string(struct str json, struct str text)
{
    return json.len == text.len + 2 && json.ptr[0] == '"' &&
           str_equal((struct str){ json.ptr + 1, text.len }, text);
}

bool members_has_content(struct str json)
{
    if (json.len == 0 || (json.ptr[0] != '[' && json.ptr[0] != '{'))
        return json.len > 0;
    return json_scan_space(json.ptr + 1) != json.ptr + json.len - 1;
}

bool members_has_value(struct str json)
{
    const char *at = json.ptr;
    if (!str_starts_with(json, STR("{")))
        return false;
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        at = json_scan_colon(json_scan_string(at));
        if (!json_starts_null(at))
            return true;
        at = json_scan_value(at);
    }
    return false;
}
