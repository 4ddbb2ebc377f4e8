#include "net/http/header_names.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdalign.h>

#include "base/arena.h"
#include "base/diag.h"

static const struct str reserved[] = {
    STR_INIT("accept"),
    STR_INIT("accept-encoding"),
    STR_INIT("connection"),
    STR_INIT("content-encoding"),
    STR_INIT("content-length"),
    STR_INIT("content-type"),
    STR_INIT("expect"),
    STR_INIT("http2-settings"),
    STR_INIT("keep-alive"),
    STR_INIT("proxy-authenticate"),
    STR_INIT("proxy-authorization"),
    STR_INIT("proxy-connection"),
    STR_INIT("te"),
    STR_INIT("trailer"),
    STR_INIT("transfer-encoding"),
    STR_INIT("upgrade"),
};

/* True of the subgraph's answer, but not of the response that is made from it. */
static const struct str about_the_answer[] = {
    STR_INIT("alt-svc"), STR_INIT("content-digest"), STR_INIT("content-location"), STR_INIT("content-md5"),
    STR_INIT("date"),    STR_INIT("etag"),           STR_INIT("last-modified"),
};

static int fold(char c)
{
    return c == '_' ? '-' : str_lower_char(c);
}

bool header_names_are_twins(struct str a, struct str b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (fold(a.ptr[i]) != fold(b.ptr[i]))
            return false;
    return true;
}

static bool has_prefix(struct str name, struct str prefix)
{
    return name.len > prefix.len && header_names_are_twins((struct str){ name.ptr, prefix.len }, prefix);
}

static bool is_among(struct str name, const struct str *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (header_names_are_twins(name, names[i]))
            return true;
    return false;
}

bool header_is_reserved(struct str name)
{
    return is_among(name, reserved, COUNT_OF(reserved));
}

bool header_may_pass_by_pattern(struct str name, enum header_direction direction)
{
    /* In a CGI environment, Proxy becomes HTTP_PROXY and redirects the subgraph's own requests. */
    if (header_names_are_twins(name, STR("proxy")))
        return false;
    if (header_names_are_twins(name, STR("host")) || has_prefix(name, STR("sec-websocket-")))
        return false;
    /* Who may read the response is for the router's own CORS policy to say. */
    if (direction == HEADERS_TO_CLIENT && (has_prefix(name, STR("access-control-")) ||
                                           is_among(name, about_the_answer, COUNT_OF(about_the_answer))))
        return false;
    return !header_is_reserved(name);
}

struct str header_name_in_lower_case(struct arena *arena, struct str name)
{
    char *lower = ARENA_ARRAY(arena, char, name.len + 1);
    for (size_t i = 0; i < name.len; i++)
        lower[i] = str_lower_char(name.ptr[i]);
    return (struct str){ lower, name.len };
}

enum {
    MAX_MATCH_STEPS = 10000,
    /* PCRE2 starts with 20 KiB of backtracking frames; this lets it double them once. */
    WORKSPACE_BYTES = 64 * 1024,
};

struct header_pattern {
    pcre2_code *code;
    pcre2_match_context *limits;
};

struct workspace {
    alignas(max_align_t) char bytes[WORKSPACE_BYTES];
    size_t used;
};

static void *take_from_arena(size_t size, void *arena)
{
    return arena_alloc(arena, size);
}

static void *take_from_workspace(size_t size, void *context)
{
    struct workspace *workspace = context;
    if (size > sizeof workspace->bytes - workspace->used)
        return NULL;
    void *memory = workspace->bytes + workspace->used;
    workspace->used += (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return memory;
}

static void free_nothing(void *memory, void *context)
{
    (void)memory;
    (void)context;
}

const struct header_pattern *header_pattern_compile(struct arena *arena, struct str source, struct diag *diag)
{
    struct header_pattern *pattern = arena_alloc(arena, sizeof *pattern);
    pcre2_general_context *memory = pcre2_general_context_create(take_from_arena, free_nothing, arena);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    pcre2_match_context *limits = context ? pcre2_match_context_create(memory) : NULL;
    if (!pattern || !limits) {
        diag_out_of_memory(diag);
        return NULL;
    }
    pcre2_set_match_limit(limits, MAX_MATCH_STEPS);

    int error;
    size_t offset;
    pattern->limits = limits;
    pattern->code =
        pcre2_compile((PCRE2_SPTR)str_bytes(source), source.len,
                      PCRE2_CASELESS | PCRE2_NEVER_UTF | PCRE2_NEVER_BACKSLASH_C, &error, &offset, context);
    if (pattern->code)
        return pattern;
    PCRE2_UCHAR words[256] = "";
    pcre2_get_error_message(error, words, sizeof words);
    if (arena->failed)
        diag_out_of_memory(diag);
    else
        diag_fail(diag, offset, "%s", (const char *)words);
    return NULL;
}

static enum header_match match(const struct header_pattern *pattern, struct str name, uint32_t options)
{
    if (name.len > HEADER_PATTERN_MAX_NAME_BYTES)
        return HEADER_MATCH_UNDECIDED;
    struct workspace workspace;
    workspace.used = 0;
    pcre2_general_context *memory =
        pcre2_general_context_create(take_from_workspace, free_nothing, &workspace);
    pcre2_match_data *data = pcre2_match_data_create(1, memory);
    int result =
        pcre2_match(pattern->code, (PCRE2_SPTR)name.ptr, name.len, 0, options, data, pattern->limits);
    if (result >= 0)
        return HEADER_MATCH;
    return result == PCRE2_ERROR_NOMATCH ? HEADER_NO_MATCH : HEADER_MATCH_UNDECIDED;
}

enum header_match header_pattern_match(const struct header_pattern *pattern, struct str name)
{
    return match(pattern, name, 0);
}

bool header_pattern_matches_whole(const struct header_pattern *pattern, struct str text)
{
    return match(pattern, text, PCRE2_ANCHORED | PCRE2_ENDANCHORED) == HEADER_MATCH;
}
