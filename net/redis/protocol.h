/* Redis's wire format (RESP2). */
#ifndef NET_REDIS_PROTOCOL_H
#define NET_REDIS_PROTOCOL_H

#include "base/buffer.h"

enum { REDIS_MAX_LINE_BYTES = 4096, REDIS_MAX_VALUE_BYTES = 8 << 20 };

enum redis_reply_kind {
    REDIS_NO_ANSWER, /* the connection failed or timed out; the command may have run */
    REDIS_ERROR,
    REDIS_NIL,
    REDIS_TEXT, /* a value, or a status such as OK */
    REDIS_INTEGER,
    REDIS_ARRAY, /* of `integer` replies, which `redis_next_item` takes off it */
};

struct redis_reply {
    enum redis_reply_kind kind;
    struct str text; /* of an error or a text, or an array's items; borrowed from the input */
    int64_t integer;
};

enum redis_parse { REDIS_PARSE_DONE, REDIS_PARSE_INCOMPLETE, REDIS_PARSE_INVALID };

/* Reads the first reply and, if it is whole, takes it off `input`. One that is larger than a value and a line
 * is invalid. */
enum redis_parse redis_parse_reply(struct str *input, struct redis_reply *reply);

/* REDIS_NO_ANSWER after the last, and for a reply that is no array. */
struct redis_reply redis_next_item(struct redis_reply *array);

/* Decimal digits, perhaps after a minus sign. */
bool redis_parse_integer(struct str text, int64_t *number);

void redis_write_command(const struct str *words, size_t count, struct buffer *out);

#endif
