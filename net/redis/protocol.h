/* Redis's wire format (RESP2): commands, and the replies that are not arrays. */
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
};

struct redis_reply {
    enum redis_reply_kind kind;
    struct str text; /* of an error or a text; borrowed from the input */
    int64_t integer;
};

enum redis_parse { REDIS_PARSE_DONE, REDIS_PARSE_INCOMPLETE, REDIS_PARSE_INVALID };

/* Reads the first reply and, if it is whole, takes it off `input`. Looks at no more than a line until then.
 */
enum redis_parse redis_parse_reply(struct str *input, struct redis_reply *reply);

/* At least the bytes that the next function appends. */
size_t redis_command_size(const struct str *words, size_t count);
void redis_write_command(const struct str *words, size_t count, struct buffer *out);

#endif
