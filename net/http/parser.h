/* Strict HTTP/1.x heads (RFC 9112), in two steps: `http_scan_head` finds where a head ends as its bytes
 * arrive, and looks at each only once; `http_parse_request` or `http_parse_response` then reads it.
 *
 * Whatever two parsers could frame differently is refused. Nothing is allocated, the input needs no padding,
 * and results borrow from it: if the bytes move, parse the head again. */
#ifndef NET_HTTP_PARSER_H
#define NET_HTTP_PARSER_H

#include "base/str.h"
#include "net/http/headers.h"

/* How reading a message went. */
enum http_result {
    HTTP_DONE,
    HTTP_INCOMPLETE,
    /* After any of the rest, the connection cannot be used again. */
    HTTP_BAD_START_LINE,
    HTTP_BAD_LINE_END,
    HTTP_BAD_HEADER,
    HTTP_BAD_HOST,
    HTTP_BAD_CONTENT_LENGTH,
    HTTP_BAD_CHUNK,
    HTTP_AMBIGUOUS_FRAMING,
    HTTP_UNSUPPORTED_VERSION,
    HTTP_UNSUPPORTED_CODING,
    HTTP_UNSUPPORTED_EXPECTATION,
    HTTP_START_LINE_TOO_LONG,
    HTTP_HEAD_TOO_LARGE,
    HTTP_TOO_MANY_HEADERS,
};

/* The cause, as a lower-case clause with no full stop. */
const char *http_result_text(enum http_result result);

/* The status with which a server refuses such a request. */
int http_result_status(enum http_result result);

struct http_head_limits {
    size_t max_bytes;
    uint32_t max_headers;
};

/* Zero it for each message. */
struct http_head_scanner {
    size_t length;         /* scanned so far; at HTTP_DONE, the head's, with its blank line */
    uint32_t header_count; /* likewise */
    size_t line_start;
    bool has_start_line;
};

enum http_framing {
    HTTP_FRAMING_LENGTH, /* `content_length` bytes, which is 0 for a message with no body */
    HTTP_FRAMING_CHUNKED,
    HTTP_FRAMING_UNTIL_CLOSE, /* responses only */
};

/* What requests and responses share. */
struct http_head {
    struct http_headers headers;
    unsigned minor_version; /* 0 or 1 */
    enum http_framing framing;
    uint64_t content_length;
    bool keep_alive;             /* another message may follow on the connection */
    struct str content_type;     /* `ptr` is NULL if there is none; the first if there are several */
    struct str content_encoding; /* likewise */
};

struct http_request_head {
    struct http_head head;
    struct str method;
    struct str path;  /* not decoded; also of a target in absolute form */
    struct str query; /* after the "?" */
    bool expects_continue;
};

struct http_response_head {
    struct http_head head;
    int status; /* 100 to 599; after a 1xx, another head follows */
};

/* `input` is all that has arrived since the message began. Returns HTTP_DONE, HTTP_INCOMPLETE or an error. */
enum http_result http_scan_head(struct http_head_scanner *scanner, struct str input,
                                struct http_head_limits limits);

/* `bytes` is the scanner's `length` of the input. `storage` has room for its `header_count`, or is NULL to
 * check the fields without listing them. Return HTTP_DONE or an error. */
enum http_result http_parse_request(struct str bytes, struct http_header *storage,
                                    struct http_request_head *request);
/* Not for the response to a HEAD or CONNECT. */
enum http_result http_parse_response(struct str bytes, struct http_header *storage,
                                     struct http_response_head *response);

/* The chunked transfer coding is decoded as its bytes arrive. Extensions and trailers are checked, bounded
 * and dropped; the caller bounds the content. */

/* For one body's extensions and trailers together. */
enum { HTTP_CHUNKED_MAX_METADATA_BYTES = 64 * 1024 };

enum http_chunked_state {
    CHUNKED_SIZE,
    CHUNKED_AFTER_SIZE, /* white space, which only an extension may follow */
    CHUNKED_EXTENSION,
    CHUNKED_SIZE_LF,
    CHUNKED_DATA,
    CHUNKED_DATA_CR,
    CHUNKED_DATA_LF,
    CHUNKED_TRAILER_START,
    CHUNKED_TRAILER_NAME,
    CHUNKED_TRAILER_VALUE,
    CHUNKED_TRAILER_LF,
    CHUNKED_LAST_LF,
    CHUNKED_END,
};

/* Zero it for each body. */
struct http_chunked {
    enum http_chunked_state state;
    uint64_t remaining; /* in CHUNKED_DATA, what the chunk still announces */
    uint32_t digits;
    uint32_t metadata_bytes;
};

/* Consumes `input`, leaving in it only what follows the body, and appends the content at `output + *length`,
 * adding to `*length`. That place needs room for as much as `input` holds, and may overlap `input` if it does
 * not start after it, so a buffer can be decoded in place. Returns HTTP_DONE, HTTP_INCOMPLETE (all of the
 * input was consumed) or HTTP_BAD_CHUNK. */
enum http_result http_chunked_decode(struct http_chunked *decoder, struct str *input, char *output,
                                     size_t *length);

#endif
