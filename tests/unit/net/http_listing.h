/* Reads one HTTP message as a connection would, and lists what came of it. */
#ifndef TESTS_UNIT_NET_HTTP_LISTING_H
#define TESTS_UNIT_NET_HTTP_LISTING_H

#include "base/buffer.h"

enum http_direction { LIST_REQUEST, LIST_RESPONSE };

enum { LISTING_MAX_HEAD_BYTES = 512, LISTING_MAX_HEADERS = 8 };

/* `first` bytes arrive, and then `step` at a time. The parser only ever sees a copy with no slack, so a
 * sanitizer catches a read past what has arrived. Appends either the fault in words, or
 * "START [name=value]... keep|close <body> rest". Aborts if a field is let through that could not be sent. */
void http_list_message(enum http_direction direction, struct str bytes, size_t first, size_t step,
                       struct buffer *out);

/* For fuzzing: aborts unless the listing is the same however the bytes are split. */
void http_check_splits(enum http_direction direction, struct str bytes);

#endif
