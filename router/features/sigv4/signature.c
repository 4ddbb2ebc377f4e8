/* The canonical request, and its signature. Only the host and our own x-amz headers are signed, since proxies
 * rewrite others, and some services refuse them. */
#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/codec.h"
#include "router/features/sigv4/sigv4.h"

enum {
    SECONDS_PER_DAY = 24 * 60 * 60,
    DATE_LENGTH = 8,
    TIME_BYTES = sizeof "20150830T123600Z",
    MAX_OWN_HEADERS = 4
};

static struct str write_time(time_t time, char text[TIME_BYTES])
{
    struct tm parts;
    return (struct str){ text, strftime(text, TIME_BYTES, "%Y%m%dT%H%M%SZ", gmtime_r(&time, &parts)) };
}

static bool authenticate(struct str key, struct str text, struct digest *code)
{
    struct digest made;
    if (!HMAC(EVP_sha256(), key.ptr, (int)key.len, (const uint8_t *)text.ptr, text.len, made.bytes, NULL))
        return false;
    *code = made;
    return true;
}

bool sigv4_derive_key(struct sigv4_key *key, struct str secret, const struct sigv4_request *request)
{
    time_t day = 1 + request->time / SECONDS_PER_DAY;
    if (key->day == day)
        return true;
    char time[TIME_BYTES];
    struct buffer first = { 0 };
    buffer_format(&first, "AWS4%.*s", STR_ARG(secret));
    struct str last = digest_str(&key->bytes);
    bool is_derived =
        !first.failed &&
        authenticate(buffer_str(&first), (struct str){ write_time(request->time, time).ptr, DATE_LENGTH },
                     &key->bytes) &&
        authenticate(last, request->region, &key->bytes) &&
        authenticate(last, request->service, &key->bytes) &&
        authenticate(last, STR("aws4_request"), &key->bytes);
    buffer_free(&first);
    key->day = is_derived ? day : 0;
    return is_derived;
}

/* The path as it is sent is escaped once more. */
static void append_normalized_path(struct buffer *out, struct str path)
{
    size_t start = out->len;
    for (struct str rest = path; rest.len > 0;) {
        struct str segment = str_cut(&rest, '/');
        if (str_equal(segment, STR(".."))) {
            while (out->len > start && out->data[--out->len] != '/')
                continue;
        } else if (segment.len > 0 && !str_equal(segment, STR("."))) {
            buffer_append_char(out, '/');
            percent_append(out, segment);
        }
    }
    if (out->len == start || str_ends_with(path, STR("/")))
        buffer_append_char(out, '/');
}

static struct str escaped_anew(struct arena *arena, struct str text)
{
    struct buffer out = buffer_in(arena);
    while (text.len > 0) {
        bool is_space = text.ptr[0] == '+';
        char byte = percent_take(&text);
        percent_append(&out, (struct str){ is_space ? " " : &byte, 1 });
    }
    return buffer_str(&out);
}

static int compare_parameters(const void *a, const void *b)
{
    const struct http_header *first = a, *second = b;
    int order = str_compare(first->name, second->name);
    return order ? order : str_compare(first->value, second->value);
}

static void append_sorted_query(struct buffer *out, struct str query, struct arena *arena)
{
    struct http_headers parameters = { 0 };
    while (query.len > 0) {
        struct str value = str_cut(&query, '&');
        struct str name = str_cut(&value, '=');
        if (name.len + value.len > 0)
            http_headers_append(&parameters, arena, escaped_anew(arena, name), escaped_anew(arena, value));
    }
    if (parameters.count > 1)
        qsort(parameters.items, parameters.count, sizeof *parameters.items, compare_parameters);
    VEC_EACH (parameter, parameters)
        buffer_format(out, "%s%.*s=%.*s", parameter_index > 0 ? "&" : "", STR_ARG(parameter.name),
                      STR_ARG(parameter.value));
}

static struct str hex_of(struct digest digest, struct arena *arena)
{
    char hex[DIGEST_HEX_BYTES];
    return arena_try_copy(arena, digest_to_hex(&digest, hex));
}

/* A client's own, which a header rule may have passed on. */
static bool is_replaced(struct str name)
{
    return http_word_is(name, STR("authorization")) || http_word_is(name, STR("x-amz-date")) ||
           http_word_is(name, STR("x-amz-security-token")) || http_word_is(name, STR("x-amz-content-sha256"));
}

bool sigv4_sign(const struct sigv4_request *request, const struct aws_credentials *credentials,
                const struct sigv4_key *key, struct http_headers *headers, struct arena *arena)
{
    struct http_headers list = { arena_alloc(arena, (headers->count + MAX_OWN_HEADERS) * sizeof *list.items),
                                 0 };
    if (!list.items)
        return false;
    bool is_s3 = str_equal(request->service, STR("s3"));
    /* VPC Lattice refuses a signed body. */
    bool is_lattice = str_equal(request->service, STR("vpc-lattice-svcs"));
    struct str payload =
        is_lattice ? STR("UNSIGNED-PAYLOAD")
                   : hex_of(request->body_digest ? *request->body_digest : digest_of(request->body), arena);
    char time_text[TIME_BYTES];
    struct str time = arena_try_copy(arena, write_time(request->time, time_text));
    /* In the order of their names. */
    if (is_s3 || is_lattice || str_equal(request->service, STR("appsync")))
        list.items[list.count++] = (struct http_header){ STR("x-amz-content-sha256"), payload };
    list.items[list.count++] = (struct http_header){ STR("x-amz-date"), time };
    if (credentials->token.len > 0)
        list.items[list.count++] = (struct http_header){ STR("x-amz-security-token"), credentials->token };

    struct buffer canonical = buffer_in(arena), names = buffer_in(arena);
    struct str query = request->target;
    struct str path = str_cut(&query, '?');
    buffer_format(&canonical, "%.*s\n", STR_ARG(request->method));
    (is_s3 ? buffer_append : append_normalized_path)(&canonical, path);
    buffer_append_char(&canonical, '\n');
    append_sorted_query(&canonical, query, arena);
    const struct http_header *host = http_headers_find(*headers, STR("host"));
    buffer_format(&canonical, "\nhost:%.*s\n", STR_ARG(*(host ? &host->value : &request->host)));
    buffer_append(&names, STR("host"));
    VEC_EACH (header, list) {
        buffer_format(&canonical, "%.*s:%.*s\n", STR_ARG(header.name), STR_ARG(header.value));
        buffer_format(&names, ";%.*s", STR_ARG(header.name));
    }
    buffer_format(&canonical, "\n%.*s\n%.*s", STR_ARG(buffer_str(&names)), STR_ARG(payload));

    struct buffer scope = buffer_in(arena), text = buffer_in(arena), value = buffer_in(arena);
    struct str digest = hex_of(digest_of(buffer_str(&canonical)), arena);
    buffer_format(&scope, "%.*s/%.*s/%.*s/aws4_request", DATE_LENGTH, time_text, STR_ARG(request->region),
                  STR_ARG(request->service));
    buffer_format(&text, "AWS4-HMAC-SHA256\n%s\n%.*s\n%.*s", time_text, STR_ARG(buffer_str(&scope)),
                  STR_ARG(digest));
    struct digest code;
    if (!authenticate(digest_str(&key->bytes), buffer_str(&text), &code))
        return false;
    struct str signature = hex_of(code, arena);
    buffer_format(&value, "AWS4-HMAC-SHA256 Credential=%.*s/%.*s, SignedHeaders=%.*s, Signature=%.*s",
                  STR_ARG(credentials->key_id), STR_ARG(buffer_str(&scope)), STR_ARG(buffer_str(&names)),
                  STR_ARG(signature));
    list.items[list.count++] = (struct http_header){ STR("authorization"), buffer_str(&value) };
    VEC_EACH (header, *headers)
        if (!is_replaced(header.name))
            list.items[list.count++] = header;
    *headers = list;
    return !arena->failed;
}
