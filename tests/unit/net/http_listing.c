#include "tests/unit/net/http_listing.h"

#include <stdlib.h>

#include "net/http/parser.h"

struct wire {
    struct str bytes;
    size_t arrived, step;
};

static bool receive_more(struct wire *wire)
{
    size_t left = wire->bytes.len - wire->arrived;
    wire->arrived += wire->step < left ? wire->step : left;
    return left > 0;
}

static char *copy_of(const struct wire *wire, size_t from, size_t to)
{
    return memcpy(malloc(to > from ? to - from : 1), wire->bytes.ptr + from, to - from);
}

static enum http_result scan_head(struct wire *wire, struct http_head_scanner *scanner)
{
    const struct http_head_limits limits = { LISTING_MAX_HEAD_BYTES, LISTING_MAX_HEADERS };
    enum http_result result;
    do {
        char *copy = copy_of(wire, 0, wire->arrived);
        result = http_scan_head(scanner, (struct str){ copy, wire->arrived }, limits);
        free(copy);
    } while (result == HTTP_INCOMPLETE && receive_more(wire));
    return result;
}

static enum http_result list_start(enum http_direction direction, struct str bytes,
                                   struct http_header *storage, struct http_head *head, struct buffer *out)
{
    enum http_result result;
    if (direction == LIST_REQUEST) {
        struct http_request_head request;
        result = http_parse_request(bytes, storage, &request);
        buffer_format(out, "%.*s %.*s?%.*s%s", STR_ARG(request.method), STR_ARG(request.path),
                      STR_ARG(request.query), request.expects_continue ? " continue" : "");
        *head = request.head;
    } else {
        struct http_response_head response;
        result = http_parse_response(bytes, storage, &response);
        buffer_format(out, "%d", response.status);
        *head = response.head;
    }
    return result;
}

static void list_fields(const struct http_head *head, struct buffer *out)
{
    for (uint32_t i = 0; i < head->headers.count; i++) {
        struct http_header field = head->headers.items[i];
        if (!http_is_token(field.name) || !http_is_field_value(field.value) ||
            memchr(field.value.ptr, '\n', field.value.len) || memchr(field.value.ptr, '\r', field.value.len))
            abort();
        buffer_format(out, " [%.*s=%.*s]", STR_ARG(field.name), STR_ARG(field.value));
    }
    buffer_append(out, head->keep_alive ? STR(" keep <") : STR(" close <"));
}

static enum http_result list_chunks(struct wire *wire, size_t *at, struct buffer *out)
{
    struct http_chunked decoder = { 0 };
    enum http_result result;
    do {
        char *copy = copy_of(wire, *at, wire->arrived);
        struct str input = { copy, wire->arrived - *at };
        size_t length = 0;
        result = http_chunked_decode(&decoder, &input, copy, &length);
        buffer_append(out, (struct str){ copy, length });
        *at = wire->arrived - input.len;
        free(copy);
    } while (result == HTTP_INCOMPLETE && receive_more(wire));
    return result;
}

static enum http_result list_body(struct wire *wire, size_t at, const struct http_head *head,
                                  struct buffer *out)
{
    enum http_result result = HTTP_DONE;
    if (head->framing == HTTP_FRAMING_CHUNKED) {
        result = list_chunks(wire, &at, out);
    } else {
        uint64_t length = head->framing == HTTP_FRAMING_LENGTH ? head->content_length : wire->bytes.len - at;
        if (length > wire->bytes.len - at)
            return HTTP_INCOMPLETE;
        buffer_append(out, (struct str){ wire->bytes.ptr + at, length });
        at += length;
    }
    buffer_append_char(out, '>');
    buffer_append(out, (struct str){ wire->bytes.ptr + at, wire->bytes.len - at });
    return result;
}

static enum http_result list(enum http_direction direction, struct wire *wire, struct buffer *out)
{
    struct http_head_scanner scanner = { 0 };
    enum http_result result = scan_head(wire, &scanner);
    if (result != HTTP_DONE)
        return result;

    char *bytes = copy_of(wire, 0, scanner.length);
    struct http_header *storage =
        scanner.header_count ? malloc(scanner.header_count * sizeof *storage) : NULL;
    struct http_head head;
    result = list_start(direction, (struct str){ bytes, scanner.length }, storage, &head, out);
    if (result == HTTP_DONE) {
        if (head.headers.count != scanner.header_count)
            abort();
        list_fields(&head, out);
        result = list_body(wire, scanner.length, &head, out);
    }
    free(storage);
    free(bytes);
    return result;
}

void http_list_message(enum http_direction direction, struct str bytes, size_t first, size_t step,
                       struct buffer *out)
{
    struct wire wire = { { str_bytes(bytes), bytes.len }, first, step };
    size_t start = out->len;
    enum http_result result = list(direction, &wire, out);
    if (result != HTTP_DONE) {
        out->len = start;
        buffer_append(out, str_from(http_result_text(result)));
    }
}

void http_check_splits(enum http_direction direction, struct str bytes)
{
    struct buffer whole = { 0 };
    http_list_message(direction, bytes, bytes.len, 1, &whole);
    const size_t steps[] = { 1, 2 + bytes.len % 23 };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer split = { 0 };
        http_list_message(direction, bytes, 0, steps[i], &split);
        if (!str_equal(buffer_str(&whole), buffer_str(&split)))
            abort();
        buffer_free(&split);
    }
    buffer_free(&whole);
}
