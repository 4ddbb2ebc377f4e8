#include "net/http/result.h"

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
