#include "net/client/answer.h"

enum http_result http_answer_parse_head(struct http_head_scanner *scanner, struct str input,
                                        struct answer_head *head)
{
    const struct http_head_limits limits = { ANSWER_MAX_HEAD_BYTES, ANSWER_MAX_HEADERS };
    enum http_result result = http_scan_head(scanner, input, limits);
    if (result == HTTP_DONE)
        result =
            http_parse_response((struct str){ input.ptr, scanner->length }, head->storage, &head->response);
    head->is_parsed = result == HTTP_DONE;
    return result;
}

void http_answer_fail(struct http_call *call, enum http_failure failure, const char *format, ...)
{
    /* The arguments may point into the input. */
    struct buffer reason = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&reason, format, arguments);
    va_end(arguments);
    buffer_free(&call->input);
    call->input = reason;
    call->failure = failure;
}

static enum http1_progress malformed(struct http_call *call, enum http_result result)
{
    http_answer_fail(call, HTTP_FAILURE_MALFORMED, "the answer is not valid HTTP: %s",
                     http_result_text(result));
    return HTTP1_FAILED;
}

void http_answer_fail_too_large(struct http_call *call, size_t max_bytes)
{
    http_answer_fail(call, HTTP_FAILURE_TOO_LARGE, "the answer is larger than the limit of %zu bytes",
                     max_bytes);
}

void http_answer_fail_out_of_memory(struct http_call *call)
{
    buffer_free(&call->input);
    call->failure = HTTP_FAILURE_OUT_OF_MEMORY;
}

/* Leaves the call free to be reused or freed by its callback. */
static struct buffer take_input(struct http_call *call)
{
    struct buffer input = call->input;
    call->input = (struct buffer){ 0 };
    call->state = HTTP_CALL_DONE;
    return input;
}

void http_answer_deliver_failure(struct http_call *call)
{
    struct buffer reason = take_input(call);
    call->was_sent |= call->was_sent_before;
    const struct http_outcome outcome = {
        .failure = call->failure,
        .reason = reason.len > 0 ? buffer_str(&reason) : STR("there is not enough memory"),
        .is_unsent = !call->was_sent,
        .is_cut_short = call->is_cut_short,
    };
    call->done(call, &outcome);
    buffer_free(&reason);
}

static struct blob *decompress(struct http_call *call, enum coding coding, size_t max_bytes)
{
    const struct buffer *input = &call->input;
    struct str packed = { input->data + call->head_length, input->len - call->head_length };
    struct buffer plain = { 0 };
    enum coding_result result = coding_decompress(coding, packed, max_bytes, &plain);
    if (result == CODING_DONE)
        return blob_from(&plain, 0);

    buffer_free(&plain);
    if (result == CODING_TOO_LARGE)
        http_answer_fail_too_large(call, max_bytes);
    else if (result == CODING_CORRUPT)
        http_answer_fail(call, HTTP_FAILURE_MALFORMED, "the answer is not valid %s", coding_name(coding).ptr);
    return NULL;
}

/* NULL on failure; if none is recorded, memory ran out. */
static struct blob *make_body(struct http_call *call, struct answer_head *head, size_t max_bytes)
{
    struct http_head_scanner scanner = { 0 };
    enum http_result result = HTTP_DONE;
    if (!head->is_parsed)
        result = http_answer_parse_head(&scanner, (struct str){ call->input.data, call->head_length }, head);
    if (result != HTTP_DONE) {
        malformed(call, result);
        return NULL;
    }

    struct str name = head->response.head.content_encoding;
    enum coding coding = CODING_IDENTITY;
    if (name.ptr && call->input.len > call->head_length && !coding_parse(name, &coding)) {
        http_answer_fail(call, HTTP_FAILURE_MALFORMED,
                         "the answer's Content-Encoding is not gzip, deflate, br or zstd");
        return NULL;
    }
    if (coding != CODING_IDENTITY)
        return decompress(call, coding, max_bytes);
    return blob_from(&call->input, call->head_length);
}

void http_answer_deliver(struct http_call *call, struct answer_head *head, size_t max_bytes)
{
    struct blob *body = make_body(call, head, max_bytes);
    if (!body) {
        if (call->failure == HTTP_FAILURE_NONE)
            http_answer_fail_out_of_memory(call);
        http_answer_deliver_failure(call);
        return;
    }

    struct buffer packed = take_input(call);
    const struct http_outcome outcome = {
        .status = head->response.status,
        .headers = head->response.head.headers,
        .content_type = head->response.head.content_type,
        .body = body,
    };
    call->done(call, &outcome);
    blob_release(body);
    if (packed.data)
        buffer_free(&packed);
}

static bool append(struct http_call *call, struct str bytes)
{
    buffer_append(&call->input, bytes);
    if (call->input.failed)
        http_answer_fail_out_of_memory(call);
    return call->failure == HTTP_FAILURE_NONE;
}

bool http_answer_add_status(struct http_call *call, struct str status)
{
    call->input.len = 0;
    call->head_length = 0;
    return append(call, STR("HTTP/1.1 ")) && http_answer_add_to_head(call, status) &&
           append(call, STR(" \r\n"));
}

bool http_answer_add_to_head(struct http_call *call, struct str text)
{
    if (call->input.len + text.len <= ANSWER_MAX_HEAD_BYTES)
        return append(call, text);
    malformed(call, HTTP_HEAD_TOO_LARGE);
    return false;
}

bool http_answer_add_field(struct http_call *call, struct str name, struct str value)
{
    buffer_append(&call->input, name);
    buffer_append(&call->input, STR(": "));
    buffer_append(&call->input, value);
    return http_answer_add_to_head(call, STR("\r\n"));
}

bool http_answer_add_trailer(struct http_call *call, struct str name, struct str value)
{
    size_t length = name.len + STR(": ").len + value.len + STR("\r\n").len;
    if (!buffer_reserve(&call->input, length)) {
        http_answer_fail_out_of_memory(call);
        return false;
    }
    size_t end = call->head_length - STR("\r\n").len;
    char *line = call->input.data + end;
    memmove(line + length, line, call->input.len - end);
    str_copy(str_copy(str_copy(str_copy(line, name), STR(": ")), value), STR("\r\n"));
    call->head_length += length;
    call->input.len += length;
    return true;
}

bool http_answer_end_head(struct http_call *call)
{
    call->head_length = call->input.len + 2;
    return append(call, STR("\r\n"));
}

bool http_answer_add_to_body(struct http_call *call, struct str bytes, size_t max_bytes)
{
    if (call->input.len - call->head_length + bytes.len <= max_bytes)
        return append(call, bytes);
    http_answer_fail_too_large(call, max_bytes);
    return false;
}

enum { MAX_INTERIM_HEADS = 32, SWITCHING_PROTOCOLS = 101 };

static enum http1_progress read_head(struct http1_reader *reader, struct http_call *call,
                                     struct answer_head *head)
{
    for (;;) {
        enum http_result result = http_answer_parse_head(&reader->scanner, buffer_str(&call->input), head);
        if (result != HTTP_DONE)
            return result == HTTP_INCOMPLETE ? HTTP1_INCOMPLETE : malformed(call, result);
        if (head->response.status >= 200)
            break;
        if (head->response.status == SWITCHING_PROTOCOLS || ++reader->interim_count > MAX_INTERIM_HEADS) {
            http_answer_fail(call, HTTP_FAILURE_MALFORMED, "the server sent status %d and no final answer",
                             head->response.status);
            return HTTP1_FAILED;
        }
        buffer_drop_front(&call->input, reader->scanner.length);
        reader->scanner = (struct http_head_scanner){ 0 };
    }
    const struct http_head *fields = &head->response.head;
    reader->status = head->response.status;
    reader->framing = fields->framing;
    reader->keep_alive = fields->keep_alive;
    call->head_length = reader->scanner.length;
    reader->end = call->head_length + (fields->framing == HTTP_FRAMING_LENGTH ? fields->content_length : 0);
    return HTTP1_COMPLETE;
}

enum http1_progress http1_reader_advance(struct http1_reader *reader, struct http_call *call,
                                         size_t max_bytes, struct answer_head *head)
{
    head->is_parsed = false;
    enum http1_progress progress = call->head_length == 0 ? read_head(reader, call, head) : HTTP1_COMPLETE;
    if (progress != HTTP1_COMPLETE)
        return progress;

    struct buffer *input = &call->input;
    bool is_whole = input->len >= reader->end, has_more = input->len > reader->end;
    if (reader->framing == HTTP_FRAMING_CHUNKED) {
        struct str rest = { input->data + reader->end, input->len - reader->end };
        enum http_result result = http_chunked_decode(&reader->chunked, &rest, input->data, &reader->end);
        input->len = reader->end;
        if (result != HTTP_DONE && result != HTTP_INCOMPLETE)
            return malformed(call, result);
        is_whole = result == HTTP_DONE;
        has_more = rest.len > 0;
    } else if (reader->framing == HTTP_FRAMING_UNTIL_CLOSE) {
        reader->end = input->len;
        is_whole = false;
    }
    if (reader->end - call->head_length > max_bytes) {
        http_answer_fail_too_large(call, max_bytes);
        return HTTP1_FAILED;
    }
    if (!is_whole)
        return HTTP1_INCOMPLETE;
    /* Bytes that follow the answer would be taken for the next request's. */
    reader->keep_alive &= !has_more;
    input->len = reader->end;
    return HTTP1_COMPLETE;
}
