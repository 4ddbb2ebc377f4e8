/* Reads server-sent events (the HTML standard, 9.2) from bytes that may be split anywhere. It keeps only what
 * graphql-sse uses, an event's type and data, and holds no memory between events. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_SSE_READER_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_SSE_READER_H

#include "base/buffer.h"

enum sse_result {
    SSE_NEEDS_INPUT,
    SSE_NEXT, /* an event of that type, or of none, that has data */
    SSE_COMPLETE,
    SSE_ERROR,     /* no part of graphql-sse, but some servers end so */
    SSE_TOO_LARGE, /* read no further, as after the next */
    SSE_OUT_OF_MEMORY,
};

/* Set the first member, and leave the rest zero. Its owner frees `data`. */
struct sse_reader {
    size_t max_data_bytes;

    struct buffer data; /* the event's lines of data, each with a line feed, and then the line being read */
    size_t line_start;
    enum sse_result type;
    bool has_type, is_past_first_line, follows_return;
};

/* Takes bytes off `input` up to the end of the next event. `data` is followed by BUFFER_PADDING zero bytes,
 * and lasts until the next call. */
enum sse_result sse_read(struct sse_reader *reader, struct str *input, struct str *data);

#endif
