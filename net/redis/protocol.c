#include "net/redis/protocol.h"

#define MAX_MAGNITUDE UINT64_C(999999999999999999)

bool redis_parse_integer(struct str text, int64_t *number)
{
    struct str digits = str_skip_prefix(text, STR("-"));
    uint64_t magnitude;
    if (!str_parse_decimal(digits, MAX_MAGNITUDE, &magnitude))
        return false;
    *number = digits.len < text.len ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

static enum redis_parse parse_value(struct str length_text, struct str *rest, struct redis_reply *reply)
{
    int64_t length;
    if (!redis_parse_integer(length_text, &length) || length < -1 || length > REDIS_MAX_VALUE_BYTES)
        return REDIS_PARSE_INVALID;
    if (length == -1) {
        *reply = (struct redis_reply){ .kind = REDIS_NIL };
        return REDIS_PARSE_DONE;
    }
    size_t size = (size_t)length;
    if (rest->len < size + 2)
        return REDIS_PARSE_INCOMPLETE;
    if (memcmp(rest->ptr + size, "\r\n", 2) != 0)
        return REDIS_PARSE_INVALID;
    *reply = (struct redis_reply){ .kind = REDIS_TEXT, .text = { rest->ptr, size } };
    *rest = (struct str){ rest->ptr + size + 2, rest->len - size - 2 };
    return REDIS_PARSE_DONE;
}

/* Of an array, only its count. */
static enum redis_parse parse_part(struct str *input, struct redis_reply *reply)
{
    size_t window = input->len < REDIS_MAX_LINE_BYTES ? input->len : REDIS_MAX_LINE_BYTES;
    const char *end = memchr(str_bytes(*input), '\n', window);
    if (!end)
        return window == REDIS_MAX_LINE_BYTES ? REDIS_PARSE_INVALID : REDIS_PARSE_INCOMPLETE;
    size_t length = (size_t)(end - input->ptr);
    if (length < 2 || end[-1] != '\r')
        return REDIS_PARSE_INVALID;

    struct str line = { input->ptr + 1, length - 2 };
    struct str rest = { end + 1, input->len - length - 1 };
    char type = input->ptr[0];
    enum redis_parse result = REDIS_PARSE_INVALID;
    if (type == '$') {
        result = parse_value(line, &rest, reply);
    } else if (type == ':') {
        *reply = (struct redis_reply){ .kind = REDIS_INTEGER };
        result = redis_parse_integer(line, &reply->integer) ? REDIS_PARSE_DONE : REDIS_PARSE_INVALID;
    } else if (type == '*') {
        int64_t count;
        if (!redis_parse_integer(line, &count) || count < -1 || count > REDIS_MAX_VALUE_BYTES)
            return REDIS_PARSE_INVALID;
        *reply =
            (struct redis_reply){ count < 0 ? REDIS_NIL : REDIS_ARRAY, .integer = count < 0 ? 0 : count };
        result = REDIS_PARSE_DONE;
    } else if (type == '+' || type == '-') {
        *reply = (struct redis_reply){ .kind = type == '+' ? REDIS_TEXT : REDIS_ERROR, .text = line };
        result = REDIS_PARSE_DONE;
    }
    if (result == REDIS_PARSE_DONE)
        *input = rest;
    return result;
}

enum redis_parse redis_parse_reply(struct str *input, struct redis_reply *reply)
{
    struct str rest = *input;
    enum redis_parse result = parse_part(&rest, reply);
    if (result == REDIS_PARSE_DONE && reply->kind == REDIS_ARRAY) {
        const char *first = rest.ptr;
        /* The items of an inner array just add to those that are due, so no depth is too great. */
        for (int64_t due = reply->integer; due > 0 && result == REDIS_PARSE_DONE; due--) {
            struct redis_reply item;
            result = parse_part(&rest, &item);
            if (input->len - rest.len > REDIS_MAX_VALUE_BYTES + REDIS_MAX_LINE_BYTES)
                result = REDIS_PARSE_INVALID;
            due += result == REDIS_PARSE_DONE && item.kind == REDIS_ARRAY ? item.integer : 0;
        }
        reply->text = (struct str){ first, (size_t)(rest.ptr - first) };
    }
    if (result == REDIS_PARSE_DONE)
        *input = rest;
    return result;
}

struct redis_reply redis_next_item(struct redis_reply *array)
{
    struct redis_reply item;
    bool has_item = array->kind == REDIS_ARRAY && redis_parse_reply(&array->text, &item) == REDIS_PARSE_DONE;
    return has_item ? item : (struct redis_reply){ .kind = REDIS_NO_ANSWER };
}

static void write_length(char type, size_t length, struct buffer *out)
{
    buffer_append_char(out, type);
    buffer_append_decimal(out, length);
    buffer_append(out, STR("\r\n"));
}

void redis_write_command(const struct str *words, size_t count, struct buffer *out)
{
    write_length('*', count, out);
    for (size_t i = 0; i < count; i++) {
        write_length('$', words[i].len, out);
        buffer_append(out, words[i]);
        buffer_append(out, STR("\r\n"));
    }
}
