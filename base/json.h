/* JSON that clients send and that the router writes. Subgraph data does not come this way: the executor
 * scans it in place.
 *
 * Ownership: values live in the arena, and borrow from the text that was parsed. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>

#include "base/str.h"

struct arena;
struct buffer;
struct diag;

/* jansson owns the names JSON_NULL, json_object and their like. */
enum json_kind {
    JSON_KIND_NULL,
    JSON_KIND_BOOLEAN,
    JSON_KIND_NUMBER,
    JSON_KIND_STRING,
    JSON_KIND_LIST,
    JSON_KIND_OBJECT,
};

struct json_value {
    enum json_kind kind;
    uint32_t count;           /* items or members */
    struct str raw;           /* the value as it was written; numbers keep every digit */
    struct str text;          /* a string's content, decoded */
    struct str key;           /* decoded, if this is a member of an object */
    struct json_value *first; /* item or member; see `json_unfold` */
    struct json_value *next;
    const char *padded; /* `raw` again, where the scanners of base/json_scan.h may read it */
    size_t key_offset;
};

/* Parses strictly: valid UTF-8, no lone surrogates, no duplicate keys, nothing after the value, nesting
 * within `max_depth`. The text needs no padding. Returns NULL with `diag` filled. Needs no guard. */
const struct json_value *json_parse(struct arena *arena, struct str text, uint32_t max_depth,
                                    struct diag *diag);

/* The same for a request's body, which is padded, and of which nothing is copied. Two members of its object
 * are read in part. The string "query" is not checked, and has an empty `text`. The members of "variables"
 * are checked, but may be folded: a tree would take ten times their size. */
const struct json_value *json_parse_request(struct arena *arena, struct str text, uint32_t max_depth,
                                            struct diag *diag);

/* A folded list or object has a `count`, but no `first`; so has a string with escapes, and no `text`. Returns
 * the value with all its parts, or NULL if it is NULL or memory ran out. */
const struct json_value *json_unfold(struct arena *arena, const struct json_value *value);

/* Of the value that starts there. */
enum json_kind json_kind_at(const char *start);

/* NULL if `object` is NULL, is not an object or lacks the key. Linear in the number of members. */
const struct json_value *json_member(const struct json_value *object, struct str key);

/* The content of such a member. `ptr` is NULL unless it is there, and is a string. */
struct str json_member_text(const struct json_value *object, const char *key);

/* Appends `text` as a string, with quotes. Bytes that are not UTF-8 become U+FFFD. */
void json_write_string(struct buffer *out, struct str text);
/* The same without the quotes. */
void json_write_escaped(struct buffer *out, struct str text);
/* Appends the value without white space. */
void json_write_value(struct buffer *out, const struct json_value *value);
/* The same for a text that is known to be valid JSON. */
void json_write_compact(struct buffer *out, struct str json);

/* Rids JSON of repeated keys, which strict parsers refuse and others read in different ways.
 * `json` is valid and padded. Of an object's members with equal keys, the last stays. The result is `json`
 * itself if nothing repeats, and otherwise padded text in the arena. `ptr` is NULL, and the arena has failed,
 * if memory ran out. */
struct str json_drop_repeats(struct arena *arena, struct str json);

#endif
