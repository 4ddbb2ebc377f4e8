/* Reads and checks what a coprocessor returns. None of it does I/O or needs a guard.
 *
 * Texts of JSON that come in are padded, and checked unless it is said otherwise. Results borrow from them or
 * lie in the arena. A function that fails fills `diag`, with a message that repeats nothing of the reply. */
#ifndef ROUTER_FEATURES_COPROCESSOR_HOOK_REPLY_H
#define ROUTER_FEATURES_COPROCESSOR_HOOK_REPLY_H

#include "router/features/coprocessor/settings.h"

enum {
    HOOK_REPLY_MAX_HEADERS = 512,
    HOOK_REPLY_MAX_HEADER_BYTES = 128 * 1024,
    CONTEXT_MAX_KEYS = 512,
    CONTEXT_MAX_BYTES = 1024 * 1024,
};

/* Its members are JSON, which is not parsed unless it has changed. Each is empty if it is absent or null. */
struct hook_reply {
    int status; /* 200 for "continue"; 0 without a `control` */
    bool is_break;
    struct str headers, body, entries, uri;
};

/* `text` is unchecked. */
bool hook_reply_read(enum stage stage, struct str text, struct arena *arena, struct hook_reply *reply,
                     struct diag *diag);

/* Whether a member is there, and says something else than what was sent, which may be empty. The order of
 * keys and the spelling of strings and numbers do not count. */
bool hook_reply_changes(struct str returned, struct str sent, struct arena *arena);

/* The content of a string. `ptr` is NULL for any other value. */
struct str hook_reply_text(struct str json, struct arena *arena);

enum header_use {
    USE_AS_CLIENTS, /* all but Content-Length */
    USE_TO_SUBGRAPH,
    USE_IN_RESPONSE,
};

/* Copies. It leaves out those that only the router may write, and gives a Content-Type among them apart,
 * unless `content_type` is NULL. */
bool hook_reply_headers(struct str json, enum header_use use, struct arena *arena,
                        struct http_headers *headers, struct str *content_type, struct diag *diag);

/* Appends the members of a GraphQL response that are among `parts`, as an object. */
void response_write_parts(struct str response, struct body_parts parts, struct buffer *scratch,
                          struct buffer *out);

bool response_has_errors(struct str response, struct buffer *scratch);

/* Appends `original` with the `parts` that `returned`, which is unchecked, has in their place. If that is no
 * GraphQL response, it fails, or appends nothing where the response was none before or `validates` is false.
 */
bool hook_reply_response(struct str returned, struct str original, struct body_parts parts, bool validates,
                         struct arena *arena, struct buffer *out, struct diag *diag);

/* Appends the GraphQL response that a break answers with, whatever its body is. */
void hook_reply_break_body(enum stage stage, struct str body, struct arena *arena, struct buffer *out);

struct context_update {
    const struct json_value *entries; /* before; may be NULL */
    struct str sent, returned;        /* the first may be empty */
    bool has_former_names;
    bool deletes; /* a key that was sent, and has not come back */

    struct str json;       /* the entries after; empty if nothing changes */
    unsigned changed_keys; /* a bit for each enum context_key */
};

/* What comes back as it was sent changes nothing, so it cannot undo what another call has set meanwhile. */
bool hook_reply_context(struct context_update *update, struct arena *arena, struct diag *diag);

#endif
