#include "tests/bench/gateways/native/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_HEAD = 256 };

const char *http_header(const struct http_message *message, const char *name)
{
    size_t length = strlen(name);
    const char *end = message->head + message->head_length;
    for (const char *line = message->head; (line = memchr(line, '\n', (size_t)(end - line)));) {
        line++;
        if ((size_t)(end - line) > length && line[length] == ':' && strncasecmp(line, name, length) == 0)
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

const char *http_second_word(const struct http_message *message, size_t *length)
{
    const char *word = message->head + strcspn(message->head, " \r") + 1;
    *length = strcspn(word, " \r");
    return word;
}

/* Walks the chunks, joining them if asked to. False while the last one has not arrived. */
static bool walk_chunks(struct http_message *message, const char *end, bool join)
{
    message->body_length = 0;
    for (char *at = message->body;;) {
        char *data = memchr(at, '\n', (size_t)(end - at));
        if (!data)
            return false;
        data++;
        size_t size = strtoul(at, NULL, 16);
        size_t available = (size_t)(end - data);
        if (available < 2 || available - 2 < size)
            return false;
        if (join)
            memmove(message->body + message->body_length, data, size);
        message->body_length += size;
        at = data + size + 2;
        if (size == 0) {
            message->wire_length = (size_t)(at - message->head);
            return true;
        }
    }
}

bool http_parse(struct bytes *input, struct http_message *message)
{
    char *blank_line = input->length ? memmem(input->data, input->length, "\r\n\r\n", 4) : NULL;
    if (!blank_line)
        return false;
    message->head = input->data;
    message->body = blank_line + 4;
    message->head_length = (size_t)(message->body - message->head);

    const char *end = input->data + input->length;
    const char *content_length = http_header(message, "content-length");
    if (!content_length && http_header(message, "transfer-encoding"))
        return walk_chunks(message, end, false) && walk_chunks(message, end, true);

    message->body_length = content_length ? strtoul(content_length, NULL, 10) : 0;
    message->wire_length = message->head_length + message->body_length;
    return (size_t)(end - message->body) >= message->body_length;
}

static void append_json(struct bytes *out, const char *body, size_t body_length)
{
    char text[MAX_HEAD];
    int length = snprintf(text, sizeof text, "content-type: application/json\r\ncontent-length: %zu\r\n\r\n",
                          body_length);
    bytes_append(out, text, (size_t)length);
    bytes_append(out, body, body_length);
}

void http_write_post(struct bytes *out, int port, const char *path, size_t path_length, const char *headers,
                     const char *body, size_t body_length)
{
    char text[MAX_HEAD];
    int length =
        snprintf(text, sizeof text, " HTTP/1.1\r\nhost: 127.0.0.1:%d\r\naccept: application/json\r\n", port);
    out->length = 0;
    bytes_append(out, "POST ", 5);
    bytes_append(out, path, path_length);
    bytes_append(out, text, (size_t)length);
    bytes_append(out, headers, strlen(headers));
    append_json(out, body, body_length);
}

void http_write_ok(struct bytes *out, const char *body, size_t body_length)
{
    static const char status_line[] = "HTTP/1.1 200 OK\r\n";
    out->length = 0;
    bytes_append(out, status_line, sizeof status_line - 1);
    append_json(out, body, body_length);
}
