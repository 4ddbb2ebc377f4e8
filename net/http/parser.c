#include "net/http/parser.h"

enum { CRLF_LENGTH = 2, VERSION_LENGTH = 8, MAX_LENGTH_DIGITS = 18, MAX_SIZE_DIGITS = 16 };

/* What the fields that govern a message have said so far. */
struct fields {
    uint32_t hosts;
    bool has_length;
    uint32_t coding_count;
    bool has_codings, ends_chunked;
    bool asks_close, asks_keep_alive;
    bool expects_continue, expects_other;
};

static enum http_result end_line(struct http_head_scanner *scanner, const char *input, uint32_t max_headers)
{
    size_t line_length = scanner->length - scanner->line_start;
    if (line_length < CRLF_LENGTH || input[scanner->length - CRLF_LENGTH] != '\r')
        return HTTP_BAD_LINE_END;
    scanner->line_start = scanner->length;

    if (line_length == CRLF_LENGTH)
        return scanner->has_start_line ? HTTP_DONE : HTTP_INCOMPLETE;
    if (scanner->has_start_line && ++scanner->header_count > max_headers)
        return HTTP_TOO_MANY_HEADERS;
    scanner->has_start_line = true;
    return HTTP_INCOMPLETE;
}

/* Another protocol, such as TLS, may never send a line feed, so it is caught by its first byte. */
static bool starts_wrongly(const struct http_head_scanner *scanner, const char *input)
{
    const char *first = input + scanner->line_start;
    return !scanner->has_start_line && *first != '\r' && *first != '\n' &&
           !http_is_token((struct str){ first, 1 });
}

enum http_result http_scan_head(struct http_head_scanner *scanner, struct str input,
                                struct http_head_limits limits)
{
    size_t end = input.len < limits.max_bytes ? input.len : limits.max_bytes;
    while (scanner->length < end) {
        if (starts_wrongly(scanner, input.ptr))
            return HTTP_BAD_START_LINE;
        const char *line_feed = memchr(input.ptr + scanner->length, '\n', end - scanner->length);
        scanner->length = line_feed ? (size_t)(line_feed - input.ptr) + 1 : end;
        enum http_result result =
            line_feed ? end_line(scanner, input.ptr, limits.max_headers) : HTTP_INCOMPLETE;
        if (result != HTTP_INCOMPLETE)
            return result;
    }
    if (end < limits.max_bytes)
        return HTTP_INCOMPLETE;
    return scanner->has_start_line ? HTTP_HEAD_TOO_LARGE : HTTP_START_LINE_TOO_LONG;
}

static inline bool accept(struct str *rest, struct str expected)
{
    if (!str_starts_with(*rest, expected))
        return false;
    str_take(rest, expected.len);
    return true;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static void skip_blank_lines(struct str *rest)
{
    while (accept(rest, STR("\r\n")))
        continue;
}

/* HTTP-version = "HTTP/" DIGIT "." DIGIT */
static enum http_result parse_version(struct str *rest, struct http_head *head)
{
    if (rest->len < VERSION_LENGTH || !accept(rest, STR("HTTP/")))
        return HTTP_BAD_START_LINE;
    const char *number = str_take(rest, 3).ptr;
    if (!is_digit(number[0]) || number[1] != '.' || !is_digit(number[2]))
        return HTTP_BAD_START_LINE;
    head->minor_version = number[2] != '0';
    return number[0] == '1' ? HTTP_DONE : HTTP_UNSUPPORTED_VERSION;
}

static bool note_length(struct str value, struct fields *fields, struct http_head *head)
{
    if (value.len == 0 || value.len > MAX_LENGTH_DIGITS)
        return false;
    uint64_t length = 0;
    for (size_t i = 0; i < value.len; i++) {
        if (!is_digit(value.ptr[i]))
            return false;
        length = length * 10 + (uint64_t)(value.ptr[i] - '0');
    }
    if (fields->has_length && length != head->content_length)
        return false;
    fields->has_length = true;
    head->content_length = length;
    return true;
}

static void note_codings(struct str value, struct fields *fields)
{
    fields->has_codings = true;
    fields->ends_chunked = false;
    for (struct str coding; http_list_next(&value, ',', &coding);) {
        fields->coding_count++;
        fields->ends_chunked = http_word_is(coding, STR("chunked"));
    }
}

static void note_connection(struct str value, struct fields *fields)
{
    for (struct str option; http_list_next(&value, ',', &option);) {
        fields->asks_close |= http_word_is(option, STR("close"));
        fields->asks_keep_alive |= http_word_is(option, STR("keep-alive"));
    }
}

static void keep_first(struct str *kept, struct str value)
{
    if (!kept->ptr)
        *kept = value;
}

/* False for a bad Content-Length. */
static bool note_field(struct http_header field, struct fields *fields, struct http_head *head)
{
    if (http_word_is(field.name, STR("content-length")))
        return note_length(field.value, fields, head);
    if (http_word_is(field.name, STR("content-type"))) {
        keep_first(&head->content_type, field.value);
    } else if (http_word_is(field.name, STR("host"))) {
        fields->hosts++;
    } else if (http_word_is(field.name, STR("connection"))) {
        note_connection(field.value, fields);
    } else if (http_word_is(field.name, STR("transfer-encoding"))) {
        note_codings(field.value, fields);
    } else if (http_word_is(field.name, STR("content-encoding"))) {
        keep_first(&head->content_encoding, field.value);
    } else if (http_word_is(field.name, STR("expect"))) {
        fields->expects_continue = http_word_is(field.value, STR("100-continue"));
        fields->expects_other |= !fields->expects_continue && field.value.len > 0;
    }
    return true;
}

static enum http_result settle_framing(const struct fields *fields, struct http_head *head)
{
    head->keep_alive = !fields->asks_close && (head->minor_version > 0 || fields->asks_keep_alive);
    if (!fields->has_codings)
        return HTTP_DONE;
    if (fields->has_length || head->minor_version == 0 || !fields->ends_chunked)
        return HTTP_AMBIGUOUS_FRAMING;
    head->framing = HTTP_FRAMING_CHUNKED;
    return fields->coding_count == 1 ? HTTP_DONE : HTTP_UNSUPPORTED_CODING;
}

/* *( field-name ":" OWS field-value OWS CRLF ) CRLF */
static enum http_result parse_fields(struct str rest, struct fields *fields, struct http_head *head)
{
    while (!accept(&rest, STR("\r\n"))) {
        struct http_header field = { .name = str_take(&rest, http_token_length(rest)) };
        if (field.name.len == 0 || !accept(&rest, STR(":")))
            return HTTP_BAD_HEADER;
        accept(&rest, STR(" "));
        field.value = str_take(&rest, http_field_value_length(rest));
        if (field.value.len > 0 && (field.value.ptr[0] <= ' ' || field.value.ptr[field.value.len - 1] <= ' '))
            field.value = str_trim(field.value);
        if (!accept(&rest, STR("\r\n")))
            return HTTP_BAD_HEADER;
        if (!note_field(field, fields, head))
            return HTTP_BAD_CONTENT_LENGTH;
        if (head->headers.items)
            head->headers.items[head->headers.count++] = field;
    }
    return settle_framing(fields, head);
}

static size_t target_length(struct str text)
{
    size_t length = 0;
    while (length < text.len && (uint8_t)text.ptr[length] > ' ' && text.ptr[length] != 0x7f)
        length++;
    return length;
}

/* origin-form / absolute-form / asterisk-form */
static bool parse_target(struct str target, struct http_request_head *request)
{
    struct str path = str_cut(&target, '?');
    request->query = target;
    if (!str_starts_with(path, STR("/")) && !str_equal(path, STR("*"))) {
        struct str scheme = str_cut(&path, ':');
        if (!(http_word_is(scheme, STR("http")) || http_word_is(scheme, STR("https"))) ||
            !accept(&path, STR("//")))
            return false;
        const char *slash = memchr(path.ptr, '/', path.len);
        path = slash ? (struct str){ slash, path.len - (size_t)(slash - path.ptr) } : STR("/");
    }
    request->path = path;
    return true;
}

/* method SP request-target SP HTTP-version CRLF */
static enum http_result parse_request_line(struct str *rest, struct http_request_head *request)
{
    request->method = str_take(rest, http_token_length(*rest));
    if (request->method.len == 0 || !accept(rest, STR(" ")))
        return HTTP_BAD_START_LINE;
    if (!parse_target(str_take(rest, target_length(*rest)), request) || !accept(rest, STR(" ")))
        return HTTP_BAD_START_LINE;
    enum http_result result = parse_version(rest, &request->head);
    return accept(rest, STR("\r\n")) ? result : HTTP_BAD_START_LINE;
}

enum http_result http_parse_request(struct str bytes, struct http_header *storage,
                                    struct http_request_head *request)
{
    *request = (struct http_request_head){ .head.headers.items = storage };
    struct fields fields = { 0 };
    skip_blank_lines(&bytes);
    enum http_result result = parse_request_line(&bytes, request);
    if (result == HTTP_DONE)
        result = parse_fields(bytes, &fields, &request->head);
    if (result != HTTP_DONE)
        return result;

    /* HTTP/1.0 has neither Host nor Expect. */
    if (fields.hosts > 1 || fields.hosts < request->head.minor_version)
        return HTTP_BAD_HOST;
    if (request->head.minor_version == 0)
        return HTTP_DONE;
    request->expects_continue = fields.expects_continue;
    return fields.expects_other ? HTTP_UNSUPPORTED_EXPECTATION : HTTP_DONE;
}

/* HTTP-version SP 3DIGIT [ SP reason-phrase ] CRLF */
static enum http_result parse_status_line(struct str *rest, struct http_response_head *response)
{
    enum http_result result = parse_version(rest, &response->head);
    if (result != HTTP_DONE)
        return result;
    if (!accept(rest, STR(" ")) || rest->len < 3)
        return HTTP_BAD_START_LINE;
    const char *code = str_take(rest, 3).ptr;
    if (code[0] < '1' || code[0] > '5' || !is_digit(code[1]) || !is_digit(code[2]))
        return HTTP_BAD_START_LINE;
    response->status = (code[0] - '0') * 100 + (code[1] - '0') * 10 + (code[2] - '0');
    if (accept(rest, STR(" ")))
        str_take(rest, http_field_value_length(*rest));
    return accept(rest, STR("\r\n")) ? HTTP_DONE : HTTP_BAD_START_LINE;
}

enum http_result http_parse_response(struct str bytes, struct http_header *storage,
                                     struct http_response_head *response)
{
    *response = (struct http_response_head){ .head.headers.items = storage };
    struct http_head *head = &response->head;
    struct fields fields = { 0 };
    skip_blank_lines(&bytes);
    enum http_result result = parse_status_line(&bytes, response);
    if (result == HTTP_DONE)
        result = parse_fields(bytes, &fields, head);
    if (result != HTTP_DONE)
        return result;

    if (response->status < 200 || response->status == 204 || response->status == 304) {
        head->framing = HTTP_FRAMING_LENGTH;
        head->content_length = 0;
    } else if (!fields.has_length && !fields.has_codings) {
        head->framing = HTTP_FRAMING_UNTIL_CLOSE;
        head->keep_alive = false;
    }
    return HTTP_DONE;
}

static const struct {
    int status;
    const char *text;
} results[] = {
    [HTTP_DONE] = { 200, "the message is complete" },
    [HTTP_INCOMPLETE] = { 400, "the message is incomplete" },
    [HTTP_BAD_START_LINE] = { 400, "the first line is not HTTP" },
    [HTTP_BAD_LINE_END] = { 400, "a line does not end in CR LF" },
    [HTTP_BAD_HEADER] = { 400, "a header line is malformed" },
    [HTTP_BAD_HOST] = { 400, "there must be exactly one Host header" },
    [HTTP_BAD_CONTENT_LENGTH] = { 400, "Content-Length is not one decimal number" },
    [HTTP_BAD_CHUNK] = { 400, "the chunked body is malformed" },
    [HTTP_AMBIGUOUS_FRAMING] = { 400, "Transfer-Encoding leaves the end of the body unclear" },
    [HTTP_UNSUPPORTED_VERSION] = { 505, "the version is not HTTP/1.0 or HTTP/1.1" },
    [HTTP_UNSUPPORTED_CODING] = { 501, "the only supported Transfer-Encoding is chunked" },
    [HTTP_UNSUPPORTED_EXPECTATION] = { 417, "the only supported expectation is 100-continue" },
    [HTTP_START_LINE_TOO_LONG] = { 414, "the first line is too long" },
    [HTTP_HEAD_TOO_LARGE] = { 431, "the headers are too large" },
    [HTTP_TOO_MANY_HEADERS] = { 431, "there are too many headers" },
};

const char *http_result_text(enum http_result result)
{
    return results[result].text;
}

int http_result_status(enum http_result result)
{
    return results[result].status;
}

static bool enter(struct http_chunked *decoder, enum http_chunked_state state)
{
    decoder->state = state;
    return true;
}

static bool enter_metadata(struct http_chunked *decoder, enum http_chunked_state state)
{
    return ++decoder->metadata_bytes <= HTTP_CHUNKED_MAX_METADATA_BYTES && enter(decoder, state);
}

static bool step_after_size(struct http_chunked *decoder, char c)
{
    if (c == ';')
        return enter_metadata(decoder, CHUNKED_EXTENSION);
    return (c == ' ' || c == '\t') && enter_metadata(decoder, CHUNKED_AFTER_SIZE);
}

static bool step_size(struct http_chunked *decoder, char c)
{
    int digit = str_hex_digit(c);
    if (digit >= 0) {
        decoder->remaining = decoder->remaining << 4 | (uint64_t)digit;
        return ++decoder->digits <= MAX_SIZE_DIGITS;
    }
    if (decoder->digits == 0)
        return false;
    decoder->digits = 0;
    return c == '\r' ? enter(decoder, CHUNKED_SIZE_LF) : step_after_size(decoder, c);
}

static bool step_to_line_end(struct http_chunked *decoder, char c, enum http_chunked_state at_end)
{
    if (c == '\r')
        return enter(decoder, at_end);
    return http_is_field_value((struct str){ &c, 1 }) && enter_metadata(decoder, decoder->state);
}

static bool step_trailer_name(struct http_chunked *decoder, char c)
{
    return http_is_token((struct str){ &c, 1 }) && enter_metadata(decoder, CHUNKED_TRAILER_NAME);
}

/* Takes one byte of framing. */
static bool step(struct http_chunked *decoder, char c)
{
    switch (decoder->state) {
    case CHUNKED_SIZE:
        return step_size(decoder, c);
    case CHUNKED_AFTER_SIZE:
        return step_after_size(decoder, c);
    case CHUNKED_EXTENSION:
        return step_to_line_end(decoder, c, CHUNKED_SIZE_LF);
    case CHUNKED_SIZE_LF:
        return c == '\n' && enter(decoder, decoder->remaining > 0 ? CHUNKED_DATA : CHUNKED_TRAILER_START);
    case CHUNKED_DATA_CR:
        return c == '\r' && enter(decoder, CHUNKED_DATA_LF);
    case CHUNKED_DATA_LF:
        return c == '\n' && enter(decoder, CHUNKED_SIZE);
    case CHUNKED_TRAILER_START:
        return c == '\r' ? enter(decoder, CHUNKED_LAST_LF) : step_trailer_name(decoder, c);
    case CHUNKED_TRAILER_NAME:
        return c == ':' ? enter(decoder, CHUNKED_TRAILER_VALUE) : step_trailer_name(decoder, c);
    case CHUNKED_TRAILER_VALUE:
        return step_to_line_end(decoder, c, CHUNKED_TRAILER_LF);
    case CHUNKED_TRAILER_LF:
        return c == '\n' && enter(decoder, CHUNKED_TRAILER_START);
    case CHUNKED_LAST_LF:
        return c == '\n' && enter(decoder, CHUNKED_END);
    case CHUNKED_DATA:
    case CHUNKED_END:
        break;
    }
    return false;
}

enum http_result http_chunked_decode(struct http_chunked *decoder, struct str *input, char *output,
                                     size_t *length)
{
    while (decoder->state != CHUNKED_END) {
        if (input->len == 0)
            return HTTP_INCOMPLETE;
        size_t taken = 1;
        if (decoder->state == CHUNKED_DATA) {
            taken = decoder->remaining < input->len ? (size_t)decoder->remaining : input->len;
            memmove(output + *length, input->ptr, taken);
            *length += taken;
            decoder->remaining -= taken;
            if (decoder->remaining == 0)
                decoder->state = CHUNKED_DATA_CR;
        } else if (!step(decoder, input->ptr[0])) {
            return HTTP_BAD_CHUNK;
        }
        str_take(input, taken);
    }
    return HTTP_DONE;
}
