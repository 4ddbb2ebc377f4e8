/* Reads the input as replies. No part of a reply may read as a whole or an invalid one. */
#include <stdlib.h>

#include "net/redis/protocol.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str rest = { (const char *)data, size };
    for (;;) {
        struct str before = rest;
        struct redis_reply reply;
        if (redis_parse_reply(&rest, &reply) != REDIS_PARSE_DONE) {
            if (rest.ptr != before.ptr || rest.len != before.len)
                abort();
            return 0;
        }
        if (rest.len >= before.len || reply.kind == REDIS_NO_ANSWER ||
            (reply.text.len > 0 &&
             (reply.text.ptr < before.ptr || reply.text.ptr + reply.text.len > rest.ptr)))
            abort();
        for (size_t length = 0; length < before.len - rest.len; length++)
            if (redis_parse_reply(&(struct str){ before.ptr, length }, &reply) != REDIS_PARSE_INCOMPLETE)
                abort();
    }
}
