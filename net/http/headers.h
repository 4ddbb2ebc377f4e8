/* Header fields, whatever protocol carried them. They borrow their bytes, and names keep the sender's case.
 */
#ifndef NET_HTTP_HEADERS_H
#define NET_HTTP_HEADERS_H

#include <stdint.h>

#include "base/str.h"

struct arena;

struct http_header {
    struct str name;
    struct str value; /* without the white space around it */
};

struct http_headers {
    struct http_header *items;
    uint32_t count;
};

/* Compares text from a head, which holds no control character but tab, with a word in lower case. The word
 * may hold letters, digits and any of "+-./", since no other such byte differs from one of those by 0x20
 * alone. */
static inline bool http_word_is(struct str text, struct str word)
{
    if (text.len != word.len)
        return false;
    uint32_t difference = 0;
    size_t at = 0;
    for (; at + sizeof difference <= word.len; at += sizeof difference) {
        uint32_t actual;
        uint32_t expected;
        memcpy(&actual, text.ptr + at, sizeof actual);
        memcpy(&expected, word.ptr + at, sizeof expected);
        difference |= (actual | 0x20202020) ^ expected;
    }
    for (; at < word.len; at++)
        difference |= (uint8_t)((text.ptr[at] | 0x20) ^ word.ptr[at]);
    return difference == 0;
}

/* The first field of that name, in any letter case, or NULL. */
const struct http_header *http_headers_find(struct http_headers headers, struct str name);
/* Its value, whose `ptr` is NULL if there is none. */
struct str http_headers_value(struct http_headers headers, struct str name);

/* Moves the list into the arena, with one more field. False, and the list as it was, if memory ran out. */
bool http_headers_append(struct http_headers *headers, struct arena *arena, struct str name,
                         struct str value);
/* Takes the fields of that name, which is a word as above, out of the list's own array. */
void http_headers_remove(struct http_headers *headers, struct str name);

/* Takes the next non-empty, trimmed item off a list such as "a, b;q=1" or "a;q=1". A separator within a
 * quoted string does not count. False when none is left. */
bool http_list_next(struct str *rest, char separator, struct str *item);

/* The same over all the fields called `name`, which is a word as above. The other members start zeroed. */
struct http_items {
    struct http_headers headers;
    struct str name, rest;
    uint32_t next;
};

static inline bool http_items_next(struct http_items *items, struct str *item)
{
    while (items->rest.len == 0 || !http_list_next(&items->rest, ',', item)) {
        if (items->next == items->headers.count)
            return false;
        const struct http_header *header = &items->headers.items[items->next++];
        items->rest = http_word_is(header->name, items->name) ? header->value : STR("");
    }
    return true;
}

/* Whether the text may be sent as a name (or method), or as a value. */
bool http_is_token(struct str text);
bool http_is_field_value(struct str text);

/* How many leading bytes may be part of one. */
size_t http_token_length(struct str text);
size_t http_field_value_length(struct str text);

#endif
