/* The path of the GraphQL endpoint, in the forms of Apollo Router 1 and 2. A segment "{name}" or ":name"
 * stands for any one segment, and a last segment "*", "*name" or "{*name}" for the rest of the path. A last
 * segment "graph*" stands for a longer one that starts with "graph". */
#include "router/config/setting.h"

enum segment_kind { SEGMENT_LITERAL, SEGMENT_PARAMETER, SEGMENT_PREFIX, SEGMENT_REST, SEGMENT_INVALID };

static struct str without_final_slash(struct str path)
{
    return path.len > 0 && path.ptr[path.len - 1] == '/' ? (struct str){ path.ptr, path.len - 1 } : path;
}

bool path_equal(struct str a, struct str b)
{
    return str_equal(without_final_slash(a), without_final_slash(b));
}

/* Takes "/segment" off the front. */
static struct str cut_segment(struct str *path)
{
    struct str rest = { path->ptr + 1, path->len - 1 };
    struct str segment = str_cut(&rest, '/');
    *path = (struct str){ path->ptr + 1 + segment.len, path->len - 1 - segment.len };
    return segment;
}

static enum segment_kind kind_of(struct str segment)
{
    enum segment_kind kind = str_starts_with(segment, STR(":")) ? SEGMENT_PARAMETER : SEGMENT_LITERAL;
    if (segment.len > 2 && segment.ptr[0] == '{' && segment.ptr[segment.len - 1] == '}') {
        kind = SEGMENT_PARAMETER;
        segment = (struct str){ segment.ptr + 1, segment.len - 2 };
    }
    for (size_t i = 0; i < segment.len; i++) {
        if (i == 0 && segment.ptr[i] == '*')
            kind = SEGMENT_REST;
        else if (i == segment.len - 1 && segment.ptr[i] == '*' && kind == SEGMENT_LITERAL)
            kind = SEGMENT_PREFIX;
        else if (segment.ptr[i] == '*' || segment.ptr[i] == '{' || segment.ptr[i] == '}')
            return SEGMENT_INVALID;
    }
    return kind;
}

bool path_pattern_is_valid(struct str pattern)
{
    if (!str_starts_with(pattern, STR("/")) || !config_is_visible_ascii(pattern, "?#"))
        return false;
    while (pattern.len > 0) {
        enum segment_kind kind = kind_of(cut_segment(&pattern));
        if (kind == SEGMENT_INVALID || ((kind == SEGMENT_PREFIX || kind == SEGMENT_REST) && pattern.len > 0))
            return false;
    }
    return true;
}

bool path_pattern_matches(struct str pattern, struct str path)
{
    while (pattern.len > 0 && str_starts_with(path, STR("/"))) {
        struct str wanted = cut_segment(&pattern);
        struct str given = cut_segment(&path);
        enum segment_kind kind = kind_of(wanted);
        if (kind == SEGMENT_REST)
            return true;
        if (kind == SEGMENT_PREFIX && given.len >= wanted.len)
            given.len = --wanted.len;
        if (kind == SEGMENT_PARAMETER ? given.len == 0 : !str_equal(wanted, given))
            return false;
    }
    return path_equal(pattern, STR("")) && path_equal(path, STR(""));
}
