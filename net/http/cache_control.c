#include "net/http/cache_control.h"

const struct cache_directive_info cache_directives[] = {
    [CACHE_NO_STORE] = { STR_INIT("no-store"), false, false },
    [CACHE_PUBLIC] = { STR_INIT("public"), false, true },
    [CACHE_PRIVATE] = { STR_INIT("private"), false, false },
    [CACHE_NO_CACHE] = { STR_INIT("no-cache"), false, false },
    [CACHE_MAX_AGE] = { STR_INIT("max-age"), true, false },
    [CACHE_S_MAXAGE] = { STR_INIT("s-maxage"), true, false },
    [CACHE_MUST_REVALIDATE] = { STR_INIT("must-revalidate"), false, false },
    [CACHE_PROXY_REVALIDATE] = { STR_INIT("proxy-revalidate"), false, false },
    [CACHE_NO_TRANSFORM] = { STR_INIT("no-transform"), false, false },
    [CACHE_IMMUTABLE] = { STR_INIT("immutable"), false, true },
    [CACHE_STALE_WHILE_REVALIDATE] = { STR_INIT("stale-while-revalidate"), true, true },
    [CACHE_STALE_IF_ERROR] = { STR_INIT("stale-if-error"), true, true },
};

bool cache_control_seconds(struct str text, uint32_t *seconds)
{
    if (text.len >= 2 && text.ptr[0] == '"' && text.ptr[text.len - 1] == '"')
        text = (struct str){ text.ptr + 1, text.len - 2 };
    uint64_t number = *seconds = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] < '0' || text.ptr[i] > '9')
            return false;
        number = number * 10 + (uint64_t)(text.ptr[i] - '0');
        if (number > INT32_MAX)
            number = INT32_MAX;
    }
    *seconds = (uint32_t)number;
    return text.len > 0;
}

void cache_control_restrict(struct cache_control *control, enum cache_directive directive, uint32_t seconds)
{
    if (!control->is_present[directive] || seconds < control->seconds[directive])
        control->seconds[directive] = seconds;
    control->is_present[directive] = control->is_known = true;
}

struct cache_control cache_control_parse(struct http_headers headers)
{
    struct cache_control control = { 0 };
    struct http_items items = { headers, .name = STR("cache-control") };
    for (struct str item; http_items_next(&items, &item);) {
        struct str name = str_trim(str_cut(&item, '='));
        control.is_malformed |= str_ends_with(headers.items[items.next - 1].value, STR(","));
        for (enum cache_directive each = 0; each < CACHE_DIRECTIVE_COUNT; each++) {
            if (!str_equal_ignoring_case(name, cache_directives[each].name))
                continue;
            uint32_t seconds;
            bool is_number = cache_control_seconds(str_trim(item), &seconds);
            control.is_malformed |= cache_directives[each].has_seconds && !is_number;
            control.has_plain_no_cache |= each == CACHE_NO_CACHE && item.len == 0;
            cache_control_restrict(&control, each, seconds);
        }
    }
    return control;
}
