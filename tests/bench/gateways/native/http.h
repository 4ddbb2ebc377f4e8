/* Just enough HTTP/1.1 framing for requests and responses: Content-Length or chunked. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_HTTP_H
#define TESTS_BENCH_GATEWAYS_NATIVE_HTTP_H

#include <stdbool.h>

#include "tests/bench/gateways/native/util.h"

/* Points into the buffer it was parsed from. */
struct http_message {
    const char *head;
    size_t head_length;
    char *body;
    size_t body_length;
    size_t wire_length;
};

/* True when the buffer starts with a whole message. A chunked body is joined in place, so the
 * caller must drop wire_length bytes before it parses again. */
bool http_parse(struct bytes *input, struct http_message *message);

/* The start of the header's value, or NULL. */
const char *http_header(const struct http_message *message, const char *name);

/* The start line's second word: a request's path, a response's status. */
const char *http_second_word(const struct http_message *message, size_t *length);

/* Replaces the buffer's content with a whole message that carries JSON. `headers` is whole lines. */
void http_write_post(struct bytes *out, int port, const char *path, size_t path_length, const char *headers,
                     const char *body, size_t body_length);
void http_write_ok(struct bytes *out, const char *body, size_t body_length);

#endif
