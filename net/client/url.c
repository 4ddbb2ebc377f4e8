#include "net/client/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <sys/un.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/diag.h"

enum { MAX_URL_BYTES = 8192 };

/* What libcurl allocates is listed here, since a guard may unwind past the code that asked for it. */
struct parse {
    struct str text;
    struct arena *arena;
    struct url *url;
    struct diag *diag;
    CURLU *handle;
    char *part;
    bool is_valid;
};

/* `ptr` is NULL if the URL has no such part. */
static struct str get_part(struct parse *parse, CURLUPart which, unsigned flags)
{
    curl_free(parse->part);
    parse->part = NULL;
    if (curl_url_get(parse->handle, which, &parse->part, flags) != CURLUE_OK)
        return (struct str){ 0 };
    return arena_copy(parse->arena, str_from(parse->part));
}

static bool set_url(struct parse *parse, struct str text)
{
    CURLUcode code = curl_url_set(parse->handle, CURLUPART_URL, text.ptr, 0);
    return code == CURLUE_OK ||
           diag_fail(parse->diag, DIAG_NO_OFFSET, "The URL is not valid: %s.", curl_url_strerror(code));
}

/* A request line takes only ASCII. */
static struct str escape_non_ascii(struct arena *arena, struct str text)
{
    struct buffer escaped = buffer_in(arena);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];
        buffer_format(&escaped, byte > ' ' && byte < 0x7f ? "%c" : "%%%02X", byte);
    }
    buffer_terminate(&escaped);
    return buffer_need(&escaped);
}

static bool parse_host(struct parse *parse)
{
    struct url *url = parse->url;
    struct str host = get_part(parse, CURLUPART_HOST, CURLU_PUNYCODE);
    if (host.len == 0)
        return diag_fail(parse->diag, DIAG_NO_OFFSET, "The URL's host name is not valid.");

    struct str port = get_part(parse, CURLUPART_PORT, 0);
    url->authority = port.ptr ? arena_format(parse->arena, "%s:%s", host.ptr, port.ptr) : host;
    url->port = port.ptr ? (uint16_t)strtoul(port.ptr, NULL, 10) : url->scheme == URL_HTTPS ? 443 : 80;
    url->host = host;
    if (host.ptr[0] == '[') {
        struct str zone = get_part(parse, CURLUPART_ZONEID, 0);
        url->host = arena_format(parse->arena, "%.*s%s%s", (int)host.len - 2, host.ptr + 1,
                                 zone.ptr ? "%" : "", str_bytes(zone));
    }
    return true;
}

static bool parse_network_url(struct parse *parse)
{
    struct str rest = parse->text;
    str_cut(&rest, ':');
    const char *scheme = parse->url->scheme == URL_HTTPS ? "https" : "http";
    if (!set_url(parse, arena_format(parse->arena, "%s:%.*s", scheme, STR_ARG(rest))) || !parse_host(parse))
        return false;

    struct str path = get_part(parse, CURLUPART_PATH, 0);
    struct str query = get_part(parse, CURLUPART_QUERY, 0);
    parse->url->target = escape_non_ascii(
        parse->arena, query.ptr ? arena_format(parse->arena, "%s?%s", str_bytes(path), query.ptr) : path);

    struct str user = get_part(parse, CURLUPART_USER, CURLU_URLDECODE);
    struct str password = get_part(parse, CURLUPART_PASSWORD, CURLU_URLDECODE);
    if (user.ptr || password.ptr)
        parse->url->credentials = arena_format(parse->arena, "%s:%s", str_bytes(user), str_bytes(password));
    return true;
}

static struct str decode(struct parse *parse, struct str text)
{
    if (text.len == 0)
        return STR("");
    curl_free(parse->part);
    parse->part = curl_easy_unescape(NULL, text.ptr, (int)text.len, NULL);
    if (!parse->part)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return arena_copy(parse->arena, str_from(parse->part));
}

static bool parse_unix_url(struct parse *parse)
{
    const size_t scheme_length = STR("unix://").len;
    const size_t max_path = sizeof((struct sockaddr_un *)NULL)->sun_path - 1;
    struct url *url = parse->url;
    struct str query = { parse->text.ptr + scheme_length, parse->text.len - scheme_length };
    url->host = decode(parse, str_cut(&query, '?'));
    url->authority = STR("localhost");
    url->target = STR("/");
    if (url->host.len == 0 || url->host.len > max_path)
        return diag_fail(parse->diag, DIAG_NO_OFFSET, "The path of a unix socket takes 1 to %zu bytes.",
                         max_path);
    if (query.len == 0)
        return true;
    if (!str_equal(str_cut(&query, '='), STR("path")))
        return diag_fail(parse->diag, DIAG_NO_OFFSET, "Only \"?path=/...\" may follow a unix socket's path.");
    struct str path = decode(parse, query);
    url->target = escape_non_ascii(
        parse->arena, str_starts_with(path, STR("/")) ? path : arena_format(parse->arena, "/%s", path.ptr));
    return true;
}

static void parse_guarded(void *context)
{
    struct parse *parse = context;
    parse->is_valid = parse->url->scheme == URL_UNIX ? parse_unix_url(parse) : parse_network_url(parse);
}

bool url_parse(struct str text, struct arena *arena, struct url *url, struct diag *diag)
{
    *url = (struct url){ 0 };
    text = str_trim(text);
    if (str_starts_with_ignoring_case(text, STR("https://")) ||
        str_starts_with_ignoring_case(text, STR("wss://")))
        url->scheme = URL_HTTPS;
    else if (str_starts_with_ignoring_case(text, STR("unix://")))
        url->scheme = URL_UNIX;
    else if (!str_starts_with_ignoring_case(text, STR("http://")) &&
             !str_starts_with_ignoring_case(text, STR("ws://")))
        return diag_fail(diag, DIAG_NO_OFFSET, "The URL must start with http://, https:// or unix://.");
    if (text.len > MAX_URL_BYTES || memchr(text.ptr, '\0', text.len))
        return diag_fail(diag, DIAG_NO_OFFSET, "The URL is longer than %d bytes, or holds a NUL.",
                         MAX_URL_BYTES);

    struct parse parse = { text, arena, url, diag, curl_url(), NULL, false };
    bool finished = parse.handle && guard_run(GUARD_UNLIMITED, parse_guarded, &parse) == GUARD_DONE;
    curl_free(parse.part);
    curl_url_cleanup(parse.handle);
    return finished ? parse.is_valid : diag_out_of_memory(diag);
}

bool url_check(struct str text, struct diag *diag)
{
    struct arena arena = { 0 };
    bool is_valid = url_parse(text, &arena, &(struct url){ 0 }, diag);
    arena_free(&arena);
    return is_valid;
}

bool url_check_proxy(struct str text, struct diag *diag)
{
    text = str_trim(text);
    if (!str_starts_with_ignoring_case(text, STR("http://")) &&
        !str_starts_with_ignoring_case(text, STR("https://")))
        return diag_fail(diag, DIAG_NO_OFFSET, "A proxy's URL must start with http:// or https://.");
    return url_check(text, diag);
}
