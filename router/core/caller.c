#include "router/core/caller.h"

#include "base/clock.h"
#include "base/json.h"

/* A name may hold dots itself, as "https://example.com/user" does, so each member that starts it is tried. */
static const struct json_value *find(const struct json_value *object, struct str name)
{
    const struct json_value *found = json_member(object, name);
    if (found || object->kind != JSON_KIND_OBJECT)
        return found;
    for (const struct json_value *member = object->first; member && !found; member = member->next) {
        size_t length = member->key.len;
        if (length < name.len && name.ptr[length] == '.' && str_starts_with(name, member->key))
            found = find(member, (struct str){ name.ptr + length + 1, name.len - length - 1 });
    }
    return found;
}

const struct json_value *caller_find_claim(const struct caller *caller, struct str name)
{
    const struct json_value *claim = caller ? find(caller->claims, name) : NULL;
    return claim && claim->kind != JSON_KIND_NULL ? claim : NULL;
}

struct str caller_claim_text(const struct caller *caller, struct str name)
{
    const struct json_value *claim = caller_find_claim(caller, name);
    if (!claim)
        return (struct str){ 0 };
    return claim->kind == JSON_KIND_STRING ? (struct str){ str_bytes(claim->text), claim->text.len }
                                           : claim->raw;
}

uint64_t caller_time_left_ms(const struct caller *caller)
{
    if (!caller || caller->valid_until_s == CALLER_NEVER_EXPIRES)
        return UINT64_MAX;
    int64_t left_ms = caller->valid_until_s * 1000 - (int64_t)clock_unix_ms();
    return left_ms > 0 ? (uint64_t)left_ms : 0;
}
