#include "router/features/headers/cookies.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

#include "base/buffer.h"

enum { MAX_COOKIE_BYTES = 4096 }; /* browsers ignore a name and value that are longer together */

/* Section 5.1.1: each word is the first of a time, a day, a month and a year that it fits and that is
 * missing. */
static void read_date_word(struct str word, struct tm *date)
{
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    int numbers[3] = { 0 };
    size_t count = 0;
    size_t digits = 0;
    for (size_t i = 0; i < word.len && digits < 5; i++) {
        if (isdigit((unsigned char)word.ptr[i])) {
            numbers[count] = numbers[count] * 10 + (word.ptr[i] - '0');
            digits++;
        } else if (word.ptr[i] == ':' && digits > 0 && count < 2) {
            count++;
            digits = 0;
        } else {
            break;
        }
    }
    if (count == 2 && digits > 0 && date->tm_hour < 0) {
        date->tm_hour = numbers[0];
        date->tm_min = numbers[1];
        date->tm_sec = numbers[2];
    } else if (count == 0 && digits > 0 && digits <= 2 && date->tm_mday < 0) {
        date->tm_mday = numbers[0];
    } else if (count == 0 && digits >= 2 && digits <= 4 && date->tm_year < 0) {
        date->tm_year = numbers[0] + (numbers[0] < 70 ? 2000 : numbers[0] < 100 ? 1900 : 0);
    }
    for (int month = 0; month < 12 && word.len >= 3 && date->tm_mon < 0; month++)
        if (strncasecmp(word.ptr, &months[(size_t)month * 3], 3) == 0)
            date->tm_mon = month;
}

/* Leaves `is_past` alone unless the text is a date. libcurl's parser takes the year 70 for 2070. */
static void read_expires(struct str text, bool *is_past)
{
    struct tm date = { .tm_hour = -1, .tm_mday = -1, .tm_mon = -1, .tm_year = -1 };
    for (size_t start = 0, end = 0; start < text.len; start = ++end) {
        while (end < text.len && (isalnum((unsigned char)text.ptr[end]) || text.ptr[end] == ':'))
            end++;
        read_date_word((struct str){ text.ptr + start, end - start }, &date);
    }
    if (date.tm_hour < 0 || date.tm_hour > 23 || date.tm_min > 59 || date.tm_sec > 59 || date.tm_mday < 1 ||
        date.tm_mday > 31 || date.tm_mon < 0 || date.tm_year < 1601)
        return;
    date.tm_year -= 1900;
    *is_past = timegm(&date) <= time(NULL);
}

/* False, with `is_past` left alone, unless the text is an integer. */
static bool read_max_age(struct str text, bool *is_past)
{
    size_t sign = str_starts_with(text, STR("-"));
    bool is_zero = true;
    for (size_t i = sign; i < text.len; i++) {
        if (!isdigit((unsigned char)text.ptr[i]))
            return false;
        is_zero &= text.ptr[i] == '0';
    }
    if (text.len > sign)
        *is_past = sign || is_zero;
    return text.len > sign;
}

static void read_attributes(struct cookie *cookie, struct str rest)
{
    bool has_max_age = false;
    while (rest.len > 0) {
        struct str value = str_cut(&rest, ';');
        struct str name = str_trim(str_cut(&value, '='));
        value = str_trim(value);
        if (str_equal_ignoring_case(name, STR("max-age")))
            has_max_age |= read_max_age(value, &cookie->is_expired);
        else if (str_equal_ignoring_case(name, STR("expires")) && !has_max_age)
            read_expires(value, &cookie->is_expired);
        else if (str_equal_ignoring_case(name, STR("domain")) && value.len > 0)
            cookie->domain = value.ptr[0] == '.' ? (struct str){ value.ptr + 1, value.len - 1 } : value;
        else if (str_equal_ignoring_case(name, STR("path")))
            cookie->path = value;
        else if (str_equal_ignoring_case(name, STR("partitioned")))
            cookie->is_partitioned = true;
    }
}

/* A proxy may have put another name in Host, so the client's other headers count too. If it has put an
 * address there, the name that the client used is unknown, and the subgraph is taken to know it. */
static bool domain_matches(struct str domain, struct http_headers client)
{
    bool knows_host = false;
    VEC_EACH (header, client) {
        bool is_origin = http_word_is(header.name, STR("origin"));
        if (!is_origin && !http_word_is(header.name, STR("host")) &&
            !http_word_is(header.name, STR("x-forwarded-host")))
            continue;
        struct str host = str_cut(&header.value, ',');
        if (is_origin) {
            str_cut(&host, '/');
            str_cut(&host, '/');
        }
        host = str_trim(str_cut(&host, ':'));
        size_t start = host.len - domain.len;
        if (host.len >= domain.len && (start == 0 || host.ptr[start - 1] == '.') &&
            str_equal_ignoring_case((struct str){ host.ptr + start, domain.len }, domain))
            return true;
        knows_host |= !is_origin && memchr(str_bytes(host), '.', host.len) &&
                      !isdigit((unsigned char)host.ptr[host.len - 1]);
    }
    return !knows_host;
}

/* Section 5.1.4, where a placeholder of the endpoint stands for whatever follows. */
static bool path_matches(struct str path, struct str endpoint)
{
    for (size_t i = 0; i < path.len; i++) {
        if (i > 0 && i < endpoint.len && endpoint.ptr[i - 1] == '/' && strchr("*{:", endpoint.ptr[i]))
            return true;
        if (i == endpoint.len || path.ptr[i] != endpoint.ptr[i])
            return false;
    }
    return path.len == endpoint.len || path.ptr[path.len - 1] == '/' || endpoint.ptr[path.len] == '/';
}

static struct str default_path(struct str endpoint)
{
    size_t length = (size_t)((const char *)memrchr(endpoint.ptr, '/', endpoint.len) - endpoint.ptr);
    return (struct str){ endpoint.ptr, length > 0 ? length : 1 };
}

/* Quotes are part of a value, and hide no semicolon. The name is empty if there is no "=". */
static struct str cut_name(struct str *pair)
{
    struct str name = memchr(str_bytes(*pair), '=', pair->len) ? str_trim(str_cut(pair, '=')) : STR("");
    *pair = str_trim(*pair);
    return name;
}

static void compare_with_sent(struct cookie *cookie, struct http_headers client)
{
    VEC_EACH (header, client) {
        while (header.value.len > 0 && http_word_is(header.name, STR("cookie"))) {
            struct str value = str_cut(&header.value, ';');
            if (str_equal(cut_name(&value), cookie->name)) {
                cookie->was_sent = true;
                cookie->is_reissued |= !cookie->is_expired && str_equal(value, cookie->value);
            }
        }
    }
}

struct cookie cookie_parse(struct http_header line, struct http_headers client, struct str endpoint)
{
    struct str rest = line.value;
    struct cookie cookie = { .line = line, .value = str_cut(&rest, ';') };
    cookie.name = cut_name(&cookie.value);
    if (cookie.name.len == 0)
        return cookie;
    read_attributes(&cookie, rest);
    if (!str_starts_with(cookie.path, STR("/")))
        cookie.path = default_path(endpoint);
    cookie.is_in_scope = cookie.name.len + cookie.value.len <= MAX_COOKIE_BYTES &&
                         path_matches(cookie.path, endpoint) &&
                         (cookie.domain.len == 0 || domain_matches(cookie.domain, client));
    compare_with_sent(&cookie, client);
    return cookie;
}

bool cookie_is_same(const struct cookie *a, const struct cookie *b)
{
    if (!str_equal(a->line.name, b->line.name))
        return false;
    if (a->name.len == 0)
        return str_equal(a->line.value, b->line.value);
    return str_equal(a->name, b->name) && str_equal_ignoring_case(a->domain, b->domain) &&
           str_equal(a->path, b->path) && a->is_partitioned == b->is_partitioned;
}

static void append_pair(struct buffer *out, struct str pair)
{
    buffer_append(out, out->len > 0 && pair.len > 0 ? STR("; ") : STR(""));
    buffer_append(out, pair);
}

/* Writes the jar's cookies of that name, those with longer paths first. False if it knows of none. */
static bool write_named(const cookie_jar *jar, struct str name, bool *is_written, struct buffer *out)
{
    for (bool is_known = false;;) {
        const struct cookie *next = NULL;
        for (uint32_t i = 0; i < jar->count; i++) {
            const struct cookie *cookie = &jar->items[i];
            if (!cookie->is_in_scope || !str_equal(cookie->name, name))
                continue;
            is_known = true;
            if (!is_written[i] && !cookie->is_expired && (!next || cookie->path.len > next->path.len))
                next = cookie;
        }
        if (!next)
            return is_known;
        is_written[next - jar->items] = true;
        append_pair(out, next->name);
        buffer_append_char(out, '=');
        buffer_append(out, next->value);
    }
}

void cookie_jar_update(const cookie_jar *jar, struct str name, struct arena *arena,
                       struct http_headers *headers)
{
    struct http_headers updated = { ARENA_ARRAY(arena, struct http_header, headers->count + 1), 0 };
    bool *is_written = ARENA_ARRAY(arena, bool, jar->count);
    struct buffer cookies = buffer_in(arena);
    VEC_EACH (header, *headers) {
        if (!str_equal_ignoring_case(header.name, name)) {
            updated.items[updated.count++] = header;
            continue;
        }
        while (header.value.len > 0) {
            struct str pair = str_trim(str_cut(&header.value, ';'));
            struct str value = pair;
            if (!write_named(jar, cut_name(&value), is_written, &cookies))
                append_pair(&cookies, pair);
        }
    }
    VEC_EACH (cookie, *jar)
        write_named(jar, cookie.name, is_written, &cookies);
    if (buffer_need(&cookies).len > 0)
        updated.items[updated.count++] = (struct http_header){ name, buffer_str(&cookies) };
    *headers = updated;
}
