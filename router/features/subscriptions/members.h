/* Picks members out of a JSON object without building a tree, for the envelopes that events arrive in. */
#ifndef ROUTER_FEATURES_SUBSCRIPTIONS_MEMBERS_H
#define ROUTER_FEATURES_SUBSCRIPTIONS_MEMBERS_H

#include "base/buffer.h"

struct member {
    struct str key;
    struct str json; /* as it was written; empty if the member is absent or null. The first of a key counts */
};

/* False unless the text is one valid object, which must be followed by BUFFER_PADDING zero bytes, or be a
 * value that was picked from such a text. */
bool members_read(struct str text, struct member *members, size_t count);

/* The same for a subgraph's text. If it has a broken character, the members borrow from `repaired`. */
bool members_read_repaired(struct str text, struct buffer *repaired, struct member *members, size_t count);

/* Whether the JSON is this string, written without escapes. */
bool members_is_string(struct str json, struct str text);

/* For JSON that was picked. A list or an object has content unless it is empty; what is absent has none. */
bool members_has_content(struct str json);
/* Whether it is an object with a member that is not null. */
bool members_has_value(struct str json);

#endif
